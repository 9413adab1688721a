//! What the agent has the updater do by itself, and not for a resource.

use std::time::Duration;

use trimtab_fleet::{resource::ResourceId, secrets::Keyring, spec::Kind, text::clipped};

use crate::{
    host::{
        child,
        init::{LOG_LINES, journalctl},
        os::{Mark, Updater, wait_for},
    },
    state::slots::{Update, Work},
};

const LINE: usize = 300;

/// Whose last lines to keep. An `os` stands for the whole system.
pub struct Logs {
    pub of: Vec<ResourceId>,
    pub keyring: Keyring,
}

/// Every piece of work ends by asking.
pub fn ask() -> Work {
    Box::new(|_, _| Ok(()))
}

pub fn mark(slot: String, mark: Mark) -> Work {
    Box::new(move |_, updater| updater.mark(&slot, mark))
}

/// Takes up the updater that a commit declares, if that can do what every boot needs.
pub fn try_updater(new: Updater) -> Work {
    Box::new(move |slots, _| {
        let table = new.table()?;
        new.mark(&table.booted, Mark::Good)?;
        slots.change(&|record| record.change_updater(new.0.clone(), &table))
    })
}

/// Leads back to the slot that the bootloader has passed over.
pub fn return_to(update: Update) -> Work {
    Box::new(move |slots, updater| {
        updater.mark(&update.to, Mark::Active)?;
        slots.change(&|record| record.update = Some(Update { is_return: true, ..update.clone() }))
    })
}

/// Makes the booted slot the one to boot again. A bootloader counts each boot against a slot until it is marked good.
///
/// Without `overrules`, a slot that another has made the next one stays so.
pub fn keep_booted(overrules: bool) -> Work {
    Box::new(move |slots, updater| {
        let (record, table) = (slots.record(), updater.table()?);
        updater.mark(&table.booted, Mark::Good)?;
        if overrules && updater.table()?.next.is_some_and(|next| next != table.booted) {
            updater.keep(&table.booted)?;
        }
        if record.content(&table, table.other()).is_void {
            updater.mark(table.other(), Mark::Bad)?;
        }
        slots.change(&|record| {
            record.prove();
            record.update = None;
        })
    })
}

/// Even if all of it fails, a reboot leads back, since the new slot has never been marked good.
pub fn leave(Update { from, to, .. }: Update, logs: Option<Logs>) -> Work {
    Box::new(move |slots, updater| {
        for (id, keyring) in logs.iter().flat_map(|logs| logs.of.iter().map(|id| (id, &logs.keyring))) {
            let lines = last_lines(id, keyring);
            let _ = slots.change(&|record| {
                let failure = record.failure.as_mut().filter(|_| !lines.is_empty());
                failure.map(|failure| failure.logs.insert(id.to_string(), lines.clone()));
            });
        }
        updater.mark(&from, Mark::Active).and_then(|()| updater.mark(&to, Mark::Bad))
    })
}

fn last_lines(id: &ResourceId, keyring: &Keyring) -> Vec<String> {
    let mut command = journalctl(id.name());
    if id.kind() == Kind::Os {
        command = child::clean("journalctl");
        command.args(["--quiet", "--no-hostname", "--output=short-iso", "--priority=info"]);
    }
    command.args(["--boot", &format!("--lines={LOG_LINES}")]);
    let text = wait_for(command, Duration::from_secs(10)).map(|output| output.stdout).unwrap_or_default();
    let mut lines: Vec<_> = keyring.scrub(&text).lines().map(|line| clipped(line, LINE)).collect();
    lines.split_off(lines.len().saturating_sub(LOG_LINES))
}
