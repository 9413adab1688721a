//! The example fleet as a signed repo whose devices all live on this machine.

use std::{
    fs,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use serde::Deserialize;
use trimtab_fleet::{Digest, Fleet};

use crate::{git::output, init, repo::Repo};

static EXAMPLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../fleet-repo-example");

const QUICK: &str = "\
# The demo looks far more often than a device on mobile data should.
match = {}
priority = 100

[agent]
interval = \"1s\"
poll = \"1s\"
heartbeat = \"5s\"
settle = \"20s\"
budget.remedies = 30

[vars]
spool_period = \"2s\"
";

pub struct Member {
    pub id: String,
    pub port: u16,
}

#[derive(Deserialize)]
struct Keys {
    key: String,
    recipient: String,
}

/// Makes `fleet/`, its remote `origin.git`, and a folder for each device. Returns the fleet ID,
/// the devices, and the listeners that keep other programs off their ports.
pub fn create(folder: &Path) -> Result<(Digest, Vec<Member>, Vec<TcpListener>)> {
    let repo = Repo::at(&folder.join("fleet"));
    fs::create_dir(&repo.folder)?;
    EXAMPLE.extract(&repo.folder)?;
    // A device that is a folder has no board.
    for role in fs::read_dir(repo.folder.join("roles"))? {
        let role = role?.path();
        let text = fs::read_to_string(role.join("role.toml")).unwrap_or_default();
        if text.parse::<toml::Table>()?.get("match").is_some_and(|labels| labels.get("board").is_some()) {
            fs::remove_dir_all(role)?;
        }
    }
    repo.write("groups/demo.toml", QUICK)?;
    let settings = fs::read_to_string(repo.folder.join("fleet.toml"))?;
    repo.write(
        "fleet.toml",
        &settings.replace("soak = \"10m\"", "soak = \"5s\"").replace("ten minutes", "five seconds"),
    )?;
    let key = folder.join("signing-key");
    output(
        Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "demo", "-f"]).arg(&key),
        b"",
    )?;

    let git = &repo.git;
    git.init(&[])?;
    git.init(&["--bare", "../origin.git"])?;
    // Whatever the user's own Git settings are, they are not for this repo.
    let settings = [
        ("user.name", "Trimtab demo"),
        ("user.email", "demo@localhost"),
        ("gpg.ssh.program", "ssh-keygen"),
        ("core.hooksPath", "/dev/null"),
        ("core.excludesFile", "/dev/null"),
    ];
    for (name, value) in settings {
        git.run(["config", name, value])?;
    }
    let id = init::create(&repo.folder, &key, false)?;

    let mut listeners = Vec::new();
    let mut members = Vec::new();
    for device in Fleet::read(repo.work_tree()?)?.devices() {
        let listener = TcpListener::bind("127.0.0.1:0").context("cannot listen on 127.0.0.1")?;
        let member = Member { id: device.id.clone(), port: listener.local_addr()?.port() };
        let config = configure(folder, &member.id, id, None)?;
        let keys = output(
            Command::new(std::env::current_exe()?)
                .args(["demo-agent", "identity", "--json", "--config"])
                .arg(config),
            b"",
        )?;
        enrol(&repo, &device.at.file, &member, &serde_json::from_slice(&keys)?)?;
        listeners.push(listener);
        members.push(member);
    }
    git.run(["commit", "--quiet", "--all", "--message", "Enrol the devices"])?;
    git.run(["remote", "add", "origin", "../origin.git"])?;
    git.run(["push", "--quiet", "--set-upstream", "origin", "main"])?;
    Ok((id, members, listeners))
}

/// Writes a device's agent.toml.
pub fn configure(folder: &Path, device: &str, fleet: Digest, server: Option<&str>) -> Result<PathBuf> {
    let file = folder.join(format!("devices/{device}/agent.toml"));
    let server = server.map(|server| format!("server = \"{server}\"\n")).unwrap_or_default();
    fs::create_dir_all(folder.join("devices").join(device))?;
    fs::write(
        &file,
        format!(
            "repo = \"../../origin.git\"\nfleet = \"{fleet}\"\ndevice = \"{device}\"\nroot = \"root\"\nstate_dir = \"state\"\n{server}"
        ),
    )?;
    Ok(file)
}

/// Adds a device's keys and its port to its entry in the inventory.
fn enrol(
    repo: &Repo,
    file: &str,
    Member { id, port }: &Member,
    Keys { key, recipient }: &Keys,
) -> Result<()> {
    const COLUMNS: &str = ",vars.port,key,recipient";
    let text = fs::read_to_string(repo.folder.join(file))?;
    if file.ends_with(".csv") {
        let extended = text.lines().map(|line| match line.split(',').next() {
            Some("id") if !line.ends_with(COLUMNS) => format!("{line}{COLUMNS}\n"),
            Some(first) if first == id => format!("{line},{port},{key},{recipient}\n"),
            _ => format!("{line}\n"),
        });
        return repo.write(file, &extended.collect::<String>());
    }
    let mut entry: toml::Table = text.parse()?;
    entry.extend([("key".into(), key.as_str().into()), ("recipient".into(), recipient.as_str().into())]);
    let vars = entry.entry("vars").or_insert(toml::Table::new().into());
    vars.as_table_mut()
        .context("the example's vars are not a table")?
        .insert("port".into(), i64::from(*port).into());
    repo.write(file, &entry.to_string())
}
