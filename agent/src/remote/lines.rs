//! Reading the lines of each kind of log.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    os::unix::fs::MetadataExt,
    process::Command,
    time::Duration,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::mpsc::Sender,
    task::JoinSet,
    time::sleep,
};
use trimtab_fleet::spec::container::Engine;
use trimtab_protocol::channel::LogRequest;

use super::access::Source;
use crate::host::{
    Machine,
    capture::{self, Running},
    child,
    containers::{self, Cli, PROJECT},
    explain, if_exists,
    init::journalctl,
    root::Root,
};

/// The rest of a longer line is dropped. It is far more than is sent, so that a secret is whole when it is looked for.
const LONGEST_LINE: u64 = 64 << 10;
/// How far back from its end a file is read.
const TAIL_BYTES: u64 = 512 << 10;
const POLL: Duration = Duration::from_millis(200);

/// What the operator should know about the lines that will come.
pub fn note(source: &Source, request: &LogRequest) -> Option<String> {
    let has_no_times = matches!(source, Source::File(_) | Source::Builtin(_) | Source::Memory);
    (has_no_times && request.since_seconds.is_some()).then(|| {
        format!("the agent cannot tell the age of these lines, so it sends the last {}", request.lines)
    })
}

/// Ends with the log, or when nobody takes the lines any more.
pub async fn read(
    source: &Source,
    request: &LogRequest,
    machine: &Machine,
    lines: Sender<String>,
) -> Result<(), String> {
    match source {
        Source::Journal(unit) => {
            let mut command = journalctl(unit);
            match request.since_seconds {
                Some(seconds) => command.args([format!("--since=-{seconds}s"), "--no-tail".into()]),
                None => command.arg(format!("--lines={}", request.lines)),
            };
            command.args(request.follow.then_some("--follow"));
            from_program(command, String::new(), lines).await
        }
        Source::File(path) => from_file(&machine.root, path, request, lines).await,
        Source::Builtin(service) => {
            let folder = Root::new(&machine.state_dir.join("services"));
            from_file(&folder, &format!("/{service}.log"), request, lines).await
        }
        Source::Container(name, engine) => {
            from_containers(*engine, &format!("name={name}"), Some(name), request, machine, lines).await
        }
        Source::Compose(project, engine) => {
            from_containers(*engine, &format!("label={PROJECT}={project}"), None, request, machine, lines)
                .await
        }
        Source::Memory => {
            let (mut fresh, mut seen) = trimtab_sys::log::recent(0);
            fresh.drain(..fresh.len().saturating_sub(request.lines as usize));
            loop {
                split(fresh.concat().as_bytes(), "", &lines).await;
                if !request.follow {
                    return Ok(());
                }
                sleep(POLL).await;
                (fresh, seen) = trimtab_sys::log::recent(seen);
            }
        }
    }
}

async fn split(reader: impl AsyncRead + Unpin, prefix: &str, lines: &Sender<String>) {
    let (mut reader, mut line, mut is_rest) = (BufReader::new(reader), Vec::new(), false);
    while let Ok(1..) = (&mut reader).take(LONGEST_LINE).read_until(b'\n', &mut line).await {
        if !is_rest && lines.send(format!("{prefix}{}", String::from_utf8_lossy(&line))).await.is_err() {
            return;
        }
        is_rest = !line.ends_with(b"\n");
        line.clear();
    }
}

async fn from_program(command: Command, prefix: String, lines: Sender<String>) -> Result<(), String> {
    let name = command.get_program().display().to_string();
    let Running { mut child, output, group: _group } = capture::start(command)?;
    split(output, &prefix, &lines).await;
    match child.wait().await.map_err(|error| error.to_string())? {
        status if status.success() => Ok(()),
        status => Err(format!("{name} {}", child::ending(status))),
    }
}

/// Of the containers that pass `filter`, those with the name `only`, or else all, each with its name before its lines.
async fn from_containers(
    engine: Option<Engine>,
    filter: &str,
    only: Option<&String>,
    request: &LogRequest,
    machine: &Machine,
    lines: Sender<String>,
) -> Result<(), String> {
    let (mut readers, mut result) = (JoinSet::new(), Err("it has no container yet".to_owned()));
    for engine in containers::installed(engine)? {
        let cli = Cli { engine, machine: machine.clone() };
        let found = cli.list(filter).await.unwrap_or_default();
        for container in found.iter().filter(|container| only.is_none_or(|only| *only == container.name)) {
            let range = request
                .since_seconds
                .map_or(format!("--tail={}", request.lines), |seconds| format!("--since={seconds}s"));
            let mut command = cli.command(&["logs", "--timestamps", &range]);
            command.args(request.follow.then_some("--follow")).arg(&container.id);
            let prefix = if only.is_some() { String::new() } else { format!("{} | ", container.name) };
            readers.spawn(from_program(command, prefix, lines.clone()));
            result = Ok(());
        }
    }
    while let Some(ended) = readers.join_next().await {
        result = result.and(ended.unwrap_or(Ok(())));
    }
    result
}

/// Puts `file` before its last `count` lines.
fn seek_tail(file: &mut File, count: u32) -> io::Result<()> {
    let start = file.metadata()?.len().saturating_sub(TAIL_BYTES);
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    // A line that has lost its start may hold half a secret.
    let whole = tail.split_inclusive(|byte| *byte == b'\n').skip((start > 0).into()).collect::<Vec<_>>();
    let kept: usize = whole.iter().rev().take(count as usize).map(|line| line.len()).sum();
    file.seek(SeekFrom::Start(start + (tail.len() - kept) as u64)).map(drop)
}

/// It follows a file that is replaced or emptied, as logrotate does it.
async fn from_file(
    root: &Root,
    path: &str,
    request: &LogRequest,
    lines: Sender<String>,
) -> Result<(), String> {
    let (reader, mut writer) = tokio::io::duplex(8 << 10);
    let copy = async move {
        let (mut file, mut chunk) = (root.open(path)?, vec![0; 8 << 10]);
        seek_tail(&mut file, request.lines)?;
        loop {
            let count = file.read(&mut chunk)?;
            writer.write_all(&chunk[..count]).await?;
            if count > 0 {
                continue;
            }
            if !request.follow {
                return Ok(());
            }
            let (own, position) = (file.metadata()?.ino(), file.stream_position()?);
            match if_exists(root.open(path))? {
                Some(now) if now.metadata().is_ok_and(|now| now.ino() != own || now.len() < position) => {
                    file = now
                }
                _ => sleep(POLL).await,
            }
        }
    };
    let (copied, ()): (io::Result<()>, _) = tokio::join!(copy, split(reader, "", &lines));
    copied.map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => format!("there is no file {}", root.outside(path).display()),
        _ => explain(path, &error),
    })
}
