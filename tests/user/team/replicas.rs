//! A team at two servers.

use trimtab_tests::{Impostor, Lab, Server};

use super::{audit, operators::start, report, troubled};

#[test]
#[ignore = "needs PostgreSQL"]
fn two_servers_share_operators_sessions_and_orders_at_once() {
    let lab = Lab::local();
    lab.postgres().expect("TRIMTAB_POSTGRES is not set: run this under tests/tools/with-postgres");
    let device = Impostor::new(&lab, "d", "");
    let one = start(&lab, "");
    let other = Server::start_in(&lab, "other", "127.0.0.1:0", "--repo origin.git --poll 200ms");
    report(&device, &one, &troubled());
    let token = one.add_operator("ana --role operator");
    let csrf = other.sign_in(&token, "jar");
    let seen = one.json("/api/v1/tasks")["tasks"][0]["seen"].take();
    let post = |server: &Server| {
        format!(
            "curl -sf -b jar -d 'device=d&csrf={csrf}&seen={}' {}/tasks/say/run",
            seen.as_str().unwrap(),
            server.url
        )
    };
    lab.sh(&format!("{} & first=$!; {} && wait $first", post(&one), post(&other)));
    assert_eq!(
        audit(&other).iter().filter(|line| line.contains("run the task")).collect::<Vec<_>>(),
        ["ana done run the task say d"]
    );
    other.cli("operator remove ana");
    assert_eq!([one.code("/", "-b jar"), one.ask(&token, "GET", "/metrics").0], ["401", "401"]);
}
