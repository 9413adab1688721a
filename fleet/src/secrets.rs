//! `secrets/`: values encrypted with age to a key per scope.
//!
//! ```text
//! secrets/operators.toml             recipients = ["age1…"]
//! secrets/SCOPE/scope.toml           which devices, and the scope key's public half
//! secrets/SCOPE/NAME.age             one value, encrypted to the scope key
//! secrets/SCOPE/keys/RECIPIENT.KEY.age   the scope key, encrypted to one device or operator
//! secrets/SCOPE/keys/A/B/C/RECIPIENT.KEY.age   the same, in a sharded repo
//! ```

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
pub use trimtab_protocol::secrets::{Concealed, Identity, Recipient};

pub use crate::keyring::{Keyring, is_name};
use crate::{
    Digest, Place, Problem, Problems, Tree, document,
    inventory::Device,
    keyring::Entry,
    matching::Match,
    tree::{Content, is_aside},
};

pub const OPERATORS_FILE: &str = "secrets/operators.toml";

/// `A/B/C`, the folder below `keys/` in a sharded repo: the three characters after `age1`.
pub fn key_folder(recipient: &str) -> String {
    let characters = recipient.strip_prefix("age1").unwrap_or(recipient).chars().take(3);
    characters.map(String::from).collect::<Vec<_>>().join("/")
}

#[derive(Clone, Debug, Default)]
pub struct Vault {
    pub operators: Vec<Recipient>,
    pub scopes: Vec<Scope>,
}

#[derive(Clone, Debug)]
pub struct Scope {
    /// `secrets/SCOPE`
    pub folder: String,
    pub selector: Match,
    pub recipient: Recipient,
    /// Ciphertexts by the secret's name.
    pub values: BTreeMap<String, Content>,
    /// The wrapped scope key, by the recipient who can unwrap it.
    pub wraps: BTreeMap<String, Content>,
    /// Files that wrap an earlier scope key, as a merge across a rotation leaves them, or that lie where no device looks.
    pub stale_wraps: Vec<String>,
}

impl Scope {
    pub fn file(&self) -> String {
        format!("{}/scope.toml", self.folder)
    }

    pub fn value_file(&self, name: &str) -> String {
        format!("{}/{name}.age", self.folder)
    }

    pub fn wrap_file(&self, recipient: &str) -> String {
        format!("{}/keys/{recipient}.{}.age", self.folder, self.key_id())
    }

    pub fn sharded_wrap_file(&self, recipient: &str) -> String {
        format!("{}/keys/{}/{recipient}.{}.age", self.folder, key_folder(recipient), self.key_id())
    }

    /// Both places where the key for `recipient` may be.
    pub fn wrap_files(&self, recipient: &str) -> [String; 2] {
        [self.wrap_file(recipient), self.sharded_wrap_file(recipient)]
    }

    fn key_id(&self) -> String {
        Digest::of(self.recipient.as_str().as_bytes()).short()
    }

    /// Files `name`, which is a path inside the scope without its `.age`. False if no such file belongs there.
    fn insert(&mut self, name: &str, content: &Content) -> bool {
        match name
            .strip_prefix("keys/")
            .map(|wrap| wrap.rsplit_once('.').filter(|(_, key)| *key == self.key_id()))
        {
            Some(Some((recipient, _))) if !recipient.contains('/') => {
                self.wraps.entry(recipient.into()).or_insert_with(|| content.clone());
            }
            Some(Some((path, _)))
                if path
                    .rsplit_once('/')
                    .is_some_and(|(folder, recipient)| folder == key_folder(recipient)) =>
            {
                self.wraps.insert(path.rsplit('/').next().unwrap_or(path).into(), content.clone());
            }
            Some(_) => self.stale_wraps.push(format!("{}/{name}.age", self.folder)),
            None if is_name(name) => drop(self.values.insert(name.into(), content.clone())),
            None => return false,
        }
        true
    }

    pub fn covers(&self, device: &Device) -> bool {
        !device.retired && self.selector.selects(&device.labels)
    }

    /// The scope key, if it is wrapped for `identity`.
    pub fn unlock(&self, identity: &Identity) -> Option<Identity> {
        let key = identity.decrypt(self.wraps.get(identity.recipient().as_str())?.bytes())?;
        Identity::parse(key.expose())
    }
}

impl Vault {
    pub(crate) fn read(tree: &Tree, problems: &mut Problems) -> Self {
        let (mut listed, mut scopes) = (Vec::new(), BTreeMap::new());
        let files = || tree.under("secrets").filter(|(path, ..)| !is_aside(path));
        for (path, inside, file) in files() {
            match inside.split_once('/') {
                None if path == OPERATORS_FILE => {
                    listed = problems.keep(operators(file.bytes())).unwrap_or_default()
                }
                Some((folder, "scope.toml")) => scopes
                    .extend(problems.keep(scope(path, folder, file.bytes())).map(|scope| (folder, scope))),
                _ => {}
            }
        }
        for (path, inside, file) in
            files().filter(|(path, ..)| *path != OPERATORS_FILE && !path.ends_with("/scope.toml"))
        {
            let (folder, name) = inside.split_once('/').unwrap_or_default();
            let scope = scopes.get_mut(folder);
            let encrypted = [&b"-----BEGIN AGE"[..], b"age-encryption.org/"]
                .iter()
                .any(|start| file.bytes().starts_with(start));
            if !scope
                .zip(name.strip_suffix(".age").filter(|_| encrypted))
                .is_some_and(|(scope, name)| scope.insert(name, &file.content))
            {
                problems.push(Place::file(path).problem(
                    "this is not an encrypted file of a valid scope: remove it, and use `trimtab secret set`",
                ));
            }
        }
        Self { operators: listed, scopes: scopes.into_values().collect() }
    }

    /// What a device needs of `secrets/`: its own scopes, and one file for each other name, which must stay defined.
    pub(crate) fn files_for(&self, device: &Device) -> Vec<String> {
        let (own, others): (Vec<_>, Vec<_>) = self.scopes.iter().partition(|scope| scope.covers(device));
        let (mut files, mut names) = (Vec::new(), BTreeSet::new());
        for scope in own {
            names.extend(scope.values.keys());
            files.push(scope.file());
            files.extend(scope.values.keys().map(|name| scope.value_file(name)));
            files.extend(device.recipient.iter().flat_map(|recipient| scope.wrap_files(recipient.as_str())));
        }
        for scope in others {
            for name in scope.values.keys().filter(|name| names.insert(name)) {
                files.extend([scope.file(), scope.value_file(name)]);
            }
        }
        files
    }

    /// Where several scopes of a device have one name, the scope that matches on most labels wins.
    pub(crate) fn keyring(&self, device: &Device, identity: Option<&Identity>) -> Result<Keyring, Problem> {
        let mut entries = BTreeMap::new();
        for name in self.scopes.iter().flat_map(|scope| scope.values.keys()) {
            let reason = format!(
                "no scope of secret {name} covers this device: run `trimtab secret set {name}` with a --match that does"
            );
            entries.insert(name.clone(), Entry { ciphertext: None, value: Err(reason), granted: false });
        }
        let mut scopes: Vec<_> = self.scopes.iter().filter(|scope| scope.covers(device)).collect();
        scopes.sort_by_key(|scope| std::cmp::Reverse(scope.selector.0.len()));
        let mut winners = BTreeMap::<&str, &Scope>::new();
        for scope in scopes {
            let grant = grant(scope, device, identity);
            let key = identity.filter(|_| grant.is_ok()).and_then(|identity| scope.unlock(identity));
            for (name, ciphertext) in &scope.values {
                let winner = *winners.entry(name).or_insert(scope);
                if winner.folder == scope.folder {
                    let value = grant.clone().and_then(|()| {
                        let value = key.as_ref().and_then(|key| key.decrypt(ciphertext.bytes()));
                        value.ok_or_else(|| "it does not decrypt with its scope's key: set it again".into())
                    });
                    let value = value.map_err(|cause| format!("secret {name} cannot be read, as {cause}"));
                    entries.insert(
                        name.clone(),
                        Entry { ciphertext: Some(ciphertext.digest()), value, granted: grant.is_ok() },
                    );
                } else if winner.selector.0.len() == scope.selector.0.len() {
                    let other = &winner.folder;
                    return Err(Place::file(&scope.value_file(name)).problem(format!(
                        "secret {name} is also in {other}, and both scopes cover one device: delete one, or set it with both labels"
                    )));
                }
            }
        }
        Ok(Keyring::new(entries))
    }

    /// For each scope, whether its key is wrapped for the device. `None` if that has no recipient.
    pub(crate) fn grants(&self, device: &Device) -> Option<Vec<bool>> {
        let recipient = device.recipient.as_ref()?.as_str();
        Some(self.scopes.iter().map(|scope| scope.wraps.contains_key(recipient)).collect())
    }
}

fn grant(scope: &Scope, device: &Device, identity: Option<&Identity>) -> Result<(), String> {
    const FIX: &str = "put the line from `trimtab-agent identity` there, and run `trimtab secret rekey`";
    match &device.recipient {
        None => Err(format!("the inventory has no `recipient` for this device: {FIX}")),
        Some(listed) if identity.is_some_and(|own| own.recipient() != *listed) => {
            Err(format!("the inventory's `recipient` is not this device's: {FIX}"))
        }
        Some(listed) if !scope.wraps.contains_key(listed.as_str()) => {
            Err("its key is not wrapped for this device: run `trimtab secret rekey`".into())
        }
        Some(_) => Ok(()),
    }
}

fn operators(bytes: &[u8]) -> Result<Vec<Recipient>, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Keys {
        recipients: Vec<Recipient>,
    }
    Ok(document::parse(OPERATORS_FILE, bytes)?.decode::<Keys>("operators.toml")?.recipients)
}

fn scope(path: &str, folder: &str, bytes: &[u8]) -> Result<Scope, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Keys {
        recipient: Recipient,
    }
    let mut document = document::parse(path, bytes)?;
    let selector = Match::take_from(&mut document)?;
    let Keys { recipient } = document.decode_rest("scope.toml", &["match"])?;
    Ok(Scope {
        folder: format!("secrets/{folder}"),
        selector,
        recipient,
        values: BTreeMap::new(),
        wraps: BTreeMap::new(),
        stale_wraps: Vec::new(),
    })
}

/// Whether a file has a PEM or OpenSSH private key, or an age identity.
pub fn holds_private_key(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    // A page that only names the markers has no run of key material after them.
    let has_material = |rest: &str| {
        let start: String = rest.chars().take(300).collect();
        start.split(|c: char| !c.is_ascii_alphanumeric() && c != '+' && c != '/').any(|run| run.len() >= 40)
    };
    ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "AGE-SECRET-KEY-1"]
        .iter()
        .any(|marker| text.split(marker).skip(1).any(has_material))
}
