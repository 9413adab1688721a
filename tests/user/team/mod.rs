//! A team at the server: named people, exact orders, the audit trail, and pages that tell the truth.

mod browser;
mod guide;
mod history;
mod openapi;
mod operators;
mod orders;
mod pages;
mod replicas;
mod roles;
mod sso;
mod truth;

use serde_json::{Value, json};
use trimtab_tests::{Impostor, Lab, Server};

/// For a report of a device with the gap `probe:p`, the task `say`, a log and a tunnel.
fn troubled() -> Value {
    let offers =
        json!({"tasks": [{"name": "say", "does": "says"}], "logs": ["agent"], "tunnels": {"ssh": 22}});
    json!({"health": "degraded", "reasons": {"health": "probe:p fails"}, "gaps": [Impostor::gap("probe:p", "high", 0)], "offers": offers})
}

#[track_caller]
fn report(device: &Impostor, server: &Server, fields: &Value) {
    assert_eq!(device.report(server, fields), "200");
}

/// Oldest first, each as "WHO OUTCOME WHAT DEVICES".
fn audit(server: &Server) -> Vec<String> {
    let line = |entry: &Value| {
        let devices = entry["devices"].as_array().unwrap().iter();
        let words = ["who", "outcome", "what"].into_iter().map(|key| &entry[key]).chain(devices);
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    server.json("/api/v1/audit?limit=1000")["entries"].as_array().unwrap().iter().rev().map(line).collect()
}

/// What a reader sees of a page, without its markup.
fn text(html: &str) -> String {
    let pieces = html.split('<').filter_map(|piece| Some(piece.split_once('>')?.1));
    pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}

/// The text of the page's section with that id.
#[track_caller]
fn section(server: &Server, path: &str, id: &str) -> String {
    let page = server.get(path);
    let start = page.find(&format!("<section id=\"{id}\"")).expect(&page);
    text(page[start..].split("</section>").next().unwrap())
}

/// Has `id` ask to join with a real agent.
fn ask_to_join(lab: &Lab, server: &Server, id: &str) {
    let device = lab.device(id);
    lab.sh(&format!("rm fleet/devices/{id}.toml"));
    device.set("server", &server.url);
    device.set("join_token_file", "../data/join-token");
    device.once();
}
