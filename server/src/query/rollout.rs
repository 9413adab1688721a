//! The rollout and its history. Its reasons may name any device, so someone with a match gets them without those.

use trimtab_protocol::api::{Note, RolloutStatus};

use super::Query;
use crate::{
    devices::Cohorts,
    error::{Error, REPO_UNREAD, Result},
    rollout::{progress::waves, steering::seen},
    store::{CommitRecord, CommitRow, NOTES_KEPT},
};

const NOTES: u32 = 20;
const ELSEWHERE: &str = "it is judged across the whole fleet, and someone who sees all of that can tell why";

impl Query<'_> {
    pub fn rollout(&self, all: &Cohorts) -> Result<RolloutStatus> {
        let rollout = self.snapshot.rollout.as_ref().ok_or_else(|| Error::Unavailable(REPO_UNREAD.into()))?;
        let mut waves = waves(rollout, all);
        for wave in waves.iter_mut().filter(|_| !self.snapshot.scope.is_whole_fleet()) {
            wave.stage.evidence = None;
            wave.stage.reason = wave.stage.reason.as_ref().map(|_| ELSEWHERE.into());
        }
        Ok(RolloutStatus {
            state: rollout.state(),
            tip: rollout.tip().commit.clone(),
            subject: rollout.tip().subject.clone(),
            waves,
            log: self.notes(NOTES)?,
            seen: seen(rollout, self.steering(1)?.first()),
        })
    }

    /// Newest first.
    pub fn all_notes(&self) -> Result<Vec<Note>> {
        self.notes(NOTES_KEPT)
    }

    fn notes(&self, limit: u32) -> Result<Vec<Note>> {
        let mut notes = self.source.state.store.read(|reader| reader.notes(limit))?;
        for Note { text, .. } in notes.iter_mut().filter(|_| !self.snapshot.scope.is_whole_fleet()) {
            text.truncate(text.find(": ").unwrap_or(text.len()));
        }
        Ok(notes)
    }

    /// Those with a number below `before`, newest first.
    pub fn commits(&self, before: i64, limit: u32) -> Result<Vec<CommitRow>> {
        let rows = self.source.state.store.read(|reader| reader.commits_before(before, limit))?;
        Ok(rows.into_iter().map(|row| CommitRow { record: self.within_scope(row.record), ..row }).collect())
    }

    pub fn commit(&self, start: &str) -> Result<CommitRecord> {
        let record = self.source.state.store.read(|reader| reader.commit_record(start))?;
        let why = "the server has no record of that commit: it keeps one for each that it has found at the branch's tip";
        record.map(|record| self.within_scope(record)).ok_or_else(|| Error::NotFound(why.into()))
    }

    fn within_scope(&self, record: CommitRecord) -> CommitRecord {
        CommitRecord { plan: record.plan.filter(|_| self.snapshot.scope.is_whole_fleet()), ..record }
    }
}
