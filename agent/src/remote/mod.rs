//! Logs and tunnels that an operator asks for through the server. The device opens a channel only for what its commit lists.
//!
//! Each channel has a connection and a thread of its own, so none delays a report or a pass.

mod access;
mod lines;
mod log;
mod tunnel;

use std::{collections::VecDeque, sync::Arc, thread, time::Duration};

use reqwest::{StatusCode, Upgraded};
use tokio::{runtime::Handle, sync::watch, time::timeout};
use trimtab_fleet::{
    duration::roughly,
    report::{Purpose, ReportSigner, SIGNATURE_HEADER, to_header},
};
use trimtab_protocol::{
    channel::{self, ChannelRequest, Receiver, Sender, Subject},
    frame::Role,
};
use trimtab_sys::web;

pub use self::access::Access;
use crate::{config::Config, host::allowance::Allowance, report::ServerStatus};

const CONNECT: Duration = Duration::from_secs(30);
/// More than a server offers at once.
const REMEMBERED: usize = 64;
const LONGEST_CHALLENGE: usize = 100;

/// The limits on one kind of channel. Even a refusal costs a connection, so past `openings` a request gets no answer.
struct Quota {
    openings: Allowance,
    /// Each open channel holds a clone.
    open: Arc<()>,
    most: usize,
}

#[derive(Clone)]
struct Device {
    config: Arc<Config>,
    signer: ReportSigner,
    access: watch::Receiver<Access>,
}

/// Returns the means to say what the commit allows. At first that is nothing.
pub fn serve(
    runtime: &Handle,
    config: &Config,
    signer: &ReportSigner,
    mut heard: watch::Receiver<ServerStatus>,
) -> watch::Sender<Access> {
    if config.unit().is_none() {
        trimtab_sys::log::keep_recent();
    }
    let (grant, access) = watch::channel(Access::default());
    let mut device = Device { config: Arc::new(config.clone()), signer: signer.clone(), access };
    let quota = |burst, per_minute, most| Quota {
        openings: Allowance::new(burst, per_minute, Duration::from_secs(60)),
        open: Arc::default(),
        most,
    };
    let (mut logs, mut tunnels, mut taken) = (quota(60, 1, 4), quota(120, 60, 16), VecDeque::new());
    runtime.spawn(async move {
        loop {
            let requests = heard.borrow_and_update().guidance().map(|guidance| guidance.channels.clone());
            for request in requests.into_iter().flatten() {
                let quota = if matches!(request.subject, Subject::Log(_)) { &mut logs } else { &mut tunnels };
                if taken.contains(&request.id)
                    || !device.lists(&request.subject)
                    || !quota.openings.try_spend(1)
                {
                    continue;
                }
                taken.push_back(request.id.clone());
                taken.drain(..taken.len().saturating_sub(REMEMBERED));
                let permit = (Arc::strong_count(&quota.open) <= quota.most).then(|| quota.open.clone());
                let (device, runtime, most) = (device.clone(), Handle::current(), quota.most);
                // Without a thread, the server tells the operator that the device does not answer.
                let _ = thread::Builder::new()
                    .spawn(move || runtime.block_on(device.answer(request, permit.ok_or(most))));
            }
            tokio::select! {
                changed = heard.changed() => if changed.is_err() { return },
                changed = device.access.changed() => if changed.is_err() { return },
            }
        }
    });
    grant
}

impl Device {
    fn lists(&self, subject: &Subject) -> bool {
        match subject {
            Subject::Log(request) => self.access.borrow().logs.contains_key(&request.source),
            Subject::Tunnel { name, challenge } => {
                self.access.borrow().tunnels.contains_key(name)
                    && challenge.as_ref().is_none_or(|challenge| challenge.len() <= LONGEST_CHALLENGE)
            }
            Subject::Unknown => false,
        }
    }

    async fn connect(&self, id: &str) -> Result<(Sender<Upgraded>, Receiver<Upgraded>), String> {
        let Config { server, device, network, .. } = &*self.config;
        let url = format!("{}{}/{device}/{id}", server.as_deref().unwrap_or_default(), channel::PATH);
        let signature = to_header(&self.signer.sign(Purpose::Channel, id.as_bytes()));
        let request =
            web::as_websocket(web::client(&network.options()?)?.get(url)).header(SIGNATURE_HEADER, signature);
        let response = timeout(CONNECT, request.send()).await.map_err(|_| "no answer in time")?;
        match response.map_err(|error| web::explain(&error))? {
            response if response.status() == StatusCode::SWITCHING_PROTOCOLS => {
                let stream = response.upgrade().await.map_err(|error| web::cause(&error))?;
                Ok(channel::over_websocket(stream, Role::Client).await)
            }
            response => Err(format!("it answers {}: have any proxy pass WebSockets on", response.status())),
        }
    }

    /// Without a `permit`, there is the number that may be open at once.
    async fn answer(self, ChannelRequest { id, subject }: ChannelRequest, permit: Result<Arc<()>, usize>) {
        let (mut sender, mut receiver) = match self.connect(&id).await {
            Ok(halves) => halves,
            Err(error) => return tracing::warn!("cannot open a channel to the server: {error}"),
        };
        let result = match &permit {
            Ok(_) => self.carry((&mut sender, &mut receiver), &subject).await,
            Err(most) => Err(format!("the device has {most} of these open, which is its limit: close one")),
        };
        drop(permit);
        sender.close(receiver, result.err().as_deref()).await;
    }

    async fn carry(
        &self,
        halves: (&mut Sender<Upgraded>, &mut Receiver<Upgraded>),
        subject: &Subject,
    ) -> Result<(), String> {
        const WITHDRAWN: &str = "its commit no longer lists it in that form";
        let (mut access, now) = (self.access.clone(), || self.access.borrow());
        let (limit, setting, result) = match subject {
            Subject::Log(request) => {
                let source = now().logs.get(&request.source).cloned().ok_or(WITHDRAWN)?;
                tracing::info!("the server asks for the log {}", request.source);
                let (machine, limit) = (self.config.machine(), log::LONGEST_FOLLOW);
                let send = log::send(halves, &source, request, &machine, || now().keyrings.clone());
                (
                    limit,
                    "ask again",
                    tokio::select! {
                        result = timeout(limit, send) => result,
                        _ = access.wait_for(|now| now.logs.get(&request.source) != Some(&source)) => Ok(Err(WITHDRAWN.into())),
                    },
                )
            }
            Subject::Tunnel { name, challenge } => {
                let own = now().tunnels.get(name).cloned().ok_or(WITHDRAWN)?;
                tracing::info!("the server asks for the tunnel {name}");
                let carry =
                    tunnel::carry(halves, (name, &own), challenge.as_deref(), &self.config, &self.signer);
                (
                    own.timeout.get(),
                    "connect again, or raise the tunnel's `timeout`",
                    tokio::select! {
                        result = timeout(own.timeout.get(), carry) => result,
                        _ = access.wait_for(|now| now.tunnels.get(name) != Some(&own)) => Ok(Err(WITHDRAWN.into())),
                    },
                )
            }
            Subject::Unknown => return Err(WITHDRAWN.into()),
        };
        result.unwrap_or_else(|_| Err(format!("its time limit of {} is over: {setting}", roughly(limit))))
    }
}
