//! Outgoing webhooks for a halted rollout, an escalation, a vital past its limit, silence, and a damaged database: one for each cause, not for each device.
//!
//! `causes` reads the fleet, and `ledger` decides what is told. Each target has a `courier`, which posts a `notice` in the
//! target's `shape`. This file is the loop, and keeps the ledger in the database.

mod causes;
mod courier;
mod key;
mod ledger;
mod notice;
mod shape;
mod target;

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use reqwest::Client;
use tokio::runtime::Handle;

use self::{
    courier::Courier,
    key::AlertKey,
    ledger::Ledger,
    target::{Refusal, Target},
};
pub use self::{notice::Notice, target::Options};
use super::failure_log::FailureLog;
use crate::{
    clock::now,
    counters::Counters,
    devices::Census,
    state::State,
    store::{self, SentAlert},
};

const TICK: Duration = Duration::from_secs(1);

/// How a request has ended, with the index of its courier.
type Receipt = (usize, Result<(), Refusal>);

pub struct Alerts {
    state: Arc<State>,
    census: Arc<Census>,
    counters: Arc<Counters>,
    client: Client,
    couriers: Vec<Courier>,
    /// The one in which the ledger was read. `None` unless this server leads.
    term: Option<u64>,
    ledger: Ledger,
    /// What the database has.
    stored: BTreeMap<AlertKey, SentAlert>,
    next_review: Instant,
}

impl Alerts {
    pub fn new(
        state: Arc<State>,
        census: Arc<Census>,
        counters: Arc<Counters>,
        targets: Vec<Target>,
        client: Client,
    ) -> Self {
        let now = Instant::now();
        Self {
            state,
            census,
            counters,
            client,
            couriers: targets.into_iter().map(|target| Courier::new(target, now)).collect(),
            term: None,
            ledger: Ledger::default(),
            stored: BTreeMap::new(),
            next_review: now,
        }
    }

    /// The requests run on `runtime`, so a slow target delays neither this loop nor another target.
    pub fn run(mut self, runtime: &Handle) {
        let (sender, receipts) = mpsc::channel();
        let (mut reading, mut writing) = (FailureLog::default(), FailureLog::default());
        loop {
            reading.note("cannot read which alerts were sent, so none is", self.take_term());
            let mut pause = TICK;
            if self.term.is_some() {
                self.review();
                writing.note("cannot store the alerts", self.save());
                let wake = self.dispatch(runtime, &sender);
                pause = wake.saturating_duration_since(Instant::now());
            }
            for receipt in receipts.recv_timeout(pause).into_iter().chain(receipts.try_iter()) {
                self.take_receipt(receipt);
            }
        }
    }

    /// A server that has just taken the lead reads what has been sent.
    fn take_term(&mut self) -> store::Result<()> {
        let (before, term) = (self.term.take(), self.state.store.term());
        if term.is_some() && term != before {
            self.stored = self.state.store.read(|reader| reader.alerts())?;
            let targets: Vec<_> = self.couriers.iter().map(|courier| &courier.target).collect();
            (self.ledger, self.next_review) =
                (Ledger::restore(self.stored.clone(), &targets), Instant::now());
        }
        self.term = term;
        Ok(())
    }

    /// Reads the fleet if that is due, which a large fleet is less often.
    fn review(&mut self) {
        let started = Instant::now();
        if started < self.next_review {
            return;
        }
        let (snapshot, now) = (self.state.snapshots.get(), now());
        let all = self.census.read(&self.state.presence, &snapshot);
        let fate = |key: &AlertKey, reason: &str, id: &str| causes::fate(&snapshot, &all, key, reason, id);
        self.ledger.review(causes::current(&snapshot, &all, now), fate, now);
        self.next_review = Instant::now() + (started.elapsed() * 20).clamp(TICK, TICK * 10);
    }

    fn save(&mut self) -> store::Result<()> {
        let rows = self.ledger.rows();
        if rows != self.stored {
            // The table is the new leader's once this server has lost the lead.
            self.state.write(|transaction| match transaction.term() == self.term {
                true => transaction.set_alerts(&rows),
                false => Ok(()),
            })?;
            self.stored = rows;
        }
        Ok(())
    }

    /// Starts the requests that are due. Returns when there is next something to do.
    fn dispatch(&mut self, runtime: &Handle, receipts: &mpsc::Sender<Receipt>) -> Instant {
        let (snapshot, instant, now) = (self.state.snapshots.get(), Instant::now(), now());
        for (index, courier) in self.couriers.iter_mut().enumerate() {
            if let Some(notices) =
                courier.take_up(&self.ledger, &snapshot.repo.inventory.name, (instant, now))
            {
                let (post, receipts) = (courier.target.post(&self.client, &notices, now), receipts.clone());
                runtime.spawn(async move { receipts.send((index, post.await)) });
            }
        }
        let rests = self.couriers.iter().map(|courier| courier.rests_until);
        rests.filter(|until| *until > instant).fold(self.next_review, Instant::min)
    }

    fn take_receipt(&mut self, (index, outcome): Receipt) {
        let courier = &mut self.couriers[index];
        for notice in courier.finish(&outcome, Instant::now()) {
            let what = if notice.ended.is_some() { "end of the alert" } else { "alert" };
            tracing::debug!("the {what} {} is delivered to {}", notice.key, courier.target);
            self.ledger.note_delivered(&courier.target, &notice, now());
        }
        if let Err(refusal) = outcome {
            self.counters.alert_failures.increment();
            tracing::warn!("cannot send an alert to {}: {}", courier.target, refusal.reason);
        }
    }
}
