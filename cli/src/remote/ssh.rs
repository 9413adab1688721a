//! `trimtab ssh`: stock `ssh` through a tunnel. The device vouches for its host keys, and the repo for the device's key.

use std::{fs, os::unix::process::CommandExt, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use clap::Args;
use reqwest::Method;
use trimtab_fleet::{
    Digest,
    report::{DeviceKey, Purpose, from_header},
    text::is_plain_name,
};
use trimtab_protocol::{api::Device, channel::host_key_statement};

use super::channel::open;
use crate::{
    client::{self, Client},
    published::is_signed,
    repo::Repo,
};

const USUAL_TUNNEL: &str = "ssh";

#[derive(Args)]
pub struct Options {
    #[arg(value_name = "[USER@]ID")]
    destination: String,
    /// The device's tunnel to its SSH server [default: `ssh`, or else the one to port 22, or else its only one]
    #[arg(long, value_name = "NAME")]
    tunnel: Option<String>,
    /// Start no ssh, and print its settings: for `scp -F`, rsync and editors
    #[arg(long)]
    print_config: bool,
    /// The signed commit to take the device's key from
    #[arg(long, default_value = "HEAD", value_name = "REV")]
    signed: String,
    #[command(flatten)]
    server: client::Options,
    /// Further options for ssh, and a command
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, conflicts_with = "print_config")]
    arguments: Vec<String>,
}

fn device_key(repo: &Repo, revision: &str, id: &str) -> Result<DeviceKey> {
    let commit = repo.git.resolve(revision)?;
    ensure!(
        is_signed(repo, &commit)?,
        "no signer has signed {revision}, so anyone may have written the key of {id} there: name a signed commit with --signed"
    );
    let fleet = repo.fleet_at(&commit)?.with_context(|| format!("{revision} is no valid fleet"))?;
    fleet
        .device(id)?
        .key
        .clone()
        .with_context(|| format!("{revision} has no `key` for {id}: pull, or accept the device"))
}

/// The server's word only picks among the tunnels that the device has.
fn usual_tunnel(client: &Client, id: &str) -> Result<String> {
    let device: Device = client::read(client.ask(Method::GET, &["devices", id], &[])?)?;
    let tunnels = device.offers.unwrap_or_default().tunnels;
    let other = tunnels.iter().find(|(_, port)| **port == 22 || tunnels.len() == 1);
    let other = other.filter(|(name, _)| !tunnels.contains_key(USUAL_TUNNEL) && is_plain_name(name));
    Ok(other.map_or(USUAL_TUNNEL, |(name, _)| name).into())
}

fn host_keys(client: &Client, id: &str, tunnel: &str, key: &DeviceKey) -> Result<Vec<String>> {
    let mut random = [0; 32];
    aws_lc_rs::rand::fill(&mut random)?;
    let challenge = Digest::of(&random).to_string();
    let opened =
        client.block_on(open(client, id, &["tunnels", tunnel], &[("challenge", &challenge)]))?.opened;
    let statement = host_key_statement(id, tunnel, &challenge, &opened.host_keys);
    ensure!(
        key.has_signed(Purpose::HostKeys, &statement, &from_header(opened.signature.as_bytes())),
        "these host keys are not signed by the key that the repo has for {id}, so the server may be posing as it. If {id} has a new key, pull"
    );
    let is_key = |line: &String| line.chars().all(|c| c.is_ascii_alphanumeric() || "+/=-@. ".contains(c));
    ensure!(
        !opened.host_keys.is_empty() && opened.host_keys.iter().all(is_key),
        "{id} has no SSH host keys in /etc/ssh: install openssh-server, or name their .pub files in the tunnel's `host_keys`"
    );
    Ok(opened.host_keys)
}

/// ssh expands `%`, and then has a shell read the words.
fn proxy_command(words: &[&str]) -> String {
    let quoted = words.iter().map(|word| format!("'{}'", word.replace('\'', "'\\''").replace('%', "%%")));
    quoted.collect::<Vec<_>>().join(" ")
}

pub fn run(options: &Options) -> Result<()> {
    let (user, id) = options
        .destination
        .rsplit_once('@')
        .map_or((None, &*options.destination), |(user, id)| (Some(user), id));
    let repo = Repo::find().context("the device's key is taken from the fleet repo")?;
    let (key, client) = (device_key(&repo, &options.signed, id)?, options.server.connect()?);
    let tunnel = options.tunnel.clone().map_or_else(|| usual_tunnel(&client, id), Ok)?;
    let lines: String = host_keys(&client, id, &tunnel, &key)?
        .iter()
        .map(|key| format!("{} {key}\n", id.to_lowercase()))
        .collect();

    let folder = PathBuf::from(repo.git.run(["rev-parse", "--absolute-git-dir"])?).join("trimtab-hosts");
    let known_hosts = folder.join(format!("{id}+{tunnel}"));
    fs::create_dir_all(&folder)
        .and_then(|()| trimtab_sys::record::write_bytes(&known_hosts, lines.as_bytes()))
        .with_context(|| format!("cannot write {}", known_hosts.display()))?;
    let ((server, token), own) = (client.credentials(), std::env::current_exe()?.display().to_string());
    let ca = options.server.ca_file.as_deref().map(std::path::absolute).transpose()?;
    let ca = ca.map(|file| format!("--ca-file={}", file.display()));
    let words = [&own, "tunnel", id, &tunnel, "--server", &server].into_iter().chain(ca.as_deref());
    let settings = [
        ("ProxyCommand", proxy_command(&words.collect::<Vec<_>>())),
        ("HostKeyAlias", id.to_lowercase()),
        ("UserKnownHostsFile", format!("\"{}\"", known_hosts.display().to_string().replace('%', "%%"))),
        ("GlobalKnownHostsFile", "/dev/null".into()),
        ("StrictHostKeyChecking", "yes".into()),
        ("CheckHostIP", "no".into()),
        ("UpdateHostKeys", "no".into()),
        ("VerifyHostKeyDNS", "no".into()),
        ("ControlPath", "none".into()),
    ];
    let settings = settings.into_iter().chain(user.map(|user| ("User", user.into())));
    if options.print_config {
        say!("Host {id}");
        settings.for_each(|(name, value)| say!("  {name} {value}"));
        return Ok(());
    }
    let mut ssh = Command::new("ssh");
    ssh.args(settings.map(|(name, value)| format!("-o{name}={value}"))).arg(id).args(&options.arguments);
    Err(ssh.env("TRIMTAB_TOKEN", token).exec()).context("cannot run ssh: install OpenSSH's client")
}
