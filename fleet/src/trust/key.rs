//! A person's SSH public key.

use std::{fmt, str::FromStr};

use ssh_key::{HashAlg, PublicKey, public::KeyData};

use crate::Digest;

const RSA_BITS: std::ops::RangeInclusive<u32> = 2048..=8192;

/// Two keys are equal whatever their comments.
#[derive(Clone, Debug)]
pub struct Key(PublicKey);

impl Key {
    pub(super) fn from_data(data: KeyData) -> Self {
        Self(PublicKey::new(data, ""))
    }

    pub fn data(&self) -> &KeyData {
        self.0.key_data()
    }

    /// As `ssh-keygen -l` prints it.
    pub fn fingerprint(&self) -> String {
        self.0.fingerprint(HashAlg::Sha256).to_string()
    }

    /// A name for this key that can stand in a file name.
    pub fn file_name(&self) -> String {
        Digest::of(self.fingerprint().as_bytes()).short()
    }

    /// Whether this is `other`, or a certificate for it or from it.
    pub fn rests_on(&self, other: &Self) -> bool {
        self == other
            || matches!(self.data(), KeyData::Certificate(own) if [own.public_key(), own.signature_key()].contains(&other.data()))
    }

    /// Refuses a key whose signatures no device would accept.
    pub fn check_usable(&self) -> Result<(), String> {
        match self.data() {
            KeyData::Rsa(key) if !RSA_BITS.contains(&key.key_size()) => Err(format!(
                "this RSA key has {} bits: use one of {} to {}",
                key.key_size(),
                RSA_BITS.start(),
                RSA_BITS.end()
            )),
            KeyData::Ed25519(_)
            | KeyData::Ecdsa(_)
            | KeyData::Rsa(_)
            | KeyData::SkEd25519(_)
            | KeyData::SkEcdsaSha2NistP256(_) => Ok(()),
            other => Err(format!(
                "keys of type {} are not supported: use Ed25519, ECDSA or RSA",
                other.algorithm()
            )),
        }
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.data() == other.data()
    }
}

impl Eq for Key {}

impl FromStr for Key {
    type Err = &'static str;

    fn from_str(line: &str) -> Result<Self, Self::Err> {
        PublicKey::from_openssh(line.trim())
            .map(Self)
            .map_err(|_| "this is not an SSH public key: use the one line of a .pub file")
    }
}

/// The line of a `.pub` file.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.to_openssh().map_err(|_| fmt::Error)?)
    }
}
