//! One transaction with apt. A request that cannot be met is left out, so that it holds no other.

mod output;
mod policy;
mod run;
mod solve;
mod upgrade;

use std::{collections::BTreeMap, time::Duration};

use trimtab_fleet::spec::{
    package::{Package, Pattern},
    upgrade::Upgrade,
};

use self::output::named;
pub use self::upgrade::count as count_updates;
use super::{
    Former, Formers, Goal, Index, Inventory, Keeping, Receipt, Shelf, Transaction, dpkg::Database, keep::keep,
};
use crate::host::{Machine, child};

/// In `state_dir`.
pub const LOG: &str = "apt.log";
pub const LISTS: &str = "/var/lib/apt/lists";
const QUERY_TIMEOUT: Duration = Duration::from_secs(600);
const OPTIONS: [&str; 11] = [
    "--yes",
    "--quiet",
    "-oAPT::Install-Recommends=false",
    "-oAPT::Get::allow-downgrades=true",
    "-oAPT::Get::AutomaticRemove=false",
    "-oDPkg::Lock::Timeout=600",
    "-oDpkg::Use-Pty=0",
    "-oDpkg::Options::=--force-confdef",
    "-oDpkg::Options::=--force-confold",
    "-oAPT::Keep-Downloaded-Packages=false",
    // A device without a clock finds every index to be from the future.
    "-oAcquire::Max-FutureTime=2000000000",
];

/// apt then knows only what is installed and the files that it is given, and leaves its own caches as they are.
const NO_SOURCES: [&str; 4] = [
    "-oDir::Etc::SourceList=/dev/null",
    "-oDir::Etc::SourceParts=/dev/null",
    "-oDir::Cache::pkgcache=",
    "-oDir::Cache::srcpkgcache=",
];

/// Why apt cannot do what was asked, with a message for the status.
#[derive(Clone)]
enum Refusal {
    /// Newer indexes may have what it lacks.
    Lacking(String),
    /// A source no longer has a file that its index lists.
    Unfetched(String),
    /// Newer indexes would not help.
    Other(String),
}

impl From<Refusal> for String {
    fn from(refusal: Refusal) -> Self {
        let (Refusal::Lacking(message) | Refusal::Unfetched(message) | Refusal::Other(message)) = refusal;
        message
    }
}

/// For one request, its word on apt's command line if it needs one.
type Choice = Result<Option<String>, Refusal>;

struct Apt {
    machine: Machine,
    index: Index,
    refreshed: bool,
    /// Why the last refresh fell short, if it did.
    complaint: Option<String>,
    shelf: Shelf,
    keeping: Option<Keeping>,
    expendable: Vec<String>,
    declared: BTreeMap<String, Package>,
    /// It uses the shelf, and no source.
    is_offline: bool,
}

pub async fn transact(machine: Machine, transaction: Transaction) -> Receipt {
    let all = transaction.requests.clone();
    let is_general = |(_, goal): &&(String, Goal)| matches!(goal, Goal::Refresh | Goal::Upgrade(_));
    let requests: Vec<_> = all.iter().filter(|request| !is_general(request)).cloned().collect();
    let mut apt = Apt::new(machine, transaction);
    // What brings the link back must not wait for a source to time out. The second round reports what is left.
    if apt.is_offline {
        let _ = apt.carry_out(&requests).await;
        apt.is_offline = false;
    }
    let mut results = match requests.len() {
        0 => Vec::new(),
        count => apt.carry_out(&requests).await.unwrap_or_else(|error| vec![Err(error); count]),
    };
    for (index, (_, goal)) in all.iter().enumerate().filter(|(_, request)| is_general(request)) {
        let declared = apt.declared.clone();
        results.insert(index, apt.tend(goal).await);
        apt.declared = declared;
    }
    Receipt { results, refreshed: apt.refreshed && apt.complaint.is_none() }
}

/// The packages that `upgrade` would change, by the lists as they are.
pub async fn upgradable(
    machine: Machine,
    transaction: Transaction,
    upgrade: Upgrade,
) -> Result<Vec<String>, String> {
    Ok(Apt::new(machine, transaction).select(&upgrade).await?.into_iter().map(|(name, _)| name).collect())
}

impl Apt {
    fn new(machine: Machine, transaction: Transaction) -> Self {
        let Transaction { requests, index, shelf, keeping, expendable, declared } = transaction;
        let is_offline = requests.iter().any(|(_, goal)| matches!(goal, Goal::Restore(_)));
        Self {
            machine,
            index,
            refreshed: false,
            complaint: None,
            shelf,
            keeping,
            expendable,
            declared,
            is_offline,
        }
    }

    /// Fails as a whole only if dpkg's database cannot be read, or apt cannot say what it would change.
    async fn carry_out(&mut self, requests: &[(String, Goal)]) -> Result<Vec<Result<(), String>>, String> {
        let fetching = requests.iter().all(|(_, goal)| matches!(goal, Goal::Fetch(_)));
        let mut outcome = if fetching { Ok(()) } else { self.recover().await };
        let before = Database::default().read()?;
        let needs_source = |(name, goal): &(String, Goal)| match goal {
            Goal::Restore(_) => !is_met(name, goal, &before),
            _ => pattern(goal).is_some(),
        };
        if self.index == Index::Outdated && requests.iter().any(needs_source) {
            self.refresh().await;
        }
        let mut words = self.choose(requests).await?;
        while let chosen = open_words(&words)
            && !chosen.is_empty()
        {
            let (chosen, steps) = self.complete(&chosen).await?;
            if !fetching {
                self.keep(&steps).await?;
            }
            let chosen: Vec<_> = chosen.iter().map(String::as_str).collect();
            let mode = if fetching { "--download-only" } else { "--reinstall" };
            let changed = self.change("apt-get", &[&OPTIONS[..], &[mode, "install"], &chosen].concat()).await;
            outcome = match (outcome, changed) {
                // apt cannot reinstall what is half configured, and the recovery has said why it is so.
                (Err(cause), Err(Refusal::Other(error))) if error.contains("No file name for") => {
                    Err(Refusal::Other(format!("it stays half configured, as {}", String::from(cause))))
                }
                (_, changed) => changed,
            };
            // A mirror drops a file as soon as it has a newer one.
            if !(matches!(outcome, Err(Refusal::Unfetched(_))) && self.refresh().await) {
                break;
            }
            words = self.choose(requests).await?;
        }

        let after = Database::default().read()?;
        let result = |((name, goal), word): (&(String, Goal), Choice)| match word {
            Ok(None) if *goal != Goal::Recover => Ok(()),
            Err(reason) => Err(reason),
            // Another package's script may have failed.
            Ok(_) if is_met(name, goal, &after) => Ok(()),
            Ok(_) => outcome.clone(),
        };
        let was_tried: Vec<_> = words.iter().map(|word| matches!(word, Ok(Some(_)))).collect();
        let mut results: Vec<_> = requests.iter().zip(words).map(|request| Ok(result(request)?)).collect();
        // One package's script may have stopped dpkg before it came to the others, so each gets a turn of its own.
        let is_joint = was_tried.iter().filter(|was_tried| **was_tried).count() > 1;
        for (index, request) in requests.iter().enumerate().filter(|(index, _)| is_joint && was_tried[*index])
        {
            let own = format!("processing package {} ", request.0);
            let is_victim = results[index].as_ref().is_err_and(|error: &String| !error.contains(&own));
            if is_victim && matches!(request.1, Goal::Install(_) | Goal::Remove) {
                results[index] = Box::pin(self.carry_out(std::slice::from_ref(request))).await?.remove(0);
            }
        }
        Ok(results)
    }

    /// Notes how each package is that `steps` would change, with a file of it. One that cannot be kept holds nothing.
    async fn keep(&self, steps: &str) -> Result<(), String> {
        let Some(Keeping { good, owned }) = &self.keeping else { return Ok(()) };
        let now = Database::default().read()?;
        good.iter().for_each(|good| self.shelf.mark(*good, true));
        let mut formers = Formers::new();
        for name in named(steps, "Inst ").chain(named(steps, "Remv ")) {
            let found = now.packages.get(name);
            // What is half installed is nothing to go back to.
            if self.shelf.knows(name) || found.is_some_and(|found| found.flaw.is_some()) {
                continue;
            }
            let (version, mut lack) = (found.map(|found| found.version.clone()), None);
            if let Some(version) = &version {
                let download =
                    self.command("apt-get", &["--quiet", "download", &format!("{name}={version}")]);
                lack = keep(&self.shelf, name, version, download).await.err();
            }
            formers.insert(name.into(), Former { version, is_owned: owned.contains(name), lack });
        }
        self.shelf.add(formers);
        Ok(())
    }

    /// apt refuses to work after dpkg was cut off. A failure here must not keep out the version that mends it.
    async fn recover(&self) -> Result<(), Refusal> {
        let is_sound = || {
            let now = Database::default().read();
            now.is_ok_and(|now| !now.unfinished && now.packages.values().all(|found| found.flaw.is_none()))
        };
        if is_sound() {
            return Ok(());
        }
        let configured =
            self.change("dpkg", &["--force-confdef", "--force-confold", "--configure", "--pending"]).await;
        if is_sound() {
            return configured;
        }
        self.change("apt-get", &[&OPTIONS[..], &["--fix-broken", "--no-remove", "install"]].concat()).await
    }

    /// Returns whether it tried, which it does once at most.
    async fn refresh(&mut self) -> bool {
        if self.index == Index::Recent || self.is_offline {
            return false;
        }
        tracing::info!("refreshing apt's indexes");
        (self.index, self.refreshed) = (Index::Recent, true);
        // One source that is down must not hold the packages of the others.
        self.complaint = self
            .change("apt-get", &[&OPTIONS[..], &["-oAPT::Update::Error-Mode=any", "update"]].concat())
            .await
            .err()
            .map(String::from);
        true
    }
}

/// Each with the index of its request.
fn open_words(words: &[Choice]) -> Vec<(usize, String)> {
    words.iter().enumerate().filter_map(|(index, word)| Some((index, word.clone().ok()??))).collect()
}

/// Whether the indexes, as they are, have no package of that very name.
pub async fn is_virtual(name: String) -> Result<bool, String> {
    let mut command = child::clean("apt-cache");
    // Without caches, since observing must write nothing.
    command.args(&NO_SOURCES[2..]).args(["policy", &name]);
    Ok(policy::offers(&name, &child::succeed(command, b"", QUERY_TIMEOUT).await?).is_empty())
}

/// `None` for a goal that installs nothing.
fn pattern(goal: &Goal) -> Option<Option<&Pattern>> {
    match goal {
        Goal::Install(pattern) | Goal::Repair(pattern) | Goal::Fetch(pattern) => Some(pattern.as_ref()),
        Goal::Restore(_) => Some(None),
        Goal::Recover | Goal::Remove | Goal::Prune | Goal::Refresh | Goal::Upgrade(_) => None,
    }
}

fn is_met(name: &str, goal: &Goal, inventory: &Inventory) -> bool {
    if let Goal::Restore(version) = goal {
        return inventory.has(name, Some(version));
    }
    match (pattern(goal), inventory.packages.get(name)) {
        _ if *goal == Goal::Recover => !inventory.unfinished,
        (Some(pattern), Some(found)) => {
            found.flaw.is_none() && pattern.is_none_or(|pattern| pattern.allows(&found.version))
        }
        (wanted, found) => wanted.is_none() && found.is_none(),
    }
}
