//! `trimtab demo`: the example fleet, live, in a temporary folder.

mod fleet;
mod processes;

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use self::{fleet::Member, processes::Processes};
use crate::git::output;

#[derive(Args)]
pub struct Options {
    /// Where the dashboard listens [default: a free port]
    #[arg(long, default_value = "127.0.0.1:0", hide_default_value = true, value_name = "ADDR")]
    listen: String,
}

pub fn run(options: &Options) -> Result<()> {
    // From here on a signal only asks, so that whatever has been started is also ended.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let (mut interrupt, mut terminate, mut hangup) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    output(Command::new("python3").arg("--version"), b"").context("the example's services need python3")?;
    let temporary = tempfile::Builder::new()
        .prefix("trimtab-demo-")
        .tempdir()
        .context("cannot make a temporary folder (set TMPDIR)")?;
    let folder = temporary.path();
    let (id, members, listeners) = fleet::create(folder)?;

    // Declared after the folder, so that the processes end before it is removed.
    let mut processes = Processes::new()?;
    let mut server = processes.command(folder, "demo-server", "server.log")?;
    server.args([
        "serve",
        "--repo",
        "origin.git",
        "--fleet",
        &id.to_string(),
        "--listen",
        &options.listen,
        "--data",
        "server",
        "--poll",
        "1s",
    ]);
    let announcement =
        processes.start("the server", server.env_remove("TRIMTAB_TOKEN").stdout(Stdio::piped()))?;
    let line =
        announcement.and_then(|stdout| BufReader::new(stdout).lines().next()?.ok()).unwrap_or_default();
    let Some((link, (address, _))) =
        line.split_whitespace().find_map(|link| Some((link, link.split_once("/?")?)))
    else {
        bail!(
            "the server did not start: {}",
            fs::read_to_string(folder.join("server.log")).unwrap_or_default().trim()
        );
    };
    drop(listeners);
    for Member { id: device, .. } in &members {
        let config = fleet::configure(folder, device, id, Some(address))?;
        let mut agent = processes.command(folder, "demo-agent", &format!("devices/{device}/agent.log"))?;
        processes.start(device, agent.args(["run", "--config"]).arg(config))?;
    }
    introduce(folder, link, &members);

    runtime.block_on(async {
        loop {
            tokio::select! {
                _ = interrupt.recv() => break,
                _ = terminate.recv() => break,
                _ = hangup.recv() => break,
                () = tokio::time::sleep(Duration::from_millis(500)) => processes.reap(),
            }
        }
    });
    drop(processes);
    temporary.close().context("cannot remove the demo's folder")?;
    say!("");
    say!("The demo has ended, and left nothing behind.");
    Ok(())
}

fn introduce(folder: &Path, link: &str, members: &[Member]) {
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', "'\\''"));
    let Some(Member { id: kiosk, port }) = members.iter().find(|member| member.id.starts_with("kiosk"))
    else {
        return;
    };
    let (count, folder, own) =
        (members.len(), quoted(folder), quoted(&std::env::current_exe().unwrap_or_default()));
    let text = format!(
        "\
{count} agents are running, each on a device that is a folder.

  Dashboard:  {link}
  {kiosk}:  http://127.0.0.1:{port}/

Things to try, in another terminal:

  cd {folder}

  # Push a commit. The canary shows the new notice, and once it has stayed healthy every kiosk does.
  sed -i 's/Open every day/Closed on Mondays, else open/' fleet/roles/kiosk/role.toml
  git -C fleet commit -qam 'Close on Mondays' && git -C fleet push -q

  # Edit a managed file. It is put back, and shows as drift.
  echo scribble >> devices/{kiosk}/root/etc/motd

  # Kill a service. It is started again.
  kill $(sed -n 's/^pid //p' devices/{kiosk}/state/services/kiosk.pid)

  # Push without signing. Every device refuses, and says why, until the next signed push.
  git -C fleet commit -q --allow-empty --no-gpg-sign -m 'Unsigned' && git -C fleet push -q

To look into a device from afar, as its page on the dashboard does:

  export TRIMTAB_SERVER='{link}'; alias trimtab={own}
  trimtab status {kiosk}
  trimtab status --sort disk
  trimtab task run restart-kiosk --device {kiosk}
  trimtab task run disk-use --match kind=kiosk --param folder=srv
  trimtab logs {kiosk} service:kiosk --follow
  trimtab tunnel {kiosk} web --listen 8099   # then open http://127.0.0.1:8099/

  # Fail a watching probe, and push a vital past its limit. Each opens a gap, and nothing rolls back.
  (cd devices/{kiosk}/root && touch srv/kiosk/broken && mkdir -p var/spool/uploads && cd var/spool/uploads && touch $(seq 25))

  # Move a device to another site. Then push, as above.
  trimtab -C fleet device label {kiosk} site=lisbon

Ctrl-C ends the demo and removes its folder."
    );
    text.lines().for_each(|line| say!("{line}"));
}
