//! The device's package manager, in terms that do not depend on which it is.

mod apt;
mod dpkg;
mod keep;
mod repack;
mod shelf;

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::Arc,
};

use trimtab_fleet::{Digest, spec::package::Pattern};

pub use self::shelf::{Former, Formers, Shelf};
use super::machine::Machine;

/// A second manager is another variant, and the match arms that the compiler then asks for.
pub enum Manager {
    Apt(RefCell<dpkg::Database>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inventory {
    /// What is not absent, by the name that a role would use.
    pub packages: BTreeMap<String, Found>,
    /// A transaction is under way, or was cut off.
    pub unfinished: bool,
}

impl Inventory {
    /// Whether `name` is installed in just that version, or with `None` is absent.
    pub fn has(&self, name: &str, version: Option<&str>) -> bool {
        let found = self.packages.get(name);
        found.map(|found| found.version.as_str()) == version && found.is_none_or(|found| found.flaw.is_none())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub version: String,
    /// How it falls short of being installed, in the manager's own word.
    pub flaw: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Goal {
    Install(Option<Pattern>),
    /// As `Install`, for a package that is half there.
    Repair(Option<Pattern>),
    /// Put this very version back, from the shelf if that has it.
    Restore(String),
    /// Only download what `Install` would need.
    Fetch(Option<Pattern>),
    /// Finish a transaction that was cut off, whichever packages it was about.
    Recover,
    Remove,
    /// Remove it, unless another package needs it.
    Prune,
}

pub struct Transaction {
    pub requests: Vec<(String, Goal)>,
    pub index: Index,
    pub shelf: Shelf,
    pub keeping: Option<Keeping>,
    /// What came with the state that is being undone. It goes if it is in the way.
    pub expendable: Vec<String>,
}

/// Has a transaction put on the shelf what it removes or replaces.
pub struct Keeping {
    /// The state that it leads away from, if it is part of a trial.
    pub good: Option<Digest>,
    /// The packages that the agent has installed.
    pub owned: BTreeSet<String>,
}

/// What is known of the lists of available packages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// Their sources have changed.
    Outdated,
    /// Worth a refresh if they lack something.
    Doubtful,
    Recent,
}

/// A result for each request, and whether the lists were refreshed.
pub struct Receipt {
    pub results: Vec<Result<(), String>>,
    pub refreshed: bool,
}

impl Manager {
    pub fn detect() -> Option<Self> {
        Path::new(dpkg::STATUS).exists().then(|| Self::Apt(RefCell::default()))
    }

    /// A file that changes with every transaction.
    pub fn database(&self) -> &'static str {
        match self {
            Self::Apt(_) => dpkg::STATUS,
        }
    }

    /// Runs no program.
    pub fn inventory(&self) -> Result<Arc<Inventory>, String> {
        match self {
            Self::Apt(database) => database.borrow_mut().read(),
        }
    }

    /// Who else is using it, if anyone is.
    pub fn occupant(&self) -> Option<String> {
        match self {
            Self::Apt(_) => dpkg::lock_holder(),
        }
    }

    /// Why an installed package may not get onto the shelf. Runs no program.
    pub fn doubt(&self, shelf: &Shelf, name: &str, version: &str) -> Option<String> {
        match self {
            Self::Apt(_) => keep::doubt(shelf, name, version).err(),
        }
    }

    pub fn transact(
        &self,
        machine: Machine,
        transaction: Transaction,
    ) -> impl Future<Output = Receipt> + use<> {
        match self {
            Self::Apt(_) => apt::transact(machine, transaction),
        }
    }
}

/// Whether the file at `path` says where packages come from.
pub fn is_source(path: &str) -> bool {
    ["/etc/apt/sources.list", "/etc/apt/keyrings/", "/etc/apt/trusted.gpg", "/usr/share/keyrings/"]
        .iter()
        .any(|start| path.starts_with(start))
}
