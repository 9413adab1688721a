//! RAUC's command line, and what it prints.

use std::time::Duration;

use serde_json::Value;
use trimtab_fleet::Digest;

use super::{SlotInfo, SlotTable, wait_for};
use crate::host::child;

pub fn run(words: &[&str], timeout: Duration) -> Result<String, String> {
    let mut command = child::clean("rauc");
    command.args(words);
    let output = wait_for(command, timeout)?;
    // The last line of a failed install only says that it has failed.
    match output.stdout.lines().rev().find_map(|line| line.strip_prefix("LastError: ")) {
        _ if output.status.success() => Ok(output.stdout),
        Some(error) => Err(format!("RAUC says \"{error}\"")),
        None => Err(format!("RAUC {}", output.failure())),
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(String::from)
}

pub fn hash_in(info: &str) -> Option<Digest> {
    serde_json::from_str::<Value>(info).ok()?["hash"].as_str()?.parse().ok()
}

/// Only the bootable slots of the booted one's class count. Others hold a rescue system, or belong to one of these.
pub fn parse(status: &str) -> serde_json::Result<SlotTable> {
    let status: Value = serde_json::from_str(status)?;
    let all = || status["slots"].as_array().into_iter().flatten().filter_map(Value::as_object).flatten();
    let mut table = SlotTable { next: text(&status["boot_primary"]), ..SlotTable::default() };
    let Some((booted, own)) = all().find(|(_, slot)| slot["state"] == "booted") else { return Ok(table) };
    table.booted.clone_from(booted);
    for (name, slot) in
        all().filter(|(_, slot)| slot["class"] == own["class"] && slot["bootname"].is_string())
    {
        let last = &slot["slot_status"];
        let bundle = if last["status"] == "ok" { &last["bundle"] } else { &Value::Null };
        let stamp =
            |outcome| format!("{outcome} {} {}", last["installed"]["count"], last["checksum"]["sha256"]);
        let info = SlotInfo {
            version: text(&bundle["version"]),
            stamp: text(&last["status"]).map(stamp),
            good: Some(slot["boot_status"] == "good"),
            manifest_hash: bundle["hash"].as_str().and_then(|hash| hash.parse().ok()),
        };
        table.slots.insert(name.clone(), info);
    }
    Ok(table)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_rescue_system_is_no_slot_and_a_half_written_slot_has_no_version() {
        let slot = |class, state, outcome| json!({"class": class, "bootname": "x", "state": state, "slot_status": {"status": outcome, "bundle": {"version": "1"}}});
        let slots = json!([
            {"rescue.0": slot("rescue", "inactive", "ok")},
            {"rootfs.1": slot("rootfs", "booted", "ok")},
            {"rootfs.0": slot("rootfs", "inactive", "pending")},
        ]);
        let table = parse(&json!({"slots": slots}).to_string()).unwrap().checked().unwrap();
        assert_eq!((&*table.booted, table.other()), ("rootfs.1", "rootfs.0"));
        assert_eq!(["rootfs.0", "rootfs.1"].map(|name| table.info(name).version), [None, Some("1".into())]);
    }

    #[test]
    fn a_status_of_another_shape_is_an_error() {
        for text in ["", "[]", "7", r#"{"slots": [3, {"a": 3}, {"b": {"state": "booted"}}]}"#] {
            assert!(!parse(text).is_ok_and(|table| table.checked().is_ok()), "{text}");
        }
    }
}
