//! Several servers on one PostgreSQL database. Run these under `tests/tools/with-postgres`.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use trimtab_tests::{Door, Impostor, Lab, Member, Server, assert_has, echo, eventually};

/// The first leads. The second has nothing but the database to go by.
fn pair<'a>(lab: &'a Lab, flags: &str) -> [Server<'a>; 2] {
    lab.postgres().expect("TRIMTAB_POSTGRES is not set: run this under tests/tools/with-postgres");
    ["data", "second"]
        .map(|data| Server::start_in(lab, data, "127.0.0.1:0", &format!("--repo origin.git {flags}")))
}

fn open_to_rest(server: &Server) -> Value {
    server.json("/api/v1/rollout")["waves"][1]["commit"].clone()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_webhook_to_one_replica_reaches_devices_on_both_and_either_takes_orders() {
    let lab = Lab::local();
    ["interval", "poll"].iter().for_each(|key| lab.unset(key));
    lab.setting("heartbeat", "\"2s\"");
    let (canary, other) = (lab.device("canary"), lab.device("other"));
    canary.declare("labels.ring = \"canary\"");
    lab.waves(&[("canary", "1s")]);
    let first = lab.greet("one");
    let [leader, second] = pair(&lab, "--poll 1h --mirror");
    assert_eq!(leader.token, second.token);
    let _agents = [(&canary, &second), (&other, &leader)].map(|(device, server)| {
        device.set("server", &server.url);
        device.set("repo", &format!("{}/fleet.git", server.url));
        device.run()
    });
    other.wait_until_well_at(&first);

    for (text, server) in [("two", &leader), ("three", &second)] {
        let commit = lab.greet(text);
        server.hook();
        for (id, server) in [("canary", &leader), ("other", &second)] {
            server.wait_for(id, |seen| seen.axis("commit") == commit && seen.axis("standing") == "well");
        }
    }
    second.cli("rollout hold");
    let held = lab.greet("four");
    second.hook();
    leader.wait_for_rollout(|rollout| rollout["tip"] == held && rollout["state"] == "held");
    assert_eq!(canary.read("greeting"), "three");
    leader.cli("rollout resume");
    other.wait_until_well_at(&held);
    assert_eq!(
        lab.sql(&format!(
            "SELECT count(*) FROM notes WHERE text LIKE '%{} is open to wave rest'",
            &held[..10]
        )),
        "1"
    );
    assert!(
        !lab.read("second.log").contains("this server leads")
            && second.device("canary").json["duplicate"].is_null()
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_nonce_counts_on_every_replica_and_a_replay_on_none() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    lab.push();
    let servers = pair(&lab, "--poll 200ms");
    let event = json!({"id": format!("\0{}", lab.sh("od -An -N3000 -tx8 /dev/urandom | tr -d ' \\n'")), "age_seconds": 0, "type": "commit", "commit": "\0"});
    assert_eq!(device.report(&servers[0], &json!({"events": [event]})), "200");
    let nonce = device.nonce.borrow().clone();
    assert_eq!(device.report(&servers[1], &json!({"health": "degraded"})), "200");
    assert_eq!(*device.nonce.borrow(), nonce);

    let replay = |server: &Server| {
        let signature = trimtab_fleet::report::to_header(
            &device.signer.sign(trimtab_fleet::report::Purpose::Report, lab.read("body").as_bytes()),
        );
        server.code("/api/v1/reports", &format!("-H 'Trimtab-Signature: {signature}' --data-binary @body"))
    };
    let late = Server::start_in(&lab, "third", "127.0.0.1:0", "--repo origin.git --poll 200ms");
    assert_eq!([&servers[0], &servers[1], &late].map(replay), ["409"; 3]);
    assert_eq!(servers[0].device("d").axis("health"), "degraded");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn reports_are_stored_and_passed_on_and_lines_open_while_a_decision_holds_its_lock() {
    let lab = Lab::local();
    let (device, mut member) = (Impostor::new(&lab, "d", ""), Member::enrol_all(&lab, 1).remove(0));
    lab.push();
    let servers = pair(&lab, "--poll 1h");
    eventually(|| device.report(&servers[0], &json!({})), |code| code == "200");
    servers[1].wait_for("d", |seen| seen.axis("link") == "online");
    // An earlier decision, which neither server has applied when the long one begins.
    lab.write(
        "hold.sql",
        r#"SELECT 'held' FROM pg_advisory_lock(x'7472696d74616230'::bigint);
        INSERT INTO changes SELECT coalesce(max(number), 0) + 1, extract(epoch FROM now()), '"verdicts"' FROM changes;
        SELECT pg_sleep(600);"#,
    );
    let _decision = lab.spawn(&format!("psql -qXAt {} -f hold.sql", lab.postgres().unwrap()), "hold.log");
    eventually(
        || {
            lab.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()")
        },
        |count| count == "1",
    );
    for (from, to, health) in [(0, 1, "degraded"), (1, 0, "healthy")] {
        let event = json!({"id": health, "age_seconds": 0, "type": "commit", "commit": "c"});
        assert_eq!(device.report(&servers[from], &json!({"health": health, "events": [event]})), "200");
        servers[to].wait_for("d", |seen| seen.axis("health") == health);
    }
    assert_eq!(lab.sql("SELECT count(*) FROM events WHERE id IN ('degraded', 'healthy')"), "2");

    let [first, second] = servers.each_ref().map(|server| Door::of(&lab, server));
    let status = r#""commit":null,"source":"current","sync":"synced","health":"healthy""#;
    member.report(&mut first.connect().unwrap(), status, r#""heartbeat_seconds":60"#).unwrap();
    member.open_line(second.connect().unwrap());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn killing_the_leader_under_load_loses_no_acknowledged_event_and_opens_no_wave_early() {
    const SOAK: Duration = Duration::from_secs(8);
    let lab = Lab::local();
    let mut members = Member::enrol_all(&lab, 200);
    lab.setting("heartbeat", "\"1s\"");
    lab.waves(&[("canary", "8s")]);
    lab.greet("one");
    let [leader, second] = pair(&lab, "--poll 200ms");
    let first = leader.wait_for_rollout(|rollout| rollout["state"] == "rolling")["tip"].clone();
    second.cli("rollout promote");
    let commit = lab.greet("two");
    second.wait_for_tip(&commit);
    let digest = |lab: &Lab| {
        serde_json::from_str::<Value>(&lab.sh("trimtab -C fleet render pi-000000 --json")).unwrap()["digest"]
            .clone()
    };
    let report = |member: &mut Member, wire: &mut _, digest: &Value, health: &str, event: &str| {
        let events = json!([{"id": event, "age_seconds": 0, "type": "action", "verb": "write", "resource": "r", "ok": true}]);
        let status = format!(r#""commit":null,"source":"current","sync":"synced","health":"{health}""#);
        member.report(
            wire,
            &status,
            &format!(r#""heartbeat_seconds":60,"digest":{digest},"events":{events}"#),
        )
    };

    let (doors, wanted) = ([&leader, &second].map(|server| Door::of(&lab, server)), digest(&lab));
    let (is_over, acknowledged, began) = (AtomicBool::new(false), AtomicUsize::new(0), Instant::now());
    let events: Vec<String> = std::thread::scope(|scope| {
        let lanes = members.chunks_mut(50).enumerate().map(|(lane, members)| {
            let (doors, wanted, is_over, acknowledged) = (&doors, &wanted, &is_over, &acknowledged);
            scope.spawn(move || {
                // Both canaries start on the leader.
                let (mut wire, mut events) = (doors[lane % 2].connect().unwrap(), Vec::new());
                for number in (0..20_000).take_while(|_| !is_over.load(Relaxed)) {
                    let event = format!("load-{lane}-{number}");
                    match report(&mut members[number % 50], &mut wire, wanted, "healthy", &event) {
                        Ok(()) => (events.push(event), acknowledged.fetch_add(1, Relaxed)).0,
                        Err(_) => wire = doors[1].connect().unwrap(),
                    }
                    std::thread::sleep(Duration::from_millis(5));
                }
                events
            })
        });
        let lanes: Vec<_> = lanes.collect();
        eventually(|| acknowledged.load(Relaxed), |count| *count > 400);
        leader.kill();
        let opened = eventually(|| (open_to_rest(&second), began.elapsed()), |(open, _)| *open != first);
        is_over.store(true, Relaxed);
        assert!(opened.0 == commit && opened.1 >= SOAK, "{opened:?}");
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    assert_eq!(
        lab.sql(&format!("SELECT count(*) FROM events WHERE id IN ('{}')", events.join("','"))),
        events.len().to_string()
    );

    // A failure that only the dying leader has heard of still halts the next commit.
    let third = Server::start_in(&lab, "third", "127.0.0.1:0", "--repo origin.git --poll 200ms");
    second.wait_for_tip(&lab.greet("three"));
    report(&mut members[0], &mut doors[1].connect().unwrap(), &digest(&lab), "degraded", "last").unwrap();
    second.kill();
    third.wait_for_rollout(|rollout| rollout["state"] == "halted");
    assert_eq!(open_to_rest(&third), commit);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_replica_says_when_its_database_is_gone_comes_back_and_keeps_the_trust_floor_without_its_folder() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    let (old, new) = (lab.greet("one"), lab.greet("two"));
    let [leader, second] = pair(&lab, "--poll 200ms");
    let url = lab.postgres().unwrap();
    let (cluster, name) = url.rsplit_once('/').unwrap();
    let admit = |flag: bool| {
        let end = format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'");
        lab.sh(&format!(
            "psql -qX {cluster}/postgres -c 'ALTER DATABASE {name} ALLOW_CONNECTIONS {flag}' -c \"{end}\""
        ));
        for server in [&leader, &second] {
            eventually(|| server.code("/healthz", ""), |code| (code == "200") == flag);
        }
    };
    admit(false);
    assert_eq!(device.report(&second, &json!({})), "500");
    admit(true);
    eventually(|| device.report(&second, &json!({})), |code| code == "200");
    leader.wait_for("d", |seen| seen.axis("link") == "online");

    drop((leader, second));
    lab.serve(&old);
    let flags = format!(
        "--repo origin.git --database '{url}?sslmode=require' --ca-file {}",
        std::env::var("TRIMTAB_POSTGRES_CA").unwrap()
    );
    let fresh = Server::start_in(&lab, "fresh", "127.0.0.1:0", &flags);
    eventually(|| fresh.get("/"), |page| page.contains("tip is not in use"));
    assert_eq!(fresh.json("/api/v1/rollout")["tip"], new);

    for mode in ["verify-full", "verify-ca"] {
        let ca = std::env::var("TRIMTAB_POSTGRES_CA").unwrap();
        let flags =
            format!("--repo origin.git --database '{url}?sslmode={mode}&sslrootcert={ca}&connect_timeout=9'");
        assert_eq!(Server::start_in(&lab, mode, "127.0.0.1:0", &flags).code("/healthz", ""), "200");
    }

    let serve = format!(
        "trimtab-server serve --repo origin.git --fleet {} --listen 127.0.0.1:0 --data other --database",
        lab.fleet_id
    );
    for (database, part) in [
        (format!("{url}?sslmode=require"), "certificate"),
        (format!("{}x", url.replace('@', ":hunter2@")), "does not exist"),
        (format!("{url}?sslmode=verify-full&sslrootcert=system"), "certificate"),
        (format!("{url}?sslrootcert=/no/such"), "cannot read /no/such"),
        (format!("{url}?sslmode=verify-full&sslpassword=hunter2"), "has `sslpassword`"),
        ("mysql://me:hunter2@host/x".into(), "is not a URL"),
    ] {
        let refusal = lab.refused(&format!("{serve} '{database}'"));
        assert!(refusal.contains(part) && !refusal.contains("hunter2"), "{refusal}");
    }
    lab.sh(&format!("cp -r '{}/tests/fixtures/format-1/data' old", trimtab_tests::project().display()));
    assert_has(
        &lab.refused(&format!("trimtab-server migrate --data old --database {url}")),
        "name an empty one",
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_approval_on_one_replica_reaches_a_device_on_the_other_and_both_learn_its_outcome() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.setting("settle", "\"500ms\"");
    lab.role("run.mend.command = [\"touch\", \"mended\"]\nprobe.p = { command = [\"test\", \"-e\", \"mended\"], remedies = [\"run:mend\"] }");
    lab.push();
    let [leader, second] = pair(&lab, "");
    device.set("server", &second.url);
    let _agent = device.run();
    leader.cli(&format!("gap approve {} run:mend --all", leader.gap("probe:p", 1)));
    for server in [&leader, &second] {
        assert_eq!(server.wait_for_outcome("d", "helped", "").remedies().len(), 3);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_task_a_log_and_a_tunnel_reach_a_device_at_the_other_replica() {
    let (lab, port) = (Lab::local(), echo::serve());
    let device = lab.device("d");
    lab.setting("logs", "\"on-request\"");
    lab.role(&format!("tunnel.echo.port = {port}\ntask.say.command = [\"echo\", \"said\"]"));
    let commit = lab.push();
    let [first, second] = pair(&lab, "--poll 200ms");
    device.set("server", &second.url);
    let _agent = device.run();
    first.wait_until_well_at("d", &commit);
    assert_eq!(first.cli("task run say --device d"), "d: succeeded\nsaid");
    assert_has(&first.cli("logs d agent"), "task     say: succeeded");
    let ((_listener, own), bytes) = (first.listen("d", "echo"), echo::payload(4 << 20));
    assert!(echo::exchange(own, &bytes) == bytes, "{}", lab.read("tunnel.log"));

    // A notice may be lost with a connection, so the tunnel ends, and the next one works.
    let _follower = first.spawn_cli("logs d agent --follow", "followed");
    eventually(|| lab.read("followed"), |lines| lines.contains("asks for the tunnel"));
    lab.sql("SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()");
    eventually(|| lab.read("followed"), |lines| lines.contains("connection was lost"));
    eventually(|| echo::exchange(own, b"again"), |back| back == b"again");
}
