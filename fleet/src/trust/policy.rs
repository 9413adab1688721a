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
const KEYS: [&str; 9] = [
    "format",
    "nonce",
    "previous",
    "threshold",
    "admins",
    "signers",
    "releases_only",
    "signatures",
    "signatures_after",
];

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
    /// How many different signers must have signed a commit. At least 1.
    pub signatures: u32,
    /// In a policy that raises `signatures`: the branches' tips at that time. They and their ancestors keep the old number.
    pub signatures_after: Vec<String>,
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
    signatures: Option<u32>,
    #[serde(default)]
    signatures_after: Vec<String>,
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
        let Keys { nonce, previous, threshold, admins, signers, releases_only, signatures, signatures_after } =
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
            signatures: signatures.unwrap_or(1).max(1),
            signatures_after,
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
        let most = Self::read(number, bytes)?.signers.len().min(limits::SIGNATURES as usize);
        if let Some(count) = keys.signatures.filter(|count| !(1..=most).contains(&(*count as usize))) {
            return Err(document.place_of("signatures").problem(format!(
                "signatures is {count}, and with these signers it must be from 1 to {most}: set it with `trimtab trust signatures`"
            )));
        }
        let is_hash = |text: &String| text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !keys.signatures_after.iter().all(is_hash) {
            let message =
                "signatures_after must list whole commit hashes: let `trimtab trust signatures` write it";
            return Err(document.place_of("signatures_after").problem(message));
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
        // Left out where they say nothing, since the tool of 0.1.0 refuses a key that it does not know.
        if self.signatures > 1 {
            text += &format!("signatures = {}\n", self.signatures);
        }
        if !self.signatures_after.is_empty() {
            let commits =
                self.signatures_after.iter().map(|commit| format!("  {},\n", quoted(commit.clone())));
            text += &format!("signatures_after = [\n{}]\n", commits.collect::<String>());
        }
        let (threshold, releases_only) = (self.threshold, self.releases_only);
        let (admins, signers) = (list(&self.admins), list(&self.signers));
        text + &format!(
            "threshold = {threshold}\nreleases_only = {releases_only}\nadmins = [\n{admins}]\nsigners = [\n{signers}]\n"
        )
    }
}
