use serde_json::{Value, json};
use trimtab_fleet::report::{Purpose, ReportSigner, to_header};
use trimtab_tests::{Lab, Server, assert_has, eventually};

#[test]
fn a_report_shows_in_the_api_the_table_and_the_pages() {
    let lab = Lab::local();
    let (device, _silent) = (lab.device("d"), lab.device("silent"));
    lab.role("file.\"/f\" = { content = \"x\", mode = \"0644\" }\nprobe.tool = { command = [\"echo\", \"1.2.3\"], version = \"*\" }");
    let commit = lab.push();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    device.converge();
    lab.sh("chmod 600 d/root/f");
    let (own, seen) = (device.converge(), server.device("d"));
    for field in ["device", "commit", "source", "sync", "health", "reasons", "drift", "actions", "versions"] {
        assert_eq!(seen.json[field], own.json[field], "{field}");
    }
    assert_eq!((seen.axis("link"), server.device("silent").axis("link")), ("online", "never-seen"));

    // Drift stays on the pages after a later report has none.
    device.assert_quiet();
    [&commit[..10], "mode 0600", "1.2.3"].iter().for_each(|part| assert_has(&server.get("/devices/d"), part));
    assert_has(&server.get("/"), "mode 0600");
    let table =
        lab.sh(&format!("TRIMTAB_TOKEN={} trimtab status --server {} | tr -s ' '", server.token, server.url));
    assert_has(&table, &format!("d online current synced healthy {}", &commit[..10]));
    assert_has(&table, "2 devices: 1 well, 0 changing, 0 in need of attention, 1 silent");
}

#[test]
fn nothing_shows_without_the_token_and_the_printed_link_signs_in() {
    let lab = Lab::local();
    lab.device("d");
    lab.push();
    let server = Server::start(&lab);
    let (url, token) = (&server.url, &server.token);
    let code = |arguments: &str| lab.sh(&format!("curl -s -o page -w '%{{http_code}}' {arguments}"));
    for path in ["/", "/devices/d", "/api/v1/devices", "/api/v1/devices/d", "/?token=wrong", "/?token="] {
        assert_eq!(
            [
                code(&format!("'{url}{path}'")),
                code(&format!("-H 'Authorization: Bearer wrong' '{url}{path}'"))
            ],
            ["401", "401"],
            "{path}"
        );
    }
    assert_has(&lab.read("server.log"), &format!("{url}/?token={token}"));
    assert_eq!(code(&format!("-L -c link.jar '{url}/?token={token}'")), "200");
    assert_eq!(code(&format!("-L -c form.jar -d token={token} {url}/sign-in")), "200");
    assert_eq!(
        [
            code(&format!("-b form.jar {url}/devices/d")),
            code(&format!("-b form.jar {url}/devices/nobody")),
            code(&format!("{url}/healthz"))
        ],
        ["200", "404", "200"]
    );
    assert!(!lab.read("form.jar").contains(token));
    assert_has(
        &lab.refused(&format!("TRIMTAB_TOKEN=wrong trimtab status --server {url}")),
        "refuses the token",
    );
}

#[test]
fn the_api_pages_through_a_large_inventory() {
    let lab = Lab::local();
    lab.sh("mkdir fleet/devices; (echo id; seq -f 'pi-%04g' 1203) >fleet/devices/all.csv");
    lab.push();
    let server = Server::start(&lab);
    let page: Value = serde_json::from_str(&server.get("/api/v1/devices?limit=2&cursor=pi-1201")).unwrap();
    assert_eq!((&page["devices"][1]["device"], &page["next"]), (&json!("pi-1202"), &json!("pi-1203")));
    let all: Value = serde_json::from_str(
        &lab.sh(&format!("trimtab status --json --server '{}/?token={}'", server.url, server.token)),
    )
    .unwrap();
    assert_eq!(all["devices"].as_array().unwrap().len(), 1203);
    assert_has(&server.get("/api/v1/devices?limit=0"), "`limit` must be");
}

#[test]
fn a_device_that_stops_reporting_is_never_shown_or_counted_as_healthy() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.declare(r#"agent.heartbeat = "1s""#);
    lab.greet("one");
    let server = Server::start(&lab);
    device.set("server", &server.url);
    let agent = device.run();
    server.wait_for("d", |seen| seen.is_well() && seen.axis("link") == "online");
    drop(agent);
    let seen = server.wait_for("d", |seen| seen.axis("link") == "offline");
    assert_eq!(seen.axis("health"), "null");
    assert_has(seen.reason("link"), "has not reported for");
    assert!(
        !server.get("/").contains("healthy</span>")
            && server.get("/").contains("<strong>0</strong><span>Well")
    );
}

#[test]
fn drift_during_an_outage_arrives_once_after_the_server_is_back() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.declare(r#"agent.heartbeat = "1s""#);
    lab.greet("one");
    // Nothing else listens on this address, so the port is still free after the kill.
    let server = Server::start_on(&lab, "127.0.0.7:0");
    let address = server.url.trim_start_matches("http://").to_owned();
    device.set("server", &server.url);
    let _agent = device.run();
    server.wait_for("d", |seen| seen.is_well());
    drop(server);
    lab.sh("rm d/root/greeting");
    eventually(
        || device.log(),
        |log| log.matches("write file:/greeting").count() == 2 && log.contains("cannot report"),
    );

    lab.sh("mv origin.git gone.git");
    let server = Server::start_on(&lab, &address);
    let causes = |seen: &trimtab_tests::Report| {
        seen.json["events"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|event| event["cause"].as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    server.wait_for("d", |seen| causes(seen) == "local commit");
}

#[test]
fn a_forged_replayed_or_malformed_report_changes_nothing_and_text_stays_text() {
    let lab = Lab::local();
    let (own, other) = (ReportSigner::from_seed(&[1; 32]), ReportSigner::from_seed(&[2; 32]));
    lab.write(
        "fleet/devices/d.toml",
        &format!("key = \"{}\"\nlabels.site = \"<i>\"", String::from(own.public())),
    );
    lab.write("fleet/devices/keyless.toml", "");
    lab.push();
    let server = Server::start(&lab);
    let post = |body: &str, signer: &ReportSigner| {
        lab.write("body", body);
        let signature = to_header(&signer.sign(Purpose::Report, body.as_bytes()));
        let answer = lab.sh(&format!("curl -s -w '%{{http_code}}' -H 'Trimtab-Signature: {signature}' --data-binary @body {}/api/v1/reports", server.url));
        (answer[answer.len() - 3..].to_owned(), answer[..answer.len() - 3].to_owned())
    };
    let report = |nonce: &str, counter: u32, reason: &str| {
        let status = json!({"device": "d", "commit": null, "source": "refused", "sync": "synced", "health": "healthy", "reasons": {"source": reason}});
        json!({"format": 1, "fleet": lab.fleet_id, "nonce": nonce, "boot": "b", "counter": counter, "agent": "9", "heartbeat_seconds": 600, "status": status, "from_the_future": 1}).to_string()
    };
    let (code, answer) = post(&report("", 1, "first"), &own);
    assert_eq!((code.as_str(), server.device("d").axis("link")), ("409", "never-seen"));
    let nonce = serde_json::from_str::<Value>(&answer).unwrap()["nonce"].as_str().unwrap().to_owned();
    let hostile = "<script>alert(1)</script>\u{1b}[2J";
    assert_eq!(
        [post(&report(&nonce, 2, "old"), &own).0, post(&report(&nonce, 3, hostile), &own).0],
        ["200", "200"]
    );

    let next = report(&nonce, 4, "changed");
    for (body, signer, expected) in [
        (report(&nonce, 2, "old"), &own, "409"),
        (report("9.00", 9, "made-up nonce"), &own, "409"),
        (next.replace("\"boot\":\"b\"", "\"boot\":\"c\""), &own, "409"),
        (next.clone(), &other, "403"),
        (next.replace(&lab.fleet_id, &"0".repeat(64)), &own, "403"),
        (next.replace("\"device\":\"d\"", "\"device\":\"keyless\""), &own, "403"),
        (next.replace("\"commit\":null", "\"commit\":\"<b>\""), &own, "400"),
        (next[..50].to_owned(), &own, "400"),
        (report(&nonce, 4, &"x".repeat(1 << 20)), &own, "413"),
    ] {
        assert_eq!(post(&body, signer).0, expected, "{}", &body[..50]);
        assert_eq!(server.device("d").reason("source"), hostile);
    }
    for page in [server.get("/"), server.get("/devices/d")] {
        assert!(
            page.contains("&lt;script&gt;") && !page.contains("<script>") && !page.contains("<i>"),
            "{page}"
        );
    }
    assert!(
        !lab.sh(&format!("trimtab status --server '{}/?token={}'", server.url, server.token))
            .contains('\u{1b}')
    );
}
