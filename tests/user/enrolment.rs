//! From one image to many devices, and what becomes of a copied card.

use serde_json::Value;
use trimtab_tests::{Device, Lab, Server, assert_has, eventually};

/// A card with the golden image, in a board with that serial number. It can reach the repo only through the server.
fn flash<'a>(lab: &'a Lab, server: &Server, card: &str, serial: &str) -> Device<'a> {
    let (url, fleet) = (&server.url, &lab.fleet_id);
    lab.write(
        &format!("{card}/agent.toml"),
        &format!(
            "repo = \"{url}/fleet.git\"\nserver = \"{url}\"\nfleet = \"{fleet}\"\ndevice_from = \"serial\"\n\
             join_token_file = \"../data/join-token\"\nstate_dir = \"state\"\nroot = \"root\"\n"
        ),
    );
    lab.write(&format!("{card}/root/sys/firmware/devicetree/base/serial-number"), &format!("{serial}\0"));
    lab.write(&format!("{card}/root/sys/firmware/devicetree/base/model"), "=Raspberry Pi 4 \"$(B)\"\0");
    lab.write(&format!("{card}/root/etc/os-release"), "ID=debian\nVERSION_ID=\"12\"\n");
    Device::new(lab, card)
}

fn mirroring(lab: &Lab) -> Server<'_> {
    lab.push();
    Server::start_with(lab, "127.0.0.1:0", "--repo origin.git --poll 200ms --mirror")
}

#[test]
fn devices_from_one_image_are_accepted_with_labels_get_secrets_and_survive_a_new_card() {
    let lab = Lab::local();
    lab.setting("heartbeat", "\"2s\"");
    lab.sh("cd fleet; echo hunter22 | trimtab secret set word 2>&1");
    lab.role("file.\"/greeting\".content = \"{{ labels.site }} {{ secrets.word }}\"");
    let server = mirroring(&lab);
    let (one, two) =
        (flash(&lab, &server, "one", "10000000AAAA0001"), flash(&lab, &server, "two", "10000000aaaa0002"));
    assert_has(one.once().reason("source"), "waits to be accepted");
    let _agent = two.run();
    let pending = eventually(|| server.cli("device pending"), |list| list.contains("2 devices pending"));
    assert_has(
        &pending,
        &lab.sh(&format!(
            "{} | sed -n 's/^key = .\\(.*\\).$/\\1/p' | ssh-keygen -lf - | cut -d' ' -f2",
            one.command("identity")
        )),
    );
    assert_has(&server.get("/"), "10000000aaaa0001");
    assert_has(&server.try_cli("device accept nobody").err, "nobody is not pending");

    assert_has(&server.cli("device accept --all --label site=oslo"), "Accepted 2 devices");
    assert_has(&server.cli("device accept --all"), "Nothing to accept");
    server.wait_for_tip(&lab.push());
    one.converge();
    let seen = server.wait_for("10000000aaaa0002", |seen| seen.is_well());
    assert_eq!([one.read("greeting"), two.read("greeting")], ["oslo hunter22", "oslo hunter22"]);
    assert_eq!(
        [&seen.json["labels"]["model"], &seen.json["labels"]["os"]],
        ["Raspberry Pi 4 B", "debian-12"]
    );
    assert_eq!(seen.json["labels"]["arch"], std::env::consts::ARCH);
    assert_has(&server.cli("device pending"), "0 devices");

    let new_card = flash(&lab, &server, "three", "10000000aaaa0001");
    new_card.once();
    lab.sh("sed -i '1i # by the door' fleet/devices/10000000aaaa0001.toml");
    assert_has(&server.try_cli("device accept 10000000aaaa0001").err, "--replace");
    server.cli("device accept 10000000aaaa0001 --replace");
    assert_has(&lab.read("fleet/devices/10000000aaaa0001.toml"), "# by the door");
    server.wait_for_tip(&lab.push());
    new_card.converge();
    assert_eq!(
        (new_card.read("greeting").as_str(), one.once().axis("source")),
        ("oslo hunter22", "unreachable")
    );

    let pin = lab.sh("git -C fleet rev-parse HEAD");
    lab.sh(&format!("sed -i '1i pin = \"{pin}\"' fleet/devices/10000000aaaa0002.toml"));
    server.cli("device retire 10000000aaaa0002");
    lab.push();
    server.wait_for("10000000aaaa0002", |seen| seen.axis("standing") == "retired" && !two.has("greeting"));
}

#[test]
fn a_listed_device_gets_its_keys_in_its_own_row_of_a_spreadsheet() {
    let lab = Lab::local();
    lab.sh(r"mkdir fleet/devices; printf 'Our stock\r\nID;Site;Model\r\nb827eb000001;K\366ln;mine\r\n# spare\r\nother;Bonn;\r\n' >fleet/devices/stock.csv");
    lab.role("file.\"/greeting\".content = \"{{ labels.site }} {{ labels.model }}\"");
    let server = mirroring(&lab);
    let device = flash(&lab, &server, "card", "0000000000000000");
    assert_has(&lab.refused(&device.command("once")), "agent.toml:4: device_from finds no serial number");
    device.set("device_from", "mac");
    for (name, address) in [
        ("docker0", "00:42:ac:11:00:02"),
        ("wlan0", "b8:27:eb:00:00:02"),
        ("enx0", "02:00:00:00:00:01"),
        ("eth0", "B8:27:EB:00:00:01"),
    ] {
        lab.write(&format!("card/root/sys/class/net/{name}/address"), address);
        lab.write(
            &format!(
                "card/root/sys/class/net/{name}/{}",
                if name == "docker0" { "bridge" } else { "device" }
            ),
            "",
        );
    }
    device.once();
    server.cli("device accept b827eb000001");
    server.cli("device retire other");
    server.wait_for_tip(&lab.push());
    device.converge();
    assert_eq!(device.read("greeting"), "Köln mine");
    let sheet = lab.read("fleet/devices/stock.csv");
    assert!(
        sheet.starts_with("\u{feff}Our stock\r\nID;Site;Model;key;recipient;arch;os;retired\r\n"),
        "{sheet}"
    );
    assert!(sheet.ends_with("\r\n# spare\r\nother;Bonn;;;;;;true\r\n"), "{sheet}");
}

#[test]
fn the_pending_list_needs_the_join_token_and_is_bounded() {
    let lab = Lab::local();
    lab.greet("one");
    let server = mirroring(&lab);
    let device = flash(&lab, &server, "card", "a1");
    lab.write("wrong", "guess");
    device.set("join_token_file", "../wrong");
    assert_has(device.once().reason("source"), "the join token is not this server's");
    assert_has(&server.cli("device pending"), "0 devices");

    device.set("join_token_file", "../data/join-token");
    let with_new_key = || {
        device.ask("identity --reset");
        device.once().reason("source").to_owned()
    };
    let reasons: Vec<_> = (0..5).map(|_| with_new_key()).collect();
    assert_has(&reasons[4], "the pending list is full");
    assert_has(&server.try_cli("device accept a1").err, "several keys");
    let fingerprint = reasons[2].split("with the key ").nth(1).unwrap().split(": ").next().unwrap();
    assert_has(&server.cli(&format!("device accept a1 --key '{}'", &fingerprint[..20])), fingerprint);
    server.cli("device reject a1");
    assert_has(&server.cli("device pending"), "0 devices");

    server.cli("device retire a1");
    with_new_key();
    assert_has(&server.try_cli("device accept a1 --replace").err, "a1 is retired");
    lab.sh("sed -i 's/^device_from.*/device = \"A1\"/' card/agent.toml");
    with_new_key();
    assert_has(&server.try_cli("device accept A1").err, "differ only in case");
}

#[test]
fn a_card_that_is_cloned_after_first_boot_is_flagged_hides_nothing_and_can_be_reset() {
    let lab = Lab::local();
    let original = lab.device("d");
    lab.setting("heartbeat", "\"2s\"");
    lab.role("probe.sensor.command = [\"test\", \"-e\", \"sensor\"]");
    let server = mirroring(&lab);
    original.set("server", &server.url);
    original.set("join_token_file", "../data/join-token");
    lab.sh("touch d/root/sensor");
    original.converge();
    original.ask("plan");
    original.converge();
    assert_eq!(server.device("d").json["duplicate"], Value::Null, "one machine that starts again is not two");

    lab.sh("cp -r d copy; rm copy/root/sensor");
    let copy = Device::new(&lab, "copy");
    let (_first, second) = (original.run(), copy.run());
    server.wait_for("d", |seen| {
        seen.axis("health") == "degraded" && seen.json["duplicate"]["health"] == "healthy"
    });
    let beats = server.metric("heartbeats_total");
    while server.metric("heartbeats_total") < beats + 4 {
        let seen = server.device("d");
        assert!(seen.axis("standing") != "well" && seen.axis("health") != "healthy", "{seen:#?}");
    }
    ["two machines report under this identity", "The other machine"]
        .iter()
        .for_each(|part| assert_has(&server.get("/devices/d").to_owned(), part));
    assert_eq!(server.metric("duplicate_devices"), 1);

    // On another board the copy has an id of its own, and still the original's keys.
    drop(second);
    copy.set("device", "copy");
    let _second = copy.run();
    eventually(|| server.cli("device pending"), |list| list.contains("has the key of d"));
    assert_has(&server.try_cli("device accept copy").err, "identity --reset");
    copy.ask("identity --reset");
    eventually(
        || server.try_cli("device reject copy").out + &copy.log(),
        |log| log.matches("is running as").count() == 2,
    );
    eventually(
        || server.try_cli("device accept copy"),
        |ran| ran.code == 0 || server.try_cli("device reject copy").code > 1,
    );
    server.wait_for_tip(&lab.push());
    server.wait_for("copy", |seen| seen.axis("link") == "online");
    server.wait_for("d", |seen| seen.axis("standing") == "well");
}
