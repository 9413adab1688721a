//! `trimtab logs`

use std::io::{self, Write};

use anyhow::{Result, anyhow};
use clap::Args;
use trimtab_fleet::{duration::Span, text::printable};
use trimtab_protocol::channel::{DATA, EOF};

use super::channel::{Channel, open};
use crate::client;

#[derive(Args)]
pub struct Options {
    #[arg(value_name = "ID")]
    device: String,
    /// service:NAME, container:NAME, compose:NAME, log:NAME or agent
    source: String,
    /// Begin this long ago, such as 10m or 2h. A device may not know the time of day
    #[arg(long, value_name = "DURATION")]
    since: Option<Span>,
    /// Begin with the last N lines [default: 100]
    #[arg(long, short = 'n', value_name = "N", conflicts_with = "since")]
    lines: Option<u32>,
    /// Go on with new lines as they come
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    server: client::Options,
}

pub fn run(options: &Options) -> Result<()> {
    let client = options.server.connect()?;
    let terms = [
        ("source", Some(options.source.clone())),
        ("since", options.since.map(String::from)),
        ("lines", options.lines.map(|count| count.to_string())),
        ("follow", Some(options.follow.to_string())),
    ];
    let terms: Vec<_> = terms.iter().filter_map(|(name, value)| Some((*name, value.as_deref()?))).collect();
    client.block_on(async {
        let Channel { mut sender, mut receiver, opened } =
            open(&client, &options.device, &["logs"], &terms).await?;
        opened.note.iter().for_each(|note| remark!("note: {note}"));
        let print = async {
            // A frame may end in the middle of a character.
            let (mut rest, mut is_empty) = (Vec::new(), true);
            loop {
                match receiver.receive().await? {
                    (DATA, bytes) => rest.extend(bytes),
                    (EOF, _) if is_empty => {
                        remark!(
                            "note: the log has no lines for that time, or no such unit has ever run there"
                        );
                        return Ok(());
                    }
                    (EOF, _) => return Ok(()),
                    _ => {}
                }
                is_empty = false;
                let whole = rest.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
                let whole = if rest.len() - whole > 1 << 16 { rest.len() } else { whole };
                let text = String::from_utf8_lossy(&rest[..whole]);
                let text: String = text.lines().map(|line| printable(line) + "\n").collect();
                rest.drain(..whole);
                if io::stdout().write_all(text.as_bytes()).is_err() {
                    return Ok(());
                }
            }
        };
        sender
            .while_waiting(print)
            .await
            .flatten()
            .map_err(|reason: String| anyhow!("{}: {reason}", options.device))
    })
}
