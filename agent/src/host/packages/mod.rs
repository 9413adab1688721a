//! The device's package manager, in terms that do not depend on which it is.

mod apt;
mod dpkg;

use std::{cell::RefCell, collections::BTreeMap, path::Path, sync::Arc};

use trimtab_fleet::spec::package::Pattern;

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
