//! Encrypting values and sharing scope keys.

use std::collections::BTreeSet;

use anyhow::{Context, Result, anyhow, bail, ensure};
use trimtab_fleet::{
    Digest, Fleet,
    inventory::shard::is_sharded,
    matching::Match,
    secrets::{Concealed, Identity, OPERATORS_FILE, Recipient, Scope},
    text::{counted, is_plain_name},
};

use crate::{git::answer, repo::Repo};

/// Changes to `secrets/`. None is written until all are known, so a failure leaves it as it was.
pub struct Edit<'a> {
    fleet: &'a Fleet,
    pub operators: BTreeSet<Recipient>,
    writes: Vec<(String, String)>,
    removals: Vec<String>,
}

fn encrypt(recipient: &Recipient, value: &Concealed<String>) -> Result<String> {
    recipient.encrypt(value).map_err(|message| anyhow!("cannot encrypt to {recipient}: {message}"))
}

fn unlock(scope: &Scope, me: &Identity) -> Result<Identity> {
    scope.unlock(me).filter(|key| key.recipient() == scope.recipient).with_context(|| {
        format!(
            "your key does not open {}: have an operator run `trimtab secret add-operator {}`",
            scope.folder,
            me.recipient()
        )
    })
}

fn scope_text(selector: &Match, recipient: &Recipient) -> String {
    let table = toml::Table::try_from(selector.written()).unwrap_or_default();
    format!(
        "# Written by `trimtab secret`.\nmatch = {}\nrecipient = \"{recipient}\"\n",
        toml::Value::Table(table)
    )
}

impl<'a> Edit<'a> {
    pub fn new(fleet: &'a Fleet) -> Self {
        Self {
            fleet,
            operators: fleet.vault().operators.iter().cloned().collect(),
            writes: Vec::new(),
            removals: Vec::new(),
        }
    }

    fn recipients(&self, scope: &Scope) -> BTreeSet<Recipient> {
        let devices = self
            .fleet
            .devices()
            .filter(|device| scope.covers(device))
            .filter_map(|device| device.recipient.clone());
        devices.chain(self.operators.iter().cloned()).collect()
    }

    /// The files that hold the scope's key for `recipient`.
    fn wraps_of(&self, scope: &Scope, recipient: &str) -> impl Iterator<Item = String> + use<'a> {
        let tree = self.fleet.tree();
        scope.wrap_files(recipient).into_iter().filter(move |path| tree.get(path).is_some())
    }

    /// Wraps `key` for whoever lacks it, and removes the wraps of those who have left.
    fn share(&mut self, scope: &Scope, key: &Identity) -> Result<()> {
        let recipients = self.recipients(scope);
        let place = if is_sharded(self.fleet.tree()) { Scope::sharded_wrap_file } else { Scope::wrap_file };
        for recipient in recipients.iter().filter(|recipient| !scope.wraps.contains_key(recipient.as_str())) {
            self.writes.push((place(scope, recipient.as_str()), encrypt(recipient, &key.to_file())?));
        }
        let current: BTreeSet<_> = recipients.iter().map(Recipient::as_str).collect();
        let gone: Vec<_> = scope.wraps.keys().filter(|name| !current.contains(name.as_str())).collect();
        if !gone.is_empty() {
            remark!(
                "warning: {} left {}, and can still find its key in Git's history: run `trimtab secret rotate`",
                counted(gone.len(), "recipient"),
                scope.folder
            );
        }
        let files: Vec<_> = gone.into_iter().flat_map(|name| self.wraps_of(scope, name)).collect();
        self.removals.extend(files.into_iter().chain(scope.stale_wraps.clone()));
        Ok(())
    }

    pub fn set(
        &mut self,
        name: &str,
        conditions: &[(String, String)],
        value: &Concealed<String>,
        me: &Identity,
    ) -> Result<()> {
        let mut selector = Match::default();
        for (label, value) in conditions.iter().collect::<BTreeSet<_>>() {
            selector.0.entry(label.clone()).or_default().push(value.clone());
        }
        let scope = match self.fleet.vault().scopes.iter().find(|scope| scope.selector == selector) {
            Some(scope) => {
                // Setting a value needs only the scope's public key.
                unlock(scope, me).ok().map_or(Ok(()), |key| self.share(scope, &key))?;
                scope.clone()
            }
            None => {
                let key = Identity::generate();
                let folder = self.folder_for(&selector);
                let scope = Scope {
                    folder,
                    selector,
                    recipient: key.recipient(),
                    values: Default::default(),
                    wraps: Default::default(),
                    stale_wraps: Vec::new(),
                };
                self.writes.push((scope.file(), scope_text(&scope.selector, &scope.recipient)));
                self.share(&scope, &key)?;
                scope
            }
        };
        if !self.fleet.devices().any(|device| scope.covers(device) && device.recipient.is_some()) {
            remark!(
                "warning: no device of this scope has a `recipient` yet: once one has, run `trimtab secret rekey`"
            );
        }
        self.writes.push((scope.value_file(name), encrypt(&scope.recipient, value)?));
        Ok(())
    }

    fn folder_for(&self, selector: &Match) -> String {
        let words: Vec<_> =
            selector.0.iter().map(|(label, values)| format!("{label}-{}", values.join("-"))).collect();
        let readable = Some(if words.is_empty() { "all".into() } else { words.join(".") })
            .filter(|name| is_plain_name(name));
        let is_free = |folder: &String| {
            !self.fleet.vault().scopes.iter().any(|scope| scope.folder.eq_ignore_ascii_case(folder))
        };
        readable
            .map(|name| format!("secrets/{name}"))
            .filter(is_free)
            .unwrap_or_else(|| format!("secrets/{}", Digest::of_value(&selector.0).short()))
    }

    pub fn rekey(&mut self, me: &Identity) -> Result<()> {
        self.fleet.vault().scopes.iter().try_for_each(|scope| self.share(scope, &unlock(scope, me)?))
    }

    pub fn rotate(&mut self, repo: &Repo, me: &Identity) -> Result<()> {
        let uncommitted =
            repo.git.run(["status", "--porcelain", "--untracked-files=all", "--", "secrets"])?;
        ensure!(
            uncommitted.is_empty(),
            "this rewrites every secret, and secrets/ has changes that Git could not restore if it were cut off: commit them first"
        );
        for scope in &self.fleet.vault().scopes {
            let (old, new) = (unlock(scope, me)?, Identity::generate());
            for (name, ciphertext) in &scope.values {
                let path = scope.value_file(name);
                let value = old
                    .decrypt(ciphertext.bytes())
                    .with_context(|| format!("{path} does not decrypt: set it again, or delete it"))?;
                self.writes.push((path, encrypt(&new.recipient(), &value)?));
            }
            let mut rotated =
                Scope { recipient: new.recipient(), wraps: Default::default(), ..scope.clone() };
            rotated
                .stale_wraps
                .extend(scope.wraps.keys().flat_map(|recipient| self.wraps_of(scope, recipient)));
            self.writes.push((scope.file(), scope_text(&scope.selector, &rotated.recipient)));
            self.share(&rotated, &new)?;
        }
        remark!(
            "Whoever had an old key knows the values so far: replace those at their source, and set them again."
        );
        Ok(())
    }

    pub fn list(&self) {
        for scope in &self.fleet.vault().scopes {
            let covered: Vec<_> = self.fleet.devices().filter(|device| scope.covers(device)).collect();
            let readers = covered
                .iter()
                .filter(|device| {
                    device.recipient.as_ref().is_some_and(|key| scope.wraps.contains_key(key.as_str()))
                })
                .count();
            let conditions: Vec<_> = scope
                .selector
                .0
                .iter()
                .map(|(label, values)| format!("{label}={}", values.join("|")))
                .collect();
            let conditions = if conditions.is_empty() { "every device".into() } else { conditions.join(" ") };
            scope.values.keys().for_each(|name| {
                say!(
                    "{name:24}  {conditions:24}  readable by {readers} of {}",
                    counted(covered.len(), "device")
                )
            });
        }
    }

    pub fn write(mut self, repo: &Repo) -> Result<()> {
        if self.operators != self.fleet.vault().operators.iter().cloned().collect() {
            let lines: String =
                self.operators.iter().map(|recipient| format!("  \"{recipient}\",\n")).collect();
            self.writes.push((
                OPERATORS_FILE.into(),
                format!("# The people who can read every secret.\nrecipients = [\n{lines}]\n"),
            ));
        }
        // What Git ignores is missing from the fleet as we read it, so its key would be made again and lost.
        let paths: String = self.writes.iter().take(100).map(|(path, _)| format!("{path}\n")).collect();
        if repo.git.is_in_repo()
            && let Some(ignored) =
                answer(&mut repo.git.command(["check-ignore", "--stdin"]), paths.as_bytes())?
        {
            bail!(
                "Git ignores {}, so devices would never get it: take it out of the ignore rules",
                ignored.lines().next().unwrap_or_default()
            );
        }
        self.writes.iter().try_for_each(|(path, text)| repo.write(path, text))?;
        self.removals.iter().try_for_each(|path| repo.remove(path))?;
        match self.writes.len() + self.removals.len() {
            0 => say!("Nothing to change."),
            count => say!("Changed {} in secrets/. Commit and push them.", counted(count, "file")),
        }
        Ok(())
    }
}
