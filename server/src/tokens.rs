//! The server's secrets. Each comes from the environment, or else is made at the first start and kept in a file.
//! Servers that share a database keep them there too, and that copy counts.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use trimtab_fleet::Digest;
use trimtab_git::record;

use crate::database::Database;

pub struct Tokens {
    pub operator: String,
    pub reader: String,
    pub join: String,
    pub hook: String,
    /// Goes into every cookie, so that none can be found by guessing a token.
    pub cookie: String,
    /// A server that is alone lets it die with the process.
    pub nonce_key: String,
    /// The operator's token was made just now, and nobody knows it yet.
    pub is_new: bool,
}

impl Tokens {
    /// Call it in a transaction.
    pub fn load(data: &Path, database: &mut Database) -> Result<Self> {
        let nonce_key = agreed(database, "nonce-key", None)?.0;
        let (operator, is_new) = load(data, database, "token", "TRIMTAB_TOKEN")?;
        let mut other = |file, variable| -> Result<String> {
            let (token, _) = load(data, database, file, variable)?;
            ensure!(token != operator, "{variable} is the operator's token too: give each its own");
            Ok(token)
        };
        Ok(Self {
            reader: other("read-token", "TRIMTAB_READ_TOKEN")?,
            join: other("join-token", "TRIMTAB_JOIN_TOKEN")?,
            hook: other("hook-secret", "TRIMTAB_HOOK_SECRET")?,
            cookie: other("cookie-key", "TRIMTAB_COOKIE_KEY")?,
            nonce_key,
            operator,
            is_new,
        })
    }
}

/// The database's, or else `own`, or else a new one. Says whether it is new.
fn agreed(database: &mut Database, name: &str, own: Option<String>) -> Result<(String, bool)> {
    if let Some(token) = database.shared(name)? {
        return Ok((token, false));
    }
    let (mut bytes, is_new) = ([0; 20], own.is_none());
    aws_lc_rs::rand::fill(&mut bytes)?;
    let token = own.unwrap_or_else(|| hex::encode(bytes));
    if database.is_shared() {
        database.share(name, &token)?;
    }
    Ok((token, is_new))
}

fn load(data: &Path, database: &mut Database, name: &str, variable: &str) -> Result<(String, bool)> {
    let file = data.join(name);
    let checked = |text: String| {
        let token = text.trim_start_matches('\u{feff}').trim();
        ensure!(
            !token.is_empty(),
            "the {name} is empty: set {variable} to a long random word, or unset it and delete {}",
            file.display()
        );
        Ok(token.to_owned())
    };
    let own = match (std::env::var(variable), fs::read_to_string(&file)) {
        (Ok(token), _) => return Ok((checked(token)?, false)),
        (_, Err(error)) if error.kind() == io::ErrorKind::NotFound => None,
        (_, stored) => Some(checked(stored.with_context(|| format!("cannot read {}", file.display()))?)?),
    };
    let (token, is_new) = agreed(database, name, own.clone())?;
    if own.as_ref() != Some(&token) {
        record::write_bytes(&file, format!("{token}\n").as_bytes())
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok((token, is_new))
}

/// The time that it takes tells nothing about either.
pub fn is_same(one: impl AsRef<[u8]>, other: impl AsRef<[u8]>) -> bool {
    verify_slices_are_equal(Digest::of(one.as_ref()).as_bytes(), Digest::of(other.as_ref()).as_bytes())
        .is_ok()
}

pub fn mac(key: impl AsRef<[u8]>, message: impl AsRef<[u8]>) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()), message.as_ref())
}
