use serde_json::{Value, json};
use trimtab_tests::{Lab, assert_has};

#[test]
fn check_and_plan_name_the_agent_that_a_commit_needs_only_if_an_older_one_cannot_read_it() {
    let lab = Lab::local();
    lab.unset("trim_blocks");
    lab.device("d");
    lab.greet("hello");
    let plan = |flag: &str| lab.try_sh(&format!("trimtab -C fleet plan {flag}")).out;
    let need = || serde_json::from_str::<Value>(&plan("--json")).unwrap()["needs_agent"].take();
    assert_eq!(lab.sh("trimtab -C fleet check"), "The fleet is valid for 1 device.");
    assert_eq!(need(), Value::Null);

    lab.write("fleet/devices/e.toml", "agent.log_level = \"debug\"");
    let sentence = "needs agent 0.2.0 or newer, for the setting `log_level` at devices/e.toml:1.";
    assert_has(&lab.sh("trimtab -C fleet check"), sentence);
    assert_has(&plan(""), sentence);
    assert_has(&plan("--markdown"), "**agent 0.2.0 or newer**");
    assert_eq!(
        need(),
        json!({"version": "0.2.0", "for": "the setting `log_level`", "at": "devices/e.toml:1"})
    );
}
