//! Alerts from servers that share a database. Run this under `tests/tools/with-postgres`.

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, eventually};

use super::{services::Services, targets::escalated};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_leader_repeats_nothing_but_renews_alertmanager_and_sends_the_ending() {
    let (lab, services) = (Lab::local(), Services::start());
    lab.postgres().expect("TRIMTAB_POSTGRES is not set: run this under tests/tools/with-postgres");
    let device = Impostor::new(&lab, "d", "");
    lab.push();
    let start = |data, targets: [&str; 2]| {
        Server::start_in(
            &lab,
            data,
            "127.0.0.1:0",
            &format!("--repo origin.git {}", services.flags(&targets)),
        )
    };
    let (leader, second) =
        (start("data", ["discord", "alertmanager"]), start("second", ["alertmanager", "discord"]));
    let trouble = escalated("service:a fails", 1);
    let stored = || {
        device.report(&second, &trouble);
        lab.sql("SELECT body FROM alerts").matches("is_ending").count()
    };
    eventually(stored, |deliveries| *deliveries == 2);
    leader.kill();
    eventually(|| (stored(), services.shown("alertmanager").len()), |(_, posts)| *posts == 2);
    let recovered = || {
        device.report(&second, &json!({"heartbeat_seconds": 1}));
        services.shown("discord")
    };
    assert_eq!(eventually(recovered, |shown| shown.concat().contains("ended: ")).len(), 2);
}
