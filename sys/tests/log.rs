//! A process has one log, so each case runs this test program again as a child.

use std::{env, process::Command};

use trimtab_sys::log;

const STYLE: &str = "LOG_TEST_STYLE";

fn speak(round: &str) {
    let _span = tracing::debug_span!(target: "trimtab_test", "pull", tip = "abc").entered();
    tracing::error!(target: "trimtab_test", "error {round}");
    tracing::info!(target: "trimtab_test", "info {round}");
    tracing::debug!(target: "trimtab_test", "debug {round}");
    tracing::debug!(target: "hyper_util::client", "a dependency's secret");
}

fn log_of(style: &str, level: &str) -> Vec<String> {
    let mut child = Command::new(env::current_exe().expect("the test program has a path"));
    let output = child.env(STYLE, style).env("TRIMTAB_LOG", level).output().expect("the test program runs");
    assert!(output.status.success());
    String::from_utf8_lossy(&output.stderr).lines().map(|line| line.trim().into()).collect()
}

#[test]
fn the_environment_chooses_the_level_and_debug_comes_and_goes_for_our_crates_alone() {
    if let Ok(style) = env::var(STYLE) {
        match style.as_str() {
            "quiet" => log::init_quiet(),
            "time" => log::init_with_time(),
            _ => log::init(),
        }
        for (round, is_on) in [("1", false), ("2", true), ("3", false)] {
            log::set_debug(is_on);
            speak(round);
        }
        return;
    }
    let errors = |round| vec![format!("ERROR error {round}")];
    let info = |round| vec![format!("ERROR error {round}"), format!("INFO info {round}")];
    let debug = |round| {
        let line = |word: &str| format!("{} pull{{tip=\"abc\"}}: {word} {round}", word.to_uppercase());
        ["error", "info", "debug"].map(line).to_vec()
    };
    assert_eq!(log_of("plain", ""), [info(1), debug(2), info(3)].concat());
    assert_eq!(log_of("plain", "Warn"), [errors(1), debug(2), errors(3)].concat());
    assert_eq!(log_of("quiet", ""), [errors(1), debug(2), errors(3)].concat());
    assert_eq!(log_of("quiet", "DEBUG"), [debug(1), debug(2), debug(3)].concat());

    let wrong = log_of("quiet", "trace");
    assert!(wrong[0].starts_with("WARN TRIMTAB_LOG is \"trace\"") && wrong[0].ends_with("info or debug"));
    assert_eq!(wrong[1..], [errors(1), debug(2), errors(3)].concat());

    let timed = &log_of("time", "")[0];
    assert!(timed.starts_with(|c: char| c.is_ascii_digit()) && timed.ends_with("Z ERROR error 1"), "{timed}");
}
