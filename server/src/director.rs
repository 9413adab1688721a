//! Keeping the rollout moving. What it decides is on disk before any device hears of it.

use std::{
    cell::OnceCell,
    collections::HashMap,
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use trimtab_fleet::{
    rollout::{Hearing, Placement, Release, Rollout, Stage},
    text::{one_line, short_commit},
};

use crate::{
    app::{App, Board, lock, now},
    follow::Repo,
    pending,
    replica::{Change, Writing},
    roster::{Seen, Slot},
};

const TICK: Duration = Duration::from_secs(1);
#[derive(Default)]
pub struct Director {
    is_stirred: Mutex<bool>,
    stirring: Condvar,
}

/// The devices of the tip. Each is seen once, when it is first asked for: a gate needs few, and holds the database meanwhile.
struct Survey<'a> {
    app: &'a App,
    time: (i64, Instant),
    /// By id.
    devices: Vec<(&'a String, &'a Placement, OnceCell<Box<Seen>>)>,
}

impl<'a> Survey<'a> {
    fn new(app: &'a App, rollout: &'a Rollout) -> Self {
        let devices = rollout.tip().devices.iter().map(|(id, placement)| (id, placement, OnceCell::new()));
        Self { app, time: (now(), Instant::now()), devices: devices.collect() }
    }

    fn see(&self, id: &str) -> Option<&Seen> {
        let (_, placement, seen) =
            &self.devices[self.devices.binary_search_by_key(&id, |(id, ..)| id).ok()?];
        let see = || self.app.roster().see(id, &Slot::default(), placement.heartbeat_seconds, self.time);
        Some(seen.get_or_init(|| Box::new(see())))
    }
}

/// By device, the commit that it says was last open to it. `None` until every device has had time to say.
pub fn witnesses(app: &App) -> Option<HashMap<String, String>> {
    let Board { repo, rollout } = app.board();
    let rollout = rollout.filter(|rollout| rollout.is_rebuilding())?;
    let (mut opened, survey) = (HashMap::new(), Survey::new(app, &rollout));
    for id in rollout.tip().devices.keys() {
        let seen = survey.see(id)?;
        let can_speak =
            repo.inventory.devices.get(id).is_some_and(|listed| listed.key.is_some() && !listed.retired);
        if can_speak && seen.hearing == Hearing::Awaited {
            return None;
        }
        opened.extend(
            seen.last.as_ref().and_then(|last| Some((id.clone(), last.report.progress.clone()?.opened?))),
        );
    }
    Some(opened)
}

impl Director {
    /// Asks for an early review.
    pub fn stir(&self) {
        *lock(&self.is_stirred) = true;
        self.stirring.notify_one();
    }

    pub fn review(&self, app: &App) -> Result<()> {
        let leads = app.database().term().is_some();
        if leads { self.change(app, |_| Ok(None)).map(drop) } else { Ok(()) }
    }

    /// `edit` may return a line for the log. Its refusal, or `None` for no rollout, is the inner result.
    pub fn change(
        &self,
        app: &App,
        edit: impl FnOnce(&mut Rollout) -> Result<Option<String>, String>,
    ) -> Result<Result<(), String>> {
        let writing = Writing::begin(app)?;
        let Some(mut next) = app.board().rollout.as_deref().cloned() else {
            return Ok(Err("the server has not read the repo yet: see its log".into()));
        };
        match edit(&mut next) {
            Ok(note) => commit(app, writing, next, note, None).map(Ok),
            Err(refusal) => Ok(Err(refusal)),
        }
    }

    /// Takes up a new tip, and shows it together with `repo`. `free` is a commit up to it that passes every gate.
    pub fn push(
        &self,
        app: &App,
        term: u64,
        repo: Repo,
        tip: Arc<Release>,
        free: Option<Arc<Release>>,
    ) -> Result<()> {
        let mut writing = Writing::begin(app)?;
        ensure!(writing.term() == Some(term), "another server has taken the lead");
        writing.set_inventory(app.fleet, &repo.inventory)?;
        pending::drop_accepted(&mut writing, &repo.inventory)?;
        let mut next = app.board().rollout.as_deref().cloned().unwrap_or_else(|| Rollout::new(tip.clone()));
        next.push(tip);
        let note = free.filter(|_| next.has_waves()).map(|free| {
            let note = format!("commit {} skips the waves", short_commit(&free.commit));
            next.open_to_all(free);
            note
        });
        commit(app, writing, next, note, Some(repo))
    }

    pub fn keep_reviewing(&self, app: &App) {
        let mut complaint = None;
        loop {
            let started = Instant::now();
            let error = self.review(app).err().map(|error| format!("{error:#}"));
            error
                .iter()
                .filter(|_| error != complaint)
                .for_each(|error| tracing::error!("the database fails, so no wave opens: {error}"));
            complaint = error;
            if witnesses(app).is_some() {
                app.bell.suggest();
            }
            // However large and busy the fleet is, this takes a fraction of one processor.
            std::thread::sleep((started.elapsed() * 4).clamp(TICK / 20, TICK * 5));
            let waited =
                self.stirring.wait_timeout_while(lock(&self.is_stirred), TICK, |is_stirred| !*is_stirred);
            *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
        }
    }
}

fn commit(
    app: &App,
    mut writing: Writing,
    mut next: Rollout,
    note: Option<String>,
    repo: Option<Repo>,
) -> Result<()> {
    let (before, known) = (next.clone(), OnceCell::new());
    next.advance(|id| {
        known.get_or_init(|| Survey::new(app, &before)).see(id).map(Seen::observation).unwrap_or_default()
    });
    let shown = app.board().rollout;
    let old = shown.as_ref().map(|shown| shown.stages());
    let turns = old.iter().filter(|_| next.has_waves()).flat_map(|old| turns(old, &next.stages()));
    let notes: Vec<_> = note.into_iter().chain(turns).collect();
    let is_changed = !notes.is_empty() || shown.as_ref().is_none_or(|shown| shown.stored() != next.stored());
    let halts = |rollout: &Rollout| rollout.stages().iter().map(|stage| stage.halted).collect::<Vec<_>>();
    // A server that is alone needs to remember only what is halted.
    let is_worth_storing = |shown: &Rollout| {
        if writing.is_shared() { shown.verdicts() != next.verdicts() } else { halts(shown) != halts(&next) }
    };
    if is_changed || shown.as_deref().is_some_and(is_worth_storing) {
        if is_changed {
            writing.set_rollout(app.fleet, &next, &notes, now())?;
        }
        writing.set_verdicts(&next)?;
        writing.announce(&if is_changed { Change::Rollout } else { Change::Verdicts }, now())?;
    }
    writing.commit()?;
    notes.iter().for_each(|note| tracing::info!("{}", one_line(note)));
    app.publish(Some(next), repo);
    Ok(())
}

fn turns(old: &[Stage], new: &[Stage]) -> Vec<String> {
    let mut notes = Vec::new();
    for stage in new {
        let before = old.iter().find(|before| before.name == stage.name);
        let (name, Some(commit)) = (&stage.name, stage.commit.as_deref().map(short_commit)) else { continue };
        let is_new = before.is_none_or(|before| before.commit != stage.commit);
        if is_new {
            notes.push(format!("commit {commit} is open to wave {name}"));
        }
        if stage.halted && (is_new || before.is_some_and(|before| !before.halted)) {
            notes.push(format!(
                "commit {commit} is halted in wave {name}: {}",
                stage.reason.as_deref().unwrap_or_default()
            ));
        }
    }
    notes
}
