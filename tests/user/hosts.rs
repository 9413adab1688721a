//! What particular Git hosts, Git settings and systems ask for.

use trimtab_tests::{Behaviour, Device, GitHost, Lab, assert_has};

#[test]
fn a_version_0_fetch_asks_for_multi_ack_as_azure_devops_demands() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    host.behave(Behaviour::Version0);
    device.set("repo", &host.url());
    for greeting in ["one", "two"] {
        lab.greet(greeting);
        device.converge();
    }
    assert_eq!(host.fetches().iter().filter(|fetch| fetch.body.contains(" multi_ack ")).count(), 2);
}

#[test]
fn the_user_in_a_url_goes_with_a_bare_token_and_is_the_token_where_there_is_none() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    lab.greet("one");
    // `x-access-token:bot`, `bot:token` and `other:token`.
    for (token, wanted) in
        [("", "eC1hY2Nlc3MtdG9rZW46Ym90"), ("token", "Ym90OnRva2Vu"), ("other:token", "b3RoZXI6dG9rZW4=")]
    {
        host.behave(Behaviour::Guarded(format!("Basic {wanted}")));
        device.set("repo", &host.url().replace("//", "//bot@"));
        if !token.is_empty() {
            lab.write("d/token", token);
            device.set("token_file", "token");
        }
        device.converge();
    }
}

#[test]
fn init_makes_a_repo_that_devices_read_whatever_git_is_set_to_make() {
    let lab = Lab::local();
    lab.sh("git config --global init.defaultObjectFormat sha256; git config --global init.defaultRefFormat reftable");
    let fleet = lab.sh("GIT_DEFAULT_HASH=sha256 trimtab init new --key key --starter | tail -1");
    lab.write(
        "d/agent.toml",
        &format!(
            "repo = \"../new\"\nfleet = \"{fleet}\"\ndevice = \"d\"\nstate_dir = \"state\"\nroot = \"root\"\n"
        ),
    );
    lab.sh("mkdir new/devices; trimtab-agent identity --config d/agent.toml >new/devices/d.toml; git -C new add -A; git -C new commit -qm d");
    let device = Device::new(&lab, "d");
    device.converge();

    lab.sh("GIT_DEFAULT_REF_FORMAT=files git init -q --object-format=sha256 own; cp -r new/* own");
    for command in ["trimtab -C own check", "rm -r own/trust; trimtab init own --key key"] {
        assert_has(&lab.refused(command), "git init --object-format=sha1");
    }
    lab.sh("git config --global --unset init.defaultObjectFormat; git init -q --bare table; git -C new push -q ../table main");
    // Git has reftable from version 2.45 on.
    let table = lab.exists("table/reftable").then_some(("../table", "git refs migrate"));
    for (repo, fix) in [("../own", "--object-format=sha1")].into_iter().chain(table) {
        device.set("repo", repo);
        assert_has(device.once().reason("source"), fix);
    }
}

#[test]
fn a_command_has_a_home_although_the_agent_has_none() {
    let lab = Lab::local();
    let mut device = lab.device("d");
    device.agent = "env -u HOME trimtab-agent".into();
    lab.role(r#"run.r = { command = ["sh", "-c", "echo $HOME >home"], unless = ["test", "-e", "home"] }"#);
    lab.push();
    device.converge();
    assert_eq!(device.read("home").trim(), lab.sh("getent passwd $(id -u) | cut -d: -f6"));
}

#[test]
fn provision_names_a_program_that_is_too_old_and_goes_on() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.greet("one");
    let provision = |systemd: &str| {
        lab.write(".programs/systemctl", &format!("#!/bin/sh\necho 'systemd {systemd} ({systemd}-7~deb)'\n"));
        lab.sh(&format!("chmod +x .programs/*; {}", device.command("provision")))
    };
    assert_has(&provision("241"), "system  warns: systemd 241 is older than 247");
    assert_has(&provision("247"), "system  works: it has systemd 247");
}
