//! Each OS slot has records of its own, since each has a root file system of its own.

use super::Engine;
use crate::state::{
    ownership::OwnershipRecord,
    records::{Record, unrecorded},
    remedies::RemedyLog,
    slots::SlotRecord,
};

impl Engine {
    /// Another slot has booted. The records of what both slots share come along from the last one.
    pub fn enter_slot(&mut self, slots: &SlotRecord, is_fresh: bool, is_live: bool) -> Result<(), String> {
        let (folder, kinds) = (self.host.machine.state_dir.join(slots.records_folder()), self.kinds);
        if !is_live {
            self.records.reopen(folder);
            return Ok(());
        }
        let comes_along = |table: &str, name: &str| match table {
            RemedyLog::TABLE => true,
            OwnershipRecord::TABLE => name.parse().is_ok_and(|id| kinds.of(&id).traits.is_shared_by_slots),
            _ => slots.shares(name),
        };
        self.records.move_to(folder, is_fresh, &comes_along).map_err(|error| unrecorded(&error))
    }
}
