use trimtab_fleet::{Fleet, settings::LogLevel, version::AgentVersion};

use crate::{assert_problem, render, tree};

const DEBUG: &[u8] = b"\nagent.log_level = \"debug\"";

#[test]
fn a_log_level_applies_to_one_device_but_every_device_needs_an_agent_that_knows_the_key() {
    let fleet = Fleet::read(tree(&[("devices/d.toml", b""), ("devices/e.toml", DEBUG)])).unwrap();
    let (plain, verbose) = (fleet.render("d").unwrap(), fleet.render("e").unwrap());
    assert_eq!((plain.settings.log_level, verbose.settings.log_level), (LogLevel::Info, LogLevel::Debug));
    assert_eq!(
        plain.needs_agent().unwrap().to_string(),
        "agent 0.2.0 or newer, for the setting `log_level` at devices/e.toml:2"
    );
}

#[test]
fn an_unset_log_level_is_in_neither_the_digest_nor_the_settings_and_needs_no_newer_agent() {
    let plain = render(&[("devices/d.toml", b"")]).unwrap();
    let beside = render(&[("devices/d.toml", b""), ("devices/e.toml", DEBUG)]).unwrap();
    assert_eq!((plain.digest, plain.needs_agent()), (beside.digest, None));
    assert_eq!(serde_json::json!(plain.settings).get("log_level"), None);
}

#[test]
fn the_default_log_level_in_a_group_that_matches_nothing_still_needs_a_newer_agent() {
    let group = b"match = { site = \"nowhere\" }\nagent.log_level = \"info\"";
    let desired = render(&[("groups/g.toml", group)]).unwrap();
    assert_eq!(desired.needs_agent().unwrap().version, AgentVersion::new(0, 2, 0));
}

#[test]
fn an_unknown_log_level_is_refused_with_the_choices() {
    assert_problem(render(&[("devices/d.toml", b"agent.log_level = \"trace\"")]), "debug");
}
