//! The server's secrets. Each comes from the environment, or else is made at the first start and kept in a file.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use aws_lc_rs::{constant_time::verify_slices_are_equal, hmac};
use trimtab_fleet::Digest;
use trimtab_git::record;

pub struct Tokens {
    pub operator: String,
    pub reader: String,
    pub join: String,
    pub hook: String,
    /// Goes into every cookie, so that none can be found by guessing a token.
    pub cookie: String,
    /// The operator's token was made just now, and nobody knows it yet.
    pub is_new: bool,
}

impl Tokens {
    pub fn load(data: &Path) -> Result<Self> {
        let (operator, is_new) = load(data, "token", "TRIMTAB_TOKEN")?;
        let other = |file, variable| -> Result<String> {
            let (token, _) = load(data, file, variable)?;
            ensure!(token != operator, "{variable} is the operator's token too: give each its own");
            Ok(token)
        };
        Ok(Self {
            reader: other("read-token", "TRIMTAB_READ_TOKEN")?,
            join: other("join-token", "TRIMTAB_JOIN_TOKEN")?,
            hook: other("hook-secret", "TRIMTAB_HOOK_SECRET")?,
            cookie: other("cookie-key", "TRIMTAB_COOKIE_KEY")?,
            operator,
            is_new,
        })
    }
}

fn load(data: &Path, name: &str, variable: &str) -> Result<(String, bool)> {
    let file = data.join(name);
    let (token, is_new) = match (std::env::var(variable), fs::read_to_string(&file)) {
        (Ok(token), _) => (token, false),
        (Err(_), Err(error)) if error.kind() == io::ErrorKind::NotFound => {
            let mut bytes = [0; 20];
            aws_lc_rs::rand::fill(&mut bytes)?;
            let token = hex::encode(bytes);
            record::write_bytes(&file, format!("{token}\n").as_bytes())
                .with_context(|| format!("cannot write {}", file.display()))?;
            (token, true)
        }
        (Err(_), stored) => (stored.with_context(|| format!("cannot read {}", file.display()))?, false),
    };
    let token = token.trim_start_matches('\u{feff}').trim();
    ensure!(
        !token.is_empty(),
        "the {name} is empty: set {variable} to a long random word, or unset it and delete {}",
        file.display()
    );
    Ok((token.into(), is_new))
}

/// The time that it takes tells nothing about either.
pub fn is_same(one: impl AsRef<[u8]>, other: impl AsRef<[u8]>) -> bool {
    verify_slices_are_equal(Digest::of(one.as_ref()).as_bytes(), Digest::of(other.as_ref()).as_bytes())
        .is_ok()
}

pub fn mac(key: impl AsRef<[u8]>, message: impl AsRef<[u8]>) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_ref()), message.as_ref())
}
