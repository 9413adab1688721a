//! Scores, and approvals as the server keeps them.

use serde_json::{Value, json};
use trimtab_tests::{Impostor, Lab, Server, assert_has};

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let places: Vec<_> =
        parts.iter().map(|part| text.find(part).unwrap_or_else(|| panic!("no {part:?} in {text}"))).collect();
    assert!(places.is_sorted(), "{parts:?} are at {places:?} in {text}");
}

#[test]
fn the_score_orders_the_api_the_dashboard_and_the_status_and_shows_its_parts() {
    let lab = Lab::local();
    let [a, b, c, d, e] = ["dev-a", "dev-b", "dev-c", "dev-d", "dev-e"].map(|id| Impostor::new(&lab, id, ""));
    Impostor::new(&lab, "dev-0", "");
    lab.greet("one");
    let server = Server::start(&lab);
    a.report_gaps(&server, &[Impostor::gap("probe:minor", "low", 4000)]);
    b.report_gaps(&server, &[Impostor::gap("probe:shared", "normal", 4000)]);
    c.report_gaps(
        &server,
        &[Impostor::gap("probe:shared", "normal", 0), Impostor::gap("probe:shared", "low", 0)],
    );
    d.report_gaps(&server, &[Impostor::gap("probe:vital", "critical", 4000)]);
    e.report(&server, &json!({"sync": "rolled-back", "reasons": {"sync": "it went back"}}));

    let gaps = server.wait_for_gaps(|_| true);
    assert_eq!(gaps.iter().map(|gap| gap["score"]["total"].clone()).collect::<Vec<_>>(), [92, 57, 32]);
    assert_eq!(gaps[1]["score"], json!({"total": 57, "severity": 30, "age": 18, "repairs": 4, "devices": 5}));
    assert_eq!(gaps[1]["devices"], json!(["dev-b", "dev-c"]));
    assert_eq!(server.json("/api/v1/gaps?q=dev-c")["gaps"][0]["score"], gaps[1]["score"]);
    assert_eq!((server.metric("gaps"), server.metric("highest_gap_score")), (3, 92));

    let page = server.get("/");
    let attention = page.split("id=\"rollout\"").next().unwrap();
    assert_in_order(
        attention,
        &[
            "probe:vital",
            "critical severity <b>+70",
            "probe:shared",
            "it went back",
            "probe:minor",
            "never reported",
        ],
    );
    assert_eq!(attention.matches("probe:shared fails").count(), 1);
    let status = server.cli("status");
    assert_in_order(
        &status,
        &[
            "dev-d",
            "dev-b",
            "dev-c",
            "dev-e",
            "dev-a",
            "dev-0",
            "92 = severity 70 + age 18 + repairs 4 + devices 0",
        ],
    );
    let listed: Value = serde_json::from_str(&server.cli("status --json")).unwrap();
    assert_eq!(
        (&listed["gaps"][0]["id"], &listed["devices"][4]["gaps"][0]["id"]),
        (&gaps[0]["id"], &gaps[0]["id"])
    );
    let sharing = server.json(&format!("/api/v1/devices?gap={}", gaps[1]["id"].as_str().unwrap()));
    assert_eq!(sharing["devices"].as_array().unwrap().len(), 2);
}

#[test]
fn an_approval_needs_an_operator_and_a_listed_remedy_outlasts_the_server_and_is_offered_until_it_is_answered()
{
    let lab = Lab::local();
    let [a, b] = ["a", "b"].map(|id| Impostor::new(&lab, id, ""));
    lab.greet("one");
    let server = Server::start(&lab);
    let offered = |server: &Server, device: &Impostor| {
        device.report_gaps(server, &[Impostor::gap("probe:p", "normal", 0)]);
        serde_json::from_str::<Value>(&lab.read("page")).unwrap()["guidance"]["remedies"][0].clone()
    };
    assert_eq!([&a, &b].map(|device| offered(&server, device)), [Value::Null, Value::Null]);
    let gap = server.gap("probe:p", 2);
    for (arguments, code, message) in [
        (format!("{gap} run:a"), 2, "--device <ID>"),
        (format!("{gap} --all"), 1, "no model has proposed a remedy for that gap: name one of run:a, run:b"),
        (format!("{gap} rnu:a --all"), 1, "`rnu:a` is no remedy for that gap: did you mean `run:a`?"),
        (format!("{gap} run:a --device c"), 1, "no such device is online with that gap"),
    ] {
        let ran = server.try_cli(&format!("gap approve {arguments}"));
        assert_eq!(ran.code, code, "{ran:#?}");
        assert_has(&ran.err, message);
    }
    let post = |path: &str, token: &str| {
        server.code(path, &format!("-H 'Authorization: Bearer {}' -d 'remedy=run:a&all=true'", token.trim()))
    };
    assert_eq!(
        post(&format!("/api/v1/gaps/{gap}/approve?remedy=run:a&all=true"), &lab.read("data/read-token")),
        "403"
    );
    assert_eq!(post(&format!("/api/v1/gaps/{gap}/approve?remedy=run:a&devcie=a"), &server.token), "400");
    assert_eq!(post(&format!("/gaps/{gap}/approve"), &server.token), "403", "the form has no proof");

    assert_has(
        &server.cli(&format!("gap approve {gap} run:a --device a")),
        "Approved run:a for 1 device (a).",
    );
    assert_has(
        &server.cli(&format!("gap approve {gap} run:b --all --by '<b>'")),
        "Approved run:b for 1 device (b).",
    );
    assert_has(&server.try_cli(&format!("gap approve {gap} run:b --all")).err, "approved already");
    assert_has(&server.get("/devices/b"), "by operator &lt;b&gt; at 127.0.0.1");
    drop(server);
    let server = Server::start(&lab);
    let order = offered(&server, &a);
    assert_eq!((&order["remedy"], &offered(&server, &b)["remedy"]), (&json!("run:a"), &json!("run:b")));

    // A device can answer only its own approval, and cannot say who gave it.
    let event = |outcome: &str| json!({"id": outcome, "age_seconds": 0, "type": "remedy", "outcome": outcome, "approved_by": "the boss", "approval": order["approval"], "resource": "probe:p", "remedy": "run:a"});
    b.report(&server, &json!({"events": [event("started")]}));
    assert_eq!(offered(&server, &a), order);
    a.report(&server, &json!({"events": [event("approved"), event("started")]}));
    assert_eq!(
        (offered(&server, &a), server.device("a").remedies()),
        (Value::Null, vec!["started run:a".into(), "approved run:a".into()])
    );
    assert!(!server.get("/api/v1/devices/a").contains("the boss"));
    a.report_gaps(&server, &[Impostor::gap("probe:p", "normal", 0)]);
    assert!(
        !server.get("/").contains("<button class=\"small\">Approve"),
        "neither device is free for another"
    );
    assert_has(&server.get("/"), "<button class=\"small\" disabled>Approve");
    assert_has(&server.cli(&format!("gap withdraw {gap} --all")), "Withdrawn for 1 device (b).");
    assert_eq!(offered(&server, &b), Value::Null);
}
