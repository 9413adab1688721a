//! What the server tells other programs: webhooks, metrics and exports.

mod replicas;
mod services;
mod targets;

use serde_json::{Value, json};
use trimtab_tests::{Behaviour, GitHost, Impostor, Lab, Server, assert_has, eventually, project};

const HOSTILE: &str = "=cmd|' /C calc'!A0;@everyone <!channel> `x` \"\\\n} 1\u{1b}[2J";

#[test]
fn there_is_one_alert_for_each_cause_even_across_a_failure_and_a_restart() {
    let lab = Lab::local();
    let devices = ["a", "b", "c", "d", "e", "f"]
        .map(|id| Impostor::new(&lab, id, if id == "f" { "labels.ring = \"canary\"" } else { "" }));
    lab.setting("heartbeat", "\"1s\"");
    lab.waves(&[("canary", "1h")]);
    lab.greet("one");
    let receiver = GitHost::start(&lab);
    receiver.behave(Behaviour::Canned(500, "text/plain", Vec::new()));
    let flags = format!("--repo origin.git --poll 200ms --alert-url http://{}/secret-path", receiver.address);
    let server = Server::start_with(&lab, "127.0.0.13:0", &flags);
    let escalate = |server: &Server, index: usize, reason: &str| {
        devices[index].report(
            server,
            &json!({"sync": "escalated", "reasons": {"sync": reason}, "heartbeat_seconds": 8}),
        )
    };
    let keep_escalating = |server: &Server| {
        (0..3).for_each(|index| {
            drop(escalate(server, index, &format!("service:web failed {} times", index + 3)))
        });
        escalate(server, 3, HOSTILE);
    };
    devices[4..].iter().for_each(|device| drop(device.report(&server, &json!({"heartbeat_seconds": 1}))));
    keep_escalating(&server);
    eventually(|| server.metric("alert_failures_total"), |failures| *failures > 0);
    assert!(!lab.read("server.log").contains("secret-path"));

    let failed = receiver.requests().len();
    receiver.behave(Behaviour::Canned(200, "text/plain", Vec::new()));
    let alerts = |server: &Server| {
        keep_escalating(server);
        let mut alerts: Vec<Value> = receiver.requests()[failed..]
            .iter()
            .map(|request| serde_json::from_str(&request.body).unwrap())
            .collect();
        alerts.sort_by_key(|alert| (alert["event"].to_string(), alert["count"].as_u64()));
        alerts
    };
    let sent = eventually(|| alerts(&server), |alerts| alerts.len() >= 4);
    let outline: Vec<_> = sent.iter().map(|alert| json!([alert["event"], alert["devices"]])).collect();
    assert_eq!(
        json!(outline),
        json!([["escalated", ["d"]], ["escalated", ["a", "b", "c"]], ["halted", []], ["silent", ["e", "f"]]])
    );
    let text = sent[0]["text"].as_str().unwrap();
    assert!(!text.contains(['@', '<', '\n', '\u{1b}']) && text.matches('`').count() == 6, "{text}");

    // A new cause after a restart shows that the old ones have had their chance to come again.
    eventually(|| lab.sql("SELECT count(*) FROM alerts"), |count| count == "4");
    let server = Server::start_with(&lab, &server.kill(), &flags);
    let is_new = |alert: &Value| alert["reason"] == "something else";
    let look = || {
        keep_escalating(&server);
        escalate(&server, 4, "something else");
        alerts(&server)
    };
    assert_eq!(eventually(look, |alerts| alerts.iter().any(is_new)).len(), 5);
}

fn hostile_fleet(lab: &Lab) -> Server<'_> {
    let (device, _silent) =
        (Impostor::new(lab, "d", "labels.site = \"+berlin\""), Impostor::new(lab, "e", ""));
    lab.waves(&[("canary", "1h")]);
    lab.push();
    let server = Server::start(lab);
    let fields = json!({"agent": HOSTILE, "health": "degraded", "reasons": {"health": HOSTILE}, "versions": {HOSTILE: HOSTILE}, "logs": {HOSTILE: [HOSTILE]}});
    assert_eq!(device.report(&server, &fields), "200");
    server
}

#[test]
fn a_devices_words_stay_text_in_the_export_and_the_metrics_and_filters_choose_the_same_everywhere() {
    let lab = Lab::local();
    let server = hostile_fleet(&lab);
    lab.write("all.csv", &server.get("/api/v1/devices.csv"));
    let cells = lab.sh("python3 -c \"import csv; rows = list(csv.DictReader(open('all.csv', encoding='utf-8-sig'))); print(len(rows), *(rows[0][name][:5] for name in ['id', 'agent', 'reason', 'labels.site']))\"");
    assert_eq!(cells, "2 d '=cmd '=cmd '+ber");
    let metrics = server.get("/metrics");
    assert!(metrics.lines().all(|line| line.starts_with("# ") || line.starts_with("trimtab_")), "{metrics}");
    assert_eq!(
        ["degraded", "healthy"]
            .map(|health| server.metric(&format!("devices_by_health{{health=\"{health}\"}}"))),
        [1, 0]
    );

    let cause = server.device("e").json["cause"]["id"].as_str().unwrap().to_owned();
    for (query, ids) in [
        ("status=degraded", "d"),
        ("status=silent", "e"),
        ("label=site%3D%2Bberlin", "d"),
        ("q=CALC+berlin", "d"),
        ("q=calc&status=silent", ""),
        ("wave=rest", "de"),
        (&format!("cause={cause}"), "e"),
    ] {
        let listed = server.json(&format!("/api/v1/devices?{query}"))["devices"]
            .as_array()
            .unwrap()
            .iter()
            .map(|device| device["device"].as_str().unwrap())
            .collect::<String>();
        let page = server.get(&format!("/?{query}"));
        let shown: String =
            ["d", "e"].into_iter().filter(|id| page.contains(&format!("id=\"device-{id}\""))).collect();
        assert_eq!((listed.as_str(), shown.as_str()), (ids, ids), "{query}");
    }
    assert_has(&server.get("/api/v1/devices?status=degarded"), "did you mean `degraded`?");
}

#[test]
#[ignore = "needs TRIMTAB_PROMTOOL set to promtool"]
fn the_metrics_and_the_example_rules_pass_promtool() {
    let (lab, promtool) =
        (Lab::local(), std::env::var("TRIMTAB_PROMTOOL").expect("TRIMTAB_PROMTOOL names no promtool"));
    let (metrics, file) = (hostile_fleet(&lab).get("/metrics"), project().join("docs/alerts.yml"));
    lab.write("metrics", &format!("{metrics}\n"));
    lab.sh(&format!("'{promtool}' check metrics <metrics; '{promtool}' check rules '{}'", file.display()));
    let rules = std::fs::read_to_string(file).unwrap();
    let names =
        rules.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| word.starts_with("trimtab_"));
    assert!(names.inspect(|name| assert_has(&metrics, &format!("# TYPE {name} "))).count() > 5);
}
