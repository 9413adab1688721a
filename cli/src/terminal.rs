//! Output. Text from files and devices cannot steer the terminal, and a reader that has gone away is no failure.
//!
//! Colour goes only to a terminal, and not under `NO_COLOR`. Progress goes only to a terminal's standard error.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use trimtab_fleet::text::{one_line, printable};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Prints a line of the result.
macro_rules! say {
    ($($argument:tt)*) => {
        $crate::terminal::say_in(&[($crate::terminal::PLAIN, &format!($($argument)*))])
    };
}

/// As [`say`], for what is not the result.
macro_rules! remark {
    ($($argument:tt)*) => {
        $crate::terminal::remark_in(&[($crate::terminal::PLAIN, &format!($($argument)*))])
    };
}

fn line(parts: &[(Style, &str)]) -> String {
    let styled = parts.iter().map(|(style, text)| format!("{style}{}{style:#}", one_line(text)));
    styled.chain(["\n".into()]).collect()
}

pub fn say_in(parts: &[(Style, &str)]) {
    let _ = anstream::stdout().write_all(line(parts).as_bytes());
}

pub fn remark_in(parts: &[(Style, &str)]) {
    let _ = anstream::stderr().write_all(line(parts).as_bytes());
}

/// Prints a program's output, with its lines and tabs.
pub fn say_text(text: &str) {
    let _ = writeln!(io::stdout(), "{}", printable(text));
}

/// Prints JSON as it is: it has escaped its own control characters.
pub fn say_json(value: &serde_json::Value) {
    let _ = writeln!(io::stdout(), "{value}");
}

/// It clears itself when it is dropped.
pub fn progress(doing: &'static str, steps: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {bar:30} {pos}/{len} {wide_msg}");
    let bar = ProgressBar::new(steps as u64).with_prefix(doing).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}
