//! Every route with every role, and with a match.

use std::collections::BTreeSet;

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, assert_has, project};

use super::{ask_to_join, audit, report, troubled};

const ROLES: [&str; 4] = ["viewer", "support", "operator", "admin"];
/// These take no operator, or end the session that the others need.
const OTHERS: [&str; 8] = [
    "/api/v1/openapi.json",
    "/sign-in",
    "/sign-out",
    "/sign-in/sso",
    "/sign-in/callback",
    "/style.css",
    "/live.js",
    "/patch.js",
];
const WEBSOCKET: &str =
    "-H 'Connection: upgrade' -H 'Upgrade: websocket' -H 'Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA=='";

/// The method, the route's pattern, a path with that pattern, and the least role. A name that nothing has keeps an order from waiting for a device.
pub const ROUTES: &[(&str, &str, &str, &str)] = &[
    ("GET", "/", "/", "viewer"),
    ("GET", "/activity", "/activity", "viewer"),
    ("GET", "/devices", "/devices", "viewer"),
    ("GET", "/devices/{id}", "/devices/mine", "viewer"),
    ("GET", "/enrolments", "/enrolments", "viewer"),
    ("GET", "/rollouts", "/rollouts", "viewer"),
    ("GET", "/rollouts/{commit}", "/rollouts/TIP", "viewer"),
    ("GET", "/metrics", "/metrics", "viewer"),
    ("GET", "/api/v1/audit", "/api/v1/audit", "viewer"),
    ("GET", "/api/v1/audit.csv", "/api/v1/audit.csv", "viewer"),
    ("GET", "/api/v1/devices", "/api/v1/devices", "viewer"),
    ("GET", "/api/v1/devices.csv", "/api/v1/devices.csv", "viewer"),
    ("GET", "/api/v1/devices/{id}", "/api/v1/devices/mine", "viewer"),
    ("GET", "/api/v1/devices/{id}/vitals", "/api/v1/devices/mine/vitals", "viewer"),
    ("GET", "/api/v1/enrolments", "/api/v1/enrolments", "viewer"),
    ("GET", "/api/v1/gaps", "/api/v1/gaps", "viewer"),
    ("GET", "/api/v1/rollout", "/api/v1/rollout", "viewer"),
    ("GET", "/api/v1/tasks", "/api/v1/tasks", "viewer"),
    ("GET", "/api/v1/tasks/{name}", "/api/v1/tasks/say", "viewer"),
    ("GET", "/api/v1/devices/{id}/logs", "/api/v1/devices/mine/logs?source=none", "support"),
    ("POST", "/api/v1/tasks/{name}/{order}", "/api/v1/tasks/say/run?device=mine", "support"),
    ("POST", "/api/v1/tasks/{name}/{order}", "/api/v1/tasks/say/withdraw?device=mine", "support"),
    ("POST", "/devices/{id}/logs", "/devices/mine/logs?source=none", "support"),
    ("POST", "/tasks/{name}/{order}", "/tasks/say/run?device=mine", "support"),
    ("POST", "/tasks/{name}/{order}", "/tasks/say/withdraw?device=mine", "support"),
    ("GET", "/api/v1/devices/{id}/tunnels/{name}", "/api/v1/devices/mine/tunnels/none", "operator"),
    ("POST", "/api/v1/gaps/{id}/{order}", "/api/v1/gaps/GAP/approve?device=mine&remedy=run:b", "operator"),
    ("POST", "/api/v1/gaps/{id}/{order}", "/api/v1/gaps/GAP/withdraw?device=mine", "operator"),
    ("POST", "/gaps/{id}/{order}", "/gaps/GAP/approve?device=mine&remedy=run:b", "operator"),
    ("POST", "/gaps/{id}/{order}", "/gaps/GAP/withdraw?device=mine", "operator"),
    ("DELETE", "/api/v1/enrolments/{id}", "/api/v1/enrolments/none", "operator"),
    ("POST", "/enrolments/{id}/reject", "/enrolments/none/reject", "operator"),
    ("POST", "/api/v1/rollout/{order}", "/api/v1/rollout/hold", "operator"),
    ("POST", "/api/v1/rollout/{order}", "/api/v1/rollout/promote", "operator"),
    ("POST", "/api/v1/rollout/{order}", "/api/v1/rollout/resume", "operator"),
    ("POST", "/rollout/{order}", "/rollout/hold", "operator"),
    ("POST", "/rollout/{order}", "/rollout/promote", "operator"),
    ("POST", "/rollout/{order}", "/rollout/resume", "operator"),
    ("GET", "/api/v1/operators", "/api/v1/operators", "admin"),
    ("POST", "/api/v1/operators/{name}", "/api/v1/operators/new?role=viewer", "admin"),
    ("DELETE", "/api/v1/operators/{name}", "/api/v1/operators/new", "admin"),
];

struct Person {
    name: String,
    token: String,
    csrf: String,
}

impl Person {
    fn new(server: &Server, name: &str, arguments: &str) -> Self {
        let token = server.add_operator(&format!("{name} {arguments}"));
        Self { csrf: server.sign_in(&token, name), name: name.into(), token }
    }

    /// The API gets the token, and the dashboard the cookie and a form.
    fn ask(&self, server: &Server, method: &str, path: &str) -> String {
        let Self { name, token, csrf } = self;
        match (path.starts_with("/api/") || path == "/metrics", method) {
            (true, _) => {
                let upgrade = if path.contains("/tunnels/") { WEBSOCKET } else { "" };
                server.code(path, &format!("-X {method} -H 'Authorization: Bearer {token}' {upgrade}"))
            }
            (false, "GET") => server.code(path, &format!("-b {name}")),
            (false, _) => {
                let (path, fields) = path.split_once('?').unwrap_or((path, "x=y"));
                server.code(path, &format!("-b {name} -d '{fields}&csrf={csrf}'"))
            }
        }
    }
}

/// `mine` is in the north, and `elsewhere` has halted the rollout. Returns the routes with their gap and commit filled in.
fn fleet(lab: &Lab) -> (Server<'_>, Vec<(&'static str, String, &'static str)>) {
    let mine = Impostor::new(lab, "mine", "labels.site = \"north\"");
    let other = Impostor::new(lab, "elsewhere", "labels = { site = \"south\", ring = \"canary\" }");
    lab.waves(&[("canary", "1h")]);
    lab.greet("one");
    let server = Server::start(lab);
    let mut fields = troubled();
    report(&mine, &server, &fields);
    fields["events"] = json!([{"id": "e", "age_seconds": 0, "type": "drift", "resource": "file:/elsewhere", "want": "a", "have": "b", "repaired": true}]);
    fields["versions"] = json!({"app:elsewhere": "1.0"});
    report(&other, &server, &fields);
    let tip = lab.greet("two");
    trimtab_tests::eventually(
        || server.get("/rollouts"),
        |page| page.contains(&format!("/rollouts/{tip}\"><code")) && page.contains("It changes 2 devices"),
    );
    let gap = server.gap("probe:p", 2);
    let filled = ROUTES
        .iter()
        .map(|(method, _, path, least)| (*method, path.replace("GAP", &gap).replace("TIP", &tip), *least));
    let routes = filled.collect();
    (server, routes)
}

#[test]
fn the_list_of_routes_has_every_route_of_the_api_and_the_dashboard() {
    let source = ["api", "dashboard"].map(|part| {
        std::fs::read_to_string(project().join(format!("server/src/http/{part}/mod.rs"))).unwrap()
    });
    let source = source
        .concat()
        .replace("ENROLMENT_PATH,", "\"/api/v1/enrolments\",")
        .replace("{ENROLMENT_PATH}/{{id}}", "/api/v1/enrolments/{id}");
    let routes = source.split(".route(").skip(1).map(|rest| rest.split('"').nth(1).unwrap());
    let listed: BTreeSet<_> = ROUTES.iter().map(|(_, pattern, ..)| *pattern).collect();
    assert_eq!(routes.filter(|route| !OTHERS.contains(route)).collect::<BTreeSet<_>>(), listed);
}

#[test]
fn every_route_takes_its_least_role_and_every_order_and_refusal_is_in_the_audit_trail() {
    let lab = Lab::local();
    let (server, routes) = fleet(&lab);
    let stranger = Person { name: "no-jar".into(), token: "trimtab_wrong".into(), csrf: String::new() };
    for (method, path, _) in &routes {
        assert_eq!(stranger.ask(&server, method, path), "401", "{method} {path}");
    }
    assert_eq!(audit(&server).last().unwrap(), "unknown refused send DELETE /api/v1/operators/new");
    for (rank, role) in ROLES.into_iter().enumerate() {
        let person = Person::new(&server, &format!("the-{role}"), &format!("--role {role}"));
        let mut expected = vec![("done", "sign-in")];
        for (method, path, least) in &routes {
            let code = person.ask(&server, method, path);
            let allowed: &[_] = match () {
                () if !ROLES[..=rank].contains(least) => &["403"],
                () if path.contains("none") => &["404"],
                // The rollout is held just then.
                () if path.ends_with("promote") => &["409"],
                () => &["200", "303"],
            };
            assert!(allowed.contains(&code.as_str()), "{role}: {method} {path}: {code} {}", lab.read("page"));
            if *least != "viewer" && (path != "/api/v1/operators" || code == "403") {
                expected.push((if code.starts_with('4') { "refused" } else { "done" }, path));
            }
        }
        let entries = server.json(&format!("/api/v1/audit?who={}", person.name))["entries"].take();
        let outcomes: Vec<_> = entries
            .as_array()
            .unwrap()
            .iter()
            .rev()
            .map(|entry| entry["outcome"].as_str().unwrap())
            .collect();
        assert_eq!(
            outcomes,
            expected.iter().map(|(outcome, _)| *outcome).collect::<Vec<_>>(),
            "{role}: {expected:?}"
        );
    }
}

#[test]
fn a_match_hides_every_other_device_from_every_route_and_keeps_every_order_from_it() {
    let lab = Lab::local();
    let (server, routes) = fleet(&lab);
    ask_to_join(&lab, &server, "elsewhere-too");
    let gap = server.gap("probe:p", 2);
    server.cli("task run say --device elsewhere --no-wait");
    let north = Person::new(&server, "north", "--role operator --match site=north --match site=east");
    for (method, path, least) in &routes {
        let (code, page) = (north.ask(&server, method, path), lab.read("page"));
        assert!(
            !page.contains("elsewhere") && !page.contains("south") && !page.contains("2 devices"),
            "{method} {path}: {page}"
        );
        let is_fleet_wide = path.contains("/rollout/") || *least == "admin";
        assert_eq!(code == "403", is_fleet_wide, "{method} {path}: {code} {page}");
        assert!(!code.starts_with('5'), "{method} {path}: {page}");
    }
    let before = server.device("elsewhere").json["events"].take();
    for (method, path, _) in routes.iter().filter(|(_, path, _)| path.contains("mine")) {
        let code = north.ask(
            &server,
            method,
            &path.replace("mine", "elsewhere").replace("=none", "=agent").replace("/none", "/ssh"),
        );
        assert!(["404", "409"].contains(&code.as_str()), "{method} {path}: {code}");
    }
    assert_eq!(north.ask(&server, "DELETE", "/api/v1/enrolments/elsewhere-too"), "404");
    assert_eq!(north.ask(&server, "GET", "/api/v1/devices/elsewher"), "404");
    assert!(!lab.read("page").contains("did you mean"));
    for path in [
        format!("gaps/{gap}/approve?all=true&remedy=run:a"),
        "tasks/say/run?all=true".into(),
        "tasks/say/withdraw?all=true".into(),
    ] {
        assert_has(&server.ask(&north.token, "POST", &format!("/api/v1/{path}")).1, "\"devices\":[\"mine\"]");
    }
    assert_eq!(server.device("elsewhere").json["events"], before);
    assert_has(&server.ask(&north.token, "GET", "/metrics").1, "trimtab_devices{standing=\"failing\"} 1\n");
    assert_has(&server.get("/api/v1/enrolments"), "elsewhere-too");
}
