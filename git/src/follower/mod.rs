//! Following a branch: fetch its tip, verify it, and raise the trust floor.

mod ancestry;
mod fallback;
mod floor;
mod supply;
mod tip_history;

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    sync::Arc,
};

use trimtab_fleet::{
    Tree,
    limits::SERVER_FACTOR,
    settings,
    text::clipped,
    trust::{self, Anchor, Commit, Floor, Step},
};

pub use self::ancestry::Reach;
use self::{
    supply::{Reading, Supply},
    tip_history::TipHistory,
};
use crate::{
    Access, Address, PullError, Remote,
    budget::Budget,
    bundle::{self, unreadable},
    cache::Cache,
    objects::{Known, Objects},
    transfer::Target,
};

/// A commit that has passed the trust rules. Only a [`Follower`] makes one.
#[derive(Clone, Debug)]
pub struct Snapshot {
    position: Floor,
    subject: String,
    parent: Option<String>,
    skips_waves: bool,
    signatures: u32,
    tree: Arc<Tree>,
}

/// A verified commit without its files.
#[derive(Clone, Debug)]
pub struct Position(Floor);

impl Snapshot {
    fn new(position: Floor, signatures: u32, commit: &Commit, tree: Tree) -> Self {
        Self {
            position,
            subject: clipped(commit.subject(), 200),
            parent: commit.parents.first().cloned(),
            skips_waves: commit.skips_waves(),
            signatures,
            tree: Arc::new(tree),
        }
    }

    pub fn commit(&self) -> &str {
        &self.position.commit
    }

    pub fn position(&self) -> Position {
        Position(self.position.clone())
    }

    /// The number of the policy under which it was verified.
    pub fn policy(&self) -> u32 {
        self.position.policy
    }

    /// How many different signers that policy asks for. It is 1 unless `trimtab trust signatures` has set it.
    pub fn signatures(&self) -> u32 {
        self.signatures
    }

    pub fn first_parent(&self) -> Option<&str> {
        self.parent.as_deref()
    }

    pub fn skips_waves(&self) -> bool {
        self.skips_waves
    }

    pub fn subject(&self) -> &str {
        &self.subject
    }

    pub fn tree(&self) -> &Arc<Tree> {
        &self.tree
    }
}

pub struct Follower {
    anchor: Anchor,
    folder: PathBuf,
    floor: Option<Floor>,
    /// How many pulls could not read the stored floor. `None` once it is read, or given up for lost.
    floor_failures: Option<u8>,
    /// The commit that the device has taken, which waves may keep behind the floor.
    taken: Option<Floor>,
    /// The floor is from another branch. Its policy holds, but its epoch and commit do not.
    moved: bool,
    reading: Reading,
    /// The files of the last tip, unless they stay on the disk.
    known: Known,
    /// False for a dry run, whose floor rises only in memory.
    durable: bool,
    cache: PathBuf,
    /// Tips that were turned down, so that a poll does not fetch them again. They go by source too:
    /// what one host sends for a tip says nothing about another.
    refusals: Vec<((String, String), PullError)>,
}

/// Refuses what could not be a branch, before it is put into a request.
pub fn check_branch(name: &str) -> Result<(), String> {
    if name.len() <= 200
        && !name.starts_with('-')
        && !name.contains('\0')
        && git2::Reference::is_valid_name(&format!("refs/heads/{name}"))
    {
        return Ok(());
    }
    Err(format!("`{}` is not a branch name: write one such as \"main\"", clipped(name, 60)))
}

impl Follower {
    /// Keeps the trust floor and the cache in `folder`.
    pub fn open(folder: &Path, anchor: Anchor) -> Self {
        let mut follower = Self {
            anchor,
            folder: folder.into(),
            floor: None,
            floor_failures: Some(0),
            taken: None,
            moved: false,
            reading: Reading::default(),
            known: Known::new(),
            durable: true,
            cache: folder.join("cache"),
            refusals: Vec::new(),
        };
        // The first pull tries again, and reports a failure.
        let _ = follower.read_floor();
        follower
    }

    /// The furthest that it has verified.
    pub fn floor(&self) -> Option<&Floor> {
        self.floor.as_ref()
    }

    /// Takes the floor of another follower of the same fleet and branch for its own.
    pub fn adopt(&mut self, floor: Floor) -> Result<(), PullError> {
        self.raise(floor)
    }

    /// Leaves the bulk of a snapshot's files in the Git objects that they came in, as stored [`Content`](trimtab_fleet::tree::Content).
    pub fn streaming(mut self) -> Self {
        self.reading.is_streaming = true;
        self
    }

    /// Fetches and reads only the [`Share`](trimtab_fleet::share::Share) of this device.
    pub fn for_device(mut self, id: &str) -> Self {
        self.reading.device = Some(id.into());
        self
    }

    /// A server reads the whole repo, and holds its files in memory.
    fn is_server(&self) -> bool {
        self.reading.device.is_none() && !self.reading.is_streaming
    }

    /// The folder that holds the cache.
    fn disk(&self) -> &Path {
        self.cache.parent().unwrap_or(&self.cache)
    }

    /// Judges by the same floor, but writes only into `scratch`.
    pub fn dry_run(self, scratch: &Path) -> Self {
        Self { durable: false, cache: scratch.join("cache"), ..self }
    }

    /// `None` if the tip is still `known`, the commit of the last snapshot that the caller dealt with.
    pub fn pull(&mut self, remote: &mut Remote, known: Option<&str>) -> Result<Option<Snapshot>, PullError> {
        self.load_floor()?;
        let (budget, source) = (self.budget(remote.access().timeout), remote.access().address.to_string());
        let result = match remote.access().address.clone() {
            Address::Local(path) => Objects::open(&path).and_then(|objects| {
                let tip = objects.tip(&self.anchor.branch)?;
                self.check_tip(&source, tip, known, |this, tip| this.verify(tip.into(), &mut objects.into()))
            }),
            Address::Http { .. } | Address::Ssh(_) => {
                remote.tip(&self.anchor.branch, &budget).and_then(|tip| {
                    self.check_tip(&source, tip, known, |this, tip| this.fetch(tip, remote, &budget))
                })
            }
        };
        remote.finish(result, &budget)
    }

    /// As [`Follower::pull`], from a file that `trimtab bundle` wrote.
    pub fn import(&mut self, path: &Path, known: Option<&str>) -> Result<Option<Snapshot>, PullError> {
        self.load_floor()?;
        let budget = self.budget(Access::DEFAULT_TIMEOUT);
        let imported = File::open(path).map(BufReader::new).map_err(unreadable).and_then(|mut reader| {
            bundle::list_files(&mut reader).map_err(unreadable)?;
            let tip = bundle::read_header(&mut reader, &self.anchor.branch)?;
            self.check_tip("the bundle", Some(tip), known, |this, tip| {
                let mut cache = Cache::open(&this.cache, &budget)?;
                let received = cache.arrivals.receive_history(&budget, |sink| {
                    while let bytes @ [_, ..] = reader.fill_buf().map_err(unreadable)? {
                        let count = bytes.len();
                        budget.spend(count).and_then(|()| sink(bytes))?;
                        reader.consume(count);
                    }
                    Ok(())
                });
                let snapshot = received.and_then(|()| this.verify(tip.into(), &mut cache.objects()?.into()));
                cache.arrivals.discard();
                snapshot
            })
        });
        imported.map_err(|error| {
            if error.is_verdict() {
                error
            } else {
                error.reword(|message| format!("cannot read {}: {message}", path.display()))
            }
        })
    }

    /// Lets tips that were turned down be fetched again, for a host that has been mended.
    pub fn forget_verdicts(&mut self) {
        self.refusals.clear();
    }

    fn budget(&self, timeout: std::time::Duration) -> Budget {
        Budget::new(timeout, self.disk(), if self.is_server() { SERVER_FACTOR } else { 1 })
    }

    fn check_tip(
        &mut self,
        source: &str,
        tip: Option<String>,
        known: Option<&str>,
        verify: impl FnOnce(&mut Self, &str) -> Result<Snapshot, PullError>,
    ) -> Result<Option<Snapshot>, PullError> {
        let tip = tip.ok_or_else(|| {
            PullError::Unreachable(format!(
                "it has no branch {}: push that branch, or check `branch`",
                self.anchor.branch
            ))
        })?;
        if known == Some(&tip) && !self.moved && self.floor.as_ref().is_some_and(|floor| floor.commit == tip)
        {
            tracing::debug!("the tip of {source} is still {tip}");
            return Ok(None);
        }
        let case = (source.to_owned(), tip.clone());
        if let Some((_, refusal)) = self.refusals.iter().find(|(refused, _)| *refused == case) {
            tracing::debug!("the tip {tip} of {source} was turned down before, and is not fetched again");
            return Err(refusal.clone());
        }
        tracing::debug!("verifying the tip {tip} of {source}");
        trimtab_sys::reserve::open_for_commit();
        let result = verify(self, &tip);
        if let Some(refusal) = result.as_ref().err().filter(|error| error.is_verdict()) {
            self.refusals.truncate(31);
            self.refusals.insert(0, (case, refusal.clone()));
        }
        result.map(Some)
    }

    fn fetch(&mut self, tip: &str, remote: &mut Remote, budget: &Budget) -> Result<Snapshot, PullError> {
        Supply::with(remote, &self.cache.clone(), budget, self.reading.device.is_some(), |supply| {
            let snapshot = self.verify(tip.into(), supply)?;
            // The floor has risen, and a cache that cannot be read only makes the next fetch larger.
            let _ = supply.keep(tip, budget);
            Ok(snapshot)
        })
    }

    fn verify(&mut self, target: Target, supply: &mut Supply) -> Result<Snapshot, PullError> {
        let (tip, (commit, policies)) = (target.commit, supply.trust(target)?);
        let signed = trust::judge_tip(&self.anchor, self.floor.as_ref(), &commit, &policies)?;
        let (signatures, mut history, mut distance) = (signed.signatures(), TipHistory::new(target), 0);
        let vouched = signed.count(|parent| {
            distance += 1;
            history.find(supply, parent, distance)
        })?;
        let mut known = std::mem::take(&mut self.known);
        let tree = supply.fleet(target, &self.reading, self.disk(), &mut known)?;
        if self.is_server() {
            self.known = known;
        }
        let floor = self.floor.as_ref();
        let next = match (vouched.step(floor.filter(|_| !self.moved), settings::epoch(&tree)?)?, floor) {
            (Step::Level(next), Some(floor)) => {
                tracing::debug!(
                    "its policy and epoch are the floor's, so it must descend from {}",
                    floor.commit
                );
                history.prove_descent(supply, &commit, floor).map(|()| next)?
            }
            (Step::Ahead(next) | Step::Level(next), _) => next,
        };
        tracing::debug!("{tip} is verified under policy {}, in epoch {}", next.policy, next.epoch);
        self.raise(next.clone())?;
        Ok(Snapshot::new(next, signatures, &commit, tree))
    }

    /// Notes that the device takes this commit, so that no server can offer it an older one.
    pub fn take(&mut self, Position(position): Position) -> Result<(), PullError> {
        if self.taken.as_ref() != Some(&position) {
            self.floor.iter().try_for_each(|floor| self.store(floor, Some(&position)))?;
            self.taken = Some(position);
        }
        Ok(())
    }
}
