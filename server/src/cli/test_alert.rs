//! `trimtab-server test-alert`: one message to each target, without a server.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use tokio::runtime::Runtime;
use trimtab_protocol::text::counted;
use trimtab_sys::web;

use crate::{
    clock::now,
    jobs::alerts::{self, Notice},
};

#[derive(Args)]
pub struct TestAlert {
    #[command(flatten)]
    alerts: alerts::Options,
    /// PEM certificates to trust beside the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub fn send(options: &TestAlert) -> Result<()> {
    let targets = options.alerts.targets()?;
    ensure!(!targets.is_empty(), "there is no target: give --alert-url, or set TRIMTAB_ALERT_URL");
    let ca = options.ca_file.as_deref().map(web::read_ca).transpose();
    let client = ca.and_then(|ca| web::client(&web::Options { ca: ca.unwrap_or_default(), proxy: None }));
    let (client, runtime) = (client.map_err(|message| anyhow!(message))?, Runtime::new()?);
    let notices = [Notice::test(now())];
    let posts: Vec<_> =
        targets.iter().map(|target| runtime.spawn(target.post(&client, &notices, now()))).collect();
    let mut failed = 0;
    for (target, post) in targets.iter().zip(posts) {
        let outcome = runtime.block_on(post)?.map_or_else(
            |refusal| {
                failed += 1;
                format!("failed: {}", refusal.reason)
            },
            |()| "accepted. See that the message shows there".into(),
        );
        let _ = writeln!(io::stdout(), "{target}: {outcome}");
    }
    ensure!(failed == 0, "the message has not reached {failed} of {}", counted(targets.len(), "target"));
    Ok(())
}
