//! Carrying a connection to a port on the device's loopback.

use std::{
    io::Read,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use reqwest::Upgraded;
use tokio::net::TcpStream;
use trimtab_fleet::{
    report::{Purpose, ReportSigner, to_header},
    spec::tunnel::Tunnel,
};
use trimtab_protocol::channel::{self, Opened, Receiver, Sender, host_key_statement};

use crate::{config::Config, host::root::Root};

const USUAL_KEYS: [&str; 3] = ["ed25519", "ecdsa", "rsa"];
const LONGEST_KEY: u64 = 1500;

/// Each as its type and its Base64. Only what looks like a public key is ever sent, whichever file the commit names.
fn host_keys(root: &Root, tunnel: &Tunnel) -> Vec<String> {
    let paths: Vec<_> = match &tunnel.host_keys[..] {
        [] => USUAL_KEYS.iter().map(|kind| format!("/etc/ssh/ssh_host_{kind}_key.pub")).collect(),
        own => own.iter().take(USUAL_KEYS.len()).map(|path| path.to_string()).collect(),
    };
    let read = |path: &String| {
        let mut text = String::new();
        root.open(path).ok()?.take(LONGEST_KEY).read_to_string(&mut text).ok()?;
        let mut words = text.split_whitespace();
        let kind = words.next().filter(|kind| kind.starts_with("ssh-") || kind.starts_with("ecdsa-"))?;
        Some(format!("{kind} {}", words.next()?))
    };
    paths.iter().filter_map(read).collect()
}

pub async fn carry(
    (sender, receiver): (&mut Sender<Upgraded>, &mut Receiver<Upgraded>),
    (name, tunnel): (&str, &Tunnel),
    challenge: Option<&str>,
    config: &Config,
    signer: &ReportSigner,
) -> Result<(), String> {
    if !config.still_allows_tunnels() {
        return Err("its agent.toml has `tunnels = false`".into());
    }
    // With a challenge, the operator only asks who is there.
    if let Some(challenge) = challenge {
        let host_keys = host_keys(&Root::new(&config.root), tunnel);
        let statement = host_key_statement(&config.device, name, challenge, &host_keys);
        let opened = Opened {
            note: None,
            host_keys,
            signature: to_header(&signer.sign(Purpose::HostKeys, &statement)),
        };
        return sender.send(channel::OPENED, &serde_json::to_vec(&opened).unwrap_or_default()).await;
    }
    let port = tunnel.port.get();
    let loopback =
        [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].map(|host| (host, port).into());
    let stream = TcpStream::connect::<&[std::net::SocketAddr]>(&loopback).await;
    let mut stream =
        stream.map_err(|_| format!("nothing listens at port {port} on its loopback: start that service"))?;
    let _ = stream.set_nodelay(true);
    sender.send(channel::OPENED, b"{}").await?;
    channel::carry(sender, receiver, stream.split()).await
}
