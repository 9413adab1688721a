//! The log on standard error, and how much goes into it.

use std::{
    collections::VecDeque,
    env,
    io::{self, Write},
    sync::{
        Mutex, OnceLock, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use tracing::{Level, Metadata};
use tracing_subscriber::{filter::filter_fn, layer::SubscriberExt};
use trimtab_protocol::text::clipped;

const VARIABLE: &str = "TRIMTAB_LOG";
const LEVELS: [Level; 4] = [Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG];

/// What the environment chose, or else the program's default.
static CHOSEN: OnceLock<Level> = OnceLock::new();
static IS_DEBUG_FORCED: AtomicBool = AtomicBool::new(false);

/// How many lines there have been, and the last of them. `None` unless they are kept.
static RECENT: Mutex<Option<(u64, VecDeque<String>)>> = Mutex::new(None);
const RECENT_LINES: usize = 200;

/// Standard error. Each write is one whole entry.
struct Output;

impl Write for Output {
    fn write(&mut self, entry: &[u8]) -> io::Result<usize> {
        if let Some((count, lines)) = &mut *RECENT.lock().unwrap_or_else(PoisonError::into_inner) {
            *count += 1;
            lines.push_back(String::from_utf8_lossy(entry).into());
            lines.drain(..lines.len().saturating_sub(RECENT_LINES));
        }
        io::stderr().write_all(entry).map(|()| entry.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// For a program whose standard error goes to no journal.
pub fn keep_recent() {
    RECENT.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default();
}

/// The kept lines after the first `seen` of all, and the number to give next time.
pub fn recent(seen: u64) -> (Vec<String>, u64) {
    let recent = RECENT.lock().unwrap_or_else(PoisonError::into_inner);
    let Some((count, lines)) = &*recent else { return (Vec::new(), seen) };
    let fresh = usize::try_from(count.saturating_sub(seen)).unwrap_or(usize::MAX);
    (lines.iter().skip(lines.len().saturating_sub(fresh)).cloned().collect(), *count)
}

/// Starts a log whose lines carry no time: the journal adds it, and on a device without a clock it would be wrong.
pub fn init() {
    init_at(Level::INFO);
}

/// As [`init`], for a command that says in its result what the log would. By default only errors show.
pub fn init_quiet() {
    init_at(Level::ERROR);
}

/// As [`init`], with the time at the start of each line.
pub fn init_with_time() {
    let _ = tracing::subscriber::set_global_default(builder().finish().with(filter_fn(is_shown)));
    choose(Level::INFO);
}

/// Turns the debug level on while the program runs. Turning it off returns to the level that it started with.
pub fn set_debug(is_on: bool) {
    if IS_DEBUG_FORCED.swap(is_on, Ordering::SeqCst) != is_on {
        // Each place that logs remembers whether it is shown, which makes a hidden one nearly free.
        tracing::callsite::rebuild_interest_cache();
    }
}

fn init_at(default: Level) {
    let _ =
        tracing::subscriber::set_global_default(builder().without_time().finish().with(filter_fn(is_shown)));
    choose(default);
}

type Builder = tracing_subscriber::fmt::SubscriberBuilder<
    tracing_subscriber::fmt::format::DefaultFields,
    tracing_subscriber::fmt::format::Format,
    tracing::level_filters::LevelFilter,
    fn() -> Output,
>;

fn builder() -> Builder {
    tracing_subscriber::fmt()
        .with_target(false)
        .with_max_level(Level::DEBUG)
        .log_internal_errors(false)
        .with_writer((|| Output) as _)
}

fn choose(default: Level) {
    let value = env::var_os(VARIABLE).unwrap_or_default();
    let value = value.to_string_lossy();
    let named = LEVELS.into_iter().find(|level| level.as_str().eq_ignore_ascii_case(value.trim()));
    // No level is chosen yet, so this shows in a quiet program too.
    if named.is_none() && !value.trim().is_empty() {
        let value = clipped(&value, 40);
        tracing::warn!(
            "{VARIABLE} is \"{value}\", which is no level, so it is ignored: use error, warn, info or debug"
        );
    }
    let _ = CHOSEN.set(named.unwrap_or(default));
    tracing::callsite::rebuild_interest_cache();
}

/// A dependency never logs at the debug level, where it may print headers, URLs and query parameters.
fn is_shown(metadata: &Metadata) -> bool {
    let chosen = CHOSEN.get().copied().unwrap_or(Level::WARN);
    let level = if IS_DEBUG_FORCED.load(Ordering::SeqCst) { Level::DEBUG } else { chosen };
    let is_ours = metadata.target().starts_with("trimtab");
    *metadata.level() <= if is_ours { level } else { level.min(Level::INFO) }
}
