//! One transaction with apt. A request that cannot be met is left out, so that it holds no other.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitStatus},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use trimtab_fleet::spec::package::Pattern;

use super::{
    Former, Formers, Goal, Index, Inventory, Keeping, Receipt, Shelf, Transaction, dpkg::Database, keep::keep,
};
use crate::host::{Machine, child, explain, uptime};

const QUERY_TIMEOUT: Duration = Duration::from_secs(600);
const TIMEOUT: Duration = Duration::from_secs(3600);
const LOG_BYTES: u64 = 1 << 20;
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
    /// It uses the shelf, and no source.
    is_offline: bool,
}

pub async fn transact(machine: Machine, transaction: Transaction) -> Receipt {
    let Transaction { requests, index, shelf, keeping, expendable } = transaction;
    let is_offline = requests.iter().any(|(_, goal)| matches!(goal, Goal::Restore(_)));
    let mut apt =
        Apt { machine, index, refreshed: false, complaint: None, shelf, keeping, expendable, is_offline };
    // What brings the link back must not wait for a source to time out. The second round reports what is left.
    if is_offline {
        let _ = apt.carry_out(&requests).await;
        apt.is_offline = false;
    }
    let results = apt.carry_out(&requests).await.unwrap_or_else(|error| vec![Err(error); requests.len()]);
    Receipt { results, refreshed: apt.refreshed && apt.complaint.is_none() }
}

impl Apt {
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
        while let chosen = words.iter().flatten().flatten().map(String::as_str).collect::<Vec<_>>()
            && !chosen.is_empty()
        {
            if !fetching {
                self.keep(&chosen).await?;
            }
            let mode = if fetching { "--download-only" } else { "--reinstall" };
            outcome = self.change("apt-get", &[&OPTIONS[..], &[mode, "install"], &chosen].concat()).await;
            // A mirror drops a file as soon as it has a newer one.
            if !(matches!(outcome, Err(Refusal::Unfetched(_))) && self.refresh().await) {
                break;
            }
            words = self.choose(requests).await?;
        }

        let after = Database::default().read()?;
        let result = |((name, goal), word): (&(String, Goal), Choice)| match word {
            Ok(None) if *goal == Goal::Prune => Ok(()),
            Err(reason) => Err(reason),
            // Another package's script may have failed.
            Ok(_) if is_met(name, goal, &after) => Ok(()),
            Ok(_) => outcome.clone(),
        };
        Ok(requests.iter().zip(words).map(|request| Ok(result(request)?)).collect())
    }

    /// Notes how each package is that `words` would change, with a file of it. One that cannot be kept holds nothing.
    async fn keep(&self, words: &[&str]) -> Result<(), String> {
        let Some(Keeping { good, owned }) = &self.keeping else { return Ok(()) };
        let (steps, now) = (self.rehearse(words).await?, Database::default().read()?);
        good.iter().for_each(|good| self.shelf.mark(*good, true));
        let mut formers = Formers::new();
        for name in named(&steps, "Inst ").chain(named(&steps, "Remv ")) {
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

    async fn choose(&mut self, requests: &[(String, Goal)]) -> Result<Vec<Choice>, String> {
        let now = Database::default().read()?;
        loop {
            let mut words = Vec::new();
            for (name, goal) in requests {
                words.push(match (goal, pattern(goal)) {
                    _ if *goal == Goal::Recover || is_met(name, goal, &now) => Ok(None),
                    (Goal::Restore(version), _) => self.resolve_former(name, version).await,
                    (_, Some(pattern)) => {
                        self.resolve(name, pattern).await.map(Some).map_err(Refusal::Lacking)
                    }
                    (_, None) => Ok(Some(format!("{name}-"))),
                });
            }
            self.drop_misfits(requests, &mut words).await;
            let is_lacking = |word: &Choice| matches!(word, Err(Refusal::Lacking(_)));
            if !words.iter().any(is_lacking) || !self.refresh().await {
                // What cannot be had may be the replacement of what is pruned.
                let failed = requests
                    .iter()
                    .zip(&words)
                    .find(|((_, goal), word)| pattern(goal).is_some() && word.is_err());
                if let Some(((name, _), _)) = failed {
                    let pruned = words.iter_mut().zip(requests).filter(|(_, (_, goal))| *goal == Goal::Prune);
                    pruned.for_each(|(word, _)| {
                        *word = Err(Refusal::Other(format!("it stays until {name} can be had")))
                    });
                }
                return Ok(words);
            }
        }
    }

    /// A source comes first where there is one, since the file on the shelf has had its turn by then.
    async fn resolve_former(&self, name: &str, version: &str) -> Choice {
        let file = self.shelf.file(name, version);
        match self.resolve(name, Some(&Pattern::Like(version.into()))).await {
            Ok(_) => Ok(Some(format!("{name}={version}"))),
            Err(_) if file.exists() => Ok(Some(file.display().to_string())),
            Err(_) => Err(Refusal::Lacking(format!(
                "version {version} is neither kept on the disk nor in a source: add one that has it"
            ))),
        }
    }

    async fn resolve(&self, name: &str, pattern: Option<&Pattern>) -> Result<String, String> {
        let listing =
            child::succeed(self.command("apt-cache", &["madison", name]), b"", QUERY_TIMEOUT).await?;
        let bare = |name: &str| name.trim().split(':').next().map(String::from);
        // Newest first. apt takes a name that it does not know for a regular expression.
        let versions: Vec<_> = listing
            .lines()
            .filter_map(|line| match line.split('|').collect::<Vec<_>>()[..] {
                [found, version, list] if bare(found) == bare(name) && !list.ends_with("Sources") => {
                    Some(version.trim())
                }
                _ => None,
            })
            .collect();
        let lacking = |what: String| {
            let refresh =
                self.complaint.as_ref().map(|complaint| format!("; refreshing them failed, as {complaint}"));
            format!("{what}{}", refresh.unwrap_or_default())
        };
        match pattern {
            _ if versions.is_empty() => {
                Err(lacking(format!("no source has a package {name}: check its name, and apt's sources")))
            }
            None => Ok(name.into()),
            Some(pattern) => versions
                .iter()
                .find(|version| pattern.allows(version))
                .map(|version| format!("{name}={version}"))
                .ok_or_else(|| {
                    lacking(format!(
                        "no source has version {pattern}, only {}: change `version`, or apt's sources",
                        versions.join(", ")
                    ))
                }),
        }
    }

    /// Takes out the fewest words that it can find, without which the rest work together. A package that is pruned
    /// is the first to be left as it is. For any other word that is an error.
    async fn drop_misfits(&self, requests: &[(String, Goal)], words: &mut [Choice]) {
        let mut open: Vec<(usize, String)> =
            words.iter().enumerate().filter_map(|(index, word)| Some((index, word.clone().ok()??))).collect();
        let Err(error) = self.simulate(&open).await else { return };
        let is_pruned = |index: usize| requests[index].1 == Goal::Prune;
        let misfit = |index, error| if is_pruned(index) { Ok(None) } else { Err(error) };
        open.sort_by_key(|(index, _)| !is_pruned(*index));
        for left_out in 0..open.len() {
            if self.simulate(&[&open[..left_out], &open[left_out + 1..]].concat()).await.is_ok() {
                return words[open[left_out].0] = misfit(open[left_out].0, error);
            }
        }
        // Removals go first, since they may make room.
        open.sort_by_key(|(index, word)| (is_pruned(*index), !word.ends_with('-')));
        let mut kept = Vec::new();
        for entry in open {
            kept.push(entry.clone());
            if let Err(error) = self.simulate(&kept).await {
                words[entry.0] = misfit(entry.0, error);
                kept.pop();
            }
        }
    }

    /// The steps that apt would take, one on each line.
    async fn rehearse(&self, words: &[&str]) -> Result<String, Refusal> {
        let command = self.command("apt-get", &[&OPTIONS[..], &["--simulate", "install"], words].concat());
        let output = child::run(command, QUERY_TIMEOUT).await.map_err(Refusal::Lacking)?;
        if !output.status.success() {
            let line = telling_line(&format!("{}\n{}", output.stdout, output.stderr));
            return Err(Refusal::Lacking(format!("apt-get says \"{line}\"")));
        }
        Ok(output.stdout)
    }

    async fn simulate(&self, words: &[(usize, String)]) -> Result<(), Refusal> {
        let words: Vec<_> = words.iter().map(|(_, word)| word.as_str()).collect();
        if words.is_empty() {
            return Ok(());
        }
        let steps = self.rehearse(&words).await?;
        let bare = |name: &str| name.split(':').next().map(String::from);
        let is_asked = |name: &&str| {
            words.iter().any(|word| word.strip_suffix('-').is_some_and(|word| bare(word) == bare(name)))
                || self.expendable.iter().any(|other| other == name)
        };
        match named(&steps, "Remv ").filter(|name| !is_asked(name)).collect::<Vec<_>>().join(", ") {
            others if others.is_empty() => Ok(()),
            others => Err(Refusal::Other(format!(
                "it would also remove {others}: declare that absent too, if it may go"
            ))),
        }
    }

    fn command(&self, program: &str, arguments: &[&str]) -> Command {
        let mut command = child::clean(program);
        command.args(arguments);
        // `systemd-run` has the program among its arguments.
        if self.is_offline && (program.starts_with("apt-") || arguments.contains(&"apt-get")) {
            command.args(NO_SOURCES);
        }
        command.envs(self.machine.proxies()).envs([
            ("DEBIAN_FRONTEND", "noninteractive"),
            ("APT_LISTCHANGES_FRONTEND", "none"),
            ("NEEDRESTART_MODE", "l"),
            ("UCF_FORCE_CONFFOLD", "1"),
        ]);
        command
    }

    async fn change(&self, program: &str, arguments: &[&str]) -> Result<(), Refusal> {
        let path = self.machine.state_dir.join("apt.log");
        if self.run_logged(program, arguments, &path).await.map_err(Refusal::Other)?.success() {
            return Ok(());
        }
        let line = telling_line(&String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()));
        let message = format!("{program} says \"{line}\": see {}", path.display());
        Err(if line.contains("Failed to fetch") {
            Refusal::Unfetched(message)
        } else {
            Refusal::Other(message)
        })
    }

    /// Runs in a scope of its own and prints to `path`, so that it ends cleanly even if it restarts the agent.
    async fn run_logged(&self, program: &str, arguments: &[&str], path: &Path) -> Result<ExitStatus, String> {
        let limit = format!("--property=RuntimeMaxSec={}", TIMEOUT.as_secs());
        let mut command = if self.machine.systemd {
            self.command(
                "systemd-run",
                &[&["--scope", "--quiet", "--collect", &limit, "--", program], arguments].concat(),
            )
        } else {
            self.command(program, arguments)
        };
        // A full disk must not keep a package from being removed.
        if let Ok(log) = File::create(path).and_then(|_| File::options().append(true).open(path)) {
            command.stdout(log.try_clone().map_err(|error| explain("`state_dir`", &error))?).stderr(log);
        }
        command.process_group(0);
        let mut process = tokio::process::Command::from(command)
            .spawn()
            .map_err(|error| format!("cannot run {program}: {error}"))?;
        let deadline = uptime() + TIMEOUT;
        loop {
            if let Ok(status) = tokio::time::timeout(Duration::from_secs(1), process.wait()).await {
                return status.map_err(|error| format!("cannot wait for {program}: {error}"));
            }
            if fs::metadata(path).is_ok_and(|log| log.len() > LOG_BYTES) {
                let _ = File::create(path);
            }
            if uptime() > deadline {
                let group = process.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
                let _ = group.map(|group| kill_process_group(group, Signal::KILL));
                return Err(format!("{program} did not finish in an hour: see {}", path.display()));
            }
        }
    }
}

/// The packages of those of apt's `steps` that start with `verb`.
fn named<'a>(steps: &'a str, verb: &'a str) -> impl Iterator<Item = &'a str> {
    steps.lines().filter_map(move |line| line.strip_prefix(verb)?.split(' ').next())
}

/// `None` for a goal that installs nothing.
fn pattern(goal: &Goal) -> Option<Option<&Pattern>> {
    match goal {
        Goal::Install(pattern) | Goal::Repair(pattern) | Goal::Fetch(pattern) => Some(pattern.as_ref()),
        Goal::Restore(_) => Some(None),
        Goal::Recover | Goal::Remove | Goal::Prune => None,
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

/// apt's last line only says that something failed. The cause stands further up.
fn telling_line(output: &str) -> String {
    let lines: Vec<_> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if let Some(pair) = lines.windows(2).find(|pair| pair[0].starts_with("dpkg: error processing")) {
        return pair.join(" ");
    }
    let find = |marks: &[&str]| lines.iter().find(|line| marks.iter().any(|mark| line.contains(mark)));
    find(&[" Depends: ", " Conflicts: ", " Breaks: "])
        .or(find(&["E: "]))
        .or(lines.last())
        .map_or_else(String::new, |line| (*line).into())
}
