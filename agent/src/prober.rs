//! Running probes beside the loop, which only collects their results.

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    time::Duration,
};

use reqwest::Client;
use tokio::{net::TcpStream, runtime::Handle, task::JoinHandle};
use trimtab_fleet::{
    resource::ResourceId,
    spec::probe::{Check, Probe},
    version,
};
use trimtab_git::web;

use crate::{
    host::{child, root::Root},
    kind::probe::Reading,
};

const BODY_BYTES: usize = 64 << 10;

pub type Waker = Arc<dyn Fn() + Send + Sync>;

pub struct Prober {
    runtime: Handle,
    root: Root,
    web: web::Options,
    wake: Waker,
    running: BTreeMap<ResourceId, (JoinHandle<()>, mpsc::Receiver<Reading>)>,
}

impl Prober {
    pub fn new(runtime: Handle, root: Root, web: web::Options, wake: Waker) -> Self {
        Self { runtime, root, web, wake, running: BTreeMap::new() }
    }

    pub fn is_running(&self, id: &ResourceId) -> bool {
        self.running.contains_key(id)
    }

    /// Wakes the loop when it is done, unless the result is the `usual` one, which can wait for the next pass.
    /// With `discreet`, the probe holds a secret, and nothing that its target says is passed on.
    pub fn launch(&mut self, id: &ResourceId, probe: &Probe, discreet: bool, usual: Option<Reading>) {
        let (sender, receiver) = mpsc::channel();
        let (probe, root, web, wake) =
            (probe.clone(), self.root.clone(), self.web.clone(), self.wake.clone());
        let task = self.runtime.spawn(async move {
            let reading = read(&probe, &root, &web).await;
            let reading = if discreet {
                reading.map_err(|_| "fails; its output is withheld, since it uses a secret".into())
            } else {
                reading
            };
            let news = usual.is_none_or(|usual| usual.ok() != reading.clone().ok());
            if sender.send(reading).is_ok() && news {
                wake();
            }
        });
        self.running.insert(id.clone(), (task, receiver));
    }

    pub fn collect(&mut self, id: &ResourceId) -> Option<Reading> {
        let reading = self.running.get(id)?.1.try_recv().ok()?;
        self.running.remove(id);
        Some(reading)
    }

    /// Ends the probes that `keep` does not claim, and their processes.
    pub fn retain(&mut self, keep: impl Fn(&ResourceId) -> bool) {
        for (_, (task, _)) in self.running.extract_if(.., |id, _| !keep(id)) {
            task.abort();
            let _ = self.runtime.block_on(task);
        }
    }
}

impl Drop for Prober {
    fn drop(&mut self) {
        self.retain(|_| false);
    }
}

/// A failure reads as the rest of a sentence that starts with the probe's id.
async fn read(probe: &Probe, root: &Root, web: &web::Options) -> Reading {
    let timeout = probe.timeout.get();
    let output = match &probe.check {
        Check::Http(url) => get(url, timeout, web, probe.version.is_some()).await?,
        Check::Tcp(address) => match tokio::time::timeout(timeout, TcpStream::connect(address)).await {
            Ok(Ok(_)) => String::new(),
            Ok(Err(error)) => return Err(format!("cannot connect to {address}: {error}")),
            Err(_) => return Err(format!("cannot connect to {address}: no answer in time")),
        },
        Check::Command(argv) => {
            let output = child::run(child::declared(argv, &Default::default(), root)?, timeout)
                .await
                .map_err(|error| format!("fails: {error}"))?;
            if !output.status.success() {
                return Err(output.failure());
            }
            format!("{}\n{}", output.stdout, output.stderr)
        }
    };
    let found = || {
        version::find(&output).map(String::from).ok_or_else(|| "finds no version number in the output".into())
    };
    probe.version.as_ref().map(|_| found()).transpose()
}

async fn get(
    url: &str,
    timeout: Duration,
    options: &web::Options,
    with_body: bool,
) -> Result<String, String> {
    let failed = |error: reqwest::Error| format!("cannot get {url}: {}", web::cause(&error));
    // A probe asks about this device, which a proxy cannot answer for.
    let client: Client = web::builder(options)?
        .no_proxy()
        .user_agent("trimtab-probe")
        .timeout(timeout)
        .build()
        .map_err(failed)?;
    let mut response = client.get(url).send().await.map_err(failed)?;
    if !response.status().is_success() && !response.status().is_redirection() {
        return Err(format!("gets {} from {url}", response.status()));
    }
    let mut body = Vec::new();
    while with_body && body.len() < BODY_BYTES {
        let Some(chunk) = response.chunk().await.map_err(failed)? else { break };
        body.extend(chunk);
    }
    Ok(String::from_utf8_lossy(&body).into_owned())
}
