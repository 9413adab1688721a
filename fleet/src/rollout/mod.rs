//! Which commit is open to which wave. It reads no clock: time comes in with the observations.
//!
//! The waves are a pipeline. The first has the tip, and each gate compares its wave's commit with the
//! next wave's. So a second push needs no rule of its own, and a halt is what the evidence says.

mod evidence;
mod gate;
mod release;
mod wait;

use std::{cmp::Ordering, sync::Arc};

use serde::{Deserialize, Serialize};
pub use trimtab_protocol::rollout::{Stage, State, Tally};

pub use self::{
    evidence::{Connectivity, Connectivity as Hearing, Observation},
    release::{Placement, Placements, Release},
};
use self::{
    evidence::{EvidenceByDevice, LastOnline},
    gate::{Gate, Verdict},
};
use crate::{
    text::short_commit,
    wave::{REST, Rule},
};

#[derive(Clone, Debug)]
pub struct Rollout {
    tip: Arc<Release>,
    /// By wave, with the rest last. Each is at least as new as the next. `None` is closed.
    open: Vec<Option<Arc<Release>>>,
    held: bool,
    /// Nothing is known of what was open before.
    rebuilding: bool,
    /// By wave.
    evidence: Vec<EvidenceByDevice>,
    /// By wave, from the last evaluation. The rest has none.
    verdicts: Vec<Option<(Verdict, Tally)>>,
}

/// A [`Rollout`] without its releases, which are large and seldom change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stored {
    tip: String,
    open: Vec<Option<String>>,
    held: bool,
    rebuilding: bool,
    #[serde(rename = "marks")]
    evidence: Vec<EvidenceByDevice>,
}

/// The outcome of the last evaluation. It is small, and changes far more often than [`Stored`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdicts(Vec<Option<(Verdict, Tally)>>);

impl Rollout {
    /// Closed, until [`Rollout::rebuild`].
    pub fn new(tip: Arc<Release>) -> Self {
        let open = vec![None; tip.waves.len() + 1];
        Self { tip, open, held: false, rebuilding: true, evidence: Vec::new(), verdicts: Vec::new() }
    }

    pub fn stored(&self) -> Stored {
        Stored {
            tip: self.tip.commit.clone(),
            open: self.open.iter().map(|release| commit_of(release).map(String::from)).collect(),
            held: self.held,
            rebuilding: self.rebuilding,
            evidence: self.evidence.clone(),
        }
    }

    pub fn verdicts(&self) -> Verdicts {
        Verdicts(self.verdicts.clone())
    }

    pub fn with_verdicts(self, Verdicts(verdicts): Verdicts) -> Self {
        Self { verdicts, ..self }
    }

    /// Advance it or give it its verdicts before asking for an offer: only then does it know what is halted.
    pub fn restore(stored: Stored, releases: &[Arc<Release>]) -> Option<Self> {
        let find = |commit: &str| releases.iter().find(|release| release.commit == commit).cloned();
        let Stored { tip, open, held, rebuilding, evidence } = stored;
        let open = open.iter().map(|commit| find(commit.as_deref()?)).collect();
        let mut rollout = Self { tip: find(&tip)?, open, held, rebuilding, evidence, verdicts: Vec::new() };
        rollout.fit();
        Some(rollout)
    }

    pub fn tip(&self) -> &Arc<Release> {
        &self.tip
    }

    /// The commits in play, newest first.
    pub fn releases(&self) -> Vec<&Arc<Release>> {
        let mut all: Vec<_> = [&self.tip].into_iter().chain(self.open.iter().flatten()).collect();
        all.dedup_by(|a, b| a.commit == b.commit);
        all
    }

    pub fn has_waves(&self) -> bool {
        self.open.len() > 1
    }

    pub fn is_rebuilding(&self) -> bool {
        self.rebuilding
    }

    /// As many places as the commit in play with the most waves has.
    fn fit(&mut self) {
        loop {
            let length = self.releases().iter().map(|release| release.waves.len() + 1).max().unwrap_or(1);
            if length == self.open.len() {
                return;
            }
            self.open.resize(length, self.open.last().cloned().flatten());
        }
    }

    /// The latest wave that any commit in play gives it: the stricter assignment.
    pub fn wave_of(&self, id: &str) -> usize {
        wave_among(&self.releases(), id)
    }

    fn rule(&self, wave: usize) -> Option<Rule> {
        let mut rules = self.releases().into_iter().filter_map(|release| release.waves.get(wave));
        let newest = rules.next()?.clone();
        Some(rules.fold(newest, Rule::and))
    }

    pub fn name_of(&self, wave: usize) -> &str {
        self.releases()
            .into_iter()
            .find_map(|release| release.waves.get(wave))
            .map_or(REST, |rule| &rule.name)
    }

    pub fn push(&mut self, tip: Arc<Release>) {
        self.tip = tip;
        self.fit();
    }

    /// For a commit that passes every gate. It must be no older than any that is open.
    pub fn open_to_all(&mut self, release: Arc<Release>) {
        (self.open, self.rebuilding) = (vec![Some(release)], false);
        self.fit();
    }

    /// From what each device says was last open to it. `releases` are those commits, oldest first.
    /// The oldest in a wave counts, so that no one device can open it.
    pub fn rebuild<'a>(&mut self, releases: &[Arc<Release>], opened: impl Fn(&str) -> Option<&'a str>) {
        let all: Vec<_> = releases.iter().chain([&self.tip]).collect();
        let mut oldest = vec![None; all.iter().map(|release| release.waves.len() + 1).max().unwrap_or(1)];
        for id in self.tip.devices.iter().filter(|(_, placement)| !placement.pinned).map(|(id, _)| id) {
            if let Some(commit) = opened(id) {
                let (age, slot) = (
                    all.iter().position(|release| release.commit == commit),
                    &mut oldest[wave_among(&all, id)],
                );
                *slot = Some(slot.map_or(age, |other| age.min(other)));
            }
        }
        let mut newest = None;
        let from_last = oldest.into_iter().rev().map(|age| {
            newest = newest.max(age.flatten());
            newest.map(|age| all[age].clone())
        });
        let mut open: Vec<_> = from_last.collect();
        open.reverse();
        (self.open, self.rebuilding) = (open, false);
        self.fit();
    }

    pub fn hold(&mut self) -> Result<(), String> {
        if !self.has_waves() {
            return Err(
                "the fleet has no waves, so devices ask for no leave: add a [[wave]] to fleet.toml".into()
            );
        }
        self.held = true;
        Ok(())
    }

    /// Ends a hold, and has every halted wave evaluated afresh.
    pub fn resume(&mut self) {
        self.held = false;
        let halted: Vec<_> = (0..self.evidence.len()).filter(|wave| self.is_halted(*wave)).collect();
        for wave in halted {
            self.evidence[wave].retain(|_, entry| entry.wave < wave);
            for entry in self.evidence[wave].values_mut() {
                (entry.last_online, entry.failure, entry.frozen) = (LastOnline::BeforeOffer, None, false);
            }
        }
    }

    /// Passes one wave, by default the first that is not through, whatever its evidence. Says what it did.
    ///
    /// With `expected`, only if the wave's commit starts with that.
    pub fn promote(&mut self, name: Option<&str>, expected: Option<&str>) -> Result<String, String> {
        if self.held {
            return Err("the rollout is held: run `trimtab rollout resume` first".into());
        }
        let is_open = |wave: &usize| commit_of(&self.open[*wave]) != commit_of(&self.open[wave + 1]);
        let mut waiting = (0..self.open.len() - 1).filter(is_open);
        let wave = waiting.find(|wave| name.is_none_or(|name| name == self.name_of(*wave))).ok_or_else(
            || match name {
                Some(name) => {
                    format!("no wave called {name} holds anything back: see `trimtab rollout status`")
                }
                None => "no wave holds anything back".into(),
            },
        )?;
        let commit = commit_of(&self.open[wave]).unwrap_or_default();
        let (name, short) = (self.name_of(wave), short_commit(commit));
        if expected.is_some_and(|expected| !commit.starts_with(expected)) {
            return Err(format!(
                "wave {name} has commit {short}, and would pass that on: look at the rollout again"
            ));
        }
        let (done, is_halted) = (format!("passed wave {name} with commit {short}"), self.is_halted(wave));
        // What the operator has overruled must not halt the next wave.
        if let Some(evidence) = self.evidence.get_mut(wave) {
            evidence.retain(|_, entry| entry.wave < wave && !is_halted);
        }
        self.rebuilding = false;
        self.pass(wave);
        Ok(done)
    }

    fn pass(&mut self, wave: usize) {
        self.evidence.resize(self.open.len(), EvidenceByDevice::new());
        let mut passed = std::mem::take(&mut self.evidence[wave]);
        self.evidence[wave + 1].append(&mut passed);
        self.open[wave + 1] = self.open[wave].clone();
        self.fit();
    }

    /// Evaluates every gate, and opens what it can.
    pub fn advance<'o>(&mut self, observe: impl Fn(&str) -> Observation<'o>) {
        self.held &= self.has_waves();
        if !self.held {
            self.open[0] = Some(self.tip.clone());
            self.fit();
        }
        while let Some(wave) = self.evaluate(&observe).filter(|_| !self.held && !self.rebuilding) {
            self.pass(wave);
        }
    }

    /// Returns the last wave that has passed. Going from the back, a commit is not overtaken as it passes.
    fn evaluate<'o>(&mut self, observe: &impl Fn(&str) -> Observation<'o>) -> Option<usize> {
        let none = EvidenceByDevice::new();
        let rules: Vec<_> = (0..).map_while(|wave| self.rule(wave)).collect();
        let verdicts = self.open.windows(2).enumerate().map(|(wave, pair)| {
            let new = pair[0].as_deref().filter(|_| commit_of(&pair[0]) != commit_of(&pair[1]))?;
            let (members, later) = self.at_and_after(wave);
            let gate = Gate {
                wave,
                rules: rules.get(..=wave)?,
                new,
                old: pair[1].as_deref(),
                members: &members,
                later: &later,
                tip: &self.tip,
            };
            let (verdict, tally, evidence) = gate.evaluate(observe, self.evidence.get(wave).unwrap_or(&none));
            Some((Some((verdict, tally)), evidence))
        });
        (self.verdicts, self.evidence) = verdicts.map(Option::unwrap_or_default).unzip();
        self.verdicts.iter().rposition(|verdicts| matches!(verdicts, Some((Verdict::Passed, _))))
    }

    /// The devices of `wave`, and those of later waves with whether a commit in play has them in `wave`.
    fn at_and_after(&self, wave: usize) -> (Vec<&str>, Vec<(&str, bool)>) {
        let mut releases: Vec<_> = self.releases().into_iter().map(|release| release.in_order("")).collect();
        let (mut members, mut later) = (Vec::new(), Vec::new());
        for id in self.tip.devices.keys().map(String::as_str) {
            let placements = releases.iter_mut().filter_map(|placement_of| placement_of(id));
            let (own, was_here) = placements
                .fold((0, false), |(own, was_here), it| (it.wave.max(own), was_here || it.wave == wave));
            match own.cmp(&wave) {
                Ordering::Less => {}
                Ordering::Equal => members.push(id),
                Ordering::Greater => later.push((id, was_here)),
            }
        }
        (members, later)
    }

    fn is_halted(&self, wave: usize) -> bool {
        matches!(self.verdicts.get(wave), Some(Some((Verdict::Halted(_), _))))
    }

    /// The newest commit that `id` may take. A halt or a hold leaves only what every wave has.
    pub fn offer(&self, id: &str) -> Option<&str> {
        self.tip.devices.get(id).filter(|placement| !placement.pinned)?;
        let wave = self.wave_of(id);
        let own = self.open.get(wave)?;
        let is_stopped = (self.is_halted(wave)
            && self
                .evidence
                .get(wave)
                .and_then(|evidence| evidence.get(id))
                .is_some_and(|entry| entry.frozen))
            || (wave + 1..self.open.len())
                .any(|later| self.is_halted(later) && commit_of(&self.open[later]) == commit_of(own));
        let release = if self.held || is_stopped { self.open.last()? } else { own };
        release
            .as_ref()
            .filter(|release| release.devices.contains_key(id))
            .map(|release| release.commit.as_str())
    }

    pub fn state(&self) -> State {
        match () {
            () if !self.has_waves() => State::Done,
            () if self.held => State::Held,
            () if (0..self.open.len()).any(|wave| self.is_halted(wave)) => State::Halted,
            () if self.rebuilding => State::Rebuilding,
            () if self.open.iter().all(|release| commit_of(release) == Some(&self.tip.commit)) => State::Done,
            () => State::Rolling,
        }
    }

    pub fn stages(&self) -> Vec<Stage> {
        let stage = |(wave, release)| {
            let verdicts = self.verdicts.get(wave).cloned().flatten();
            Stage {
                name: self.name_of(wave).into(),
                commit: commit_of(release).map(String::from),
                halted: self.is_halted(wave),
                reason: verdicts.as_ref().and_then(|(verdict, _)| match verdict {
                    Verdict::Waiting(reason) | Verdict::Halted(reason) => Some(reason.clone()),
                    Verdict::Passed => None,
                }),
                evidence: verdicts.map(|(_, tally)| tally),
            }
        };
        self.open.iter().enumerate().map(stage).collect()
    }
}

fn commit_of(release: &Option<Arc<Release>>) -> Option<&str> {
    release.as_ref().map(|release| release.commit.as_str())
}

fn wave_among(releases: &[&Arc<Release>], id: &str) -> usize {
    releases
        .iter()
        .filter_map(|release| release.devices.get(id))
        .map(|placement| placement.wave)
        .max()
        .unwrap_or(0)
}
