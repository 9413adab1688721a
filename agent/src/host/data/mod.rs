//! The data budget: what the device has used this month, and whether a download may go now.
//!
//! There is one account for the process, as there is one link. The loop gives it the newest commit's rules.

mod ledger;
mod link;

use std::{
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use trimtab_fleet::{
    data::{DataBudget, Need},
    vitals::DataUse,
};
use trimtab_sys::record;

use self::ledger::{Date, Ledger};
use super::{
    clock::{Clock, time_of_day, uptime},
    task::Executor,
    traffic,
};

/// A download that waits asks its host again this often, since that may have got a patch, and tells the date.
const REVISIT: Duration = Duration::from_secs(6 * 3600);
/// [`Verdict::Asking`], as the rest of a sentence.
pub const ASKING: &str = "waits to learn whether the link is metered";
const FILE: &str = "data.json";
/// More than an idle agent uses between two passes. Less is not worth a write by itself.
const NOTABLE_BYTES: u64 = 32 << 10;
/// How often the running time is stored, while a download waits and nothing else can end the month.
const SAVE_TIME: Duration = Duration::from_secs(600);
/// For how long NetworkManager's answer stands.
const ANSWER_AGE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Account {
    rules: DataBudget,
    root: PathBuf,
    clock: Clock,
    /// `None` without a monthly budget.
    ledger: Option<Ledger>,
    /// The part of [`traffic::total`] that has been counted, and the uptime at which that was.
    counted: (u64, Duration),
    /// The ledger's bytes at the last pass.
    seen: u64,
    /// The ledger's bytes on the disk, and since which uptime.
    saved: (u64, Duration),
    is_due: bool,
    /// A download has been held for the month's budget since the last pass began, and in the pass before.
    is_waiting: bool,
    was_waiting: bool,
    commit: Option<String>,
    /// The uptime at which a commit or a person last gave cause to ask the hosts again.
    revisited: Duration,
    /// What the downloads that are under way still need.
    reserved: u64,
    /// A host's date, and the uptime at which it came.
    heard: Option<(Timestamp, Duration)>,
    /// What NetworkManager has said of an interface, and at which uptime.
    answer: Option<(String, Option<bool>, Duration)>,
    is_asking: bool,
    /// How many other programs are downloading for the agent.
    programs: usize,
    /// While any is: the interface, and what that had received at the last count.
    received: Option<(String, u64)>,
}

fn account() -> MutexGuard<'static, Account> {
    static ACCOUNT: LazyLock<Mutex<Account>> = LazyLock::new(Mutex::default);
    ACCOUNT.lock().unwrap_or_else(PoisonError::into_inner)
}

pub enum Verdict {
    Go,
    /// Why, as the rest of a sentence.
    Wait(String),
    /// NetworkManager has yet to say whether the link is metered.
    Asking,
}

impl Account {
    fn date(&self) -> Date {
        let heard = || self.heard.and_then(|(time, at)| time.checked_add(uptime().saturating_sub(at)).ok());
        time_of_day(self.clock).map(Date::Own).or_else(|| heard().map(Date::Heard)).unwrap_or(Date::Unknown)
    }

    /// Brings the ledger up to date, and returns its bytes.
    fn count(&mut self) -> u64 {
        let Some(mut ledger) = self.ledger.take() else { return 0 };
        let now = (traffic::total(), uptime());
        let (mut bytes, elapsed) = (now.0 - self.counted.0, now.1.saturating_sub(self.counted.1));
        self.counted = now;
        if let Some((interface, before)) = self.received.take() {
            let received = link::received(&self.root, &interface).saturating_sub(before);
            (bytes, self.is_due) = (bytes.max(received), self.is_due || received >= NOTABLE_BYTES);
        }
        self.received = (self.programs > 0).then(|| link::interface(&self.root)).map(|interface| {
            let received = link::received(&self.root, &interface);
            (interface, received)
        });
        if ledger.advance(elapsed, self.date(), self.rules.first_day.map_or(1, |day| day.0)) {
            self.is_due |= self.saved.0 > 0;
        }
        ledger.used = ledger.used.saturating_add(bytes);
        self.ledger.insert(ledger).used
    }

    /// `own` is the part of the reserve that is for this download. Returns also the interface that NetworkManager should be asked about.
    fn judge(&mut self, need: Need, own: u64) -> (Verdict, Option<String>) {
        // What was admitted is not stopped for the polls that came meanwhile.
        let is_admitted = matches!(need, Need::File { missing, .. } if missing <= own);
        let used = self.count().saturating_add(self.reserved - own);
        if let Some(reason) = self.rules.shortfall(need, if is_admitted { 0 } else { used }) {
            self.is_waiting = true;
            return (Verdict::Wait(reason), None);
        }
        let Some(reason) = self.rules.when_metered(need) else { return (Verdict::Go, None) };
        let verdict = |is_metered| if is_metered { Verdict::Wait(reason) } else { Verdict::Go };
        let interface = link::interface(&self.root);
        let is_mobile = link::is_mobile(&self.root, &interface);
        match (self.rules.declares_metered(&interface), &self.answer) {
            (Some(is_metered), _) => (verdict(is_metered), None),
            _ if interface.is_empty() || !link::has_network_manager() => (verdict(is_mobile), None),
            (_, Some((asked, answer, at))) if *asked == interface => {
                (verdict(answer.unwrap_or(is_mobile)), (uptime() > *at + ANSWER_AGE).then_some(interface))
            }
            _ => (Verdict::Asking, Some(interface)),
        }
    }

    /// It is written without the lock, so that a slow card holds up no download.
    fn mark_saved(&mut self) -> Option<Ledger> {
        (self.is_due, self.saved) = (false, (self.ledger.as_ref()?.used, uptime()));
        self.ledger.clone()
    }
}

async fn ask(interface: String) {
    let answer = link::ask_network_manager(&interface).await;
    let mut account = account();
    (account.answer, account.is_asking) = (Some((interface, answer, uptime())), false);
}

/// Takes up the rules of the newest commit.
pub fn follow(commit: Option<&str>, rules: &DataBudget, state_dir: &Path, root: PathBuf, clock: Clock) {
    let mut account = account();
    if account.commit.as_deref() != commit {
        (account.commit, account.revisited) = (commit.map(String::from), uptime());
    }
    (account.rules, account.root, account.clock) = (rules.clone(), root, clock);
    if rules.per_month.is_none() {
        (account.ledger, account.counted.0) = (None, traffic::total());
    } else if account.ledger.is_none() {
        let stored = record::read::<Ledger>(&state_dir.join(FILE));
        let stored =
            stored.inspect_err(|error| tracing::warn!("the data used is counted from zero: {error}"));
        let used = account.ledger.insert(stored.ok().flatten().unwrap_or_default()).used;
        (account.counted.1, account.seen, account.saved) = (uptime(), used, (used, uptime()));
    }
}

/// Stores the count if more has happened than polls. So an idle device writes nothing.
pub fn save(state_dir: &Path, is_ending: bool) {
    let ledger = {
        let mut account = account();
        let used = account.count();
        let since = if is_ending { account.saved.0 } else { account.seen };
        account.was_waiting = std::mem::take(&mut account.is_waiting);
        let needs_time = account.was_waiting
            && uptime() >= account.saved.1 + SAVE_TIME
            && matches!(account.date(), Date::Unknown);
        account.seen = used;
        let is_due = account.is_due || needs_time || used.saturating_sub(since) >= NOTABLE_BYTES;
        is_due.then(|| account.mark_saved()).flatten()
    };
    if let Some(Err(error)) = ledger.map(|ledger| record::write(&state_dir.join(FILE), &ledger)) {
        tracing::debug!("the data used cannot be stored: {error}");
    }
}

/// Has every download that waits ask its host again.
pub fn revisit() {
    account().revisited = uptime();
}

/// Whether what a host has said at that uptime still stands.
pub fn stands(since: Duration) -> bool {
    since >= account().revisited && uptime() < since + REVISIT
}

/// A wait for the month's end is too long to go unnoticed.
pub fn warning() -> Option<String> {
    account().was_waiting.then(|| {
        "a download waits for the data budget, which may take until the month ends: `sync` says why".into()
    })
}

/// `None` without a monthly budget.
pub fn usage() -> Option<DataUse> {
    let mut account = account();
    Some(DataUse { budget_bytes: account.rules.per_month?.0, used_bytes: account.count() })
}

/// A host has said what time it is, which tells a device without a clock when a month has ended.
pub fn hear(time: SystemTime) {
    account().heard = Timestamp::try_from(time).ok().map(|time| (time, uptime()));
}

/// For the loop, which must not wait. An answer from NetworkManager wakes it.
pub fn judge(need: Need, executor: &Executor) -> Verdict {
    let (verdict, interface) = account().judge(need, 0);
    if let Some(interface) = interface.filter(|_| !std::mem::replace(&mut account().is_asking, true)) {
        executor.spawn(ask(interface)).detach();
    }
    verdict
}

/// The share of the budget that one download has been granted, so that two cannot both count on the same bytes.
pub struct Permit {
    is_limited: bool,
    reserved: u64,
}

impl Permit {
    /// Without a limit, its bytes are only counted.
    pub fn new(is_limited: bool) -> Self {
        Self { is_limited, reserved: 0 }
    }

    pub async fn covers(&mut self, need: Need) -> bool {
        while self.is_limited {
            let interface = {
                let mut account = account();
                match account.judge(need, self.reserved) {
                    (_, Some(interface)) => interface,
                    (Verdict::Go, None) => {
                        let missing = if let Need::File { missing, .. } = need { missing } else { 0 };
                        // Without a budget, a host may claim any size.
                        let missing = missing.min(account.rules.per_month.map_or(0, |budget| budget.0));
                        (account.reserved, self.reserved) =
                            (account.reserved - self.reserved + missing, missing);
                        break;
                    }
                    (Verdict::Wait(_) | Verdict::Asking, None) => return false,
                }
            };
            ask(interface).await;
        }
        true
    }

    pub fn spend(&mut self, bytes: u64) {
        let (mut account, covered) = (account(), bytes.min(self.reserved));
        traffic::count(bytes);
        (account.reserved, self.reserved) = (account.reserved - covered, self.reserved - covered);
        account.is_due = true;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        account().reserved -= self.reserved;
    }
}

/// Held while another program downloads for the agent. It does not say how much, so all that the link receives meanwhile counts.
pub struct ByProgram(());

impl ByProgram {
    pub fn begin() -> Self {
        let mut account = account();
        account.programs += 1;
        account.count();
        Self(())
    }
}

impl Drop for ByProgram {
    fn drop(&mut self) {
        let mut account = account();
        account.programs -= 1;
        account.count();
    }
}
