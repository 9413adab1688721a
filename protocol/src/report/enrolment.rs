//! How a device that the inventory does not know asks to join.

use aws_lc_rs::hmac;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::DeviceKey;
use crate::{Digest, secrets::Recipient};

pub const ENROLMENT_PATH: &str = "/api/v1/enrolments";
/// Carries [`join_proof`].
pub const JOIN_HEADER: &str = "trimtab-join";

/// Signed with `key`, which shows that the device has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Enrolment {
    pub fleet: Digest,
    pub device: String,
    pub key: DeviceKey,
    pub recipient: Recipient,
    #[serde(flatten)]
    pub facts: Facts,
}

/// Shows that the sender has the join token, which never travels.
pub fn join_proof(token: &str, body: &[u8]) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, token.trim().as_bytes()), body).as_ref().into()
}

/// What kind of machine it is. Each may be empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Facts {
    pub arch: Fact,
    pub os: Fact,
    pub model: Fact,
}

impl Facts {
    /// Those that are known, by name.
    pub fn known(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = [("arch", &self.arch), ("os", &self.os), ("model", &self.model)];
        all.into_iter().map(|(name, fact)| (name, fact.0.as_str())).filter(|(_, value)| !value.is_empty())
    }
}

/// A device's own words become a label, which templates put into files and commands. So whatever
/// is made into a fact keeps only letters, digits, spaces and `._-`, and starts with a letter or digit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "String")]
pub struct Fact(String);

impl From<String> for Fact {
    fn from(text: String) -> Self {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c));
        let words =
            words.map(|word| word.trim_start_matches(['.', '_', '-'])).filter(|word| !word.is_empty());
        let mut text = words.take(32).collect::<Vec<_>>().join(" ");
        text.truncate(64);
        Self(text.trim_end().into())
    }
}

/// What provisioning asks a server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inquiry {
    pub fleet: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Introduction {
    /// Unix seconds.
    pub time: i64,
    pub mirror: bool,
    /// The newest that it has verified, or 0.
    pub policy: u32,
}
