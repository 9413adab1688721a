//! A place to try the real binaries: a signed fleet repo, devices, a server and a Git host.

mod board;
mod browser;
mod conformance;
mod crowd;
mod database;
mod device;
mod dice;
pub mod echo;
mod file_host;
mod git_host;
pub mod hosting;
mod impostor;
mod lab;
mod meter;
mod ordeal;
mod process;
mod programs;
mod relay;
mod server;
mod test_host;

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

pub use self::{
    board::{Board, slots},
    browser::Browser,
    conformance::{Conformance, Stage},
    crowd::{Door, Member, Wire},
    device::{Device, Report, warnings},
    dice::Dice,
    file_host::FileHost,
    git_host::{Behaviour, GitHost},
    impostor::Impostor,
    lab::{Lab, Ran},
    meter::{Meter, Opens, median},
    ordeal::cut_off_updates,
    process::Process,
    programs::{binaries, first_release, project},
    relay::Relay,
    server::Server,
    test_host::suite,
};

/// Far above what anything takes, so that only a real failure reaches it.
const PATIENCE: Duration = Duration::from_secs(90);

/// Looks until what it sees is `good`, and returns that.
#[track_caller]
pub fn eventually<T: Debug>(mut look: impl FnMut() -> T, good: impl Fn(&T) -> bool) -> T {
    let started = Instant::now();
    loop {
        let seen = look();
        if good(&seen) {
            return seen;
        }
        assert!(started.elapsed() < PATIENCE, "the condition never held; last seen: {seen:#?}");
        std::thread::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(250)),
        );
    }
}

/// A process that has ended and only waits to be reaped has no working directory.
pub fn is_alive(pid: &str) -> bool {
    std::fs::read_link(format!("/proc/{}/cwd", pid.trim())).is_ok()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

/// The blocks of one of the project's pages, each after its language.
pub fn fenced_blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(project().join(page)).unwrap();
    let blocks = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    blocks.map(|(language, text)| (language.into(), text.into())).collect()
}

pub fn code_blocks(page: &str, language: &str) -> Vec<String> {
    fenced_blocks(page).into_iter().filter(|(own, _)| own == language).map(|(_, text)| text).collect()
}
