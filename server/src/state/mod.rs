//! The database, and what the server keeps of it in memory.
//!
//! Servers that share a database each have the whole fleet in memory, and tell each other what they do through two logs
//! in the database: one of decisions, and one of what devices say. A decision holds one lock and starts by applying both,
//! so it is made on every report that any server has acknowledged. A report needs only its own device's lock.
//! With SQLite there is no log, and the one server always leads.
//!
//! The writer's lock comes before any other: nothing that holds a lock on memory begins a transaction.

pub mod approvals;
mod bridge;
pub mod channels;
mod health;
mod refresh;
mod replication;
mod snapshot;

use std::{sync::Arc, time::Duration};

use trimtab_protocol::{Digest, api::Approval};

use self::{
    approvals::ApprovalTable, channels::Channels, refresh::RefreshSignal, replication::Replica,
    snapshot::Snapshots,
};
pub use self::{
    bridge::End,
    replication::Change,
    snapshot::{FleetSnapshot, RepoStatus},
};
use crate::{
    auth::Nonces,
    clock::now,
    presence::{PresenceTable, ReceivedReport},
    store::{Backlog, Result, Store, Transaction},
};

pub struct State {
    pub fleet: Digest,
    pub store: Store,
    pub replica: Replica,
    pub presence: PresenceTable,
    pub approvals: ApprovalTable,
    pub channels: Channels,
    pub snapshots: Snapshots,
    pub nonces: Nonces,
    pub refresh: RefreshSignal,
    write_failure: health::WriteFailure,
}

impl State {
    pub fn load(fleet: Digest, store: Store, repo: RepoStatus, nonces: Nonces) -> Result<Self> {
        let state = Self {
            fleet,
            replica: Replica::new(store.is_shared()),
            channels: Channels::new(store.is_shared()),
            store,
            presence: PresenceTable::default(),
            approvals: ApprovalTable::default(),
            snapshots: Snapshots::new(Arc::new(repo)),
            nonces,
            refresh: RefreshSignal::default(),
            write_failure: health::WriteFailure::default(),
        };
        // The first transaction reads the tables.
        state.write(|_| Ok(()))?;
        Ok(state)
    }

    /// Waits for the writer. When it returns, memory has all that any server has committed.
    pub fn begin(&self) -> Result<Transaction<'_>> {
        self.begin_deciding(None)
    }

    /// As [`State::begin`]. No other server stores a report of `device` meanwhile.
    pub fn begin_deciding(&self, device: Option<&str>) -> Result<Transaction<'_>> {
        let mut transaction = self.store.begin()?;
        transaction.lock_device(device)?;
        self.apply(&mut transaction).inspect_err(|_| transaction.forget_position())?;
        Ok(transaction)
    }

    /// As [`State::begin`], for storing what devices say. Memory may lack the latest decisions of other servers.
    pub fn begin_hearing(&self, device: Option<&str>) -> Result<Transaction<'_>> {
        loop {
            let mut transaction = self.store.begin_alone()?;
            transaction.lock_device(device)?;
            match transaction.messages(now())? {
                Backlog::Changes(messages) if transaction.has_position() => {
                    messages.iter().for_each(|message| self.presence.learn(message));
                    return Ok(transaction);
                }
                _ => transaction.forget_position(),
            }
            drop(transaction);
            self.write(|_| Ok(()))?;
        }
    }

    /// In one transaction.
    pub fn write<T>(&self, change: impl FnOnce(&mut Transaction) -> Result<T>) -> Result<T> {
        let mut transaction = self.begin()?;
        let result = change(&mut transaction)?;
        transaction.commit().map(|_| result)
    }

    /// Applies what the other servers have done, for a request that cannot wait for the next exchange.
    pub fn catch_up(&self) -> Result<()> {
        self.catch_up_on_devices()?;
        if self.store.is_shared() && self.store.has_backlog()? { self.write(|_| Ok(())) } else { Ok(()) }
    }

    /// As [`State::catch_up`], but only on what devices have said, so it waits for no decision.
    pub fn catch_up_on_devices(&self) -> Result<()> {
        if self.store.is_shared() { self.begin_hearing(None).map(drop) } else { Ok(()) }
    }

    /// Sends the other servers what waits for them, and applies what they have done.
    ///
    /// While one of them is deciding for longer than `patience`, decisions are left for the next exchange, so that reports go on.
    pub fn exchange(&self, patience: Duration) -> Result<()> {
        let mut transaction = self.begin_hearing(None)?;
        transaction.pass_on(&self.replica.take_outbox(), now())?;
        if transaction.term().is_some() {
            transaction.drop_old_messages(now())?;
        }
        drop(transaction.commit()?);
        if self.store.has_backlog()?
            && let Some(mut transaction) = self.store.begin_within(patience)?
        {
            self.apply(&mut transaction).inspect_err(|_| transaction.forget_position())?;
            transaction.commit()?;
        }
        Ok(())
    }

    fn apply(&self, transaction: &mut Transaction) -> Result<()> {
        let changes = match (transaction.backlog()?, transaction.messages(now())?) {
            (Backlog::Changes(changes), Backlog::Changes(messages)) => {
                messages.iter().for_each(|message| self.presence.learn(message));
                changes
            }
            _ => self.reload(transaction).map(|()| vec![Change::Rollout])?,
        };
        let (mut has_rollout, mut has_verdicts) = (false, false);
        for change in changes {
            match change {
                Change::Tip(tip) if self.snapshots.get().repo.tip.as_ref() != Some(&tip) => {
                    self.refresh.announce()
                }
                Change::Tip(_) => {}
                Change::Rollout => has_rollout = true,
                Change::Verdicts => has_verdicts = true,
                Change::Approvals(approvals) => drop(self.learn_decisions(approvals)),
                Change::Outcomes(approvals) => self.approvals.learn(approvals),
            }
        }
        let rollout = match self.snapshots.get().rollout {
            known if has_rollout => transaction.rollout(self.fleet, known.as_deref())?,
            Some(known) if has_verdicts => Some((*known).clone().with_verdicts(transaction.verdicts()?)),
            _ => return Ok(()),
        };
        self.snapshots.publish_rollout(rollout, None);
        Ok(())
    }

    /// Takes in approvals that are on disk, and tells their devices. Returns those.
    pub fn learn_decisions(&self, approvals: Vec<Approval>) -> Vec<String> {
        let devices: Vec<_> = approvals.iter().map(|approval| approval.device.clone()).collect();
        self.approvals.learn(approvals);
        devices.iter().for_each(|device| self.presence.wake(device));
        devices
    }

    fn reload(&self, transaction: &mut Transaction) -> Result<()> {
        tracing::debug!("reading the reports, approvals and rollout from the database");
        self.presence.reload(transaction.last_reports()?.into_iter().map(|row| {
            let last =
                ReceivedReport { received: row.received, ..ReceivedReport::new(row.report, row.reported) };
            (last, Duration::from_millis(row.soaked_ms))
        }));
        self.approvals.replace(transaction.approvals()?);
        self.nonces.void_all();
        self.refresh.request();
        Ok(())
    }
}
