//! A device's Ed25519 key, and what it signs.

use base64::{Engine, engine::general_purpose::STANDARD};
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ssh_key::{HashAlg, PublicKey, public::Ed25519PublicKey};

/// Keeps a device's key from signing anything that could pass for something else.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Report,
    Greeting,
    Heartbeat,
    Enrolment,
    Channel,
    HostKeys,
}

impl Purpose {
    fn before(self, body: &[u8]) -> Vec<u8> {
        let context: &[u8] = match self {
            Self::Report => b"trimtab-report\0",
            Self::Greeting => b"trimtab-greeting\0",
            Self::Heartbeat => b"trimtab-heartbeat\0",
            Self::Enrolment => b"trimtab-enrolment\0",
            Self::Channel => b"trimtab-channel\0",
            Self::HostKeys => b"trimtab-host-keys\0",
        };
        [context, body].concat()
    }
}

/// Bytes as the value of a header.
pub fn to_header(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

/// Empty if it is not what [`to_header`] makes.
pub fn from_header(value: &[u8]) -> Vec<u8> {
    STANDARD.decode(value).unwrap_or_default()
}

/// A device's public key, as `key` in the inventory has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct DeviceKey([u8; 32]);

impl DeviceKey {
    pub fn has_signed(&self, purpose: Purpose, body: &[u8], signature: &[u8]) -> bool {
        let pair = VerifyingKey::from_bytes(&self.0).ok().zip(Signature::from_slice(signature).ok());
        pair.is_some_and(|(key, signature)| key.verify_strict(&purpose.before(body), &signature).is_ok())
    }

    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.openssh().fingerprint(HashAlg::Sha256).to_string()
    }

    fn openssh(&self) -> PublicKey {
        PublicKey::new(Ed25519PublicKey(self.0).into(), "")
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
        key.openssh().to_openssh().expect("an Ed25519 key always encodes")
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

    pub fn sign(&self, purpose: Purpose, body: &[u8]) -> [u8; 64] {
        self.0.sign(&purpose.before(body)).to_bytes()
    }
}
