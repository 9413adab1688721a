//! Searching, sorting, exporting, enrolling, and what a browser gets when something fails.

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, assert_has};

use super::{ask_to_join, report, section, text};

/// `d1` to `d3` have reported, and `d5` is retired.
fn fleet(lab: &Lab) -> Server<'_> {
    let first = lab.greet("one");
    let devices = [
        (
            Impostor::new(lab, "d1", "labels.site = \"New York\""),
            json!({"agent": "0.10.0", "versions": {"app:shop": "1.2.0"}}),
        ),
        (
            Impostor::new(lab, "d2", "labels = { site = \"berlin\", note = \"a;b\" }"),
            json!({"agent": "0.1.0", "versions": {"app:shop": "11.2.0"}}),
        ),
        (
            Impostor::new(lab, "d3", &format!("pin = \"{first}\"\nlabels.site = \"Évora\"")),
            json!({"agent": "0.9.0"}),
        ),
    ];
    Impostor::new(lab, "d4", "");
    Impostor::new(lab, "d5", "retired = true");
    lab.push();
    let server = Server::start(lab);
    devices.iter().for_each(|(device, fields)| report(device, &server, fields));
    server
}

fn rows(server: &Server, query: &str) -> String {
    let page = server.get(&format!("/devices?{}", query.replace(' ', "+")));
    page.split(" id=\"device-")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn a_search_finds_what_the_list_shows_and_each_column_sorts() {
    let lab = Lab::local();
    let server = fleet(&lab);
    for (query, found) in [
        ("q=1.2.0", "d1"),
        ("q=shop=11.2.0", "d2"),
        ("q=agent=0.1.0", "d2"),
        ("q=site=New York", "d1"),
        ("q=site=%22new york%22", "d1"),
        ("q=SITE=Berlin", "d2"),
        ("q=%C3%A9vora", "d3"),
        ("q=evora", "d3"),
        ("q=has never reported", "d4"),
        ("q=pinned", "d3"),
        ("q=retired", "d5"),
        ("q=site=York", ""),
        ("sort=device", "d1 d2 d3 d4 d5"),
        ("sort=device&order=desc", "d5 d4 d3 d2 d1"),
        ("sort=agent", "d1 d3 d2 d4 d5"),
        ("sort=agent&order=asc", "d2 d3 d1 d4 d5"),
        ("sort=device&from=50", "d1 d2 d3 d4 d5"),
    ] {
        assert_eq!(rows(&server, query), found, "{query}");
    }
    assert_has(&text(&server.get("/")), "0 Failing 1 Silent 3 Changing 0 Well 1 Retired");
}

#[test]
fn the_export_has_exact_labels_versions_and_a_date() {
    let lab = Lab::local();
    let server = fleet(&lab);
    lab.write("devices.csv", &server.get("/api/v1/devices.csv?q=d2"));
    let read = "import csv, datetime; [row] = csv.DictReader(open('devices.csv', encoding='utf-8-sig'))
seen = datetime.datetime.fromisoformat(row['last_seen_utc'] + '+00:00').timestamp()
print(row['labels.note'], row['versions.app:shop'], seen == int(row['last_seen']))";
    assert_eq!(lab.sh(&format!("python3 -c \"{read}\"")), "a;b 11.2.0 True");
}

#[test]
fn a_request_to_join_is_found_and_rejected_by_its_key_or_accepted_with_the_command_shown() {
    let lab = Lab::local();
    let server = fleet(&lab);
    ["stray", "wanted"].iter().for_each(|id| ask_to_join(&lab, &server, id));
    assert_has(&section(&server, "/devices?q=wanted", "devices"), "wanted asked to join");
    let (csrf, pending) =
        (server.sign_in(&server.token, "jar"), server.json("/api/v1/enrolments")["enrolments"].take());
    for (index, code) in [(1, "404"), (0, "303")] {
        let fingerprint = pending[index]["fingerprint"].as_str().unwrap();
        assert_has(&server.get("/enrolments"), fingerprint);
        assert_eq!(
            server.code(
                "/enrolments/stray/reject",
                &format!("-b jar -d csrf={csrf} --data-urlencode fingerprint={fingerprint}")
            ),
            code
        );
    }
    let page = server.get("/enrolments");
    assert!(!page.contains("stray") && page.contains("First asked <time"), "{page}");
    let command = page.split("command\">").nth(1).unwrap().split('<').next().unwrap();
    lab.sh(&format!("cd fleet; export TRIMTAB_TOKEN={}; {command}; git push -q origin main", server.token));
    server.wait_for("wanted", |seen| seen.json["device"] == "wanted");
}

#[test]
fn whatever_fails_a_browser_gets_a_page_with_the_reason_and_a_way_on() {
    let lab = Lab::local();
    let server = fleet(&lab);
    server.sign_in(&server.token, "jar");
    for (path, arguments, code, parts) in [
        ("/sign-in", "", "200", ["Sign in", "name=\"token\""]),
        ("/api/v1/devices.csv?q=d2", "", "401", ["Sign in", "value=\"/api/v1/devices.csv?q=d2\""]),
        ("/sign-in", "-d nothing=here", "422", ["token", "Back to the overview"]),
        ("/nowhere", "-b jar", "404", ["no such route", "Back to the overview"]),
        ("/rollout/hold", "-b jar", "405", ["another method", "Back to the overview"]),
        ("/rollout/hold", "-b jar -d csrf=old", "403", ["reload the page", "Go back"]),
        ("/sign-out", "-b jar -d csrf=old", "403", ["reload the page", "Back to the overview"]),
        ("/devices/d6", "-b jar", "404", ["did you mean", "Back to the overview"]),
        ("/devices/d1?cursor=x", "-b jar", "400", ["cursor", "Back to the overview"]),
        ("/devices?status=sick", "-b jar", "400", ["is no status", "Show all"]),
        ("/rollouts/f00", "-b jar", "404", ["no record of that commit", "Back to the overview"]),
    ] {
        assert_eq!(server.code(path, &format!("-H 'Accept: text/html,*/*' {arguments}")), code, "{path}");
        parts.iter().chain(&["<!DOCTYPE html>"]).for_each(|part| assert_has(&lab.read("page"), part));
    }
}
