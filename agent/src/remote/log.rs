//! Sending a log over a channel: without secrets, and within limits on its size and its rate.

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use reqwest::Upgraded;
use tokio::sync::mpsc;
use trimtab_fleet::{secrets::Keyring, text::printable};
use trimtab_protocol::channel::{self, LARGEST_DATA, LogRequest, MOST_LINES, Opened, Receiver, Sender};

use super::{access::Source, lines};
use crate::host::{Machine, allowance::Allowance};

/// In bytes, as the next three.
const LONGEST_LINE: usize = 2000;
const LARGEST: usize = 1 << 20;
const BURST: u32 = 256 << 10;
const PER_SECOND: u32 = 64 << 10;
const DAILY_MIB: u32 = 16;
pub const LONGEST_FOLLOW: Duration = Duration::from_secs(3600);

/// Of all requests together.
static DAILY: Mutex<Allowance> =
    Mutex::new(Allowance::new(DAILY_MIB << 20, DAILY_MIB << 20, Duration::from_hours(24)));

fn cleaned(line: String, keyrings: &[Keyring]) -> String {
    let mut line = printable(&keyrings.iter().fold(line, |line, keyring| keyring.scrub(&line)));
    if line.len() > LONGEST_LINE {
        line.truncate(line.floor_char_boundary(LONGEST_LINE));
        line.push('…');
    }
    line + "\n"
}

/// `keyrings` gives the secrets as they are at that moment, since a commit may bring new ones.
pub async fn send(
    (sender, receiver): (&mut Sender<Upgraded>, &mut Receiver<Upgraded>),
    source: &Source,
    request: &LogRequest,
    machine: &Machine,
    keyrings: impl Fn() -> Vec<Keyring>,
) -> Result<(), String> {
    let request = &LogRequest { lines: request.lines.min(MOST_LINES), ..request.clone() };
    let opened = Opened { note: lines::note(source, request), ..Opened::default() };
    sender.send(channel::OPENED, &serde_json::to_vec(&opened).unwrap_or_default()).await?;
    let (queue, mut queued) = mpsc::channel(16);
    let (mut rate, mut total) = (Allowance::new(BURST, PER_SECOND, Duration::from_secs(1)), 0);
    let forward = async {
        let mut batch = Vec::new();
        while sender.while_waiting(queued.recv_many(&mut batch, LARGEST_DATA / LONGEST_LINE - 1)).await? > 0 {
            let keyrings = keyrings();
            let text: String = batch.drain(..).map(|line| cleaned(line, &keyrings)).collect();
            total += text.len();
            if total > LARGEST {
                return Err("the log ends here, since one request may bring 1 MiB: ask for fewer lines, or a shorter time".into());
            }
            if !DAILY.lock().unwrap_or_else(PoisonError::into_inner).try_spend(text.len()) {
                return Err(format!(
                    "the device has sent its {DAILY_MIB} MiB of logs for a day: try again later"
                ));
            }
            tokio::time::sleep(rate.wait_for(text.len())).await;
            rate.spend(text.len());
            sender.send(channel::DATA, text.as_bytes()).await?;
        }
        Ok(())
    };
    // The lines before a failure are sent too.
    let read = async { Ok(lines::read(source, request, machine, queue).await) };
    tokio::select! {
        both = async { tokio::try_join!(read, forward) } => both?.0?,
        reason = receiver.ended() => return Err(reason),
    }
    sender.send(channel::EOF, b"").await
}
