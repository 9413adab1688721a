//! Readers on PostgreSQL, where the writer may wait for another server. Run these under `tests/tools/with-postgres`.

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, assert_has, eventually};

const OF_THIS_DATABASE: &str = "FROM pg_stat_activity WHERE datname = current_database()";

#[test]
#[ignore = "needs PostgreSQL"]
fn every_page_answers_while_the_writer_waits_and_after_the_readers_have_lost_their_connections() {
    let lab = Lab::local();
    let url = lab.postgres().expect("TRIMTAB_POSTGRES is not set: run this under tests/tools/with-postgres");
    let device = Impostor::new(&lab, "d", "");
    lab.push();
    let server = Server::start(&lab);
    assert_eq!(device.report(&server, &json!({"health": "degraded"})), "200");
    let read_all = || {
        for path in [
            "/",
            "/devices/d",
            "/metrics",
            "/api/v1/devices.csv",
            "/api/v1/gaps",
            "/api/v1/rollout",
            "/api/v1/enrolments",
        ] {
            assert_eq!(
                server.code(path, &format!("-m 60 -H 'Authorization: Bearer {}'", server.token)),
                "200",
                "{path}"
            );
        }
        assert_has(&server.device("d").json["events"].to_string(), "degraded");
    };

    // The next look at the other servers' changes waits for it, and holds the writer.
    let take_lock = "BEGIN; LOCK TABLE changes; SELECT pg_sleep(600)";
    let _other = lab.spawn(&format!("psql -qX {url} -c \"{take_lock}\""), "psql.log");
    let waiting = || {
        lab.sql(&format!(
            "SELECT count(*) FILTER (WHERE wait_event = 'PgSleep') || ' ' || count(*) FILTER (WHERE wait_event = 'relation') {OF_THIS_DATABASE}"
        ))
    };
    eventually(waiting, |counts| counts == "1 1");
    read_all();

    let end_readers = format!(
        "SELECT count(pg_terminate_backend(pid, 60000)) {OF_THIS_DATABASE} AND application_name = 'trimtab-server' AND state = 'idle'"
    );
    assert_ne!(lab.sql(&end_readers), "0");
    read_all();
    assert_eq!(waiting(), "1 1", "the writer has waited all along");
}
