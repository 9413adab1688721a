//! The agent guards its unit and its package, and outlives a bad agent.toml, under a real systemd.

use trimtab_tests::{Device, Lab, assert_has, eventually};

const KEY: &str = "add `ends_agent = true`";

fn show(lab: &Lab, unit: &str, property: &str) -> String {
    lab.sh(&format!("systemctl show -P {property} {unit}"))
}

fn wait_until_good(lab: &Lab, device: &Device, commit: &str) {
    device.wait_until_well_at(commit);
    eventually(|| lab.read("pi/state/course.json"), |course| course.contains("\"trial\":null"));
}

#[test]
#[ignore = "needs root"]
fn the_agent_holds_what_would_end_it_and_ends_only_on_purpose() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("settle", "\"1s\"");
    let publish = |resources: &str| {
        lab.role(&format!("dir.\"/srv\" = {{}}\n{resources}"));
        lab.push()
    };
    let first = publish("");
    // Under a name of its own, which the agent has to find out.
    device.run_as_unit("RestartSec=0");
    lab.sh("systemctl -q disable --now trimtab-agent; cd /etc/systemd/system; mv trimtab-agent.service /lib/systemd/system/own.service; systemctl daemon-reload; systemctl -q enable --now own");
    wait_until_good(&lab, &device, &first);
    let life = || {
        lab.sh("systemctl daemon-reload; systemctl show -P InvocationID -P UnitFileState -P Restart -P DropInPaths -P FragmentPath own; ls -i /usr/local/bin/trimtab-agent")
    };
    let before = life();
    for (resource, harm) in [
        ("service.own.state = \"stopped\"", "would stop the agent"),
        ("service.own.state = \"masked\"", "would mask"),
        ("service.own.enabled = false", "from starting at boot"),
        ("service.own.command = [\"sleep\", \"900\"]", "another `command`"),
        ("service.own.dropin = \"[Service]\\nRestart=no\"", "without `Restart=always`"),
        ("file.\"/etc/systemd/system/own.service\".content = \"[Service]\\nExecStart=true\"", "`ExecStart`"),
        ("file.\"/lib/systemd/system/own.service\".state = \"absent\"", "the agent's unit file"),
        (
            "file.\"/lib/systemd/system/own.service\" = { edit = \"line\", content = \"#\", replaces = [\"Exec\"] }",
            "`ExecStart`",
        ),
        ("link.\"/etc/systemd/system/multi-user.target.wants/own.service\".state = \"absent\"", "at boot"),
        ("file.\"/usr/local/bin/trimtab-agent\".content = \"x\"", "the agent's program"),
        ("package.trimtab-agent.state = \"absent\"", "the agent's package"),
    ] {
        let commit = publish(resource);
        let report = device.wait_for(|report| report.axis("commit") == commit);
        assert_has(report.reason("sync"), harm);
        assert_has(report.reason("sync"), KEY);
        assert_eq!(life(), before, "{resource}");
    }

    // What is laid over its unit comes and goes as for any other.
    device.wait_until_well_at(&publish("service.own.dropin = \"[Service]\\nMemoryMax=512M\""));
    assert_eq!([show(&lab, "own", "MemoryMax"), show(&lab, "own", "OOMPolicy")], ["536870912", "continue"]);
    device.wait_until_well_at(&publish(""));
    eventually(|| show(&lab, "own", "MemoryMax"), |limit| limit == "infinity");

    // A `PATH` without the usual folders does not keep it from taking that back.
    device.wait_until_well_at(&publish("service.own.env.PATH = \"/opt/bin\""));
    eventually(
        || lab.sh("tr '\\0' ' ' </proc/$(systemctl show -P MainPID own)/environ"),
        |env| env.contains("/opt/bin"),
    );
    device.wait_until_well_at(&publish(""));
    eventually(|| show(&lab, "own", "Environment"), String::is_empty);

    publish("service.own = { state = \"stopped\", ends_agent = true }");
    eventually(
        || [show(&lab, "own", "ActiveState"), show(&lab, "own", "UnitFileState")],
        |state| *state == ["inactive", "disabled"],
    );
}

#[test]
#[ignore = "needs root"]
fn a_unit_and_a_package_that_the_fleet_gave_the_agent_are_not_pruned() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("settle", "\"1s\"");
    lab.sh(r"mkdir -p deb/DEBIAN debs
        printf 'Package: trimtab-agent\nVersion: 1\nArchitecture: all\nMaintainer: t <t@example.com>\nDescription: t\n' >deb/DEBIAN/control
        dpkg-deb -b deb debs/a.deb; cd debs
        { cat ../deb/DEBIAN/control; echo Filename: ./a.deb; echo Size: $(stat -c %s a.deb); echo SHA256: $(sha256sum <a.deb | cut -c-64); } >Packages
        rm -f /etc/apt/sources.list.d/*; echo 'deb [trusted=yes] file:/lab/debs ./' >/etc/apt/sources.list");
    let command: Vec<_> = device.command("run").split(' ').map(String::from).collect();
    lab.role(&format!("package.trimtab-agent.version = \"1\"\nservice.trimtab-agent.command = {command:?}"));
    let commit = lab.push();
    // The unit's agent takes over as soon as this one lets go of `state_dir`.
    device.once();
    wait_until_good(&lab, &device, &commit);

    lab.role("dir.\"/srv\" = {}");
    wait_until_good(&lab, &device, &lab.push());
    let left = "systemctl daemon-reload; systemctl is-active trimtab-agent; systemctl is-enabled trimtab-agent; dpkg-query -Wf '${db:Status-Status}' trimtab-agent";
    assert_eq!(lab.sh(left), "active\nenabled\ninstalled");
}

#[test]
#[ignore = "needs root"]
fn an_agent_toml_that_cuts_the_link_is_rolled_back_and_the_agent_runs_on_the_old_one_again() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("settle", "\"2s\"");
    lab.setting("confirm", "\"4s\"");
    let original = lab.read("pi/agent.toml");
    let managed = |keys: &str| {
        format!(
            "file.\"/lab/pi/agent.toml\" = {{ {keys} }}\nservice.trimtab-agent.restart_on = [\"file:/lab/pi/agent.toml\"]"
        )
    };
    let whole = |text: &str| managed(&format!("content = {text:?}"));
    let (wrong, newer) = (whole(&original.replace("origin", "typo")), format!("{original}hints = true\n"));
    let by_edit = managed("edit = \"line\", content = \"repo = '/typo'\", replaces = [\"repo\"]");
    device.run_as_unit("RestartSec=0");
    // First the bad commit takes the file over, and then the good one has it too.
    for (good, bad, text) in [
        ("dir.\"/srv\" = {}", &wrong, &original),
        ("dir.\"/opt\" = {}", &by_edit, &original),
        (&whole(&newer), &wrong, &newer),
    ] {
        lab.role(good);
        let good = lab.push();
        wait_until_good(&lab, &device, &good);
        lab.role(bad);
        lab.push();
        let report = device.wait_for(|report| {
            ["commit", "sync", "source"].map(|axis| report.axis(axis)) == [&good, "rolled-back", "current"]
        });
        assert_has(report.reason("sync"), "the repo has not answered");
        assert_eq!([&lab.read("pi/agent.toml"), &lab.read("pi/agent.toml.last-good")], [text; 2]);
    }
    lab.role(&whole(&newer));
    device.wait_until_well_at(&lab.push());
}

#[test]
#[ignore = "needs root"]
fn a_restart_that_waits_in_systemds_queue_rolls_nothing_back() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("settle", "\"10s\"");
    let publish = |text: &str| {
        lab.role(&format!(
            r#"file."/conf".content = "{text}"
            service.app = {{ command = ["sleep", "900"], restart_on = ["file:/conf"] }}
            service.trimtab-agent.restart_on = ["file:/conf"]"#
        ));
        lab.push()
    };
    let first = publish("one");
    device.run_as_unit("RestartSec=0");
    // By then, both have been running for longer than `settle`.
    wait_until_good(&lab, &device, &first);

    // Neither is stopped before this unit has stopped.
    lab.write("linger", "until test -e /lab/go; do sleep 0.05; done");
    lab.sh("units='app.service trimtab-agent.service'; systemd-run -qu slow -p \"PartOf=$units\" -p \"After=$units\" -p 'ExecStop=/bin/sh /lab/linger' sleep 900");
    let second = publish("two");
    let queued = device.wait_for(|report| {
        report.actions().contains(&"restart service:trimtab-agent".into())
            || report.axis("health") == "degraded"
    });
    lab.write("go", "");
    assert_eq!((queued.axis("commit"), queued.axis("health")), (&*second, "progressing"), "{queued:#?}");
    device.wait_until_well_at(&second);
}

#[test]
#[ignore = "needs root"]
fn the_packaged_unit_starts_the_agent_on_its_fallback_after_a_boot() {
    let mut lab = Lab::in_test_host();
    lab.write("unit", include_str!("../../cross/trimtab-agent.service"));
    lab.sh("cp unit /lib/systemd/system/trimtab-agent.service; systemctl -q enable --now trimtab-agent");
    assert_eq!(show(&lab, "trimtab-agent", "ConditionResult"), "no");
    lab.sh("mkdir -p fleet/devices; trimtab-agent identity >fleet/devices/pi.toml");
    lab.greet("hello");
    lab.sh(&format!("trimtab-agent provision --repo /lab/origin.git --fleet {} --device pi", lab.fleet_id));
    eventually(|| lab.try_sh("cat /greeting /etc/trimtab/agent.toml.last-good").code, |code| *code == 0);

    lab.sh("rm /etc/trimtab/agent.toml");
    lab.reboot();
    lab.greet("again");
    eventually(|| lab.sh("cat /greeting"), |greeting| greeting == "again");
    assert_has(&lab.sh("trimtab-agent status"), "runs on the last agent.toml that worked");
}
