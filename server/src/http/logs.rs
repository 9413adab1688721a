//! A request for a log, and reading one in one piece, for the API and the dashboard.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::timeout;
use trimtab_fleet::duration::Span;
use trimtab_protocol::{
    api::LogLines,
    channel::{self, LogRequest, MOST_LINES, Opened},
    text::{clipped, printable},
};

use crate::{
    error::{Error, Result},
    state::End,
};

const LINES: u32 = 100;
/// Of a log that cannot be read by time.
const LINES_WITH_SINCE: u32 = 1000;
/// More than an agent sends.
const LARGEST: usize = 2 << 20;
/// With the wait for the device, this stays within the time of a request.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub struct LogParameters {
    #[serde(default)]
    source: String,
    #[serde(default)]
    since: String,
    lines: Option<String>,
    follow: Option<String>,
}

impl LogParameters {
    pub fn request(self) -> Result<LogRequest> {
        let since = Some(self.since).filter(|since| !since.is_empty()).map(|since| since.parse::<Span>());
        let since_seconds = since.transpose().map_err(Error::Invalid)?.map(Span::whole_seconds);
        let usual = if since_seconds.is_some() { LINES_WITH_SINCE } else { LINES };
        let lines =
            self.lines.map_or(Some(usual), |lines| lines.parse().ok()).filter(|lines| *lines <= MOST_LINES);
        let lines =
            lines.ok_or_else(|| Error::Invalid(format!("`lines` must be a number up to {MOST_LINES}")))?;
        Ok(LogRequest {
            source: self.source,
            since_seconds,
            lines,
            follow: self.follow.as_deref() == Some("true"),
        })
    }
}

/// What has arrived is given even if the log breaks off.
pub async fn collect(mut end: End) -> LogLines {
    let (mut bytes, mut note) = (Vec::new(), None);
    let read = async {
        while let Some((kind, body)) = end.incoming.recv().await.filter(|_| bytes.len() < LARGEST) {
            match kind {
                channel::OPENED => {
                    note = serde_json::from_slice::<Opened>(&body).ok().and_then(|opened| opened.note)
                }
                channel::DATA => bytes.extend(body),
                channel::EOF => return None,
                channel::FAILED => return Some(clipped(&String::from_utf8_lossy(&body), 600)),
                _ => {}
            }
        }
        Some("the connection to the device was lost".into())
    };
    let late = |_| Some(format!("the rest has not come in {} s: use `trimtab logs`", PATIENCE.as_secs()));
    let error = timeout(PATIENCE, read).await.unwrap_or_else(late);
    let lines = String::from_utf8_lossy(&bytes).lines().map(printable).collect();
    LogLines { lines, note: note.map(|note| clipped(&note, 300)), error }
}
