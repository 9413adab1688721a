//! What the last good state needs stays on the disk until the trial is over.

use trimtab_tests::{Device, FileHost, Lab, Report, assert_has, eventually};

const CUT: &str = "link.\"/repo\".target = \"nowhere\"";

/// It pulls through a link that a commit can break, and no trial ends by itself under `run`.
fn device(lab: &Lab) -> Device<'_> {
    let device = lab.device("d");
    device.set("repo", "root/repo");
    lab.sh(
        "ln -s ../../origin.git d/root/repo; for version in 1 2 3 4; do echo $version >files/$version; done",
    );
    lab.setting("confirm", "\"5s\"");
    lab.setting("settle", "\"10m\"");
    device
}

fn publish(lab: &Lab, resources: &str) -> String {
    lab.role(&format!("dir.\"/srv\" = {{}}\n{resources}"));
    lab.push()
}

fn app(host: &FileHost, name: &str, version: &str, dir: &str) -> String {
    format!("[app.{name}]\nversion = \"{version}\"\ndir = \"{dir}\"\n{}", host.keys(version))
}

fn tool(host: &FileHost, version: &str) -> String {
    app(host, "tool", version, "/opt/tool")
}

/// Cuts the link with one more commit, when the file host has gone.
#[track_caller]
fn roll_back(lab: &Lab, device: &Device, host: FileHost, last: &str, good: &str) -> Report {
    drop(host);
    publish(lab, &format!("{CUT}\n{last}"));
    device.wait_for(|report| {
        ["commit", "sync", "source"].map(|axis| report.axis(axis)) == [good, "rolled-back", "current"]
            && report.json["versions"]["app:tool"] == "1"
            && !report.reason("sync").contains("more)")
    })
}

fn stored(lab: &Lab) -> String {
    lab.sh("echo $(ls d/root/opt/tool/releases | cut -d- -f1) / $(cat d/state/downloads/* | sort)")
}

#[test]
fn after_several_versions_in_one_trial_the_good_one_comes_back_and_is_repaired_from_the_disk() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), device(&lab));
    let good = publish(&lab, &tool(&host, "1"));
    device.converge();
    let _agent = device.run();
    for version in ["2", "3", "4"] {
        device.wait_until_well_at(&publish(&lab, &tool(&host, version)));
    }
    eventually(|| stored(&lab), |stored| stored == "1 3 4 / 1 3 4");
    let last = tool(&host, "4");
    let report = roll_back(&lab, &device, host, &last, &good);
    assert_eq!(device.read("opt/tool/current/tool"), "1\n");
    assert_eq!(
        report.actions().iter().find(|action| action.ends_with("app:tool")).unwrap(),
        "switch app:tool"
    );

    lab.write("d/root/opt/tool/current/tool", "vandalised");
    eventually(|| device.read("opt/tool/current/tool"), |text| text == "1\n");
}

#[test]
fn an_app_that_is_pruned_renamed_or_moved_comes_back_even_without_its_archive() {
    for case in ["pruned", "renamed", "renamed and upgraded", "moved"] {
        let lab = Lab::local();
        let (host, device) = (FileHost::start(&lab), device(&lab));
        lab.sh("for version in 1 2 3; do mkdir $version; echo $version >$version/tool; tar -C $version -cf files/$version tool; done");
        let good = publish(&lab, &tool(&host, "1"));
        device.converge();
        let states = match case {
            "pruned" => vec![String::new()],
            "renamed" => vec![app(&host, "other", "1", "/opt/tool")],
            "renamed and upgraded" => vec![app(&host, "other", "2", "/opt/tool")],
            _ => ["1", "2", "3"].map(|version| app(&host, "tool", version, "/opt/moved")).into(),
        };
        let _agent = device.run();
        for state in &states {
            device.wait_until_well_at(&publish(&lab, state));
        }
        assert_eq!(device.has("opt/tool/current"), case != "pruned", "{case}");
        lab.sh("rm d/state/downloads/*");
        roll_back(&lab, &device, host, states.last().unwrap(), &good);
        assert_eq!(device.read("opt/tool/current/tool"), "1\n", "{case}");
        eventually(|| lab.sh("ls d/state/apps"), |apps| apps == "tool");

        device.wait_until_well_at(&publish(&lab, ""));
        assert!(!device.has("opt/tool/current"), "{case}: pruning goes by the folder that it is back in");
    }
}

#[test]
fn what_was_kept_goes_when_the_trial_has_passed() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), device(&lab));
    publish(&lab, &tool(&host, "1"));
    device.converge();
    let agent = device.run();
    for version in ["2", "3"] {
        device.wait_until_well_at(&publish(&lab, &tool(&host, version)));
    }
    eventually(|| stored(&lab), |stored| stored == "1 2 3 / 1 2 3");
    drop(agent);
    assert_eq!((device.converge().actions(), stored(&lab)), (Vec::new(), "2 3 / 2 3".into()));

    publish(&lab, "");
    device.converge_by(&["remove app:tool"]);
    assert_eq!(lab.sh("find d/root d/state/apps d/state/downloads -type f; ls d/root/opt"), "");
}

#[test]
fn a_release_that_is_not_on_the_disk_is_named_by_the_plan_and_during_the_trial() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), device(&lab));
    publish(&lab, &tool(&host, "1"));
    device.converge();
    let next = publish(&lab, &tool(&host, "2"));
    assert!(device.ask("plan").json["warnings"].is_null());
    lab.sh("rm -r d/root/opt/tool d/state/downloads/*");
    let warning = "could not bring back app:tool: neither its release 1-";
    assert_has(&device.ask("plan").json["warnings"].to_string(), warning);
    lab.sh("rm files/1");
    let agent = device.run();
    assert_has(&device.wait_until_well_at(&next).json["warnings"].to_string(), warning);
    drop(agent);
    assert!(device.converge().json["warnings"].is_null());
}

#[test]
fn the_operators_plan_names_what_a_rollback_cannot_undo_or_needs_room_for() {
    let lab = Lab::local();
    lab.device("d");
    let before = publish(&lab, "package.old = {}\npackage.same = {}");
    lab.role(
        r#"package = { same = {}, new = {}, ppp.state = "absent" }
        run.grow = { command = ["true"], unless = ["false"] }
        runbook.there.step = [{ name = "a", command = ["true"], done = ["true"] }]
        runbook.back.step = [{ name = "a", command = ["true"], done = ["true"], reversible = true }]"#,
    );
    for flag in ["", "--markdown"] {
        let plan = lab.try_sh(&format!("trimtab -C fleet plan --from {before} {flag}")).out;
        assert_has(
            &plan,
            "A rollback does not undo what these do: `run:grow`, `runbook:back`, `runbook:there`.",
        );
        assert_has(
            &plan,
            "Once a one-way step has begun, a device does not roll back at all: `runbook:there`.",
        );
        assert_has(&plan, "needs room for a copy: `package:old`, `package:ppp`.");
    }
}
