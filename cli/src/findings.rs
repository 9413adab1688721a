//! Problems, shown as a compiler shows them: each once, with its line and the devices that it is about.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{
    Problem, Problems, Tree,
    document::text_of,
    text::{clipped, counted},
};

use crate::terminal::{BAD, DOUBTFUL, FAINT, PLAIN, STRONG, remark_in};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Level {
    Warning,
    Error,
}

/// The first device, and how many there are.
type Devices = Option<(String, usize)>;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<((Level, Problem), Devices)>", into = "Vec<((Level, Problem), Devices)>")]
pub struct Findings(BTreeMap<(Level, Problem), Devices>);

impl From<Vec<((Level, Problem), Devices)>> for Findings {
    fn from(entries: Vec<((Level, Problem), Devices)>) -> Self {
        Self(entries.into_iter().collect())
    }
}

impl From<Findings> for Vec<((Level, Problem), Devices)> {
    fn from(findings: Findings) -> Self {
        findings.0.into_iter().collect()
    }
}

impl From<Problems> for Findings {
    fn from(problems: Problems) -> Self {
        Self(problems.iter().map(|problem| ((Level::Error, problem.clone()), None)).collect())
    }
}

impl Findings {
    pub fn note(&mut self, level: Level, problem: Problem) {
        self.0.entry((level, problem)).or_default();
    }

    pub fn note_for(&mut self, device: &str, level: Level, problems: impl IntoIterator<Item = Problem>) {
        let own = problems.into_iter().map(|problem| ((level, problem), Some((device.into(), 1))));
        self.absorb(Self(own.collect()));
    }

    pub fn absorb(&mut self, later: Self) {
        for (finding, devices) in later.0 {
            match (self.0.entry(finding).or_default(), devices) {
                (Some((_, count)), Some((_, more))) => *count += more,
                (own, devices) => *own = own.take().or(devices),
            }
        }
    }

    pub fn without_warnings(mut self) -> Self {
        self.0.retain(|(level, _), _| *level == Level::Error);
        self
    }

    pub fn errors(&self) -> usize {
        self.0.keys().filter(|(level, _)| *level == Level::Error).count()
    }

    /// Prints them all, and fails if one is an error.
    pub fn show(&self, tree: &Tree) -> anyhow::Result<()> {
        let mut source = ("", Vec::new());
        for ((level, Problem { at, message }), devices) in &self.0 {
            let whom = match devices {
                None => String::new(),
                Some((only, 1)) => format!(" (for {only})"),
                Some((first, count)) => format!(" (for {first} and {} more)", count - 1),
            };
            let word =
                if *level == Level::Error { (BAD.bold(), "error: ") } else { (DOUBTFUL.bold(), "warning: ") };
            remark_in(&[word, (STRONG, &format!("{at}: ")), (PLAIN, message), (FAINT, &whom)]);
            if source.0 != &*at.file {
                let text = tree.get(&at.file).and_then(|file| text_of(&at.file, file.bytes()).ok());
                source = (&at.file, text.unwrap_or_default().lines().map(String::from).collect());
            }
            let line = at.line.checked_sub(1).and_then(|index| source.1.get(index));
            if let Some(line) = line.filter(|line| !line.trim().is_empty() && !may_hold_credential(line)) {
                remark_in(&[(FAINT, &format!("{:6} | ", at.line)), (PLAIN, &clipped(line, 160))]);
            }
        }
        anyhow::ensure!(self.errors() == 0, "{}", counted(self.errors(), "problem"));
        Ok(())
    }
}

/// The output may go into the log of a pull request.
fn may_hold_credential(line: &str) -> bool {
    let line = line.to_lowercase();
    let has_login =
        line.split("://").skip(1).any(|rest| rest.split('/').next().is_some_and(|host| host.contains('@')));
    has_login
        || ["token", "passw", "psk", "ssh_key ", "ssh_key=", "private key", "secret-key"]
            .iter()
            .any(|word| line.contains(word))
}
