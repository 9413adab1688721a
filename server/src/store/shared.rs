//! The small values that all servers of a database have in common, each under a name.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use trimtab_fleet::{rollout::Verdicts, trust::Floor};
use trimtab_protocol::Digest;

use super::{
    Result,
    connection::{Connection, Transaction},
};
use crate::clock::DAY;

const ADVISER: &str = "adviser";
const VERDICTS: &str = "verdicts";

/// What the adviser must remember over a restart, and what other servers show of it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AdviserUsage {
    /// When each was sent.
    pub requests: Vec<i64>,
    pub problem: Option<String>,
}

fn floor_name(fleet: Digest, branch: &str) -> String {
    format!("floor {fleet} {branch}")
}

impl Connection {
    fn shared<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        self.sql.body("SELECT body FROM shared WHERE name = $1", &cells![name])
    }

    pub fn secret(&mut self, name: &str) -> Result<Option<String>> {
        self.shared(name)
    }

    pub fn trust_floor(&mut self, fleet: Digest, branch: &str) -> Result<Option<Floor>> {
        self.shared(&floor_name(fleet, branch))
    }

    pub fn verdicts(&mut self) -> Result<Verdicts> {
        Ok(self.shared(VERDICTS)?.unwrap_or_default())
    }

    /// With the requests of the last 24 h.
    pub fn adviser_usage(&mut self, now: i64) -> Result<AdviserUsage> {
        let mut usage: AdviserUsage = self.shared(ADVISER)?.unwrap_or_default();
        usage.requests.retain(|time| now < time + DAY);
        Ok(usage)
    }
}

impl Transaction<'_> {
    fn share(&mut self, name: &str, value: &impl Serialize) -> Result<()> {
        self.sql.put("shared", "name", name, value)
    }

    pub fn set_secret(&mut self, name: &str, secret: &str) -> Result<()> {
        self.share(name, &secret)
    }

    pub fn set_trust_floor(&mut self, fleet: Digest, branch: &str, floor: &Floor) -> Result<()> {
        self.share(&floor_name(fleet, branch), floor)
    }

    pub fn set_verdicts(&mut self, verdicts: &Verdicts) -> Result<()> {
        self.share(VERDICTS, verdicts)
    }

    pub fn set_adviser_usage(&mut self, usage: &AdviserUsage) -> Result<()> {
        self.share(ADVISER, usage)
    }
}
