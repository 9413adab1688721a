//! What a careless commit can do to the link, the disk, memory, the agent and the boot.

use super::{
    commits::Commit,
    machine::{AGENT, CONFIG, FIREWALL, POISON, TAKEN},
    runs::{pick, roll},
    world::{FILLS, REBOOTS, STARVES},
};

const ABSENT: &str = "state = \"absent\"";

pub fn add_to(commit: &mut Commit) {
    pick(&[
        bad_configuration as fn(&mut Commit),
        bad_configuration,
        bad_unit,
        bad_setting,
        bad_program,
        against_the_agent,
        bad_application,
        short_window,
    ])(commit);
}

fn content(text: &str) -> String {
    format!("content = \"{text} {}\"", roll(3))
}

/// Of a service that carries the link. It counts at once, at the service's next start, or at the next boot.
fn bad_configuration(commit: &mut Commit) {
    let (service, path) = pick(&[("net", "etc/net.conf"), ("filter", "etc/filter.conf")]);
    match roll(6) {
        0 => commit.file(path, ABSENT),
        1 => commit.file(path, &format!("edit = \"line\", {}", content(FIREWALL))),
        2 => commit.file(path, &content("up")),
        _ => commit.file(path, &content(FIREWALL)),
    }
    match roll(5) {
        0 | 1 => commit.restart(service, path),
        2 => commit.service(service, ""),
        3 => commit.declare("reboot", service, &format!("on = [\"file:/{path}\"]")),
        _ => {}
    }
}

fn bad_unit(commit: &mut Commit) {
    let service = pick(&["net", "wifi"]);
    match roll(3) {
        0 => commit.file(&format!("etc/systemd/system/{service}.service"), &content("ExecStrat=")),
        1 => commit.file(&format!("usr/lib/systemd/system/{service}.service"), ABSENT),
        _ => commit.service(service, pick(&["state = \"stopped\"", "state = \"masked\"", "enabled = false"])),
    }
}

/// It cuts the link at once.
fn bad_setting(commit: &mut Commit) {
    match roll(4) {
        0 => commit.declare("sysctl", "net.ipv4.ip_default_ttl", "value = 1"),
        1 => commit.declare("link", "/etc/resolv.conf", "target = \"nowhere\""),
        2 => commit.declare("dir", "/etc/resolv.conf", ""),
        _ => commit.file("etc/resolv.conf", ABSENT),
    }
}

/// Its harm may come before the end of its trial, or after.
fn bad_program(commit: &mut Commit) {
    let seconds = pick(&[3, 10, 25, 70, 400]);
    let (name, word) = match roll(3) {
        0 => ("rebooter", format!("{REBOOTS}{seconds}")),
        1 => ("glutton", format!("{STARVES}{seconds}")),
        _ => ("hog", format!("{FILLS}{}", roll(300))),
    };
    commit.service(name, &format!("command = [\"/bin/work\", \"{word}\"]"));
}

fn against_the_agent(commit: &mut Commit) {
    match roll(4) {
        0 => commit.service(AGENT, pick(&["state = \"stopped\"", "state = \"masked\"", "enabled = false"])),
        1 => commit.file(&format!("etc/systemd/system/{AGENT}.service"), &content("ExecStrat=")),
        2 => commit.file(pick(&["usr/bin/trimtab-agent", "etc/trimtab/agent.toml"]), ABSENT),
        _ => commit.file(pick(&["usr/bin/trimtab-agent", "etc/trimtab/agent.toml"]), &content("typo")),
    }
}

fn bad_application(commit: &mut Commit) {
    commit.file(CONFIG, &content(pick(&[POISON, FIREWALL, "fine"])));
    commit.file(TAKEN, &content("ours"));
}

fn short_window(commit: &mut Commit) {
    if !commit.settings.contains("window") {
        let what = pick(&["\"update\", \"reboot\"", "\"restart\"", "\"reboot\""]);
        commit.settings += &format!("window = {{ at = \"02:00-02:10\", for = [{what}] }}\n");
    }
}
