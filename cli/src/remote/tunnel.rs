//! `trimtab tunnel`

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use tokio::net::{TcpListener, TcpStream};
use trimtab_protocol::channel::carry;

use super::channel::{Channel, open};
use crate::client::{self, Client};

#[derive(Args)]
pub struct Options {
    #[arg(value_name = "ID")]
    device: String,
    /// As in the device's [tunnel.NAME]
    name: String,
    /// Take connections at this PORT of your loopback, or at HOST:PORT [default: use standard input and output]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    server: client::Options,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse::<u16>();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse())
        .or(Err("write PORT or IP:PORT"))
}

pub fn run(options: &Options) -> Result<()> {
    let client = options.server.connect()?;
    let result = match options.listen {
        Some(address) => client.block_on(listen(&client, options, address)),
        None => client.block_on(use_standard_streams(&client, options)),
    };
    client.abandon();
    result
}

/// It ends once the device's side has nothing more to say.
async fn use_standard_streams(client: &Client, Options { device, name, .. }: &Options) -> Result<()> {
    let Channel { mut sender, mut receiver, .. } = open(client, device, &["tunnels", name], &[]).await?;
    let send = async {
        if sender.send_all(tokio::io::stdin()).await.is_ok() {
            let _ = sender.while_waiting(std::future::pending::<()>()).await;
        }
        // The other half learns why.
        std::future::pending().await
    };
    let result = tokio::select! {
        result = receiver.receive_all(tokio::io::stdout()) => result,
        never = send => never,
    };
    sender.close(receiver, None).await;
    result.map_err(|reason| anyhow!("{device}: {reason}"))
}

async fn listen(client: &Client, Options { device, name, .. }: &Options, address: SocketAddr) -> Result<()> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    // A challenge reaches no port, and shows at once whether the tunnel can be had.
    open(client, device, &["tunnels", name], &[("challenge", "none")]).await?;
    if !address.ip().is_loopback() {
        remark!("warning: whoever can reach {address} can use this tunnel");
    }
    say!("Listening on {} for the tunnel {name} of {device}. Ctrl-C ends it.", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await.context("cannot take a connection")?;
        let (channel, device) = (open(client, device, &["tunnels", name], &[]), device.clone());
        tokio::spawn(async move {
            if let Err(error) = relay(stream, channel, &device).await {
                remark!("trimtab: {error:#}");
            }
        });
    }
}

async fn relay(
    mut stream: TcpStream,
    channel: impl Future<Output = Result<Channel>>,
    device: &str,
) -> Result<()> {
    let Channel { mut sender, mut receiver, .. } = channel.await?;
    stream.set_nodelay(true)?;
    let result = carry(&mut sender, &mut receiver, stream.split()).await;
    drop(stream);
    sender.close(receiver, None).await;
    result.map_err(|reason| anyhow!("{device}: {reason}"))
}
