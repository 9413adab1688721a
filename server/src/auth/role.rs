//! Roles and their permissions.

use std::{fmt, net::IpAddr};

use trimtab_protocol::text::clipped;

/// Every role may see all that the server holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Reader,
    Operator,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    SteerRollout,
    ApproveRemedies,
    RejectEnrolments,
    RunTasks,
    ReadLogs,
    OpenTunnels,
}

impl Role {
    pub fn may(self, _: Permission) -> bool {
        self == Self::Operator
    }
}

/// Whoever gives an order, in any role.
pub struct Operator {
    pub role: Role,
    pub address: IpAddr,
    /// What they call themselves. Operators share a token, so nobody checks it.
    pub name: Option<String>,
}

/// As a device's timeline names them.
impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.name.as_deref().map(|name| clipped(name, 60)).filter(|name| !name.is_empty()) {
            Some(name) => write!(f, "operator {name} at {}", self.address),
            None => write!(f, "an operator at {}", self.address),
        }
    }
}
