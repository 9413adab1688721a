//! The secrets of a fleet as one device sees them.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_protocol::secrets::Concealed;

use crate::{Digest, text::closest};

/// Shorter values would match ordinary words and numbers, and so give themselves away.
const SHORTEST_SCRUBBED: usize = 4;
const MARK: &str = "<secret>";

#[derive(Clone, Debug, Default)]
pub struct Keyring(Arc<BTreeMap<String, Entry>>);

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub ciphertext: Option<Digest>,
    /// Or why the device cannot have it.
    pub value: Result<Concealed<String>, String>,
    pub granted: bool,
}

/// Whether `{{ secrets.NAME }}` would read as one name.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Keyring {
    pub(crate) fn new(entries: BTreeMap<String, Entry>) -> Self {
        Self(Arc::new(entries))
    }

    /// Fails for a name that no scope has, which is a mistake in the repo.
    pub(crate) fn require(&self, name: &str) -> Result<(), String> {
        if self.0.contains_key(name) {
            return Ok(());
        }
        Err(match closest(name, self.0.keys().map(String::as_str)) {
            Some(other) => format!("`secrets.{name}` is undefined: did you mean `secrets.{other}`?"),
            None => format!("`secrets.{name}` is undefined: run `trimtab secret set {name}`"),
        })
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// With these values in the place of the fleet's own.
    pub(crate) fn with(mut self, given: &BTreeMap<String, String>) -> Self {
        for (name, value) in given {
            let entry = Entry { ciphertext: None, value: Ok(Concealed::new(value.clone())), granted: true };
            Arc::make_mut(&mut self.0).insert(name.clone(), entry);
        }
        self
    }

    /// Of the encrypted value that the device would get.
    pub fn ciphertext(&self, name: &str) -> Option<Digest> {
        self.0.get(name)?.ciphertext
    }

    /// The value, or why this device cannot have it.
    pub fn get(&self, name: &str) -> Result<&Concealed<String>, String> {
        self.require(name)?;
        self.0[name].value.as_ref().map_err(String::clone)
    }

    /// Why the repo alone shows that the device cannot read `name`, if it does.
    pub fn denial(&self, name: &str) -> Option<&str> {
        self.0.get(name).filter(|entry| !entry.granted)?.value.as_ref().err().map(String::as_str)
    }

    /// These secrets, for a state that also uses values of `other`: [`Keyring::scrub`] then removes both.
    pub fn also_scrubbing(&self, other: &Self) -> Self {
        let others = other.0.iter().map(|(name, entry)| (format!("other {name}"), entry.clone()));
        Self::new(others.chain((*self.0).clone()).collect())
    }

    /// Removes every known value, and every line of one, from text that came from the device.
    pub fn scrub(&self, text: &str) -> String {
        let values = self.0.values().filter_map(|entry| entry.value.as_ref().ok());
        let lines = values
            .flat_map(|value| value.expose().lines().map(str::trim))
            .filter(|line| line.len() >= SHORTEST_SCRUBBED);
        let mut lines: Vec<_> = lines.collect();
        lines.sort_by_key(|line| std::cmp::Reverse(line.len()));
        lines.into_iter().fold(text.to_owned(), |text, line| without(&text.replace(line, MARK), line))
    }
}

/// Also finds `secret` in another case, and with its punctuation escaped as JSON, HTML, URLs or shells
/// do it: by its runs of letters and digits, in order, with little between them.
fn without(text: &str, secret: &str) -> String {
    /// The most that one character grows when it is escaped.
    const GROWTH: usize = 12;
    let (secret, folded) = (secret.to_ascii_lowercase(), text.to_ascii_lowercase());
    let runs: Vec<_> = secret.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let mut words = runs.iter().enumerate().filter(|(_, run)| !run.is_empty());
    let Some(first) = words.next().filter(|_| runs.concat().len() >= SHORTEST_SCRUBBED) else {
        return text.into();
    };
    let (mut clean, mut done) = (String::new(), 0);
    for (start, _) in folded.match_indices(first.1) {
        let found =
            words.clone().try_fold((first.0, start + first.1.len()), |(before, end), (index, run)| {
                let gap = folded[end..].find(run).filter(|gap| *gap <= GROWTH * (index - before))?;
                Some((index, end + gap + run.len()))
            });
        if let Some((_, end)) = found.filter(|_| start >= done) {
            clean.extend([&text[done..start], MARK]);
            done = end;
        }
    }
    clean + &text[done..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_found_however_it_was_escaped() {
        for written in [r#"p@ss\"w0rd\/xyz"#, "p%40ss%22w0rd%2Fxyz", "P@SS&quot;W0RD&#x2f;XYZ"] {
            assert_eq!(without(&format!("bad «{written}» here"), r#"p@ss"w0rd/xyz"#), "bad «<secret>» here");
        }
        assert_eq!(without("pass the word", r#"p@ss"w0rd/xyz"#), "pass the word");
    }
}
