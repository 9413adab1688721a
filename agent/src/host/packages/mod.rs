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
    time::SystemTime,
};

use trimtab_fleet::{
    Digest,
    spec::{
        package::{Package, Pattern},
        upgrade::Upgrade,
    },
    vitals::Updates,
};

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
    /// What installed packages provide: the name, the provider, and the version that it states, if any.
    provided: Vec<(String, String, Option<String>)>,
    /// A transaction is under way, or was cut off.
    pub unfinished: bool,
}

impl Inventory {
    /// An installed package that provides `name` in a version that fits.
    pub fn provider(&self, name: &str, pattern: Option<&Pattern>) -> Option<&str> {
        let fits = |version: &Option<String>| {
            pattern.is_none_or(|pattern| version.as_ref().is_some_and(|version| pattern.allows(version)))
        };
        self.provided
            .iter()
            .find(|(other, _, version)| other == name && fits(version))
            .map(|(_, provider, _)| &**provider)
    }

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
    /// Someone has told the manager to keep it as it is.
    pub is_held: bool,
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
    /// Fetch the lists of available packages. As the next, it is about no package of its own.
    Refresh,
    Upgrade(Upgrade),
}

pub struct Transaction {
    pub requests: Vec<(String, Goal)>,
    pub index: Index,
    pub shelf: Shelf,
    pub keeping: Option<Keeping>,
    /// What came with the state that is being undone. It goes if it is in the way.
    pub expendable: Vec<String>,
    /// No request may take another package away from its own wish.
    pub declared: BTreeMap<String, Package>,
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

    /// Whether a transaction, of the agent or of another program, has got past its downloads. Runs no program.
    pub fn is_installing(&self) -> bool {
        let is_midway =
            |now: Arc<Inventory>| now.unfinished || now.packages.values().any(|found| found.flaw.is_some());
        match self {
            Self::Apt(_) => {
                dpkg::is_locked() && (dpkg::is_running() || self.inventory().is_ok_and(is_midway))
            }
        }
    }

    /// Whether the agent has ever had it change something.
    pub fn has_been_used(&self, machine: &Machine) -> bool {
        match self {
            Self::Apt(_) => machine.state_dir.join(apt::LOG).exists(),
        }
    }

    /// Why an installed package may not get onto the shelf. Runs no program.
    pub fn doubt(&self, shelf: &Shelf, name: &str, version: &str) -> Option<String> {
        match self {
            Self::Apt(_) => keep::doubt(shelf, name, version).err(),
        }
    }

    /// Whether other packages can only provide `name`, since no source has one that is called so.
    pub fn is_virtual(&self, name: &str) -> impl Future<Output = Result<bool, String>> + use<> {
        match self {
            Self::Apt(_) => apt::is_virtual(name.into()),
        }
    }

    /// Changes whenever the lists of available packages do.
    pub fn index_stamp(&self) -> Option<SystemTime> {
        match self {
            Self::Apt(_) => Path::new(apt::LISTS).metadata().and_then(|lists| lists.modified()).ok(),
        }
    }

    /// Changes whenever the installed or the available packages do.
    pub fn stamps(&self) -> [Option<SystemTime>; 2] {
        [Path::new(self.database()).metadata().and_then(|file| file.modified()).ok(), self.index_stamp()]
    }

    /// `None` if there are no lists to tell by.
    pub fn count_updates(&self) -> impl Future<Output = Result<Option<Updates>, String>> + use<> {
        match self {
            Self::Apt(_) => apt::count_updates(),
        }
    }

    /// The packages that `upgrade` would change as part of `transaction`.
    pub fn upgradable(
        &self,
        machine: Machine,
        transaction: Transaction,
        upgrade: Upgrade,
    ) -> impl Future<Output = Result<Vec<String>, String>> + use<> {
        match self {
            Self::Apt(_) => apt::upgradable(machine, transaction, upgrade),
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

/// Whether packages and their scripts commonly write at `path`.
pub fn may_write(path: &str) -> bool {
    matches!(path.split('/').nth(1), Some("etc" | "usr" | "var" | "opt" | "boot" | "bin" | "sbin" | "lib"))
}

/// Whether the file at `path` says where packages come from.
pub fn is_source(path: &str) -> bool {
    ["/etc/apt/sources.list", "/etc/apt/keyrings/", "/etc/apt/trusted.gpg", "/usr/share/keyrings/"]
        .iter()
        .any(|start| path.starts_with(start))
}
