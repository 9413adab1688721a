//! The thread that pulls for `run`.

use std::{
    sync::{
        Arc, Mutex, PoisonError,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, Result};

use crate::{
    deployment::Contact,
    host::{
        random::{chance, jittered},
        uptime,
    },
    pull::{Pulled, Puller},
};

/// How long the first poll waits for the server's first answer.
const GREETING: Duration = Duration::from_secs(5);

pub enum Ask {
    /// A person asks, so even a source that turned the device away is tried.
    Forgiving,
    /// Over a new connection, to learn whether the link still works.
    Afresh,
    /// What the server says has changed.
    Heard,
}

#[derive(Clone, Copy, Default)]
pub struct Activity {
    pub contact: Option<Contact>,
    /// When the poll that is under way began.
    pub polling_since: Option<Duration>,
}

pub struct Polling {
    pub asks: Sender<Ask>,
    activity: Arc<Mutex<Activity>>,
}

impl Polling {
    /// Calls `tell` after the first poll, for news, and with each answer that was asked for.
    pub fn start(puller: Puller, delay: Duration, tell: impl Fn(Pulled) + Send + 'static) -> Result<Self> {
        let ((asks, asked), activity) = (mpsc::channel(), Arc::<Mutex<Activity>>::default());
        let shared = activity.clone();
        thread::Builder::new()
            .name("pull".into())
            .spawn(move || keep_pulling(puller, delay, &asked, &shared, tell))
            .context("cannot start a thread")?;
        Ok(Self { asks, activity })
    }

    pub fn activity(&self) -> Activity {
        *self.activity.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn keep_pulling(
    mut puller: Puller,
    delay: Duration,
    asked: &Receiver<Ask>,
    activity: &Mutex<Activity>,
    tell: impl Fn(Pulled),
) {
    let (mut told, activity) = (None, || activity.lock().unwrap_or_else(PoisonError::into_inner));
    let earliest = uptime() + delay;
    let mut due = if puller.awaits_server() { earliest.max(uptime() + GREETING) } else { earliest };
    loop {
        let first = match asked.recv_timeout(due.saturating_sub(uptime())) {
            Err(RecvTimeoutError::Disconnected) => return,
            first => first.ok(),
        };
        let mut afresh = false;
        for ask in first.into_iter().chain(asked.try_iter()) {
            due = due.min(match ask {
                Ask::Heard if told.is_none() => earliest,
                Ask::Heard if puller.has_hint() => Duration::ZERO,
                // When a server goes away, its devices must not all turn to the repo at once.
                Ask::Heard if due > uptime() + puller.next_poll_in() * 2 => {
                    uptime() + puller.next_poll_in().mul_f64(chance())
                }
                Ask::Heard => due,
                Ask::Forgiving => {
                    puller.forgive();
                    Duration::ZERO
                }
                Ask::Afresh => {
                    afresh = true;
                    Duration::ZERO
                }
            });
        }
        if uptime() < due {
            continue;
        }
        activity().polling_since = Some(uptime());
        let contact = Some(puller.contact(afresh));
        *activity() = Activity { contact, polling_since: None };
        let pulled = puller.pulled();
        let news =
            Some((pulled.in_force.as_ref().map(Arc::as_ptr), pulled.outcome.clone(), pulled.update.clone()));
        if news != told || afresh {
            tell(pulled.clone());
        }
        (told, due) = (news, uptime() + jittered(puller.next_poll_in()));
    }
}
