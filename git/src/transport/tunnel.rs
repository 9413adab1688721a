//! SSH through an HTTP proxy. ssh knows no proxy variables, so it is handed a loopback port that
//! leads, for one connection, through the proxy's CONNECT.

use std::io;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use trimtab_fleet::text::clipped;
use trimtab_sys::web;

use crate::PullError;

pub struct Tunnel {
    pub port: u16,
    relay: JoinHandle<()>,
}

impl Tunnel {
    /// `None` if no proxy applies to this host.
    pub async fn open(host: &str, port: u16, options: &web::Options) -> Result<Option<Self>, PullError> {
        let target = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let matcher = match &options.proxy {
            None => Matcher::from_env(),
            Some(proxy) => {
                let exceptions =
                    std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();
                Matcher::builder().all(proxy.expose().clone()).no(exceptions).build()
            }
        };
        let proxy = ["https", "http"]
            .iter()
            .find_map(|scheme| matcher.intercept(&format!("{scheme}://{target}").parse().ok()?));
        let Some(proxy) = proxy else { return Ok(None) };
        Self::through(&proxy, &target).await.map(Some).map_err(|error| {
            PullError::Unreachable(format!("the proxy gives no tunnel for SSH ({error}): allow CONNECT to {target}, or list the host in `no_proxy`"))
        })
    }

    async fn through(proxy: &Intercept, target: &str) -> io::Result<Self> {
        let uri = proxy.uri();
        if uri.scheme_str() != Some("http") {
            return Err(io::Error::other("only an http:// proxy can carry it"));
        }
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let mut upstream = TcpStream::connect((host, uri.port_u16().unwrap_or(80))).await?;
        let login = proxy
            .basic_auth()
            .and_then(|value| value.to_str().ok())
            .map(|value| format!("Proxy-Authorization: {value}\r\n"));
        upstream
            .write_all(
                format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{}\r\n", login.unwrap_or_default())
                    .as_bytes(),
            )
            .await?;

        // Byte by byte: what follows the head is the SSH server's.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && head.len() < 8192 {
            head.push(upstream.read_u8().await?);
        }
        let head = String::from_utf8_lossy(&head);
        match head.split_whitespace().nth(1).unwrap_or_default() {
            "200" => {}
            status => return Err(io::Error::other(format!("it answers {}", clipped(status, 8)))),
        }

        let listener = TcpListener::bind(("127.0.0.1", 0)).await?;
        let port = listener.local_addr()?.port();
        let relay = tokio::spawn(async move {
            if let Ok((mut ssh, _)) = listener.accept().await {
                drop(listener);
                // ssh reports a broken connection itself.
                let _ = copy_bidirectional(&mut ssh, &mut upstream).await;
            }
        });
        Ok(Self { port, relay })
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.relay.abort();
    }
}
