//! The updater that the OS image has: RAUC, or commands that the fleet declares.
//!
//! Its calls wait for a program, so they belong inside [`super::task::blocking`].

mod layout;
mod rauc;

use std::{collections::BTreeMap, process::Command, time::Duration};

use serde::Deserialize;
use tokio::runtime::Handle;
use trimtab_fleet::{
    Digest,
    spec::os::Commands,
    text::{clipped, is_plain_name},
};

pub use self::layout::{image_version, is_shared, shared_mounts};
use super::child::{self, Output};

const QUICK: Duration = Duration::from_secs(60);
/// Several gigabytes, onto a slow card or over a slow link.
const INSTALLING: Duration = Duration::from_hours(6);

/// `None` is RAUC.
#[derive(Clone, Debug, Default)]
pub struct Updater(pub Option<Commands>);

/// What an updater says of the two slots.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct SlotTable {
    pub booted: String,
    /// The one that the bootloader would choose now.
    pub next: Option<String>,
    pub slots: BTreeMap<String, SlotInfo>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct SlotInfo {
    pub version: Option<String>,
    /// Any text that changes whenever the slot is written.
    pub stamp: Option<String>,
    /// Whether the bootloader would boot it.
    pub good: Option<bool>,
    #[serde(skip)]
    pub manifest_hash: Option<Digest>,
}

#[derive(Clone, Copy)]
pub enum Mark {
    /// Boot it next, and boot the other after that unless it is marked good.
    Active,
    Good,
    Bad,
}

impl SlotTable {
    /// The slot that is not booted.
    pub fn other(&self) -> &str {
        self.slots.keys().find(|name| **name != self.booted).map_or("", String::as_str)
    }

    pub fn info(&self, slot: &str) -> SlotInfo {
        self.slots.get(slot).cloned().unwrap_or_default()
    }

    fn checked(self) -> Result<Self, String> {
        match self.slots.len() {
            _ if !self.slots.contains_key(&self.booted) => Err("does not say which slot has booted".into()),
            2 if self.slots.keys().all(|name| is_plain_name(name)) => Ok(self),
            2 => Err("names a slot with other characters than letters, digits, `.`, `_` and `-`".into()),
            count => Err(format!("lists {count} slots for the system, and there must be 2")),
        }
    }
}

/// Runs `command`, and returns its output whatever its exit status.
pub fn wait_for(command: Command, timeout: Duration) -> Result<Output, String> {
    Handle::current().block_on(Box::pin(child::run(child::tied(command), timeout)))
}

impl Updater {
    pub fn name(&self) -> &'static str {
        if self.0.is_some() { "the updater" } else { "RAUC" }
    }

    /// Why the device cannot have it at all.
    pub fn lack(&self) -> Option<String> {
        let program = self.0.as_ref().map_or("rauc", |commands| &commands.status.program);
        (!child::is_installed(program)).then(|| match self.0 {
            Some(_) => format!("the device has no {program}, which `updater` names: put it into the image, or use RAUC"),
            None => "the device has no updater: give it an A/B image with RAUC, declare an `updater`, or leave this out with `when`".into(),
        })
    }

    /// `words` are RAUC's, and `own` picks the fleet's command.
    fn run(
        &self,
        words: &[&str],
        own: fn(&Commands) -> &trimtab_fleet::spec::Argv,
        variables: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<String, String> {
        let Some(argv) = self.0.as_ref().map(own) else { return rauc::run(words, timeout) };
        let mut command = child::clean(&argv.program);
        command.args(&argv.arguments).envs(variables.iter().copied());
        let output = wait_for(command, timeout)?;
        if output.status.success() {
            Ok(output.stdout)
        } else {
            Err(format!("{} {}", argv.program, output.failure()))
        }
    }

    pub fn table(&self) -> Result<SlotTable, String> {
        self.lack().map_or(Ok(()), Err)?;
        let text =
            self.run(&["status", "--detailed", "--output-format=json"], |own| &own.status, &[], QUICK)?;
        let table = if self.0.is_some() { serde_json::from_str(&text) } else { rauc::parse(&text) };
        let table =
            table.map_err(|error| format!("prints no status in JSON ({})", clipped(&error.to_string(), 100)));
        table.and_then(SlotTable::checked).map_err(|flaw| format!("{} {flaw}", self.name()))
    }

    /// `image` is a path, or for RAUC also a URL. The slot may be the active one afterwards.
    pub fn install(&self, slot: &str, image: &str) -> Result<(), String> {
        let variables = [("TRIMTAB_SLOT", slot), ("TRIMTAB_IMAGE", image)];
        self.run(&["install", image], |own| &own.install, &variables, INSTALLING).map(drop)
    }

    pub fn mark(&self, slot: &str, mark: Mark) -> Result<(), String> {
        let (word, own): (_, fn(&Commands) -> &_) = match mark {
            Mark::Active => ("mark-active", |own| &own.activate),
            Mark::Good => ("mark-good", |own| &own.mark_good),
            Mark::Bad => ("mark-bad", |own| &own.mark_bad),
        };
        self.run(&["status", word, slot], own, &[("TRIMTAB_SLOT", slot)], QUICK).map(drop)
    }

    /// Has every boot from now on be one of `slot`.
    pub fn keep(&self, slot: &str) -> Result<(), String> {
        self.mark(slot, Mark::Active).and_then(|()| self.mark(slot, Mark::Good))
    }

    /// Of the bundle at `url`, whose signature RAUC checks. It reads only the bundle's end.
    pub fn manifest_hash(&self, url: &str) -> Result<Option<Digest>, String> {
        Ok(rauc::hash_in(&rauc::run(&["info", "--output-format=json", url], QUICK * 5)?))
    }
}
