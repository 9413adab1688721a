//! Running a program whose output is for a person: both of its streams, in the order in which it wrote them.

use std::{
    process::{Command, ExitStatus},
    time::Duration,
};

use tokio::{io::AsyncReadExt, net::unix::pipe, process::Child};
use trimtab_fleet::{duration::roughly, report::LARGEST_OUTPUT, secrets::Keyring, text::printable};

use super::child::{self, ProcessGroup};

/// What is read of the output's start, and of its end.
const KEPT: usize = 64 << 10;
/// A program that prints this much is not going to stop.
const ENDLESS_MIB: usize = 64;
const GAP: &str = "\n[… output left out …]\n";

/// Dropping `group` ends the program, and whatever it has started.
pub struct Running {
    pub child: Child,
    pub output: pipe::Receiver,
    pub group: ProcessGroup,
}

pub fn start(mut command: Command) -> Result<Running, String> {
    let name = command.get_program().display().to_string();
    let failed = |error| format!("cannot run {name}: {error}");
    let (reader, writer) = std::io::pipe().map_err(failed)?;
    command.stdout(writer.try_clone().map_err(failed)?).stderr(writer);
    let child =
        tokio::process::Command::from(child::tied(command)).process_group(0).spawn().map_err(failed)?;
    let group = ProcessGroup::of(&child);
    Ok(Running { child, output: pipe::Receiver::from_owned_fd(reader.into()).map_err(failed)?, group })
}

pub struct Captured {
    /// Or why it has not run to its end.
    pub status: Result<ExitStatus, String>,
    /// Without the secrets of `keyring`, and no longer than [`LARGEST_OUTPUT`].
    pub output: String,
}

pub async fn capture(command: Result<Command, String>, timeout: Duration, keyring: Keyring) -> Captured {
    let (mut kept, mut total) = (Vec::new(), 0);
    let run = async {
        let Running { mut child, mut output, group } = start(command?)?;
        let exit = async {
            let status = child.wait().await.map_err(|error| format!("cannot wait for it: {error}"));
            drop(group);
            status
        };
        let read = async {
            let mut chunk = vec![0; KEPT];
            while let Ok(count @ 1..) = output.read(&mut chunk).await {
                kept.extend(&chunk[..count]);
                kept.drain(KEPT.min(kept.len())..kept.len().saturating_sub(KEPT).max(KEPT).min(kept.len()));
                total += count;
                if total > ENDLESS_MIB << 20 {
                    return Err(format!("it was ended, since it has printed more than {ENDLESS_MIB} MiB"));
                }
            }
            Ok(())
        };
        let (mut exit, mut read) = (std::pin::pin!(exit), std::pin::pin!(read));
        tokio::select! {
            // A daemon that it has started may keep the pipe open for good.
            status = &mut exit => tokio::time::timeout(Duration::from_secs(1), read).await.unwrap_or(Ok(())).and(status),
            read = &mut read => match read {
                Ok(()) => exit.await,
                Err(reason) => Err(reason),
            },
        }
    };
    let late = |_| {
        Err(format!("it was ended, since it did not finish in {}: raise its `timeout`", roughly(timeout)))
    };
    let status = tokio::time::timeout(timeout, run).await.unwrap_or_else(late);
    // Secrets go while the text is whole. The seam in `kept` lies far from the two ends that stay.
    let text = printable(&keyring.scrub(&String::from_utf8_lossy(&kept)));
    Captured { status, output: shortened(text) }
}

/// Keeps the start, and more of the end, where errors are.
fn shortened(text: String) -> String {
    if text.len() <= LARGEST_OUTPUT {
        return text;
    }
    let head = &text[..text.floor_char_boundary(LARGEST_OUTPUT / 4)];
    let tail = &text[text.ceil_char_boundary(text.len() - (LARGEST_OUTPUT - head.len() - GAP.len()))..];
    [head, GAP, tail].concat()
}
