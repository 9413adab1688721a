//! Tokens, sessions and the audit trail.

use trimtab_tests::{Impostor, Lab, Server, assert_has, eventually};

use super::{audit, report, troubled};

pub fn start<'a>(lab: &'a Lab, flags: &str) -> Server<'a> {
    lab.waves(&[("canary", "1h")]);
    lab.push();
    Server::start_with(lab, "127.0.0.1:0", &format!("--repo origin.git --poll 200ms {flags}"))
}

#[test]
fn a_named_operator_acts_under_that_name_until_removed_and_no_token_is_stored() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "labels.site = \"oslo\"");
    let server = start(&lab, "");
    report(&device, &server, &troubled());
    let token = server.add_operator("ana@example.com --role Operator");
    let gap = server.gap("probe:p", 1);
    lab.sh(&format!(
        "export TRIMTAB_SERVER={} TRIMTAB_TOKEN={token}; trimtab rollout hold; trimtab gap approve {gap} run:b --all --by boss",
        server.url
    ));
    assert_eq!(server.json("/api/v1/rollout")["log"][0]["text"], "ana@example.com held the rollout");
    assert_eq!(server.device("d").json["approvals"][0]["approved_by"], "ana@example.com");
    server.sign_in(&token, "jar");
    let cookie = lab.sh("grep trimtab- jar | cut -f7");
    let stored = lab.sh(&lab
        .postgres()
        .map_or("cat data/trimtab.db* | tr -cd '[:print:]'".into(), |url| format!("pg_dump {url}")));
    assert!(stored.contains("ana@example.com") && !stored.contains(&token) && !stored.contains(&cookie));

    for (arguments, why) in [
        ("ANA@example.com --role viewer", "is an operator already"),
        ("token --role viewer", "uses the name"),
        ("auto_approve --role viewer", "uses the name"),
        ("'an operator' --role viewer", "cannot name an operator"),
        ("bo --role admin --match site=oslo", "would limit nothing"),
        ("bo --role viewer --match oslo", "write LABEL=VALUE"),
        ("bo --role viewer --match site=", "write LABEL=VALUE"),
        ("bo --role viewer --expires soon", "soon"),
    ] {
        assert_has(&server.refused(&format!("operator add {arguments}")), why);
    }
    assert_eq!(
        server.ask(&server.token, "POST", "/api/v1/operators/bo?role=viewer&macth=site=oslo").0,
        "400"
    );
    assert_has(
        &server.try_cli("operator add bo --role viewer --match site=Oslo").err,
        "no device has the label site=Oslo",
    );
    let list = server.cli("operator list");
    assert!(
        list.contains("ana@example.com  operator") && list.contains("site=Oslo") && !list.contains(&token),
        "{list}"
    );

    assert_has(&server.refused("operator remove ana@example.org"), "did you mean");
    server.cli("operator remove ana@example.com");
    server.add_operator("ana@example.com --role admin");
    assert_eq!([server.ask(&token, "GET", "/api/v1/devices").0, server.code("/", "-b jar")], ["401", "401"]);
    let trail = audit(&server);
    assert_eq!(
        trail[..4],
        [
            "token done add the operator ana@example.com as operator",
            "ana@example.com done hold the rollout",
            "ana@example.com done approve run:b for probe:p d",
            "ana@example.com done sign in with a token"
        ]
    );
    assert!(trail.contains(&"token done remove the operator ana@example.com".into()));
}

#[test]
fn a_session_ends_on_sign_out_on_age_and_with_its_token_and_outlasts_a_restart() {
    let lab = Lab::local();
    lab.device("d");
    let server = start(&lab, "");
    let csrf = server.sign_in(&server.token, "jar");
    server.sign_in(&server.token, "other");
    assert_eq!(server.code("/sign-out", &format!("-b jar -d csrf={csrf}")), "303");
    assert_eq!(
        [server.code("/", "-b jar"), server.code("/api/v1/devices", "-b jar"), server.code("/", "-b other")],
        ["401", "401", "200"]
    );

    assert_eq!(server.code("/rollout/hold", &format!("-b jar -d csrf={csrf}")), "401");
    assert_has(&lab.read("page"), "nothing was done");
    assert_eq!(audit(&server).last().unwrap(), "unknown refused send POST /rollout/hold");

    let brief = server.add_operator("brief --role viewer --expires 2s");
    server.code("/sign-in", &format!("-c brief -d token={brief}"));
    eventually(
        || [server.ask(&brief, "GET", "/metrics").0, server.code("/", "-b brief")],
        |codes| *codes == ["401"; 2],
    );
    assert_has(&server.cli("operator list"), "expired at");

    drop(server);
    let server = start(&lab, "--session-age 2s");
    assert_eq!(server.code("/", "-b other"), "200");
    assert_eq!(server.code("/sign-in", &format!("-D headers -d token={}", server.token)), "303");
    // Not from a jar, since curl would drop the cookie by itself.
    let cookie = lab.sh("grep -io 'trimtab-[0-9a-f]*=[0-9a-f]*' headers");
    eventually(|| server.code("/", &format!("-H 'Cookie: {cookie}'")), |code| code == "401");

    drop(server);
    let serve = format!(
        "env TRIMTAB_TOKEN=new trimtab-server serve --fleet {} --repo origin.git --listen 127.0.0.1:0 --data data {}",
        lab.fleet_id,
        lab.postgres().map(|url| format!("--database {url}")).unwrap_or_default()
    );
    let _server = lab.spawn(&serve, "new.log");
    eventually(|| lab.read("new.log"), |log| log.contains("Dashboard"));
    assert_eq!(
        lab.sh("curl -s -o /dev/null -w '%{http_code}' -b other $(grep -o 'http://.*' new.log)"),
        "401"
    );
}

#[test]
fn removing_an_operator_ends_the_log_that_they_follow() {
    let lab = Lab::local();
    lab.setting("logs", "\"on-request\"");
    let (_device, server, _agent) =
        crate::day_two::online(&lab, r#"service.app.command = ["sh", "-c", "echo served; exec sleep 600"]"#);
    let token = server.add_operator("sam --role support");
    let _follower = lab.spawn(
        &format!(
            "sh -c 'trimtab logs d service:app --follow --server {} --token {token}; echo the end'",
            server.url
        ),
        "follow.log",
    );
    eventually(|| lab.read("follow.log"), |log| log.contains("served"));
    server.cli("operator remove sam");
    eventually(|| lab.read("follow.log"), |log| log.contains("the end"));
    assert!(audit(&server).contains(&"sam done read the log service:app d".into()));
    assert_has(&super::section(&server, "/devices/d", "timeline"), "sam asked to read the log service:app");
}

#[test]
fn the_audit_trail_pages_back_to_its_start_stays_text_and_no_order_is_carried_out_without_it() {
    let lab = Lab::local();
    lab.device("d");
    let server = start(&lab, "");
    lab.sh(&format!(
        "curl -s -X POST -H 'Authorization: Bearer {}' '{}/api/v1/tasks/t[1-120]/run?device==cmd;@x%3Cb%3E'",
        server.token, server.url
    ));
    let (mut numbers, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let page = server.json(&format!("/api/v1/audit?limit=40&cursor={next}"));
        numbers.extend(
            page["entries"].as_array().unwrap().iter().map(|entry| entry["number"].as_i64().unwrap()),
        );
        cursor = page["next"].as_str().map(String::from);
    }
    assert_eq!(numbers, (1..=120).rev().collect::<Vec<_>>());
    assert_eq!(server.ask(&server.token, "GET", "/api/v1/audit?cursor=x").0, "400");
    let (sheet, page) = (server.get("/api/v1/audit.csv?q=t120"), server.get("/activity"));
    assert!(sheet.lines().count() == 2 && sheet.contains("\"'=cmd;'@x<b>\""), "{sheet}");
    assert!(page.contains("/activity?cursor=71") && !page.contains("x<b>"), "{page}");

    lab.change_database("ALTER TABLE audit RENAME TO away");
    assert_eq!(server.ask(&server.token, "POST", "/api/v1/rollout/hold").0, "500");
    lab.change_database("ALTER TABLE away RENAME TO audit");
    assert_ne!(server.json("/api/v1/rollout")["state"], "held");
}
