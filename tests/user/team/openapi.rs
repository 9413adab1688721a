//! `/api/v1/openapi.json`, and whether the server keeps to it.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Value, json};
use trimtab_tests::{Impostor, Lab, Process, Server, eventually, project};

use super::{ask_to_join, report, troubled};

const ROLE: &str = r#"
    vital.queue.command = ["echo", "12.5"]
    task.say = { command = ["echo", "$size"], parameters.size = ["small", "large"] }
    run.idle.command = ["true"]
    probe.app = { command = ["test", "!", "-e", "sick"], remedies = ["run:idle"] }"#;

fn description(lab: &Lab, server: &Server) -> Value {
    assert_eq!(server.code("/api/v1/openapi.json", ""), "200", "it takes no token");
    serde_json::from_str(&lab.read("page")).unwrap()
}

/// Each with its method and its path.
fn operations(description: &Value) -> impl Iterator<Item = (&str, &str, &Value)> {
    description["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().iter().map(move |(method, own)| (method.as_str(), path.as_str(), own))
    })
}

/// Each as "METHOD PATH", and with `{order}` filled in with every order that the server parses for it.
fn routes_in_the_source() -> BTreeSet<String> {
    let read = |file| std::fs::read_to_string(project().join("server/src/http").join(file)).unwrap();
    let source = read("api/mod.rs")
        .replace("ENROLMENT_PATH,", "\"/api/v1/enrolments\",")
        .replace("{ENROLMENT_PATH}/{{id}}", "/api/v1/enrolments/{id}");
    let parser = read("parameters.rs");
    let mut routes = BTreeSet::from(["get /healthz".to_owned()]);
    for route in source.split(".route(").skip(1) {
        let path = route.split('"').nth(1).expect("a route's path is not written out");
        let mut paths = vec![path.to_owned()];
        if path.ends_with("{order}") {
            let subject = path.split('/').nth(3).unwrap().trim_end_matches('s');
            let function =
                parser.split("pub fn ").find(|own| own.starts_with(&format!("{subject}("))).unwrap();
            let orders =
                function.lines().filter_map(|line| line.trim().strip_prefix('"')?.split_once("\" =>"));
            paths = orders.map(|(order, _)| path.replace("{order}", order)).collect();
        }
        let methods = ["get", "post", "put", "patch", "delete"];
        let methods: Vec<_> = methods.iter().filter(|method| route.contains(&format!("{method}("))).collect();
        assert!(!methods.is_empty() && !paths.is_empty(), "this route cannot be read: {route}");
        for method in methods {
            routes.extend(paths.iter().map(|path| format!("{method} {path}")));
        }
    }
    routes
}

#[test]
fn the_description_has_every_route_and_order_with_the_role_that_it_takes() {
    let lab = Lab::local();
    Impostor::new(&lab, "d", "");
    lab.push();
    let server = Server::start(&lab);
    let description = description(&lab, &server);
    let described = operations(&description).map(|(method, path, _)| format!("{method} {path}"));
    assert_eq!(described.collect::<BTreeSet<_>>(), routes_in_the_source(), "see api/openapi/operations.rs");

    for (method, path, operation) in operations(&description) {
        let Some(role) = operation["x-least-role"].as_str() else {
            assert_eq!(server.code(path, ""), "200", "{path}");
            continue;
        };
        let is_it = |own: &str| {
            let parts: Vec<_> = own.split('?').next().unwrap().split('/').collect();
            parts.len() == path.split('/').count()
                && path.split('/').zip(parts).all(|(part, own)| part == own || part.starts_with('{'))
        };
        let tested =
            super::roles::ROUTES.iter().find(|row| row.0.eq_ignore_ascii_case(method) && is_it(row.2));
        assert_eq!(tested.map(|row| row.3), Some(role), "{method} {path}");
    }
}

/// `d` is a real agent with a history. `idle` takes no order, so what it is asked for can be withdrawn.
fn busy_fleet(lab: &Lab) -> (Server<'_>, Process) {
    let (device, idle) = (lab.device("d"), Impostor::new(lab, "idle", ""));
    device.declare("labels.ring = \"canary\"");
    lab.waves(&[("canary", "1h")]);
    lab.setting("logs", "\"on-request\"");
    lab.setting("settle", "\"500ms\"");
    lab.role(ROLE);
    let first = lab.push();
    let server = Server::start(lab);
    let mut fields = troubled();
    fields["offers"]["logs"] = json!([]);
    fields["commit"] = first.clone().into();
    report(&idle, &server, &fields);
    device.set("server", &server.url);
    let agent = device.run();
    server.wait_until_well_at("d", &first);
    lab.role(&format!("{ROLE}\nfile.\"/greeting\".content = \"hello\""));
    server.wait_until_well_at("d", &lab.push());
    server.cli("task run say --device d --param size=small");
    lab.write("d/root/sick", "");
    server.cli(&format!("gap approve {} run:idle --device d", server.gap("probe:app", 1)));
    server.wait_for("d", |seen| {
        seen.json["vitals"]["custom"]["queue"] == 12.5 && seen.json["approvals"][0]["outcome"] != "approved"
    });
    ["new", "unwanted"].iter().for_each(|id| ask_to_join(lab, &server, id));
    server.add_operator("ada --role support --match ring=canary --expires 1d");
    (server, agent)
}

/// For tests/tools/check_api.py.
fn calls(gap: &str) -> Value {
    json!([
        ["getRollout", {}, 200],
        ["holdRollout", {}, 200],
        ["resumeRollout", {}, 200],
        ["promoteRollout", {"wave": "canary"}, 200],
        ["approveRemedy", {"id": gap, "device": "idle", "remedy": "run:b"}, 200],
        ["listGaps", {}, 200],
        ["withdrawRemedy", {"id": gap, "all": "true"}, 200],
        ["runTask", {"name": "say", "all": "true", "rate": "5/s", "expires": "1h"}, 200],
        ["listTasks", {}, 200],
        ["listTaskRuns", {"name": "say"}, 200],
        ["withdrawTask", {"name": "say", "device": "idle"}, 200],
        ["readLog", {"id": "d", "source": "agent"}, 200],
        ["openTunnel", {"id": "idle", "name": "ssh"}, 426],
        ["listDevices", {"sort": "disk"}, 200],
        ["exportDevices", {}, 200],
        ["getDevice", {"id": "d"}, 200],
        ["getVitals", {"id": "d"}, 200],
        ["listEnrolments", {}, 200],
        ["rejectEnrolment", {"id": "unwanted"}, 200],
        ["addOperator", {"name": "bob", "role": "viewer", "match": ["site=a", "site=b"]}, 200],
        ["listOperators", {}, 200],
        ["removeOperator", {"name": "bob"}, 200],
        ["listAuditEntries", {}, 200],
        ["exportAuditEntries", {}, 200],
        ["getMetrics", {}, 200],
        ["checkHealth", {}, 200],
        ["getDescription", {}, 200],
    ])
}

/// With names that exist, so that the fuzzer gets past "no such device".
fn with_examples(mut description: Value, gap: &str) -> Value {
    for (path, methods) in description["paths"].as_object_mut().unwrap() {
        let operations = methods.as_object_mut().unwrap().values_mut();
        for parameter in operations.flat_map(|operation| operation["parameters"].as_array_mut().unwrap()) {
            parameter["example"] = match parameter["name"].as_str().unwrap() {
                "id" if path.contains("/gaps/") => gap,
                "id" if path.contains("/devices/") => "d",
                "name" if path.contains("/tasks/") => "say",
                "device" => "idle",
                _ => continue,
            }
            .into();
        }
    }
    description
}

#[test]
#[ignore = "needs TRIMTAB_SCHEMATHESIS set to schemathesis, in a Python venv"]
fn schemathesis_finds_no_answer_that_departs_from_the_description() {
    let schemathesis = std::env::var("TRIMTAB_SCHEMATHESIS").expect(
        "TRIMTAB_SCHEMATHESIS names no schemathesis: install the version that .ci/run pins in a venv",
    );
    let lab = Lab::local();
    lab.sh(&format!("'{schemathesis}' --version"));
    let (server, _agent) = busy_fleet(&lab);
    let (description, gap) = (description(&lab, &server), server.gap("probe:p", 1));
    let (Server { url, token, .. }, calls) = (&server, calls(&gap));

    let called: BTreeSet<_> = calls.as_array().unwrap().iter().map(|call| call[0].as_str()).collect();
    assert_eq!(called, operations(&description).map(|(.., own)| own["operationId"].as_str()).collect());
    lab.write("calls.json", &calls.to_string());
    let (python, script) =
        (Path::new(&schemathesis).with_file_name("python"), project().join("tests/tools/check_api.py"));
    lab.sh(&format!("'{}' '{}' {url} {token} calls.json", python.display(), script.display()));

    // With no log on offer, no request of the fuzzer waits for a device.
    lab.unset("logs");
    lab.push();
    eventually(|| server.device("d").json["offers"].take(), |offers| offers["logs"].is_null());
    lab.write("openapi.json", &with_examples(description, &gap).to_string());
    // `ignored_auth` has had its turn above. More wrong tokens would only meet the limit on guesses.
    let fuzzed = lab.try_sh(&format!(
        "'{schemathesis}' run openapi.json --url {url} --header 'Authorization: Bearer {token}' --no-color \
          --checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance \
          --phases coverage,fuzzing --seed 1 --max-examples 15 --request-timeout 15 --generation-database none \
          --generation-with-security-parameters false --suppress-health-check all --warnings off"
    ));
    println!("{}", fuzzed.out);
    assert_eq!(fuzzed.code, 0, "{}", fuzzed.err);
}
