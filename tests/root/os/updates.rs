use trimtab_tests::{Board, Device, Lab, Server, assert_has, eventually, slots};

const OLD: &str = r#"file."/etc/motd".content = "ours"
file."/etc/old".content = ""
file."/lab/shared".content = "old"
user.kiosk = {}
service.app.command = ["sleep", "900"]"#;
const NEW: &str = r#"file."/etc/motd".content = "ours"
file."/etc/new".content = ""
file."/lab/shared".content = "new"
user.kiosk = {}
service.app.command = ["sleep", "900"]"#;

/// While `/lab/hold` exists, this keeps a trial from ending.
const HOLD: &str = r#"run.hold = { command = ["sh", "-c", "while [ -e /lab/hold ]; do sleep 0.1; done; touch /done"], unless = ["test", "-e", "/done"] }"#;

#[test]
#[ignore = "needs root"]
fn an_image_comes_with_its_roles_and_a_revert_boots_the_other_slot_again() {
    let mut board = Board::with("file.\"/etc/old\".content = \"\"");
    board.lab.write("shared", "original");
    let commit = board.push("1", OLD);
    assert_eq!(slots(&board.wait_until_well_at(&commit)), ["1 booted", "- empty"]);
    assert_eq!((board.requests(), &*board.boots()), (0, "A"));

    board.bundle("2", ":");
    board.lab.write("hold", "");
    let commit = board.push("2", &format!("{NEW}\n{HOLD}"));
    let report = board.wait_for_reason("waiting", "the OS image 2 is on trial in slot rootfs.1");
    assert_eq!(slots(&report), ["1 spare", "2 on-trial"]);
    board.wait_for_bootable("A");
    board.lab.sh("rm hold");
    let report = board.wait_until_well_at(&commit);
    assert_eq!((slots(&report), &*board.boots()), (vec!["1 spare".into(), "2 booted".into()], "ABB"));
    assert_eq!(report.json["versions"]["os:base"], "2");
    board.wait_for_bootable("BA");
    assert_eq!(
        board.lab.sh("cat /etc/motd /etc/new shared; test ! -e /etc/old; id -un kiosk"),
        "oursnewkiosk"
    );
    let history = board.lab.sh("trimtab-agent history --json --config pi/agent.toml");
    assert!(
        history.contains("\"cause\":\"commit\"") && !history.contains("\"cause\":\"local\""),
        "{history}"
    );
    eventually(|| board.lab.sh("find pi/state/downloads -size +0"), |left| !left.contains("downloads/"));

    // Each slot gives back its own original, and the data partition the one that it has always had.
    let commit = board.push("2", "dir.\"/srv\" = {}");
    board.wait_until_well_at(&commit);
    assert_eq!(board.lab.sh("cat /etc/motd shared"), "motd of 2\noriginal");
    let (requests, commit) = (board.requests(), board.push("1", "dir.\"/srv\" = {}"));
    assert_eq!(slots(&board.wait_until_well_at(&commit)), ["1 booted", "2 spare"]);
    assert_eq!((board.requests(), &*board.boots()), (requests, "ABBA"));
    let left =
        board.lab.sh("cat /etc/motd shared; ls /etc/old /etc/new 2>/dev/null || id kiosk 2>/dev/null || :");
    assert_eq!(left, "motd of 1\noriginal");

    // Every boot is marked good. One that a power cut has kept from that leads to the other slot, and back.
    board.power_cycle();
    board.wait_until_well_at(&commit);
    board.lab.setting("window", "{ at = \"02:00-02:01\", for = [\"reboot\"] }");
    let commit = board.push("1", "run.r = { command = [\"sh\", \"-c\", \"cat /lab/booted >>/lab/ran; touch /ran\"], unless = [\"test\", \"-e\", \"/ran\"] }");
    board.wait_until_well_at(&commit);
    board.lab.sh("systemctl stop trimtab-agent; grub-editenv grubenv set A_TRY=1");
    board.power_cycle();
    board.wait_until_well_at(&commit);
    assert_eq!(board.lab.read("ran"), "A\n");
    assert_eq!((board.requests(), &*board.boots()), (requests, "ABBAABA"));

    board.lab.sh("grub-editenv grubenv set A_OK=0 B_OK=0");
    board.wait_for_bootable("A");
}

#[test]
#[ignore = "needs root"]
fn the_reboot_waits_for_the_lock_and_the_window_and_the_commit_waits_with_it() {
    let mut board = Board::with(OLD);
    board.bundle("2", ":");
    board.lab.sh(
        "systemd-run -qu payment flock -s /run/lock/trimtab.lock sh -c 'touch /lab/held; exec sleep 900'",
    );
    eventually(|| board.lab.exists("held"), |held| *held);
    board.declare("2", NEW);
    let plan = board.lab.try_sh("trimtab -C fleet plan").out;
    assert_has(&plan, "installs an OS image and reboots (its size is unknown");
    assert_has(
        &board.lab.refused("trimtab -C fleet os update base --version 3 --url http://127.0.0.1:8000/2.raucb"),
        "the bundle has the version 2",
    );
    board.lab.sh("trimtab -C fleet os update base --version 2 --url http://127.0.0.1:8000/2.raucb");
    let commit = board.publish();
    let report = board.wait_for_reason("waiting", "os:base waits to activate, since an application holds");
    assert_has(report.reason("sync"), &format!("; commit {} waits for os:base", &commit[..10]));
    assert_eq!(
        (slots(&report), &*board.lab.read("shared")),
        (vec!["1 booted".into(), "2 ready".into()], "old")
    );
    board.wait_for_bootable("AB");
    assert_has(
        &Device::new(&board.lab, "pi").ask("plan").actions().join(", "),
        "activate os:base, reboot os:base",
    );

    board.lab.setting("window", "{ at = \"02:00-02:01\", for = [\"update\"] }");
    board.publish();
    board.wait_for_reason("waiting", "os:base waits for the window");
    board.power_cycle();
    board.wait_for_reason("waiting", "os:base waits for the window");

    // A declared reboot in the trial leads to the new slot again.
    board.lab.unset("window");
    let commit = board.push("2", &format!("{NEW}\nreboot.r.on = [\"file:/etc/new\"]"));
    board.wait_until_well_at(&commit);
    assert_eq!(board.boots(), "AABB");
}

#[test]
#[ignore = "needs root"]
fn a_device_that_only_reports_installs_nothing_until_a_commit_enforces_its_image() {
    let mut board = Board::with(OLD);
    board.bundle("2", ":");
    board.lab.setting("mode", "\"report\"");
    board.push("2", OLD);
    board.wait_for_reason("drifted", "os:base wants version 2, has version 1");
    assert_eq!(board.requests(), 0);
    board.lab.unset("mode");
    let commit = board.publish();
    assert_eq!(slots(&board.wait_until_well_at(&commit)), ["1 spare", "2 booted"]);
}

#[test]
#[ignore = "needs root"]
fn a_link_whose_files_are_read_only_at_boot_gets_a_second_boot() {
    let role = "file.\"/etc/link.conf\".content = \"password\"";
    let mut board = Board::with(role);
    board.bundle("2", "rm etc/link.conf");
    board.lab.setting("confirm", "\"20s\"");
    let commit = board.push("2", role);
    board.wait_until_well_at(&commit);
    assert_eq!(board.boots(), "ABB");
}

#[test]
#[ignore = "needs root"]
fn an_image_comes_on_a_stick_to_a_device_without_a_link() {
    let mut board = Board::with(OLD);
    board.bundle("2", "rm etc/link.conf etc/systemd/system/files.service");
    board.lab.sh("systemctl stop trimtab-agent; rm /run/repo");
    let commit = board.push("2", NEW);
    board.lab.sh("trimtab -C fleet bundle /lab/stick; systemctl stop files");
    let _agent = board.lab.spawn("trimtab-agent once --from stick --config pi/agent.toml", "once.log");
    eventually(|| board.lab.is_up(), |is_up| !is_up);
    let report = board.wait_for(|report| report.axis("sync") == "synced");
    assert_eq!(
        (report.axis("commit"), slots(&report)),
        (&*commit, vec!["1 spare".into(), "2 booted".into()])
    );
}

#[test]
#[ignore = "needs root"]
fn swupdate_is_driven_by_the_example_commands() {
    let mut board = Board::with_swupdate(OLD);
    board.lab.sh("SIGNER=other ./make-slots bundle 2");
    board.push("2", NEW);
    board.wait_for_reason("drifted", "os:base: cannot install: swupdate-slots exited with status 1");
    assert_eq!(board.lab.read("slots/B"), "");

    board.bundle("2", ":");
    let commit = board.push("2", NEW);
    assert_eq!(slots(&board.wait_until_well_at(&commit)), ["1 spare", "2 booted"]);
    board.bundle("3", "touch no-kernel");
    board.push("3", NEW);
    assert_eq!(
        slots(&board.wait_for_reason("rolled-back", "the image does not boot")),
        ["3 failed", "2 booted"]
    );
    board.wait_for_bootable("B");
}

#[test]
#[ignore = "needs root"]
fn another_updater_is_used_only_if_it_works_and_trusts_nothing_about_the_other_slot() {
    let mut board = Board::with(OLD);
    ["2", "3"].into_iter().for_each(|version| board.bundle(version, ":"));
    let commit = board.push("2", OLD);
    board.wait_until_well_at(&commit);
    let role = board.lab.read("fleet/roles/main/role.toml");
    board.use_swupdate(true);
    let commands = Board::swupdate_keys();
    board
        .lab
        .write("fleet/roles/main/role.toml", &format!("{role}{}", commands.replace("mark-good", "mark-god")));
    board.publish();
    board.wait_for_reason("drifted", "swupdate-slots exited with status 2");
    board.power_cycle();
    board.wait_for_reason("drifted", "swupdate-slots exited with status 2");
    board.wait_for_bootable("BA");

    let commit = board.push("3", OLD);
    assert_eq!(slots(&board.wait_until_well_at(&commit)), ["3 booted", "2 spare"]);
    let commit = board.push("1", OLD);
    board.wait_until_well_at(&commit);
    // RAUC still believes that slot B has version 2.
    board.use_swupdate(false);
    let commit = board.push("2", OLD);
    assert_eq!(board.wait_until_well_at(&commit).json["versions"]["os:base"], "2");
    assert_eq!(
        board.lab.sh("grep IMAGE /etc/os-release; ls -d pi/state/owned* | wc -l"),
        "IMAGE_VERSION=2\n2"
    );
}

#[test]
#[ignore = "needs root"]
fn an_older_slot_that_lacks_the_updater_is_named_as_what_it_is() {
    let mut board = Board::with(OLD);
    board.lab.sh("rm /usr/local/bin/swupdate-slots");
    board.bundle("2", ":");
    let commit = board.push("2", OLD);
    board.wait_until_well_at(&commit);
    board.declare("2", NEW);
    board.lab.sh(&format!("echo '{}' >>fleet/roles/main/role.toml", Board::swupdate_keys()));
    let commit = board.publish();
    board.wait_until_well_at(&commit);
    eventually(|| board.lab.read("pi/state/slots.json"), |record| record.contains("swupdate-slots"));
    board.lab.sh("systemctl stop trimtab-agent; grub-editenv grubenv set B_TRY=1");
    board.power_cycle();
    let report = board.wait_for(|report| report.reason("sync").contains("the device has no swupdate-slots"));
    assert_eq!((&*board.boots(), &report.json["versions"]["os:base"]), ("ABBA", &"1".into()));

    let commit = board.push("1", "dir.\"/srv\" = {}");
    board.wait_until_well_at(&commit);
    assert_eq!(board.lab.sh("cat /etc/motd; test ! -e /etc/old -a ! -e /etc/new"), "motd of 1");
}

#[test]
#[ignore = "needs root"]
fn updates_in_quick_succession_are_no_crash_loop_and_each_commit_is_taken_once() {
    let mut board = Board::with(OLD);
    board.lab.setting("budget", "{ per = \"1h\", repairs = 1000 }");
    for version in ["2", "3", "4"] {
        board.bundle(version, ":");
        let commit = board.push(version, OLD);
        board.wait_until_well_at(&commit);
    }
    let history = board.lab.sh("trimtab-agent history --json --config pi/agent.toml");
    assert_eq!(
        (&*board.boots(), history.matches("\"type\":\"commit\"").count()),
        ("ABBAABB", 4),
        "{history}"
    );
    assert!(!history.contains("\"ok\":false"), "{history}");
}

#[test]
#[ignore = "needs root"]
fn the_dashboard_shows_the_slots_and_provision_wants_the_keys_on_the_data_partition() {
    let board = Board::with(OLD);
    let server = Server::start(&board.lab);
    Device::new(&board.lab, "pi").set("server", &server.url);
    board.lab.sh("systemctl restart trimtab-agent");
    server.wait_for("pi", |report| slots(report) == ["1 booted", "- empty"]);
    server.sign_in(&server.token, "jar");
    for (path, part) in
        [("/devices/pi", "<dt>slot rootfs.0</dt><dd>version 1, booted"), ("/rollouts", "os:base")]
    {
        server.code(path, "-b jar");
        assert_has(&board.lab.read("page"), part);
    }
    assert_has(&server.cli("status pi"), "rootfs.0: version 1, booted");
    drop(server);

    board.lab.sh("sed -i /^server/d pi/agent.toml; systemctl stop trimtab-agent");
    assert_has(
        &board.lab.sh("trimtab-agent provision --config pi/agent.toml"),
        "os      works: it has booted slot rootfs.0",
    );
    board.lab.sh("sed 's|\"state\"|\"/lab/pi/state\"|' pi/agent.toml >/etc/agent.toml");
    let refused = board.lab.try_sh("trimtab-agent provision --config /etc/agent.toml");
    assert_has(&refused.out, "os      FAILS: /etc/agent.toml is on the root file system");
    assert_eq!(refused.code, 1);
    board.bundle("2", ":");
    board.push("2", NEW);
    assert_has(
        &board.lab.try_sh("trimtab-agent once --config /etc/agent.toml").out,
        "/etc/agent.toml is on the root file system",
    );
}

#[test]
#[ignore = "needs root"]
fn a_device_without_an_updater_says_so_and_goes_on_with_the_rest() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.greet("first");
    device.converge();
    // RAUC is installed, but nobody has set it up. Then it is not there at all.
    for (text, change, part) in
        [("second", ":", "RAUC"), ("third", "rm /usr/bin/rauc", "no updater: give it an A/B image with RAUC")]
    {
        lab.sh(change);
        let os = format!(
            "os.base = {{ version = \"2\", url = \"http://127.0.0.1:1/\", sha256 = \"{}\" }}",
            "0".repeat(64)
        );
        lab.role(&format!("file.\"/greeting\".content = \"{text}\"\n{os}"));
        let (commit, report) = (lab.push(), device.once());
        assert_has(report.reason("sync"), part);
        assert_eq!(
            (report.axis("sync"), report.axis("commit"), &*lab.sh("cat /greeting")),
            ("drifted", &*commit, text)
        );
    }
}
