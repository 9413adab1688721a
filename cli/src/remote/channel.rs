//! The operator's end of a channel.

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, StatusCode, Upgraded};
use trimtab_protocol::{
    channel::{self, Opened, Receiver, Sender},
    frame::Role,
};
use trimtab_sys::web;

use crate::client::{self, Client, PATIENCE};

pub struct Channel {
    pub sender: Sender<Upgraded>,
    pub receiver: Receiver<Upgraded>,
    pub opened: Opened,
}

/// `path` is below the device's own.
pub fn open(
    client: &Client,
    device: &str,
    path: &[&str],
    query: &[(&str, &str)],
) -> impl Future<Output = Result<Channel>> + use<> {
    let request =
        web::as_websocket(client.request(Method::GET, &[&["devices", device], path].concat(), query));
    let (server, device) = (client.name.clone(), device.to_owned());
    async move {
        let response = tokio::time::timeout(PATIENCE, request.send()).await;
        let stream = match response.with_context(|| format!("{server} does not answer"))? {
            Ok(response) if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                response.upgrade().await?
            }
            other => {
                client::answer(&server, other).await?;
                bail!("{server} gives no WebSocket: have any proxy pass upgrades on");
            }
        };
        let (sender, mut receiver) = channel::over_websocket(stream, Role::Client).await;
        match receiver.receive().await.map_err(|reason| anyhow!("{device}: {reason}"))? {
            (channel::OPENED, body) if let Ok(opened) = serde_json::from_slice(&body) => {
                Ok(Channel { sender, receiver, opened })
            }
            _ => bail!("{device} answers in an unknown way: upgrade trimtab"),
        }
    }
}
