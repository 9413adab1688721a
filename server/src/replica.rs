//! Keeping servers in step that share a database.
//!
//! Each has the whole roster in memory, and tells the others what it hears through a log in the database. A transaction
//! holds one lock and starts by reading that log, so a decision is made on every report that any server has acknowledged.
//! With SQLite there is no log, and the one server always leads.

use std::{
    ops::{Deref, DerefMut},
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    app::{App, lock, now},
    approval::Approval,
    database::{Database, News},
    roster::Message,
};

const TICK: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Heard(Vec<Message>),
    /// A server has found this commit in the repo.
    Tip(String),
    Rollout,
    Verdicts,
    /// An operator or the adviser has decided these.
    Approvals(Vec<Approval>),
    /// A device has, so it needs no hint.
    Outcomes(Vec<Approval>),
}

pub struct Replica {
    /// Heartbeats and greetings that the others do not know yet. `None` if there can be no others.
    outbox: Option<Mutex<Vec<Message>>>,
    is_cut_off: AtomicBool,
}

/// A transaction. Unless it is committed, it is rolled back. The database stays locked until it is dropped.
pub struct Writing<'a> {
    database: MutexGuard<'a, Database>,
    is_open: bool,
}

impl<'a> Writing<'a> {
    pub fn begin(app: &'a App) -> Result<Self> {
        let mut database = app.database();
        database.begin()?;
        let mut writing = Self { database, is_open: true };
        let news = writing.news()?;
        take_in(app, &mut writing, news).inspect_err(|_| writing.forget())?;
        Ok(writing)
    }

    pub fn commit(&mut self) -> Result<()> {
        self.database.commit().map(|()| self.is_open = false)
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        if self.is_open {
            self.database.roll_back();
        }
    }
}

impl Deref for Writing<'_> {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl DerefMut for Writing<'_> {
    fn deref_mut(&mut self) -> &mut Database {
        &mut self.database
    }
}

fn take_in(app: &App, database: &mut Database, news: News<Change>) -> Result<()> {
    let changes = match news {
        News::Changes(changes) => changes,
        News::Everything => {
            let stored = database.last_reports()?;
            app.roster().reload(stored);
            app.approvals.replace(database.approvals()?);
            app.nonces.void_all();
            app.bell.ring();
            vec![Change::Rollout]
        }
    };
    let (mut has_rollout, mut has_verdicts) = (false, false);
    for change in changes {
        match change {
            Change::Heard(messages) => {
                let mut roster = app.roster();
                messages.into_iter().for_each(|message| roster.learn(message));
            }
            Change::Tip(tip) if app.board().repo.tip.as_ref() != Some(&tip) => app.bell.announce(),
            Change::Tip(_) => {}
            Change::Rollout => has_rollout = true,
            Change::Verdicts => has_verdicts = true,
            Change::Approvals(approvals) => {
                app.approvals.learn(approvals);
                app.hint();
            }
            Change::Outcomes(approvals) => app.approvals.learn(approvals),
        }
    }
    match app.board().rollout {
        known if has_rollout => app.publish(database.rollout(app.fleet, known.as_deref())?, None),
        Some(known) if has_verdicts => app.publish(Some(database.with_verdicts((*known).clone())?), None),
        _ => {}
    }
    Ok(())
}

impl Replica {
    pub fn new(is_shared: bool) -> Self {
        Self { outbox: is_shared.then(Mutex::default), is_cut_off: AtomicBool::new(false) }
    }

    pub fn is_shared(&self) -> bool {
        self.outbox.is_some()
    }

    /// Then the others would not learn of what it hears, and its devices had better turn to them.
    pub fn is_cut_off(&self) -> bool {
        self.is_cut_off.load(Relaxed)
    }

    pub fn pass_on(&self, message: impl FnOnce() -> Message) {
        if let Some(outbox) = &self.outbox {
            lock(outbox).push(message());
        }
    }

    /// Sends what waits, and takes in what the others have done.
    pub fn exchange(&self, app: &App) -> Result<()> {
        let Some(messages) = self.outbox.as_ref().map(|outbox| std::mem::take(&mut *lock(outbox))) else {
            return Ok(());
        };
        if !messages.is_empty() {
            return app.write(|database| database.announce(&Change::Heard(messages), now()));
        }
        let has_news = app.database().has_news()?;
        if has_news { app.write(|_| Ok(())) } else { Ok(()) }
    }

    pub fn keep_in_step(&self, app: &App) {
        let mut term = None;
        loop {
            let stepped = self.exchange(app).and_then(|()| app.database().contend());
            let was_cut_off = self.is_cut_off.swap(stepped.is_err(), Relaxed);
            match stepped {
                Err(error) if !was_cut_off => tracing::error!("the database cannot be reached: {error:#}"),
                Ok(()) if was_cut_off => tracing::info!("the database answers again"),
                _ => {}
            }
            if was_cut_off {
                app.roster().excuse_silence();
            }
            let before = std::mem::replace(&mut term, app.database().term());
            if term.is_some() && term != before {
                tracing::info!("this server leads: it decides the rollout, and sends the alerts");
                app.bell.ring();
            }
            std::thread::sleep(TICK);
        }
    }
}
