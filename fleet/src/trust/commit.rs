//! A Git commit object, split into its signature and what that signature covers.

use super::{Fault, Key, verify};
use crate::Digest;

pub const FLEET_TRAILER: &str = "Trimtab-Fleet";
pub const BRANCH_TRAILER: &str = "Trimtab-Branch";

/// Every field is read from the signed bytes alone.
#[derive(Clone, Debug)]
pub struct Commit {
    pub id: String,
    pub tree: String,
    pub parents: Vec<String>,
    pub message: String,
    /// The committer's time in Unix seconds. Only `trimtab verify` looks at it, as Git does.
    pub time: Option<i64>,
    payload: Vec<u8>,
    signature: Vec<u8>,
}

impl Commit {
    /// `None` if `raw` is not a commit.
    pub fn parse(id: &str, raw: &[u8]) -> Option<Self> {
        #[derive(PartialEq)]
        enum Field {
            Signature,
            /// The signature for another hash function, which Git leaves out of both parts.
            OtherSignature,
            Signed,
        }

        let (mut payload, mut signature) = (Vec::new(), Vec::new());
        let mut lines = raw.split_inclusive(|&byte| byte == b'\n');
        let mut field = Field::Signed;
        for line in lines.by_ref().take_while(|line| *line != b"\n") {
            let value = match line.strip_prefix(b" ") {
                Some(continued) => continued,
                None => {
                    let value =
                        line.strip_prefix(if id.len() == 64 { &b"gpgsig-sha256 "[..] } else { b"gpgsig " });
                    field = match value {
                        Some(_) => Field::Signature,
                        None if line.starts_with(b"gpgsig") => Field::OtherSignature,
                        None => Field::Signed,
                    };
                    value.unwrap_or(line)
                }
            };
            match field {
                Field::Signature => signature.extend(value),
                Field::OtherSignature => {}
                Field::Signed => payload.extend(line),
            }
        }
        let header = String::from_utf8_lossy(&payload).into_owned();
        let message = lines.collect::<Vec<_>>().concat();
        if raw.windows(2).any(|pair| pair == b"\n\n") {
            payload.push(b'\n');
            payload.extend(&message);
        }

        let is_hash =
            |text: &&str| matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let mut fields = header.split('\n');
        let tree = fields.next()?.strip_prefix("tree ").filter(is_hash)?.to_owned();
        let parents =
            fields.map_while(|line| line.strip_prefix("parent ").filter(is_hash)).map(String::from).collect();
        let committer = header.split('\n').find_map(|line| line.strip_prefix("committer "));
        let time = committer.and_then(|line| line.rsplit(' ').nth(1)?.parse().ok());
        let message = String::from_utf8_lossy(&message).into_owned();
        Some(Self { id: id.into(), tree, parents, message, time, payload, signature })
    }

    /// `None` if it is unsigned.
    pub fn signer(&self) -> Option<Result<Key, Fault>> {
        (!self.signature.is_empty()).then(|| verify(&self.signature, "git", &self.payload))
    }

    /// Names the commit by what was signed. Anyone can change a commit's id without breaking its
    /// signature, by wrapping the signature's lines differently; nobody can change this.
    pub fn substance(&self) -> Digest {
        Digest::of(&self.payload)
    }

    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub fn skips_waves(&self) -> bool {
        self.trailer(crate::wave::TRAILER).is_some_and(|value| value.eq_ignore_ascii_case("skip"))
    }

    /// The value of a `Name: value` line in the message's last paragraph.
    pub fn trailer(&self, name: &str) -> Option<&str> {
        let (_, last) = self.message.trim_end().rsplit_once("\n\n")?;
        let mut trailers = last.lines().rev().filter_map(|line| line.split_once(':'));
        trailers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.trim())
    }
}
