//! What a device takes in a fleet with waves, whatever the server says.

use trimtab_tests::{Behaviour, Device, GitHost, Lab, assert_has};

/// A device in the last wave, and a server that says what the test wants.
fn late_device(lab: &Lab) -> (Device<'_>, GitHost) {
    let (device, server) = (lab.device("d"), GitHost::start(lab));
    device.set("server", &format!("http://{}", server.address));
    lab.waves(&[("canary", "1h")]);
    (device, server)
}

#[track_caller]
fn assert_waits(device: &Device, greeting: &str, why: &str) {
    let report = device.once();
    assert_eq!(
        (report.code, report.axis("source"), report.axis("sync")),
        (1, "current", "waiting"),
        "{report:#?}"
    );
    assert_has(report.reason("sync"), why);
    assert_eq!(device.read("greeting"), greeting);
}

#[test]
fn an_offer_is_taken_only_if_it_is_signed_on_the_first_parent_line_and_not_older() {
    for protocol in [None, Some(Behaviour::Honest), Some(Behaviour::Version0)] {
        let lab = Lab::local();
        let ((device, server), host) = (late_device(&lab), GitHost::start(&lab));
        if let Some(protocol) = protocol {
            host.behave(protocol);
            device.set("repo", &host.url());
        }
        let (first, second) = (lab.greet("one"), lab.greet("two"));
        lab.role("file.\"/greeting\".content = \"unsigned\"");
        let unsigned = lab.push_with("--no-gpg-sign");
        lab.sh("git -C fleet checkout -qb side");
        let side = lab.greet("side");
        lab.sh("cd fleet; git checkout -q main; git merge -q --no-ff -s ours -m Merge side; for n in 1 2 3 4 5; do git commit -q --allow-empty -m $n; done");
        let (third, tip) = (lab.greet("three"), lab.greet("tip"));

        server.offer(&second);
        assert_waits(&device, "two", "is not open to wave late yet");
        for (commit, why) in [
            (&first, "not open"),
            (&unsigned, "is unsigned"),
            (&side, "not open"),
            (&"f".repeat(40), "not open"),
        ] {
            server.offer(commit);
            assert_waits(&device, "two", why);
        }
        // What it has taken is as safe as its trust floor.
        lab.sh("rm -r d/state/{in-force.json,cache} || :");
        server.offer(&first);
        assert_waits(&device, "two", "not open");
        server.offer(&third);
        assert_waits(&device, "three", "not open");
        server.offer(&tip);
        device.converge();
    }
}

#[test]
fn without_an_answer_it_holds_but_takes_what_changes_nothing_a_way_back_a_skip_and_a_bundle() {
    let lab = Lab::local();
    let (device, server) = late_device(&lab);
    server.offer(&lab.greet("one"));
    device.converge();
    lab.role("file.\"/greeting\".content = \"bad\"\nprobe.broken.command = [\"false\"]");
    server.offer(&lab.push());
    assert_eq!(device.once().axis("sync"), "rolled-back");

    server.behave(Behaviour::Canned(502, "text/html", Vec::new()));
    let back = lab.greet("one");
    assert_eq!(device.converge().axis("commit"), back);
    let idle = lab.push();
    assert_eq!(device.converge().axis("commit"), idle);
    lab.greet("two");
    assert_waits(&device, "one", "waits for its wave, and the agent cannot report");
    assert_eq!(device.ask("plan").actions(), ["write file:/greeting"]);
    lab.unset("wave");
    lab.push();
    assert_waits(&device, "one", "waits for its wave");

    lab.waves(&[("canary", "1h")]);
    lab.push();
    lab.sh("cd fleet; git branch release; git commit -q --allow-empty -m Reviewed; echo '# x' >>fleet.toml; git commit -qam More; trimtab release --skip-waves; git push -q origin release:main; git reset -q --hard release");
    device.converge();
    lab.sh("sed -i /^server/d d/agent.toml");
    lab.greet("three");
    assert_waits(&device, "two", "set `server`");
    lab.sh("trimtab -C fleet bundle ../stick");
    assert_eq!((device.ask("once --from stick").code, device.read("greeting")), (0, "three".into()));
}

#[test]
fn a_new_policy_counts_at_once_and_an_older_epoch_is_never_offered_back() {
    let lab = Lab::local();
    let (device, server) = late_device(&lab);
    lab.key("former");
    lab.sh("trimtab -C fleet trust add-signer ../former.pub --key ../key");
    server.offer(&lab.greet("one"));
    device.converge();
    lab.role("file.\"/greeting\".content = \"stolen\"");
    let stolen = lab.push_with("-S../former");
    let honest = lab.greet("two");
    lab.sh("trimtab -C fleet trust remove-signer ../former.pub --key ../key");
    lab.greet("three");
    server.offer(&stolen);
    assert_waits(&device, "one", "a signer that policy 3 removed");
    lab.sh("sed -i /^epoch/d fleet/fleet.toml; sed -i '1i epoch = 1' fleet/fleet.toml");
    lab.push();
    server.offer(&honest);
    assert_waits(&device, "one", "from another `epoch`");
}

#[test]
fn a_pin_keeps_a_device_on_a_commit_even_an_older_one() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    let (first, _) = (lab.greet("one"), lab.greet("two"));
    device.converge();
    let entry = lab.read("fleet/devices/d.toml");
    let pin = |commit: &str| lab.write("fleet/devices/d.toml", &format!("{entry}pin = \"{commit}\"\n"));
    pin(&first[..8]);
    assert_has(&lab.try_sh("trimtab -C fleet plan").out, &first[..8]);
    lab.greet("three");
    assert_eq!(
        (device.converge_by(&["write file:/greeting"]).axis("commit"), device.read("greeting").as_str()),
        (first.as_str(), "one")
    );

    pin("main");
    assert_has(&lab.refused("trimtab -C fleet check"), "devices/d.toml:3: pin is not a commit's hash");
    pin("abcdef0123");
    assert_has(&lab.refused("trimtab -C fleet check"), "devices/d.toml:1: its `pin`");
    lab.push();
    device.assert_keeps("one", "invalid", "`pin` cannot be used");
    lab.write("fleet/devices/d.toml", &entry);
    lab.push();
    device.converge();
    assert_eq!(device.read("greeting"), "three");
}

#[test]
fn an_agent_update_in_a_commit_that_is_too_new_waits_for_the_wave_too() {
    let lab = Lab::local();
    let (device, server) = late_device(&lab);
    server.offer(&lab.greet("one"));
    device.converge();
    lab.setting(
        "update",
        &format!(
            "{{ version = \"9.0.0\", url = \"http://127.0.0.1:9/agent\", sha256 = \"{}\" }}",
            "0".repeat(64)
        ),
    );
    lab.sh("sed -i 's/^format = 1/format = 2/' fleet/fleet.toml");
    let (tip, wants_update) = (lab.push(), || device.once().json["warnings"].to_string().contains("9.0.0"));
    assert!(!wants_update());
    server.offer(&tip);
    assert!(wants_update());
}
