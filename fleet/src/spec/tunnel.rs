//! `[tunnel.NAME]`: a port on the device's loopback that an operator may reach through the server.

use std::num::NonZeroU16;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Spec,
    format::{Format, Input, Properties},
};
use crate::{Problem, duration::Span, json_schema::of, path::Absolute, report::MOST_TUNNELS};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tunnel {
    pub port: NonZeroU16,
    /// How long one connection may last.
    #[serde(default = "default_timeout")]
    pub timeout: Span,
    /// The `.pub` files of the SSH server at that port, if they are not OpenSSH's usual ones.
    #[serde(default)]
    pub host_keys: Vec<Absolute>,
}

const fn default_timeout() -> Span {
    Span::seconds(3600)
}

impl Format for Tunnel {
    const PROPERTIES: Properties =
        Properties { keys: &["port", "timeout", "host_keys"], most: MOST_TUNNELS, ..Properties::PASSIVE };

    fn read(input: &Input) -> Result<Spec, Problem> {
        input.keys().map(Spec::Tunnel)
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>()]
    }

    fn is_pruned(&self) -> bool {
        false
    }
}
