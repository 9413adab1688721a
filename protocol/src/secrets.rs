//! age keys, and the wrapper that keeps a secret out of messages and logs.

// age prefers its post-quantum keys, whose recipients and headers are some 2 KB each. That would
// multiply the size of an inventory that devices fetch over mobile data.
#![allow(deprecated)]

use std::fmt;

use age::{secrecy::ExposeSecret, x25519};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A value that cannot be printed or serialised by accident.
#[derive(Clone, PartialEq, Eq)]
pub struct Concealed<T>(T);

impl<T> Concealed<T> {
    pub fn new(value: T) -> Self {
        Self(value)
    }

    pub fn expose(&self) -> &T {
        &self.0
    }
}

impl<T> fmt::Debug for Concealed<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("<concealed>")
    }
}

/// A public key: `age1…`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Recipient(String);

impl Recipient {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// ASCII-armoured, so that Git and editors treat it as text.
    pub fn encrypt(&self, plaintext: &Concealed<String>) -> Result<String, String> {
        let key: x25519::Recipient = self.0.parse()?;
        age::encrypt_and_armor(&key, plaintext.expose().as_bytes()).map_err(|error| error.to_string())
    }
}

impl TryFrom<String> for Recipient {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = text.trim().parse::<x25519::Recipient>();
        key.map(|key| Self(key.to_string()))
            .map_err(|_| "is not an age public key: copy the whole `age1…` value")
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A private key.
#[derive(Clone)]
pub struct Identity(x25519::Identity);

impl Identity {
    pub fn generate() -> Self {
        Self(x25519::Identity::generate())
    }

    /// Reads a key file as `age-keygen` writes it.
    pub fn parse(file: &str) -> Option<Self> {
        file.lines().find_map(|line| line.trim().parse().ok()).map(Self)
    }

    /// A key file that `age --identity` reads.
    pub fn to_file(&self) -> Concealed<String> {
        Concealed::new(format!("{}\n", self.0.to_string().expose_secret()))
    }

    pub fn recipient(&self) -> Recipient {
        Recipient(self.0.to_public().to_string())
    }

    /// `None` unless it is intact text that was encrypted to this key.
    pub fn decrypt(&self, ciphertext: &[u8]) -> Option<Concealed<String>> {
        String::from_utf8(age::decrypt(&self.0, ciphertext).ok()?).ok().map(Concealed::new)
    }
}
