//! `run`: the loop. Pulls, hints, slow work and reports go on beside it, and only wake it.

mod polling;
pub mod socket;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    sync::watch,
};

use self::polling::{Ask, Polling};
use crate::{
    config::Config,
    cycle::{Cycle, Duty},
    host::{
        notify,
        random::{chance, jittered},
        task::{Executor, Waker, runtime},
        uptime,
    },
    identity::Identity,
    pull::{Pulled, Puller},
    remote::{self, Access},
    report::{Reporter, ServerStatus},
    self_update::{self, Updater},
    state::{Lock, starts::Starts},
    watch::{Hints, Pace},
};

/// How long the first report waits for the first pull, so as not to open with old news.
const FIRST_PULL: Duration = Duration::from_secs(10);
/// Devices that get their power back together spread their first polls over a quarter of `poll`, up to this.
const SPREAD: Duration = Duration::from_secs(30);
/// A poll that is this far past its own deadline hangs.
const HUNG: Duration = Duration::from_secs(300);

enum Wake {
    Look,
    Hint,
    Pulled(Pulled),
    Stop,
}

enum Ending {
    Stopped,
    Proved,
    Replaced,
}

/// Returns the exit status.
pub fn run(config: &Config) -> Result<u8> {
    self_update::launch(&config.state_dir);
    match serve(config)? {
        Ending::Stopped => Ok(0),
        Ending::Proved => Ok(self_update::PROVED),
        Ending::Replaced => Err(self_update::relaunch()).context("cannot start the installed agent"),
    }
}

fn serve(config: &Config) -> Result<Ending> {
    let _lock = Lock::take(&config.state_dir)?;
    let starts = Starts::begin(&config.state_dir);
    let (identity, runtime, began) = (Identity::load_or_create(&config.state_dir)?, runtime()?, uptime());
    let (wake, woken) = mpsc::channel();
    let waker = |message: fn() -> Wake| -> Waker {
        let wake = wake.clone();
        Arc::new(move || wake.send(message()).unwrap_or_default())
    };
    let reporter = Reporter::new(config, &identity);
    let server_status = reporter.as_ref().map_or_else(ServerStatus::absent, Reporter::server_status);
    let stored = Pulled::from_stored(&config.state_dir, starts.load(&config.state_dir, &identity.age));
    let puller = Puller::resume(config, &identity.age, &runtime, server_status.clone(), None, stored);
    let mut pulled = puller.pulled().clone();
    // An agent that may be about to end again cannot wait for its turn.
    let is_urgent = starts.is_restart || starts.short_runs() > 1;
    let delay = pulled.in_force.as_ref().filter(|_| !is_urgent).map_or(Duration::ZERO, |state| {
        (state.desired.settings.poll.get() / 4).min(SPREAD).mul_f64(chance())
    });
    let tell = wake.clone();
    let polling =
        Polling::start(puller, delay, move |pulled| tell.send(Wake::Pulled(pulled)).unwrap_or_default())?;
    // SIGHUP, or a sign that a file has changed, has the next pass trust no timestamp.
    let doubts_files = Arc::<AtomicBool>::default();
    let (doubts, hint) = (doubts_files.clone(), waker(|| Wake::Hint));
    let doubt: Waker = Arc::new(move || {
        doubts.store(true, Ordering::Relaxed);
        hint();
    });
    forward_signals(&runtime, wake.clone(), doubt.clone(), polling.asks.clone())
        .context("cannot listen for signals")?;
    let (updates, queued) = tokio::sync::mpsc::unbounded_channel();
    let executor = Executor::threads(runtime.clone(), waker(|| Wake::Look));
    let line_warning = reporter.as_ref().map(Reporter::line_warning);
    if let Some(mut warning) = line_warning.clone() {
        let look = waker(|| Wake::Hint);
        runtime.spawn(async move {
            while warning.changed().await.is_ok() {
                look();
            }
        });
    }
    if let Some(reporter) = reporter {
        executor.spawn(reporter.serve(queued)).detach();
    }
    let (mut heard, asks) = (server_status.clone(), polling.asks.clone());
    let ordered = waker(|| Wake::Hint);
    runtime.spawn(async move {
        while heard.changed().await.is_ok() && asks.send(Ask::Heard).is_ok() {
            if !heard.borrow().orders().is_empty() {
                ordered();
            }
        }
    });
    let access = config
        .server
        .as_ref()
        .map(|_| remote::serve(&runtime, config, &identity.signer, server_status.clone()));
    let mut granted = None;
    let (latest, for_socket) = watch::channel(None);
    socket::serve(&runtime, &config.state_dir, for_socket, waker(|| Wake::Hint));

    let mut cycle =
        Cycle::new(config, &identity.age, &pulled, Duty::Run, starts, config.hosts(executor.clone()));
    let mut updater = Updater::new(config, executor);
    let mut hints = config.hints.then(|| Hints::new(&runtime, config.systemd, &waker(|| Wake::Hint), doubt));
    let has_pulled = std::env::var(self_update::TRIAL).ok().map(|before| {
        rehearse(config, &identity, &runtime, server_status.clone(), before, waker(|| Wake::Look))
    });
    let (mut report_from, mut events, mut pace) = (began + delay + FIRST_PULL, Vec::new(), Pace::default());
    tracing::info!("trimtab-agent {} is running as device {}", env!("CARGO_PKG_VERSION"), config.device);
    notify::ready();
    loop {
        let (settings, activity, started) = (pulled.settings(), polling.activity(), uptime());
        let orders = server_status.borrow().orders();
        if doubts_files.swap(false, Ordering::Relaxed) {
            cycle.hash_all();
        }
        let mut turn = cycle.turn(&pulled, activity.contact, orders);
        let is_replaced = updater.tend(&pulled, &mut turn) || identity.is_replaced(&config.state_dir);
        turn.findings.interests.paths.push(Identity::file(&config.state_dir));
        turn.findings.warnings.extend(line_warning.as_ref().and_then(|warning| warning.borrow().clone()));
        let mut update = cycle.report(&pulled, &mut turn);
        // The newest commit counts, so that a device that has rolled back can be looked into, and no window delays a ban.
        if let Some((access, newest)) = access.as_ref().zip(pulled.in_force.as_ref()) {
            let states = (newest.commit.clone(), update.digest);
            if granted.replace(states.clone()) != Some(states) {
                access.send_replace(Access::of(config, &newest.desired, cycle.keyrings(&pulled, &turn)));
            }
            access.borrow().offer(&mut update.offers);
        }
        update.offers.refuses_tunnels = !config.allows_tunnels;
        hints.iter_mut().for_each(|hints| hints.follow(std::mem::take(&mut turn.findings.interests)));
        pace.passed(started, uptime());
        if turn.advice.ask && activity.polling_since.is_none() {
            let _ = polling.asks.send(Ask::Afresh);
        }
        if activity.polling_since.is_some_and(|since| uptime() > since + config.fetch_timeout * 20 + HUNG) {
            notify::starve();
        }

        latest.send_replace(Some(update.status.clone()));
        events.append(&mut update.events);
        let mut next = [Some(uptime() + jittered(settings.interval.get())), turn.findings.wake, None, None];
        if uptime() >= report_from {
            update.events = std::mem::take(&mut events);
            let _ = updates.send(update);
        } else {
            next[2] = Some(report_from);
        }
        if has_pulled.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) && !turn.findings.unfinished {
            next[3] = Some(began + settings.settle.get());
            if next[3] <= Some(uptime()) {
                cycle.finish(&turn);
                return Ok(Ending::Proved);
            }
        }
        if is_replaced {
            cycle.finish(&turn);
            return Ok(Ending::Replaced);
        }
        match sleep(&woken, next.into_iter().flatten().min().unwrap_or_default(), &mut pace) {
            Wake::Stop => {
                updater.has_lasted();
                cycle.finish(&turn);
                return Ok(Ending::Stopped);
            }
            Wake::Pulled(newer) => (pulled, report_from) = (newer, Duration::ZERO),
            Wake::Look | Wake::Hint => {}
        }
    }
}

/// Waits until the uptime `until`, or until there is a reason for a pass. Of several, it returns the weightiest.
fn sleep(woken: &Receiver<Wake>, mut until: Duration, pace: &mut Pace) -> Wake {
    let (mut reason, mut is_hinted) = (Wake::Look, false);
    loop {
        notify::progress();
        let first = woken.recv_timeout(until.saturating_sub(uptime()).min(notify::patience())).ok();
        for wake in first.into_iter().chain(woken.try_iter()) {
            match wake {
                Wake::Stop => return wake,
                Wake::Hint if std::mem::replace(&mut is_hinted, true) => {}
                Wake::Hint => until = until.min(pace.admit(uptime())),
                Wake::Look => until = Duration::ZERO,
                Wake::Pulled(_) => (reason, until) = (wake, Duration::ZERO),
            }
        }
        if uptime() >= until {
            return reason;
        }
    }
}

/// For an agent on trial: a flag that is set once it has pulled from nothing.
fn rehearse(
    config: &Config,
    identity: &Identity,
    runtime: &Handle,
    server_status: watch::Receiver<ServerStatus>,
    before: String,
    wake: Waker,
) -> Arc<AtomicBool> {
    let (config, identity, runtime, flag) =
        (config.clone(), identity.age.clone(), runtime.clone(), Arc::<AtomicBool>::default());
    let done = flag.clone();
    // Without this thread the trial fails, which is safe.
    let _ = thread::Builder::new().spawn(move || {
        let mut delay = Duration::from_secs(5);
        while !Puller::rehearse(&config, &identity, &runtime, server_status.clone(), &before) {
            thread::sleep(delay);
            delay = (delay * 2).min(Duration::from_secs(120));
        }
        done.store(true, Ordering::Relaxed);
        wake();
    });
    flag
}

/// SIGHUP means "pull, and look at everything now". SIGTERM and SIGINT end the loop between two passes.
fn forward_signals(
    runtime: &Handle,
    wake: Sender<Wake>,
    doubt: Waker,
    asks: Sender<Ask>,
) -> std::io::Result<()> {
    let _context = runtime.enter();
    let (mut hangup, mut terminate, mut interrupt) =
        (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    runtime.spawn(async move {
        loop {
            let message = tokio::select! {
                _ = hangup.recv() => {
                    let _ = asks.send(Ask::Forgiving);
                    crate::host::data::revisit();
                    doubt();
                    continue;
                }
                _ = terminate.recv() => Wake::Stop,
                _ = interrupt.recv() => Wake::Stop,
            };
            let _ = wake.send(message);
        }
    });
    Ok(())
}
