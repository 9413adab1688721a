//! Pauses, windows and the applications' lock.

use trimtab_tests::{FileHost, Lab, assert_has, eventually};

fn worker(lab: &Lab, conf: &str, rest: &str) -> String {
    lab.role(&format!("file.\"/conf\".content = \"{conf}\"\nservice.s = {{ command = [\"sleep\", \"600\"], restart_on = [\"file:/conf\"] }}\n{rest}"));
    lab.push()
}

/// A window in another time zone, from and until so many hours from now.
fn window(lab: &Lab, from: i32, until: i32, covers: &str) {
    let time = |hours: i32| lab.sh(&format!("TZ=IST-5:30 date -d '{hours} hours' +%H:%M"));
    lab.setting(
        "window",
        &format!(
            "{{ at = \"{}-{}\", tz = \"Asia/Kolkata\", for = [\"{covers}\"] }}",
            time(from),
            time(until)
        ),
    );
}

#[test]
fn a_pause_reports_drift_holds_only_its_resource_and_expires() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("file.\"/conf\".content = \"right\"\nfile.\"/other\".content = \"right\"");
    let commit = lab.push();
    device.converge();
    assert_has(&lab.refused(&device.command("pause file:/cnof")), "did you mean file:/conf?");
    assert_eq!(
        device.ask("pause file:/conf --for 2h --reason 'trying a fix'").json["pauses"][0]["reason"],
        "trying a fix"
    );
    lab.sh("cd d/root; echo mine | tee conf other");
    let report = device.once();
    assert_eq!(
        (report.axis("sync"), report.reason("sync")),
        ("waiting", "file:/conf is paused for 2 h: trying a fix")
    );
    assert_has(
        &report.drift().join("\n"),
        "file:/conf: other content (5 bytes) -> the declared content (5 bytes) (open)",
    );
    assert_eq!((device.read("conf"), device.read("other")), ("mine\n".into(), "right".into()));
    assert_eq!(lab.sh(&device.command("resume")), "Nothing is paused.");
    device.converge_by(&["write file:/conf"]);

    lab.setting("interval", "\"1d\"");
    let (_agent, _) = (device.run(), commit);
    device.wait_until_well_at(&lab.push());
    lab.sh(&device.command("pause --for 1h"));
    device.wait_for(|report| report.json["warnings"].to_string().contains("the agent is paused"));
    lab.sh("rm d/root/other");
    device.wait_for(|report| report.reason("sync") == "file:/other is paused for 60 min");
    lab.sh(&device.command("pause --for 1s"));
    eventually(|| device.read("other"), |other| other == "right");
}

#[test]
fn outside_its_window_a_commit_only_downloads_and_the_old_one_is_still_enforced() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    device.set("clock", "trusted");
    window(&lab, 2, 3, "update");
    let first = worker(&lab, "one", "");
    device.converge();
    lab.write("files/tool", "tool");
    let app = format!("[app.tool]\nversion = \"1\"\n{}", host.keys("tool"));
    let second = worker(&lab, "two", &app);
    lab.write("d/root/conf", "vandalised");
    for _ in 0..2 {
        let report = device.once();
        assert_eq!((report.axis("commit"), report.axis("sync")), (first.as_str(), "waiting"));
        assert_has(report.reason("sync"), &format!("commit {} waits for the window", &second[..10]));
    }
    assert_eq!((device.read("conf"), host.downloads().len(), device.has("opt")), ("one".into(), 1, false));

    drop(host);
    window(&lab, -1, 1, "update");
    worker(&lab, "two", &app);
    device.set("clock", "unknown");
    assert_has(device.once().reason("sync"), "Asia/Kolkata, and the time is unknown");
    device.set("clock", "trusted");
    device.converge();
    assert_eq!((device.read("conf"), device.read("opt/tool/current/tool")), ("two".into(), "tool".into()));
}

#[test]
fn a_window_for_restarts_lets_files_and_starts_through() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("clock", "trusted");
    window(&lab, 2, 3, "restart");
    worker(&lab, "one", "");
    device.converge();
    let pid = device.pid("s");
    worker(&lab, "two", "");
    assert_has(device.once().reason("sync"), "service:s waits for the window");
    assert_eq!((device.read("conf"), &device.pid("s")), ("two".into(), &pid));
    lab.sh(&format!("kill {pid}"));
    device.wait_for(|report| report.axis("health") == "degraded");
    device.converge_by(&["start service:s"]);
}

#[test]
fn an_applications_lock_puts_off_a_restart_until_its_holder_dies_or_its_time_is_up() {
    let lab = Lab::local();
    let device = lab.device("d");
    worker(&lab, "one", "");
    device.converge();
    let _agent = device.run();
    let hold = || {
        let holder = lab.spawn("bash -c 'mkdir -p d/root/run/lock; exec 9>d/root/run/lock/trimtab.lock; flock -s 9; echo held; exec sleep 600'", "holder.log");
        eventually(|| lab.read("holder.log"), |log| log.contains("held"));
        holder
    };
    let (holder, pid, commit) = (hold(), device.pid("s"), worker(&lab, "two", ""));
    device.wait_for(|report| {
        report.reason("sync")
            == "service:s waits to restart, since an application holds /run/lock/trimtab.lock"
    });
    assert_eq!(device.pid("s"), pid);
    drop(holder);
    device.wait_until_well_at(&commit);

    let (_holder, pid) = (hold(), device.pid("s"));
    lab.setting("lock", "\"1s\"");
    device.wait_until_well_at(&worker(&lab, "three", ""));
    assert_ne!(device.pid("s"), pid);
}
