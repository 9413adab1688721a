//! The people who use the server, and what they have done.

use std::{collections::BTreeMap, fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each may do all that the one before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Viewer,
    Support,
    Operator,
    Admin,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Viewer, Self::Support, Self::Operator, Self::Admin];

    pub fn as_str(self) -> &'static str {
        ["viewer", "support", "operator", "admin"][self as usize]
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let role = Self::ALL.into_iter().find(|role| role.as_str().eq_ignore_ascii_case(text.trim()));
        role.ok_or("a role is viewer, support, operator or admin")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct NamedOperator {
    pub name: String,
    pub role: Role,
    /// Each label must have one of its values. Empty for the whole fleet.
    #[serde(rename = "match")]
    pub labels: BTreeMap<String, Vec<String>>,
    pub added_by: String,
    /// Unix seconds.
    pub added: i64,
    pub expires: Option<i64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct OperatorList {
    pub operators: Vec<NamedOperator>,
}

/// The only answer that has the token.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NewOperator {
    #[serde(flatten)]
    pub operator: NamedOperator,
    pub token: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuditOutcome {
    Done,
    Refused,
}

impl AuditOutcome {
    pub fn as_str(self) -> &'static str {
        ["done", "refused"][self as usize]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AuditEntry {
    /// A later entry has a higher one.
    pub number: i64,
    /// Unix seconds.
    pub when: i64,
    pub who: String,
    /// `None` for someone who has proved no identity.
    pub role: Option<Role>,
    pub address: String,
    /// One word for the kind of order, such as `hold`.
    pub action: String,
    /// The order in words, such as "run the task restart".
    pub what: String,
    pub devices: Vec<String>,
    pub outcome: AuditOutcome,
    /// Why it was refused.
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct AuditPage {
    /// Newest first.
    pub entries: Vec<AuditEntry>,
    /// The cursor of the next page.
    pub next: Option<String>,
}
