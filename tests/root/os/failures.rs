use trimtab_tests::{Board, Device, Server, assert_has, eventually, slots};

const OLD: &str = r#"file."/lab/shared".content = "old"
service.app.command = ["sh", "-c", "cat /etc/fault && exit 1; exec sleep 900"]"#;
const NEW: &str = r#"file."/lab/shared".content = "new"
file."/lab/added".content = ""
file."/etc/new".content = ""
service.app.command = ["sh", "-c", "cat /etc/fault && exit 1; exec sleep 900"]"#;

#[test]
#[ignore = "needs root"]
fn a_broken_service_takes_the_image_and_its_roles_back_and_halts_the_wave() {
    let mut board = Board::with(OLD);
    board.bundle("2", "echo libfoo is missing >etc/fault");
    let good = board.lab.sh("git -C fleet rev-parse HEAD");
    board.push("2", NEW);
    let report = board.wait_for_reason("rolled-back", "was rolled back: service:app");
    assert_eq!((report.axis("commit"), slots(&report)), (&*good, vec!["1 booted".into(), "2 failed".into()]));
    assert!(!report.json["drift"].to_string().contains("\"local\""), "{report:?}");
    assert_has(&report.json["logs"]["service:app"].to_string(), "libfoo is missing");
    assert_eq!(board.lab.sh("cat shared; ls added /etc/new 2>/dev/null || :"), "old");
    board.wait_for_bootable("A");
    assert_eq!(board.boots(), "ABA");

    // Other roles may be what the image needs, so they get a try at once, on a fresh copy of it.
    Device::new(&board.lab, "pi").declare("labels.ring = \"first\"");
    board.lab.waves(&[("first", "1h"), ("second", "1h")]);
    let commit = board.push("1", OLD);
    let server = Server::start_on(&board.lab, "127.0.0.1:7000");
    Device::new(&board.lab, "pi").set("server", &server.url);
    board.lab.sh("systemctl restart trimtab-agent");
    server.wait_until_well_at("pi", &commit);
    board.push("2", &format!("{NEW}\ndir.\"/srv/other\" = {{}}"));
    let Server { process: _running, .. } = server;
    eventually(|| board.lab.is_up(), |is_up| !is_up);
    board.wait_for_reason("rolled-back", "was rolled back: service:app");
    assert_eq!(board.boots(), "ABABA");
    let server = Server::start_on(&board.lab, "127.0.0.1:7000");
    board.lab.sh("systemctl restart trimtab-agent");
    server.wait_for_rollout(|rollout| {
        rollout["state"] == "halted" && rollout["waves"].to_string().contains("the OS image 2 of commit")
    });
}

#[test]
#[ignore = "needs root"]
fn an_image_that_never_boots_is_tried_four_times_and_again_only_on_resume() {
    let mut board = Board::with(OLD);
    board.bundle("2", "touch no-kernel");
    board.lab.setting("confirm", "\"100ms\"");
    board.push("2", NEW);
    let report = board.wait_for_reason("rolled-back", "it is tried again only on `trimtab-agent resume`");
    assert_has(report.reason("sync"), "the image does not boot, or the power was cut");
    assert_eq!(board.boots(), "ABABABABA");

    // No role can help it.
    let commit = board.push("2", OLD);
    board.wait_for_reason("rolled-back", &commit[..10]);
    board.wait_for_bootable("A");
    board.lab.try_sh("trimtab-agent resume --config pi/agent.toml");
    eventually(|| board.lab.is_up(), |is_up| !is_up);
    board.power_cycle();
    assert!(board.boots().starts_with("ABABABABABA"));
}

#[test]
#[ignore = "needs root"]
fn a_dead_network_or_a_dead_updater_leads_back() {
    let mut board = Board::with(OLD);
    for (version, fault, reason) in [
        ("2", "rm etc/systemd/system/link.service", "the repo has not answered in it for 4 s"),
        ("3", "ln -s /bin/false usr/local/bin/rauc", "RAUC does not say which slot has booted"),
    ] {
        board.bundle(version, fault);
        board.lab.setting("confirm", "\"4s\"");
        board.push(version, NEW);
        let report = board.wait_for_reason("rolled-back", reason);
        assert_eq!(slots(&report), ["1 booted".into(), format!("{version} failed")]);
        assert_eq!(report.json["logs"]["os:base"].is_array(), version == "2");

        // As after a power cut that came before the old slot was marked good again.
        board.lab.sh("systemctl stop trimtab-agent; systemctl stop rauc; : >boots; grub-editenv grubenv set ORDER='B A' B_OK=1 B_TRY=1 A_TRY=1");
        board.power_cycle();
        board.wait_for_reason("rolled-back", reason);
        assert!(board.boots().starts_with("BA"));
    }
}

#[test]
#[ignore = "needs root"]
fn a_power_cut_as_the_install_ends_does_not_keep_the_device_in_an_image_without_an_updater() {
    let mut board = Board::with(OLD);
    board.bundle("2", "ln -s /bin/false usr/local/bin/rauc");
    board.lab.setting("confirm", "\"4s\"");
    board.lab.write(
        "slow-rauc",
        "#!/bin/sh\n/usr/bin/rauc \"$@\" || exit\n[ $1 != install -o -e /lab/installed ] || { touch /lab/installed; sleep 900; }",
    );
    board.lab.sh("install slow-rauc /usr/local/bin/rauc");
    board.push("2", NEW);
    assert_eq!(slots(&board.wait_for_reason("waiting", "`install` under way")), ["1 booted", "2 installing"]);
    eventually(|| board.lab.exists("installed"), |is_installed| *is_installed);
    board.power_cycle();
    board.wait_for_reason("rolled-back", "RAUC does not say which slot has booted");
    assert!(board.boots().starts_with("ABA"));
}

#[test]
#[ignore = "needs root"]
fn a_role_gets_past_an_install_that_keeps_ending_the_agent_once_the_commit_names_the_booted_image() {
    let mut board = Board::with(OLD);
    board.bundle("2", ":");
    board.lab.write(
        "fatal-rauc",
        "#!/bin/sh\n[ $1 = install -a -e /etc/cause ] || exec /usr/bin/rauc \"$@\"\necho >>/lab/kills\nsystemctl kill -s KILL trimtab-agent\nexit 1",
    );
    board.lab.sh("touch /etc/cause; install fatal-rauc /usr/local/bin/rauc");
    let mended = format!("{OLD}\nfile.\"/etc/cause\".state = \"absent\"");
    let stuck = board.push("2", &mended);
    eventually(|| board.lab.read("kills").len(), |kills| *kills >= 3);
    board.wait_for(|report| report.axis("sync") != "synced" && report.axis("commit") != stuck);

    let commit = board.push("1", &mended);
    board.wait_until_well_at(&commit);
    let commit = board.push("2", &mended);
    assert_eq!(slots(&board.wait_until_well_at(&commit)), ["1 spare", "2 booted"]);
}

#[test]
#[ignore = "needs root"]
fn a_role_that_cuts_the_link_at_the_next_boot_fails_the_trial_and_a_pause_holds_that_boot() {
    let mut board = Board::with(OLD);
    board.bundle("2", ":");
    board.lab.setting("confirm", "\"4s\"");
    let pause = r#"run.pause = { command = ["sh", "-c", "touch /lab/paused; trimtab-agent pause --config /lab/pi/agent.toml"], unless = ["test", "-e", "/lab/paused"], after = ["file:/etc/link.conf"] }"#;
    board.push("2", &format!("file.\"/etc/link.conf\".state = \"absent\"\n{pause}"));
    board.wait_for_reason("waiting", "its second boot waits for a pause");
    assert_eq!(board.boots(), "AB");
    board.lab.try_sh("trimtab-agent resume --config pi/agent.toml");
    board.wait_for_reason("rolled-back", "the repo has not answered in it");
    assert!(board.boots().starts_with("ABBA"));
}

#[test]
#[ignore = "needs root"]
fn a_power_cut_or_a_revert_in_the_trial_leads_back() {
    let held = format!("{NEW}\nrun.hang = {{ command = [\"sleep\", \"900\"], unless = [\"false\"] }}");
    let mut board = Board::with(OLD);
    board.bundle("2", ":");
    board.push("2", &held);
    board.wait_for_reason("waiting", "is on trial");
    let commit = board.push("1", OLD);
    assert_eq!(slots(&board.wait_until_well_at(&commit)), ["1 booted", "2 spare"]);
    board.wait_for_bootable("A");

    let requests = board.requests();
    board.push("2", &held);
    board.wait_for_reason("waiting", "is on trial");
    assert_eq!(board.requests(), requests);
    board.power_cycle();
    board.wait_for_reason("rolled-back", "the device went down in the trial");
    assert_eq!((&*board.boots(), &*board.lab.read("shared")), ("ABABA", "old"));
}

#[test]
#[ignore = "needs root"]
fn a_wrong_hash_a_foreign_bundle_or_too_little_room_leaves_both_slots_as_they_were() {
    let mut board = Board::with(OLD);
    board.bundle("2", ":");
    let commit = board.push("2", OLD);
    board.wait_until_well_at(&commit);
    let before = board.lab.fingerprint("slots");
    for (version, make, after, reason) in [
        ("3", "", "echo >>files/3.raucb", "correct `sha256` or `url`"),
        ("4", "COMPATIBLE=toaster", ":", "Compatible mismatch"),
        ("5", "SIGNER=other", ":", "signature verification failed"),
        (
            "6",
            "",
            "truncate -s 3M files/6.raucb; mount -t tmpfs -o size=1M tmpfs pi/state/downloads",
            "can spare 0 MiB: free some space",
        ),
    ] {
        board.lab.sh(&format!("{make} ./make-slots bundle {version}"));
        board.declare(version, NEW);
        board.lab.sh(after);
        board.publish();
        let report = board.wait_for_reason("drifted", reason);
        assert_eq!(report.axis("commit"), commit);
        board.wait_for(|report| slots(report) == ["1 spare", "2 booted"]);
        board.wait_for_bootable("BA");
        assert_eq!(
            (board.lab.fingerprint("slots"), board.lab.read("shared")),
            (before.clone(), "old".into())
        );
    }
}
