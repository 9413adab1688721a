//! The server's secrets. Each comes from the environment, or else is made at the first start and kept in a file.
//! Servers that share a database keep them there too, and that copy counts.

use std::{env, fs, io, path::Path};

use anyhow::{Context, Result, bail, ensure};
use trimtab_sys::record;

use super::random::random_secret;
use crate::store::Transaction;

pub struct Tokens {
    pub operator: String,
    pub reader: String,
    pub join: String,
    pub hook: String,
    /// The key for what the server seals, such as the value that its forms carry.
    pub cookie: String,
    /// A server that is alone lets it die with the process.
    pub nonce_key: String,
    /// The operator's token was made just now, and nobody knows it yet.
    pub is_new: bool,
}

impl Tokens {
    pub fn load(data: &Path, transaction: &mut Transaction) -> Result<Self> {
        let nonce_key = agreed(transaction, "nonce-key", None)?.0;
        let (operator, is_new) = load(data, transaction, "token", "TRIMTAB_TOKEN")?;
        let mut other = |file, variable| -> Result<String> {
            let (token, _) = load(data, transaction, file, variable)?;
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
fn agreed(transaction: &mut Transaction, name: &str, own: Option<String>) -> Result<(String, bool)> {
    if let Some(token) = transaction.secret(name)? {
        return Ok((token, false));
    }
    let is_new = own.is_none();
    let token = own.map_or_else(random_secret, Ok)?;
    if transaction.is_shared() {
        transaction.set_secret(name, &token)?;
    }
    Ok((token, is_new))
}

fn load(data: &Path, transaction: &mut Transaction, name: &str, variable: &str) -> Result<(String, bool)> {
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
    let own = match (env::var(variable), fs::read_to_string(&file)) {
        (Ok(token), _) => return Ok((checked(token)?, false)),
        (Err(env::VarError::NotUnicode(_)), _) => {
            bail!("{variable} is not UTF-8: set it to a long random word")
        }
        (_, Err(error)) if error.kind() == io::ErrorKind::NotFound => None,
        (_, stored) => Some(checked(stored.with_context(|| format!("cannot read {}", file.display()))?)?),
    };
    let (token, is_new) = agreed(transaction, name, own.clone())?;
    if own.as_ref() != Some(&token) {
        record::write_bytes(&file, format!("{token}\n").as_bytes())
            .with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok((token, is_new))
}
