//! The parameters that operations take, in groups.

use serde_json::{Value, json};
use trimtab_protocol::{api::Role, channel::MOST_LINES, report::Outcome};

use crate::{
    devices::STATUSES,
    http::api::queries::{LARGEST_PAGE, PAGE},
};

fn query(name: &str, schema: Value, description: &str) -> Value {
    json!({"name": name, "in": "query", "description": description, "schema": schema})
}

fn required(mut parameter: Value) -> Value {
    parameter["required"] = true.into();
    parameter
}

pub fn text(name: &str, description: &str) -> Value {
    query(name, json!({"type": "string"}), description)
}

fn choice(name: &str, choices: &[&str], description: &str) -> Value {
    query(name, json!({"type": "string", "enum": choices}), description)
}

fn repeated(mut parameter: Value) -> Value {
    parameter["schema"] = json!({"type": "array", "items": parameter["schema"]});
    parameter
}

fn pairs(name: &str, description: &str) -> Value {
    repeated(query(name, json!({"type": "string", "pattern": "^[^=]+=.*$"}), description))
}

fn duration(name: &str, description: &str) -> Value {
    query(name, json!({"type": "string", "pattern": "^([0-9]+(d|h|m|s|ms))+$"}), description)
}

pub fn path(name: &str, description: &str) -> Value {
    let schema = json!({"type": "string", "minLength": 1});
    json!({"name": name, "in": "path", "required": true, "description": description, "schema": schema})
}

pub fn device_id() -> Value {
    path("id", "The device's id.")
}

pub fn gap_id() -> Value {
    path("id", "The gap's id.")
}

pub fn task_name() -> Value {
    path("name", "The task's name.")
}

pub fn operator_name() -> Value {
    path("name", "The operator's name: up to 64 ASCII letters, digits and `._-@+`.")
}

/// A device must meet every term.
pub fn filter() -> [Value; 8] {
    let statuses: Vec<_> = STATUSES.iter().flat_map(|(_, values)| *values).copied().collect();
    [
        text("q", "Only devices that have each of these words in their id, a label or a reason."),
        repeated(choice("status", &statuses, "Only devices with this standing, or this value on an axis.")),
        pairs("label", "Only devices with this label, as `NAME=VALUE`."),
        pairs("version", "Only devices with this version, as `NAME=VERSION`."),
        repeated(text("vital", "Only devices that meet this condition on a vital, such as `disk>90`.")),
        text("wave", "Only devices in this wave."),
        text("cause", "Only devices whose cause has this id."),
        text("gap", "Only devices that have the gap with this id."),
    ]
}

pub fn sorting() -> [Value; 2] {
    let columns =
        "A vital, or `device`, `link`, `source`, `sync`, `health`, `commit`, `agent` or `last_seen`.";
    let order =
        "By default, names go from A to Z, and anything else starts with the worst, highest or latest.";
    [text("sort", columns), choice("order", &["asc", "desc"], order)]
}

pub fn cursor() -> Value {
    text("cursor", "The `next` of the page before.")
}

pub fn paging() -> [Value; 2] {
    let limit = json!({"type": "integer", "minimum": 1, "maximum": LARGEST_PAGE, "default": PAGE});
    [query("limit", limit, "The most entries on a page."), cursor()]
}

pub fn audit_filter() -> [Value; 5] {
    [
        text("q", "Only entries that have each of these words."),
        text("who", "Only the orders of this operator."),
        text("action", "Only this kind of order, such as `hold`."),
        text("device", "Only orders that concern this device."),
        choice("outcome", &["done", "refused"], "Only orders that ended so."),
    ]
}

pub fn seen() -> Value {
    text(
        "seen",
        "The `seen` of the answer that the order rests on. If things have changed since, the answer is 409.",
    )
}

/// Of an order for devices.
pub fn recipients() -> impl Iterator<Item = Value> {
    let own = [
        text("device", "The one device that the order is for. Give either this or `all`."),
        query("all", json!({"type": "boolean"}), "The order is for every device that the filter selects."),
        text("by", "Who gives the order, if the token is a shared one. Nobody checks it."),
        seen(),
    ];
    own.into_iter().chain(filter())
}

pub fn withdrawal() -> [Value; 2] {
    let pending = [Outcome::Approved, Outcome::Waiting].map(Outcome::as_str);
    [
        text("remedy", "Only approvals of this remedy."),
        choice("outcome", &pending, "Only approvals that stand so."),
    ]
}

pub fn task_request() -> [Value; 3] {
    let rate = json!({"type": "string", "pattern": "^[0-9]+(/(s|m|min|h))?$", "default": "10/m"});
    let chosen = json!({
        "type": "object",
        "propertyNames": {"pattern": "^param\\."},
        "additionalProperties": {"type": "string"},
    });
    let mut chosen = query("parameters", chosen, "The task's parameters, each sent as `param.NAME=VALUE`.");
    (chosen["style"], chosen["explode"]) = ("form".into(), true.into());
    [
        query("rate", rate, "How many devices get their turn in a second, a minute or an hour."),
        duration("expires", "How long the request waits for a device: `1d` by default, and `30d` at most."),
        chosen,
    ]
}

pub fn log_request() -> [Value; 4] {
    let lines = json!({"type": "integer", "minimum": 0, "maximum": MOST_LINES});
    [
        required(text("source", "One of the device's `offers.logs`.")),
        duration("since", "How far back to read, such as `10m`."),
        query("lines", lines, "The most lines: by default 100, or 1,000 with `since`."),
        query("follow", json!({"type": "boolean"}), "Go on sending new lines. It needs a WebSocket."),
    ]
}

pub fn appointment() -> [Value; 3] {
    [
        required(choice("role", &Role::ALL.map(Role::as_str), "What they may do.")),
        pairs("match", "Limits them to devices with this `LABEL=VALUE`. Of one label's values, any will do."),
        duration("expires", "How long their token lasts, such as `90d`. By default it does not expire."),
    ]
}
