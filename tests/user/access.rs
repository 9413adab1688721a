//! Who may do what on the server, and what it keeps.

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, assert_has, eventually};

#[test]
fn a_reader_changes_nothing_and_a_cookie_alone_changes_nothing() {
    let lab = Lab::local();
    lab.device("d");
    lab.waves(&[("canary", "1h")]);
    lab.push();
    let server = Server::start(&lab);
    let (reader, join) = (lab.read("data/read-token"), lab.read("data/join-token"));
    let bearer = |token: &str| format!("-H 'Authorization: Bearer {}'", token.trim());
    for path in ["/", "/metrics", "/api/v1/rollout", "/api/v1/enrolments", "/api/v1/devices.csv"] {
        assert_eq!(
            [server.code(path, &bearer(&reader)), server.code(path, &bearer(&join)), server.code(path, "")],
            ["200", "401", "401"],
            "{path}"
        );
    }
    let sign_in = |token: &str, jar: &str| {
        assert_eq!(
            server.code("/sign-in", &format!("-L -c {jar} -d token={} -d then=//example.com", token.trim())),
            "200"
        );
        lab.sh("grep -o 'name=\"csrf\" value=\"[0-9a-f]*' page | head -1 | cut -d'\"' -f4")
    };
    let (operators, readers) = (sign_in(&server.token, "operator"), sign_in(&reader, "reader"));
    assert!(!lab.read("page").contains("/rollout/hold"));
    for (path, arguments, code) in [
        ("/api/v1/rollout/hold", format!("-X POST {}", bearer(&reader)), "403"),
        ("/api/v1/enrolments/d", format!("-X DELETE {}", bearer(&reader)), "403"),
        ("/api/v1/rollout/hold", "-X POST -b operator".into(), "401"),
        ("/rollout/hold", "-b operator -d x=y".into(), "403"),
        ("/rollout/hold", format!("-b operator -d csrf={readers}"), "403"),
        ("/rollout/hold", format!("-b reader -d csrf={readers}"), "403"),
        ("/rollout/hold", format!("-d csrf={operators}"), "401"),
        ("/sign-out", "-b operator -d x=y".into(), "403"),
    ] {
        assert_eq!(server.code(path, &arguments), code, "{path} {arguments}");
        assert_ne!(server.json("/api/v1/rollout")["state"], "held");
    }
    assert_eq!(server.code("/rollout/hold", &format!("-b operator -d csrf={operators}")), "303");
    assert_eq!(server.json("/api/v1/rollout")["state"], "held");

    let guesses = lab.sh(&format!("curl -s -o /dev/null -w '%{{http_code}}\\n' {} '{}/metrics?[1-100]' | grep -o '[0-9]*$' | sort -u | xargs", bearer("guess"), server.url));
    assert_eq!(guesses, "401 429");
    assert_eq!(server.code("/", "-b operator"), "200", "someone who is signed in is not locked out");
    assert_eq!(server.code("/metrics", &bearer(&reader)), "200", "nor is a token that is too long to guess");

    // No larger, or the server may hang up while curl is still sending.
    lab.write("large", &"x".repeat(trimtab_fleet::report::LARGEST + 1));
    for (path, arguments, code) in
        [("/api/v1/reports", "-d @large".into(), "413"), ("/api/v1/devices/%ff", bearer(&reader), "400")]
    {
        assert_eq!(server.code(path, &arguments), code);
        assert!(lab.read("page").starts_with("{\"error\":"), "{}", lab.read("page"));
    }
}

#[test]
fn a_killed_server_keeps_every_event_that_it_acknowledged_and_so_does_a_backup() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    lab.push();
    let mut server = Server::start_on(&lab, "127.0.0.12:0");
    let event = |number: usize| json!({"id": format!("e{number}"), "age_seconds": 0, "type": "action", "verb": "write", "resource": "r", "ok": true});
    let count = |server: &Server| server.device("d").json["events"].as_array().unwrap().len();
    for round in 1..=5 {
        // As after a lost answer, it sends the last one again.
        assert_eq!(device.report(&server, &json!({"events": [event(round - 1), event(round)]})), "200");
        server = Server::start_on(&lab, &server.kill());
        assert_eq!(count(&server), round + 1);
    }
    assert_has(
        &lab.refused(&format!(
            "trimtab-server serve --repo origin.git --fleet {} --listen 127.0.0.1:0 --data data",
            lab.fleet_id
        )),
        "another server",
    );
    match lab.postgres() {
        Some(url) => drop(lab.sh(&format!("pg_dump {url} >copy.sql"))),
        None => {
            for own in ["data/trimtab.db", "data/trimtab.db-wal", "fleet/../data/token"] {
                assert_has(
                    &lab.refused(&format!("trimtab-server backup --data data {own}")),
                    "the server's own folder",
                );
            }
            assert_has(&lab.refused("trimtab-server backup --data nowhere copy.db"), "give --data");
            lab.sh("trimtab-server backup --data data copy.db");
            assert_eq!(lab.mode("copy.db"), 0o600);
        }
    }

    for batch in 1..=3 {
        let events: Vec<_> = (batch * 1000..batch * 1000 + 600).map(event).collect();
        assert_eq!(device.report(&server, &json!({"events": events})), "200");
    }
    assert_eq!(lab.sql("SELECT count(*) FROM events"), "1000");
    let address = server.kill();
    lab.lose_database();
    lab.sh(&lab
        .postgres()
        .map_or("mv copy.db data/trimtab.db".into(), |url| format!("psql -qX {url} -f copy.sql")));
    assert_eq!(count(&Server::start_on(&lab, &address)), 6);
}

#[test]
#[ignore = "needs openssl"]
fn the_server_speaks_tls_to_agents_and_people_and_takes_up_a_renewed_certificate() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("poll", "\"1h\"");
    let first = lab.greet("one");
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let issue = |name: &str| {
        lab.sh(&format!("{make} -keyout host.key -out host.pem -subj /CN={name} -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>&1"))
    };
    lab.sh(&format!("{make} -keyout ca.key -out ca.pem -subj /CN=ca 2>&1"));
    issue("first");
    let serve = format!(
        "trimtab-server serve --repo origin.git --fleet {} --listen 127.0.0.1:0 --data data",
        lab.fleet_id
    );
    assert_has(
        &lab.refused(&format!("{serve} --tls-cert host.pem --tls-key ca.key")),
        "does not start with the certificate of",
    );
    let server = Server::start_with(
        &lab,
        "127.0.0.1:0",
        "--repo origin.git --poll 200ms --mirror --tls-cert host.pem --tls-key host.key",
    );
    device.set("server", &server.url);
    device.set("repo", &format!("{}/fleet.git", server.url));
    assert_has(device.once().reason("source"), "ca_file");
    device.set("ca_file", "../ca.pem");
    let _agent = device.run();
    device.wait_until_well_at(&first);
    device.wait_until_well_at(&lab.greet("two"));
    eventually(|| server.cli("status --ca-file ../ca.pem"), |table| table.contains("1 well"));

    issue("second");
    let exchange = lab.sh(&format!("curl -sv --cacert ca.pem '{}/?token={}' 2>&1", server.url, server.token));
    ["second", "; Secure"].iter().for_each(|part| assert_has(&exchange, part));
}
