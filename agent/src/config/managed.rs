//! Whether a commit may write a text to agent.toml.
//!
//! A wrong address or credential may be written: the repo then does not answer, and the commit is rolled back.
//! What is held is what a rollback would not catch. Each fault is the rest of a sentence that starts with "it".

use std::{fs, path::Path, rc::Rc};

use trimtab_fleet::{
    Digest, Problem, document,
    means::{Text, Vet},
    trust::Floor,
};
use trimtab_sys::record;

use super::{Config, DEFAULT_FILE};

const NAME: &str = "agent.toml";

/// For `trimtab check`, which takes the device to have the default paths. `newest_policy` is the repo's.
pub fn vet_packaged(device: &str, fleet: Option<Digest>, newest_policy: u32) -> Vet {
    let device = device.to_owned();
    Rc::new(move |text| {
        let read = |bytes: &[u8]| Config::read_as(NAME, bytes, Path::new(DEFAULT_FILE), Some(&device));
        let some_fleet = fleet.unwrap_or(Digest::of(b""));
        let bytes = match text {
            Text::Whole(bytes) => bytes.into(),
            Text::Lines(lines) => completed(lines, some_fleet),
        };
        match read(&bytes) {
            Ok(new) => {
                let old = read(&completed(b"", fleet.unwrap_or(new.anchor.fleet))).ok()?;
                old.loss_by(&new, || newest_policy)
            }
            // Only the device can judge a line with a secret.
            Err(problem) if has_stand_in(&bytes, problem.at.line) => None,
            Err(problem) => Some(invalid(&problem)),
        }
    })
}

/// The lines of an edit, followed by the keys that the rest of the file must have.
fn completed(lines: &[u8], fleet: Digest) -> Vec<u8> {
    let own = document::parse(NAME, lines).ok();
    let rest = [("repo", "/".into()), ("server", "https://server".into()), ("fleet", fleet.to_string())];
    let missing = rest.iter().filter(|(key, _)| own.as_ref().is_some_and(|own| own.get(key).is_none()));
    let missing: String = missing.map(|(key, value)| format!("\n{key} = \"{value}\"")).collect();
    [lines, missing.as_bytes()].concat()
}

fn has_stand_in(bytes: &[u8], line: usize) -> bool {
    let text = String::from_utf8_lossy(bytes);
    text.lines().nth(line.saturating_sub(1)).is_some_and(|line| line.contains("<secret"))
}

fn invalid(problem: &Problem) -> String {
    format!("would make agent.toml invalid ({problem})")
}

impl Config {
    /// For the agent that runs on these settings.
    pub(super) fn vet(&self) -> Vet {
        let old = self.clone();
        Rc::new(move |text| {
            // An edit whose result cannot be worked out is not written either.
            let Text::Whole(bytes) = text else { return None };
            match Self::read(NAME, bytes, &old.file) {
                Ok(new) => old.loss_by(&new, || old.verified_policy()),
                Err(problem) => Some(invalid(&problem)),
            }
        })
    }

    /// What the device would lose by starting on `new`.
    fn loss_by(&self, new: &Self, newest_policy: impl FnOnce() -> u32) -> Option<String> {
        let is_same = |a: &Path, b: &Path| {
            a == b || fs::canonicalize(a).is_ok_and(|a| fs::canonicalize(b).is_ok_and(|b| a == b))
        };
        let min_policy = new.anchor.min_policy;
        let (key, harm) = match () {
            () if !is_same(&new.state_dir, &self.state_dir) => {
                ("state_dir", "lose its keys and its way back")
            }
            () if !is_same(&new.root, &self.root) => {
                ("root", "no longer reach the files that it manages, agent.toml among them")
            }
            () if new.systemd != self.systemd => ("init", "lose track of its services"),
            () if new.device != self.device => ("device", "no longer find itself in the inventory"),
            () if new.anchor.fleet != self.anchor.fleet => ("fleet", "refuse every commit of this repo"),
            () if min_policy > self.anchor.min_policy && min_policy > newest_policy() => {
                ("min_policy", "refuse every commit until the repo has that policy")
            }
            () => return None,
        };
        Some(format!("would change `{key}` in agent.toml, so the device would {harm}"))
    }

    /// No commit may take `tunnels = false` out of agent.toml.
    pub(super) fn vet_tunnels(&self) -> Vet {
        let file = self.file.clone();
        let bans = |bytes: &[u8]| {
            document::parse(NAME, bytes)
                .is_ok_and(|own| own.get("tunnels").is_some_and(|flag| flag.decode("tunnels") == Ok(false)))
        };
        Rc::new(move |text| {
            let is_lifted =
                matches!(text, Text::Whole(new) if !bans(new)) && fs::read(&file).is_ok_and(|old| bans(&old));
            is_lifted.then(|| "would change `tunnels` in agent.toml, which only someone on the device may do: keep `tunnels = false`".into())
        })
    }

    /// The number of the newest policy that the device has seen. In doubt it has seen none.
    fn verified_policy(&self) -> u32 {
        let floor = record::read_twice::<Floor>(&self.state_dir.join("floor.json"));
        floor.ok().flatten().map_or(0, |floor| floor.policy)
    }
}
