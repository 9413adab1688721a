//! Who is asking, and what each role may do.

use std::{fmt, net::IpAddr};

use serde::{Deserialize, Serialize};
use trimtab_protocol::{api::Role, text::clipped};

use crate::{
    error::{Error, Result},
    scope::Scope,
};

/// The names under which the server's own two tokens act. They are those of the tokens' files.
pub const SHARED_NAMES: [&str; 2] = ["token", "read-token"];

/// Every role may read what is in its scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    RunTasks,
    ReadLogs,
    OpenTunnels,
    ApproveRemedies,
    RejectEnrolments,
    SteerRollout,
    ManageOperators,
}

impl Permission {
    pub fn least_role(self) -> Role {
        match self {
            Self::RunTasks | Self::ReadLogs => Role::Support,
            Self::OpenTunnels | Self::ApproveRemedies | Self::RejectEnrolments | Self::SteerRollout => {
                Role::Operator
            }
            Self::ManageOperators => Role::Admin,
        }
    }

    pub fn reaches_whole_fleet(self) -> bool {
        matches!(self, Self::SteerRollout | Self::ManageOperators)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Person {
    pub name: String,
    pub role: Role,
    pub scope: Scope,
}

/// What a person has shown, in a form that can be stored and checked again.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Credential {
    /// Its hash.
    Token(String),
    /// The hash of its cookie.
    Session(String),
    /// What an identity provider has vouched for. It lasts as long as the session that holds it.
    Provider(Person),
}

/// The sender of a request, in any role.
#[derive(Clone)]
pub struct Operator {
    pub person: Person,
    pub credential: Credential,
    pub address: IpAddr,
    /// What the holder of a shared token calls themselves. Nobody checks it.
    alias: Option<String>,
}

impl Operator {
    pub fn new(person: Person, credential: Credential, address: IpAddr) -> Self {
        Self { person, credential, address, alias: None }
    }

    fn is_shared(&self) -> bool {
        SHARED_NAMES.contains(&self.person.name.as_str())
    }

    /// Someone with a name of their own cannot take another.
    pub fn calling_themselves(self, alias: Option<&str>) -> Self {
        let alias =
            alias.map(|alias| clipped(alias, 60)).filter(|alias| !alias.is_empty() && self.is_shared());
        Self { alias, ..self }
    }

    /// As the rollout's log names them.
    pub fn short_name(&self) -> &str {
        if self.is_shared() { "an operator" } else { &self.person.name }
    }

    pub fn may(&self, permission: Permission) -> bool {
        self.check(permission).is_ok()
    }

    pub fn check(&self, permission: Permission) -> Result<()> {
        let (Person { name, role, scope }, least) = (&self.person, permission.least_role());
        Err(Error::Forbidden(match role {
            Role::Viewer => {
                format!("{name} may only read: that takes the role {least}, which an admin can give")
            }
            _ if *role < least => {
                format!("{name} has the role {role}: that takes the role {least}, which an admin can give")
            }
            _ if permission.reaches_whole_fleet() && !scope.is_whole_fleet() => {
                format!(
                    "that concerns the whole fleet, and {name} is limited to {scope}: ask someone without a match"
                )
            }
            _ => return Ok(()),
        }))
    }
}

/// As a device's timeline names them.
impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.alias {
            Some(alias) => write!(f, "operator {alias} at {}", self.address),
            None if self.is_shared() => write!(f, "an operator at {}", self.address),
            None => f.write_str(&self.person.name),
        }
    }
}
