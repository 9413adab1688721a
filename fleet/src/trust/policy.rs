//! `trust/N.toml`: one link of the chain.

use serde::Deserialize;

use super::Key;
use crate::{
    Digest, Place, Problem,
    document::{self, Node},
    limits,
};

/// Admins sign policies in this namespace, so that no commit signature can pass for an approval.
pub const POLICY_NAMESPACE: &str = "trimtab-policy";
const FORMAT: u32 = 1;
const KEYS: [&str; 7] = ["format", "nonce", "previous", "threshold", "admins", "signers", "releases_only"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    pub number: u32,
    /// Makes the fleet ID unique. Only in policy 1.
    pub nonce: Option<String>,
    /// The hash of the policy before.
    pub previous: Option<Digest>,
    pub threshold: u32,
    /// Distinct keys.
    pub admins: Vec<Key>,
    pub signers: Vec<Key>,
    pub releases_only: bool,
}

#[derive(Deserialize)]
struct Keys {
    nonce: Option<String>,
    previous: Option<Digest>,
    threshold: u32,
    admins: Vec<String>,
    signers: Vec<String>,
    #[serde(default)]
    releases_only: bool,
}

impl Policy {
    pub fn path(number: u32) -> String {
        format!("trust/{number}.toml")
    }

    /// One file for each admin, so that approvals from different machines merge without conflict.
    pub fn signature_path(number: u32, admin: &Key) -> String {
        format!("trust/{number}.{}.sig", admin.file_name())
    }

    /// Reads as a device does. It passes over settings and key types that it does not know: a
    /// policy is never edited, so refusing one would cut an old agent off from its own upgrade.
    pub fn read(number: u32, bytes: &[u8]) -> Result<Self, Problem> {
        let document = Self::document(number, bytes)?;
        let Keys { nonce, previous, threshold, admins, signers, releases_only } =
            document.decode("the policy")?;
        if threshold == 0 {
            return Err(document
                .place_of("threshold")
                .problem("threshold is 0, which would let anyone in: make it 1 or more"));
        }
        let distinct = |lines: Vec<String>| {
            lines.iter().filter_map(|line| line.parse().ok()).fold(Vec::<Key>::new(), |mut keys, key| {
                if !keys.contains(&key) {
                    keys.push(key);
                }
                keys
            })
        };
        Ok(Self {
            number,
            nonce,
            previous,
            threshold,
            admins: distinct(admins),
            signers: distinct(signers),
            releases_only,
        })
    }

    /// Refuses what a device would pass over, for `trimtab check`.
    pub fn check_strictly(number: u32, bytes: &[u8]) -> Result<(), Problem> {
        let document = Self::document(number, bytes)?;
        document.only_keys(&KEYS)?;
        let keys: Keys = document.decode("the policy")?;
        for (name, lines) in [("admins", &keys.admins), ("signers", &keys.signers)] {
            let at = document.place_of(name);
            if lines.is_empty() {
                return Err(at.problem(format!("{name} is empty, which would lock the fleet: list a key")));
            }
            for line in lines {
                line.parse::<Key>()
                    .map_err(String::from)
                    .and_then(|key| key.check_usable())
                    .map_err(|message| at.problem(message))?;
            }
        }
        Ok(())
    }

    fn document(number: u32, bytes: &[u8]) -> Result<Node, Problem> {
        let path = Self::path(number);
        if bytes.len() > limits::POLICY_BYTES {
            return Err(Place::file(&path).problem(format!(
                "this policy is over {} KiB: list fewer keys",
                limits::POLICY_BYTES >> 10
            )));
        }
        document::parse(&path, bytes)
    }

    pub fn to_toml(&self) -> String {
        let quoted = |text: String| toml::Value::String(text).to_string();
        let list = |keys: &[Key]| {
            keys.iter().map(|key| format!("  {},\n", quoted(key.to_string()))).collect::<String>()
        };
        let mut text = format!(
            "# Devices pin this file by its hash. Never edit it: `trimtab trust` writes the next one.\nformat = {FORMAT}\n"
        );
        text.extend(self.nonce.iter().map(|nonce| format!("nonce = {}\n", quoted(nonce.clone()))));
        text.extend(self.previous.iter().map(|previous| format!("previous = \"{previous}\"\n")));
        let (threshold, releases_only) = (self.threshold, self.releases_only);
        let (admins, signers) = (list(&self.admins), list(&self.signers));
        text + &format!(
            "threshold = {threshold}\nreleases_only = {releases_only}\nadmins = [\n{admins}]\nsigners = [\n{signers}]\n"
        )
    }
}
