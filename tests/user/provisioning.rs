//! `provision`, on a device and on an image.

use trimtab_tests::{Device, Lab, Server, assert_has};

fn results(lab: &Lab, command: &str) -> (i32, Vec<String>, String) {
    let ran = lab.try_sh(command);
    let words = ran.out.lines().take(4).filter(|line| !line.starts_with("clock"));
    let words =
        words.map(|line| line.split(':').next().unwrap().split_whitespace().last().unwrap().to_owned());
    (ran.code, words.collect(), ran.out + &ran.err)
}

#[track_caller]
fn assert_results(lab: &Lab, command: &str, code: i32, repo_trust_server: &[&str], part: &str) {
    let (found_code, words, text) = results(lab, command);
    assert!(found_code == code && words == repo_trust_server && text.contains(part), "{found_code}: {text}");
}

#[test]
fn provision_says_what_works_keeps_other_lines_and_leaves_a_working_device_alone_after_a_slip() {
    let lab = Lab::local();
    lab.key("second");
    lab.sh("cd fleet; trimtab trust add-signer ../second.pub --key ../key");
    lab.greet("hello");
    let server = Server::start(&lab);
    lab.write(
        "d/agent.toml",
        "\u{feff}# mine\r\nstate_dir = \"state\"\r\nroot = \"root\"\r\nclock = \"trusted\"\r\n",
    );
    let (url, fleet, join) = (&server.url, &lab.fleet_id, lab.read("data/join-token"));
    let provision = |flags: &str| format!("trimtab-agent provision --config d/agent.toml {flags}");
    assert_results(&lab, &provision("--repo origin.git"), 1, &[], "give --fleet");
    assert_results(
        &lab,
        &provision(&format!("--fleet {fleet} --repo origin.git --device 'a b'")),
        1,
        &[],
        "cannot be a device id",
    );
    assert_results(
        &lab,
        &provision(&format!("--fleet {fleet} --server {url}")),
        1,
        &["FAILS", "unchecked", "waits"],
        "--mirror",
    );

    let whole = provision(&format!("--repo origin.git --device d --join-token {join}"));
    assert_results(&lab, &whole, 0, &["waits", "works", "waits"], "waits to be accepted");
    assert_has(&server.cli("device accept d --commit"), "Now push");
    server.wait_for_tip(&lab.sh("git -C fleet push -q origin main; git -C fleet rev-parse HEAD"));
    assert_results(&lab, &provision(""), 0, &["works", "works", "works"], "clock   works");
    Device::new(&lab, "d").converge();
    let settings = lab.read("d/agent.toml");
    assert!(settings.starts_with("# mine\n") && settings.contains("min_policy = 2\n"), "{settings}");
    assert_eq!((lab.mode("d/join-token"), settings.contains(join.trim())), (0o600, false));

    let before = lab.fingerprint("d/agent.toml d/join-token");
    for (slip, words, part) in [
        ("--repo /nowhere".into(), ["FAILS", "unchecked", "works"], "Left"),
        (format!("--fleet {}", "0".repeat(64)), ["works", "FAILS", "FAILS"], "another fleet"),
        ("--device typo".into(), ["waits", "works", "waits"], "Left"),
        ("--join-token wrong".into(), ["works", "works", "FAILS"], "the join token is not this server's"),
        (format!("--server {url}/elsewhere"), ["works", "works", "FAILS"], "no such route"),
    ] {
        assert_results(&lab, &provision(&slip), 1, &words, part);
        assert_eq!(lab.fingerprint("d/agent.toml d/join-token"), before);
    }
    assert_has(&lab.try_sh(&provision("--repo /nowhere --force --json")).out, "\"written\":true");
}

#[test]
fn an_image_gets_settings_and_no_keys_and_each_copy_enrols_by_its_serial_number() {
    let lab = Lab::local();
    lab.greet("hello");
    let server = Server::start_with(&lab, "127.0.0.1:0", "--repo origin.git --poll 200ms --mirror");
    let printed = lab.read("server.log");
    let flags = printed.lines().find_map(|line| line.split_once("trimtab-agent provision ")).unwrap().1;
    let provision = format!("trimtab provision --image image {flags}");
    lab.sh("mkdir -p image/boot outside");
    assert_results(&lab, &provision, 1, &[], "not its boot partition");

    lab.sh("mkdir image/etc; ln -s $PWD/outside image/etc/trimtab");
    assert_results(
        &lab,
        &provision,
        0,
        &["waits", "unchecked", "works"],
        "install the trimtab-agent package",
    );
    assert_eq!(
        lab.sh("ls outside; find image -type f -printf '%f\\n' | sort | xargs"),
        "agent.toml join-token"
    );
    assert_has(&server.cli("device pending"), "0 devices");

    lab.sh(
        "cp -r image$PWD/outside card; printf 'root = \"root\"\\nstate_dir = \"state\"\\n' >>card/agent.toml",
    );
    lab.write("card/root/sys/firmware/devicetree/base/serial-number", "a1\0");
    assert_has(Device::new(&lab, "card").once().reason("source"), "trimtab device accept a1");
    lab.sh("mkdir -p image/var/lib; cp -r card/state image/var/lib/trimtab; rm image/var/lib/trimtab/identity.json");
    assert_results(&lab, &provision, 1, &[], "every copy would share");
}
