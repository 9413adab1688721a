//! A lost link is fought for as long as it is lost, and a plain outage is sat out.

use trimtab_tests::{Device, FileHost, Lab, Report, assert_has, eventually};

/// The link is up while the password that the service read at its start is among those in `accepted`.
const WIFI: &str = r#"
    file."/wifi".content = "{{ secrets.wifi }}"
    [service.supplicant]
    command = ["sh", "-c", "word=$(cat wifi); echo $word >>tried; while :; do if grep -qx $word ../../accepted; then [ -L repo ] || ln -s ../../origin.git repo; else rm -f repo; fi; sleep 0.05; done"]
    restart_on = ["file:/wifi"]
"#;

/// As [`WIFI`], with a service that reads the file by itself. No program is restarted, so every round tries the older
/// passwords, and a round that a busy machine spoils is soon followed by another.
const LIVE_WIFI: &str = r#"
    file."/wifi".content = "{{ secrets.wifi }}"
    [service.supplicant]
    command = ["sh", "-c", "while :; do if grep -qxf wifi ../../accepted; then [ -L repo ] || ln -s ../../origin.git repo; else rm -f repo; fi; sleep 0.05; done"]
    after = ["file:/wifi"]
"#;

fn behind_a_link(lab: &Lab) -> Device<'_> {
    let device = lab.device("d");
    device.set("repo", "root/repo");
    lab.sh("ln -s ../../origin.git d/root/repo");
    lab.setting("confirm", "\"1s\"");
    lab.setting("settle", "\"1s\"");
    device
}

fn push_password(lab: &Lab, word: &str) -> String {
    lab.sh(&format!("cd fleet; echo {word} | trimtab secret set wifi"));
    lab.push()
}

fn accept(lab: &Lab, words: &str) {
    lab.sh(&format!("printf '%s\\n' {words} >next; mv next accepted"));
}

#[track_caller]
fn wait_until_good(lab: &Lab, commit: &str) {
    eventually(|| lab.read("d/state/last-good/in-force.json"), |good| good.contains(commit));
}

fn is_rescued(report: &Report) -> bool {
    (report.axis("source"), report.axis("sync")) == ("current", "rolled-back")
}

#[test]
fn a_new_password_that_the_access_point_takes_only_after_every_retry_is_tried_then() {
    let lab = Lab::local();
    let device = behind_a_link(&lab);
    accept(&lab, "first-word");
    lab.role(WIFI);
    push_password(&lab, "first-word");
    device.converge();
    let agent = device.run();
    let new = push_password(&lab, "second-word");
    assert_has(device.wait_for(is_rescued).reason("sync"), "came back with file:/wifi");
    drop(agent);
    // The retries take 63 times `confirm`, which is too long to sit out.
    let spend = r#"import hashlib, json
path = "d/state/course.json"
record = json.load(open(path))
record["data"]["condemned"]["retries"] = 3
data = json.dumps(record["data"], separators=(",", ":"))
open(path, "w").write('{"format":1,"sha256":"%s","data":%s}' % (hashlib.sha256(data.encode()).hexdigest(), data))"#;
    lab.write("spend.py", spend);
    lab.sh("python3 spend.py");
    let _agent = device.run();
    device.wait_for(is_rescued);
    accept(&lab, "second-word");
    device.wait_until_well_at(&new);
    assert_eq!(device.read("wifi"), "second-word");
}

#[test]
fn every_password_since_the_last_boot_is_tried_and_the_right_one_outlasts_an_unrelated_commit() {
    let lab = Lab::local();
    let device = behind_a_link(&lab);
    accept(&lab, "first-word second-word third-word fourth-word");
    lab.role(LIVE_WIFI);
    for word in ["first-word", "second-word", "third-word", "fourth-word"] {
        push_password(&lab, word);
        device.converge();
    }
    let _agent = device.run();
    accept(&lab, "second-word");
    let report = device.wait_for(is_rescued);
    assert_has(report.reason("sync"), "came back with file:/wifi with another commit's secrets");
    assert!(!report.json.to_string().contains("-word") && !device.log().contains("-word"));

    lab.role(&format!("file.\"/motd\".content = \"news\"\n{LIVE_WIFI}"));
    let unrelated = lab.push();
    wait_until_good(&lab, &unrelated);
    device.wait_for(|report| is_rescued(report) && device.read("wifi") == "second-word");
    assert_eq!(device.read("motd"), "news");
    device.wait_until_well_at(&push_password(&lab, "second-word"));
}

#[test]
fn a_file_that_cuts_the_link_only_when_its_service_next_starts_is_taken_back() {
    let lab = Lab::local();
    let device = behind_a_link(&lab);
    let publish = |conf: &str| {
        lab.role(&format!(
            r#"file."/conf".content = "{conf}"
            service.fw.command = ["sh", "-c", "if grep -q open conf; then ln -sfn ../../origin.git repo; else rm -f repo; fi; exec sleep 600"]"#
        ));
        lab.push()
    };
    let first = publish("open");
    device.converge();
    let _agent = device.run();
    wait_until_good(&lab, &publish("drop"));
    lab.sh(&format!("kill {}", device.pid("fw")));
    let kept = format!("came back with file:/conf as in commit {}", &first[..10]);
    assert_has(device.wait_for(is_rescued).reason("sync"), &kept);

    // It makes sure that this was no coincidence, and comes back again.
    eventually(
        || device.log(),
        |log| log.contains("checks whether its link still needs") && log.matches(&kept).count() > 1,
    );
    device.wait_until_well_at(&publish("open again"));
    assert_eq!(device.read("conf"), "open again");
}

#[test]
fn a_plain_outage_touches_no_application_and_ends_on_the_newest_state() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), behind_a_link(&lab));
    lab.setting("confirm", "\"200ms\"");
    accept(&lab, "first-word second-word");
    let publish = |version: &str, word: &str| {
        lab.write(
            &format!("files/tool{version}"),
            &format!("#!/bin/sh\necho {version} >>starts; exec sleep 600\n"),
        );
        lab.sh(&format!("cd fleet; echo token-{version} | trimtab secret set token"));
        lab.role(&format!(
            r#"file."/page".content = "{version}"
            file."/token".content = "{{{{ secrets.token }}}}"
            service.tool = {{ command = ["/opt/tool/current/tool"], restart_on = ["file:/token"] }}
            {WIFI}
            [app.tool]
            version = "{version}"
            {}"#,
            host.keys(&format!("tool{version}"))
        ));
        push_password(&lab, word)
    };
    publish("1", "first-word");
    device.converge();
    let newest = publish("2", "second-word");
    device.converge();
    let _agent = device.run();
    device.wait_until_well_at(&newest);
    let untouched = || (device.read("starts"), lab.fingerprint("d/root/{opt,page,token}"));
    let before = untouched();

    accept(&lab, "none");
    let began = std::time::Instant::now();
    eventually(|| device.read("tried"), |tried| tried.matches("first-word").count() > 1);
    assert!(
        began.elapsed().as_secs() >= 6,
        "a program of the fleet's gets an old secret only in the fifth round"
    );
    accept(&lab, "first-word second-word");
    device.wait_until_well_at(&newest);
    assert_eq!((untouched(), device.read("wifi")), (before, "second-word".into()));
}

/// Waits until the agent has had fifty times `confirm` without a link, and returns the passwords that it has used.
fn tried_in_an_outage(lab: &Lab, device: &Device) -> String {
    accept(lab, "none");
    eventually(|| device.has("repo"), |has_link| !has_link);
    lab.write("d/root/tried", "");
    let (_agent, began) = (device.run(), std::time::Instant::now());
    device.wait_for(|report| report.axis("source") == "unreachable" && began.elapsed().as_secs() >= 15);
    device.read("tried")
}

#[test]
fn nothing_goes_back_across_a_one_way_step_or_on_a_site_that_lives_on_bundles() {
    let step =
        r#"runbook.m.step = [{ name = "m", command = ["touch", "moved"], done = ["test", "-e", "moved"] }]"#;
    for (extra, is_bundled, is_tried) in [("", false, true), (step, false, false), ("", true, false)] {
        let lab = Lab::local();
        let device = behind_a_link(&lab);
        lab.setting("confirm", "\"300ms\"");
        accept(&lab, "first-word second-word");
        lab.role(WIFI);
        push_password(&lab, "first-word");
        device.converge();
        lab.role(&format!("{extra}\n{WIFI}"));
        push_password(&lab, "second-word");
        lab.sh("trimtab -C fleet bundle ../stick");
        assert!(device.ask(if is_bundled { "once --from stick" } else { "once" }).is_well());
        if is_tried {
            accept(&lab, "first-word");
            let _agent = device.run();
            device.wait_for(is_rescued);
        } else {
            assert_eq!(tried_in_an_outage(&lab, &device), "");
        }
    }
}
