//! Vitals, their limits, and watching probes.

use serde_json::{Value, json};
use trimtab_tests::{Behaviour, GitHost, Impostor, Lab, Server, assert_has, eventually};

use super::online;

/// Gives the device sensors of its own, so that the load of this machine does not show.
fn fit_sensors(lab: &Lab) {
    let wireless =
        "Inter-| sta-|   Quality\n face | tus | link level noise\n wlan0: 0000   43.  -67.  -256  0 0\n";
    for (path, text) in [
        ("proc/loadavg", "0.10 0.25 0.30 1/90 77"),
        ("proc/meminfo", "MemTotal: 1000 kB\nMemFree: 10 kB\nMemAvailable: 600 kB"),
        ("proc/net/wireless", wireless),
        ("sys/class/thermal/thermal_zone0/temp", "51234"),
        ("sys/devices/platform/soc/soc:firmware/get_throttled", "10000"),
        ("sys/block/mmcblk0/device/life_time", "0x01 0x03"),
    ] {
        lab.write(&format!("d/root/{path}"), text);
    }
}

#[test]
fn a_report_carries_vitals_which_stay_with_the_server_and_are_sent_again_only_past_a_dead_band() {
    let lab = Lab::local();
    fit_sensors(&lab);
    let (_device, server, _agent) = online(&lab, r#"vital.queue = { command = ["echo", "12.5"] }"#);
    let vitals = || server.device("d").json["vitals"].take();
    let first = eventually(vitals, |vitals| vitals["custom"]["queue"] == 12.5);
    let expected = json!({"load": 0.25, "temperature_celsius": 51, "wifi_dbm": -67, "wear_percent": 30, "undervoltage": true, "throttled": false, "kernel": lab.sh("uname -r")});
    expected.as_object().unwrap().iter().for_each(|(name, value)| assert_eq!(&first[name], value, "{name}"));
    assert_eq!(first["memory"]["used_percent"], 40);
    assert_eq!(
        first["disks"][0]["total_bytes"].to_string(),
        lab.sh("df -B1 --output=size . | tail -1 | xargs")
    );
    assert!(first["uptime_seconds"].as_u64() > Some(0));

    // A commit brings a report, and the vitals outlast it.
    let heat = |millidegrees: &str| {
        lab.sh(&format!("cd d/root/sys/class/thermal/thermal_zone0; echo {millidegrees} >new; mv new temp"))
    };
    heat("54000");
    for _ in 0..2 {
        server.wait_until_well_at("d", &lab.push());
    }
    let later = vitals();
    assert!(later["temperature_celsius"] == 51 || later["disks"] != first["disks"], "{later}");
    heat("61000");
    lab.write("d/root/run/reboot-required", "");
    eventually(vitals, |vitals| vitals["temperature_celsius"] == 61 && vitals["reboot_due"] == true);
    assert_eq!(server.metric("devices_due_for_reboot"), 1);
    let samples = server.json("/api/v1/devices/d/vitals")["samples"].take();
    assert_eq!(samples.as_array().unwrap().last().unwrap()["values"]["temperature"], 61.0);

    let tip = lab.sh("git -C fleet rev-parse --short=10 HEAD");
    let shown = server.cli("status d");
    [&format!("{tip} (tip {tip}, the same)"), "61 °C", "-67 dBm", "queue         12.5"]
        .iter()
        .for_each(|part| assert_has(&shown, part));
    assert_has(&server.refused("status e"), "no such device");
}

#[test]
fn the_api_the_cli_the_page_and_the_export_filter_and_sort_alike() {
    let lab = Lab::local();
    let devices = ["a", "b", "c", "old"].map(|id| Impostor::new(&lab, id, ""));
    lab.push();
    let server = Server::start(&lab);
    for (device, (percent, wifi, security)) in devices.iter().zip([(91, -80, 0), (50, -40, 3), (99, -60, 0)])
    {
        let disks = json!([{"mount": "/", "used_percent": 10}, {"mount": "=/<b>", "used_percent": percent}]);
        let vitals = json!({"disks": disks, "wifi_dbm": wifi, "kernel": "=1+1", "updates": {"pending": 9, "security": security}});
        assert_eq!(device.report(&server, &json!({"vitals": vitals})), "200");
    }
    devices[3].report(&server, &json!({}));
    let ids = |query: &str| {
        let page = server.json(&format!("/api/v1/devices?{query}"));
        Vec::from_iter(
            page["devices"].as_array().unwrap().iter().map(|device| device["device"].as_str().unwrap()),
        )
        .join(" ")
    };
    for (query, expected) in [
        ("vital=disk%3E90", "a c"),
        ("q=Disk+over+90%25&sort=disk", "c a"),
        ("vital=wifi+%3C%3D+-60&vital=disk%3C95", "a"),
        ("sort=wifi&order=asc", "a c b old"),
        ("sort=disk&limit=2&cursor=2", "b old"),
        ("vital=security%3E0", "b"),
    ] {
        assert_eq!(ids(query), expected, "{query}");
    }
    let table = server.cli("status --vital 'disk over 90%' --sort disk");
    assert_eq!(
        Vec::from_iter(
            table.lines().filter_map(|line| line.split(' ').next_back().filter(|cell| cell.ends_with('%')))
        ),
        ["99%", "91%"]
    );
    assert_has(&server.refused("status --vital 'dsik>90'"), "did you mean `disk`?");
    assert_has(&server.refused("status --vital full"), "write it as disk>90");
    let sheet = server.get("/api/v1/devices.csv?vital=disk%3E90&sort=disk");
    ["\"vitals.disk\"", "\"-60\"", "\"'=1+1\""].iter().for_each(|part| assert_has(&sheet, part));
    assert!(sheet.lines().count() == 3 && sheet.lines().nth(1).unwrap().starts_with("\"c\""), "{sheet}");
    let page = server.get("/");
    [
        "<strong>1</strong><span>Security updates pending",
        "<strong>2</strong><span>Disk over 90%",
        "unknown on 1 device",
    ]
    .iter()
    .for_each(|part| assert_has(&page, part));
    assert!(!server.get("/devices/a").contains("/<b>"));
}

#[test]
fn a_limit_and_a_watching_probe_open_gaps_and_roll_nothing_back_and_fail_no_wave() {
    let lab = Lab::local();
    let receiver = GitHost::start(&lab);
    receiver.behave(Behaviour::Canned(200, "text/plain", Vec::new()));
    fit_sensors(&lab);
    let devices = ["d", "rest"].map(|id| lab.device(id));
    devices[0].declare("labels.ring = \"canary\"");
    lab.waves(&[("canary", "2s")]);
    lab.setting("settle", "\"1s\"");
    lab.setting("heartbeat", "\"1s\"");
    let first = lab.greet("one");
    let server = Server::start_with(
        &lab,
        "127.0.0.1:0",
        &format!("--repo origin.git --poll 200ms --alert-url http://{}/", receiver.address),
    );
    let _agents = devices.each_ref().map(|device| {
        device.set("server", &server.url);
        device.run()
    });
    server.wait_until_well_at("rest", &first);
    lab.role(
        r#"probe.uplink = { command = ["test", "-e", "up"], watch = true, remedies = ["run:connect"] }
        run.connect.command = ["touch", "up"]
        file."/later" = { content = "", after = ["probe:uplink"] }
        vital.wifi = { min = -60, severity = "high" }
        vital.broken.command = ["echo", "many"]"#,
    );
    let commit = lab.push();
    server.wait_until_well_at("rest", &commit);
    let gaps = server.wait_for_gaps(|gaps| gaps.len() == 3);
    let reasons = Value::from_iter(gaps.iter().map(|gap| gap["reason"].clone())).to_string();
    ["vital:wifi is under its limit of -60 dBm", "vital:broken cannot be read", "probe:uplink"]
        .iter()
        .for_each(|part| assert_has(&reasons, part));
    let seen = server.wait_until_well_at("d", &commit);
    assert!(seen.axis("standing") == "failing" && devices[0].has("later"), "{seen:#?}");
    let alerts = || receiver.requests().iter().map(|request| request.body.clone()).collect::<String>();
    eventually(alerts, |alerts| alerts.contains("\"event\":\"limit\"") && alerts.contains("under its limit"));

    server.cli(&format!("gap approve {} run:connect --device d", server.gap("probe:uplink", 2)));
    server.wait_for_outcome("d", "helped", "");
    lab.sh("sed -i s/-67/-50/ d/root/proc/net/wireless");
    server.wait_for("d", |seen| {
        seen.json["gaps"].as_array().unwrap().len() == 1 && seen.json["vitals"]["wifi_dbm"] == -50
    });
}
