//! docs/guides/first-device.md, as a new user would follow it, and the packages' lives after that.

use std::process::Command;

use serde_json::Value;
use trimtab_tests::{Lab, assert_has, binaries, code_blocks, eventually, project};

/// A host that has never seen Trimtab, with the packages in the home of a user who may use sudo.
pub fn clean_host() -> Lab {
    let (lab, packages) = (Lab::in_test_host(), tempfile::tempdir().unwrap());
    let mut package = Command::new(project().join("cross/package"));
    package.arg("--from").arg(binaries()).arg("--out").arg(packages.path()).arg(std::env::consts::ARCH);
    assert!(package.env("TRIMTAB_DEB_COMPRESSION", "none").output().unwrap().status.success());
    assert!(
        Command::new("cp")
            .arg("-r")
            .arg(packages.path())
            .arg(lab.folder.join("packages"))
            .status()
            .unwrap()
            .success()
    );
    lab.sh("rm /usr/local/bin/trimtab*; useradd -m ann; echo 'ann ALL=NOPASSWD: ALL' >/etc/sudoers.d/ann
        cd packages; sha256sum --quiet -c SHA256SUMS; cp * ~ann; chmod 755 ~ann");
    lab
}

fn as_user(command: &str) -> String {
    format!(
        "setpriv --reuid ann --regid ann --clear-groups env -C /home/ann HOME=/home/ann bash -ec '{}'",
        command.replace('\'', "'\\''")
    )
}

#[test]
#[ignore = "needs root"]
fn six_commands_lead_from_the_packages_to_a_converged_device_that_outlives_an_upgrade_and_a_removal() {
    let mut lab = clean_host();
    let blocks = code_blocks("docs/guides/first-device.md", "sh");
    let (commands, change) = blocks.split_at(6);
    assert!(
        commands.iter().all(|command| command.lines().count() == 1 && !command.contains([';', '|', '&']))
    );
    let follow = |command: &str| lab.sh(&as_user(command));

    follow(&commands[0]);
    let fleet = follow(&commands[1]).lines().last().unwrap().to_owned();
    let server =
        lab.spawn(&as_user(&format!("exec {}", commands[2].replace("FLEET-ID", &fleet))), "server.log");
    let printed = eventually(|| lab.read("server.log"), |log| log.contains("--join-token"));
    let after = |start: &str| printed.split_once(start).unwrap().1.lines().next().unwrap();
    follow(&commands[3]);
    let provision = commands[4].replace("FLEET-ID", &fleet).replace("JOIN-TOKEN", after("--join-token "));
    assert_eq!(provision.trim(), format!("sudo {}", after("On a new device: ")));
    assert_has(&follow(&provision.replace("THIS-HOST", "localhost")), "waits to be accepted");
    follow(&commands[5].replace("LINK", after("Dashboard: ")));

    let wait_for_motd = |text: &str| {
        let head = follow("git -C fleet rev-parse HEAD");
        let seen = || {
            serde_json::from_str::<Value>(&follow(&format!(
                "trimtab status --json --server '{}'",
                after("Dashboard: ")
            )))
            .unwrap()
        };
        eventually(seen, |fleet| {
            fleet["devices"][0]["standing"] == "well" && fleet["devices"][0]["commit"] == head
        });
        assert_has(&lab.sh("cat /etc/motd"), text);
    };
    wait_for_motd("is managed by Trimtab");
    let role = &code_blocks("docs/guides/first-device.md", "toml")[0];
    follow(&format!(
        "git config --global user.name Test; git config --global user.email test@example.com; cat >fleet/roles/base/role.toml <<'END'\n{role}END"
    ));
    change[0]
        .lines()
        .for_each(|command| assert!([0, 3].contains(&lab.try_sh(&as_user(command)).code), "{command}"));
    wait_for_motd("Hello");

    let kept = || {
        lab.sh("systemctl show -P InvocationID -P ActiveState hello; cat /etc/motd /etc/trimtab/* /var/lib/trimtab/identity.json")
    };
    let agent = || lab.sh("systemctl show -P InvocationID -P ActiveState trimtab-agent");
    let (before, first) = (kept(), agent());
    follow("sudo dpkg -i trimtab-agent_*.deb");
    eventually(agent, |now| *now != first && now.lines().any(|line| line == "active"));
    for removal in ["remove", "purge"] {
        follow(&format!("sudo apt-get -y {removal} trimtab-agent"));
        assert_eq!((lab.try_sh("pgrep -x trimtab-agent").code, kept()), (1, before.clone()));
        follow(&commands[3]);
        eventually(agent, |now| now.lines().any(|line| line == "active"));
    }
    lab.sh("rm /etc/motd");
    eventually(|| lab.try_sh("cat /etc/motd").out, |text| text.contains("Hello"));

    // The server moves to its unit, and both come back after a reboot.
    drop(server);
    lab.sh(&format!(
        "cp -r /home/ann/fleet/.git /srv/fleet.git
        printf 'FLAGS=--repo /srv/fleet.git --fleet {fleet} --listen 0.0.0.0:8470 --mirror\\nTRIMTAB_TOKEN=word\\n' >/etc/trimtab/server.env"
    ));
    lab.reboot();
    eventually(
        || lab.try_sh("trimtab status --server http://localhost:8470 --token word").out,
        |table| table.contains("1 well"),
    );
}

#[test]
#[ignore = "needs root"]
fn provision_installs_a_plain_program_with_its_unit_and_ends_with_the_next_step() {
    let lab = Lab::in_test_host();
    lab.greet("hello");
    lab.sh("mv /usr/local/bin/trimtab-agent .");
    let printed = lab.sh(&format!(
        "./trimtab-agent provision --fleet {} --repo /lab/origin.git --device pi",
        lab.fleet_id
    ));
    assert_eq!(
        printed.lines().last(),
        Some(
            "Next: put what `trimtab-agent identity` prints into devices/pi.toml of the fleet repo, and push."
        )
    );
    lab.sh("rm trimtab-agent; mkdir -p fleet/devices; trimtab-agent identity >fleet/devices/pi.toml; systemctl -q is-enabled trimtab-agent");
    lab.push();
    lab.sh("systemctl restart trimtab-agent");
    eventually(|| lab.try_sh("cat /greeting").out, |text| text == "hello");
}

#[test]
#[ignore = "needs root"]
fn the_demo_runs_from_the_package_for_an_ordinary_user() {
    let lab = clean_host();
    lab.sh(&as_user("sudo apt-get install -y ./trimtab_*.deb; sudo tar -xf trimtab-agent-*.tar.gz -C /usr/local --no-overwrite-dir"));
    lab.sh("ls /usr/share/{man/man1/trimtab-plan.1.gz,trimtab/schemas/role.json}; systemctl cat trimtab-agent; trimtab-agent --version");
    let programs = lab.sh("tar -tf packages/trimtab-agent-*.tar.gz | grep '/trimtab-agent$'");
    assert_eq!(programs, "./bin/trimtab-agent", "an update takes the file of that name");
    let demo = lab.spawn(&as_user("exec trimtab demo"), "demo.log");
    let printed = eventually(|| lab.read("demo.log"), |log| log.contains("Ctrl-C"));
    let link = printed.lines().find_map(|line| line.trim().strip_prefix("Dashboard:")).unwrap().trim();
    eventually(
        || lab.sh(&format!("trimtab status --server '{link}'")),
        |table| table.contains("5 devices: 5 well"),
    );
    drop(demo);
}
