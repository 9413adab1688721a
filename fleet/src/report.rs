//! What a device sends to the status server, and how it is signed.

use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use ssh_key::{PublicKey, public::Ed25519PublicKey};

use crate::{
    Digest,
    status::{Action, Drift, Status},
};

pub const FORMAT: u32 = 1;
pub const PATH: &str = "/api/v1/reports";
/// Carries the signature over the request's body.
pub const SIGNATURE_HEADER: &str = "trimtab-signature";
pub const LARGEST: usize = 1 << 20;
/// Keeps a device's key from signing anything that could pass for something else.
const CONTEXT: &[u8] = b"trimtab-report\0";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub fleet: Digest,
    /// From the server's last [`Answer`]; empty at first.
    pub nonce: String,
    pub boot: String,
    /// Rises with every report of one agent process.
    pub counter: u64,
    /// The agent's version.
    pub agent: String,
    /// The rendered digest of the state in force.
    pub digest: Option<Digest>,
    /// The longest that the device means to stay silent.
    pub heartbeat_seconds: u32,
    pub status: Status,
    /// What the server has not acknowledged yet, oldest first.
    #[serde(default)]
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Unique for the device, so that an event that is sent twice is stored once.
    pub id: String,
    /// Devices may have no clock, so they say how long ago it was.
    pub age_seconds: u32,
    #[serde(flatten)]
    pub happening: Happening,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Happening {
    Commit {
        commit: String,
    },
    Drift(Drift),
    Action(Action),
    /// From a newer agent.
    #[serde(other)]
    Unknown,
}

/// With status 200 the report counted. With 409 it must be signed again over `nonce`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonce: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// A device's public key, as `key` in the inventory has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct DeviceKey([u8; 32]);

impl DeviceKey {
    pub fn signed(&self, body: &[u8], signature: &str) -> bool {
        let signature = STANDARD.decode(signature).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
        let key = VerifyingKey::from_bytes(&self.0).ok();
        key.zip(signature)
            .is_some_and(|(key, signature)| key.verify_strict(&[CONTEXT, body].concat(), &signature).is_ok())
    }
}

impl TryFrom<String> for DeviceKey {
    type Error = &'static str;

    fn try_from(line: String) -> Result<Self, Self::Error> {
        let key = PublicKey::from_openssh(line.trim()).ok().and_then(|key| key.key_data().ed25519().copied());
        key.map(|key| Self(key.0))
            .ok_or("is not an ssh-ed25519 public key: copy the line that `trimtab-agent identity` prints")
    }
}

impl From<DeviceKey> for String {
    fn from(key: DeviceKey) -> Self {
        PublicKey::new(Ed25519PublicKey(key.0).into(), "")
            .to_openssh()
            .expect("an Ed25519 key always encodes")
    }
}

/// A device's private key.
#[derive(Clone)]
pub struct ReportSigner(SigningKey);

impl ReportSigner {
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    pub fn public(&self) -> DeviceKey {
        DeviceKey(self.0.verifying_key().to_bytes())
    }

    /// The value of [`SIGNATURE_HEADER`] for `body`.
    pub fn sign(&self, body: &[u8]) -> String {
        STANDARD.encode(self.0.sign(&[CONTEXT, body].concat()).to_bytes())
    }
}
