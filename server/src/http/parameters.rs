//! The parameters of filters and orders, which the API has in its query and the dashboard in its forms.

use std::collections::BTreeMap;

use axum::{extract::FromRequestParts, http::request::Parts};
use serde::Deserialize;
use trimtab_protocol::text::clipped;

use crate::{
    approvals::Withdrawal,
    command::{Command, Devices},
    devices::Filter,
    error::{Error, Result},
    rollout::steering::Steer,
    tasks::{DEFAULT_EXPIRY, TaskRequest},
};

/// A command, and what its sender has seen.
pub type Parsed = Result<(Command, Option<String>)>;

impl<S: Send + Sync> FromRequestParts<S> for Filter {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(parts.uri.query().unwrap_or_default())
    }
}

#[derive(Deserialize)]
#[serde(transparent)]
pub struct OrderParameters(BTreeMap<String, String>);

impl OrderParameters {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    fn owned(&self, key: &str) -> Option<String> {
        self.0.get(key).cloned()
    }

    fn order(&self, command: Command) -> Parsed {
        Ok((command, self.owned("seen")))
    }

    /// `all` must be `true` in place of `device`, so that a mistyped name does not mean every device.
    fn devices(&self, filter: Filter) -> Result<Devices> {
        match self.get("device").is_some() == (self.get("all") == Some("true")) {
            true => Err(Error::Invalid("say whom it is for: give either `device=ID` or `all=true`".into())),
            false => Ok(Devices { device: self.owned("device"), filter }),
        }
    }

    pub fn rollout(&self, verb: &str) -> Parsed {
        self.order(Command::Steer(match verb {
            "hold" => Steer::Hold,
            "resume" => Steer::Resume,
            "promote" => Steer::Promote { wave: self.owned("wave"), commit: self.owned("commit") },
            _ => {
                return Err(Error::NotFound("a rollout can be told to `hold`, `resume` or `promote`".into()));
            }
        }))
    }

    pub fn gap(&self, gap: String, verb: &str, filter: Filter) -> Parsed {
        let (devices, remedy) = (self.devices(filter)?, self.owned("remedy"));
        self.order(match verb {
            "approve" => Command::Approve { devices, gap, remedy },
            "withdraw" => Command::Withdraw {
                devices,
                which: Withdrawal { gap, remedy, outcome: self.owned("outcome") },
            },
            _ => return Err(Error::NotFound("a gap takes `approve` or `withdraw`".into())),
        })
    }

    pub fn rejection(&self, device: String) -> Parsed {
        // A fingerprint has plus signs, which arrive as spaces unless they were escaped.
        let fingerprint = self.get("fingerprint").map(|fingerprint| fingerprint.replace(' ', "+"));
        self.order(Command::RejectEnrolment { device, fingerprint })
    }

    pub fn task(&self, name: String, verb: &str, filter: Filter) -> Parsed {
        // A filter that is misspelt or empty would mean more devices than were meant.
        let own = ["device", "all", "by", "rate", "expires", "seen", "csrf"];
        let is_known = |key: &&String| {
            own.contains(&key.as_str()) || key.starts_with("param.") || filter.get(key).is_some()
        };
        if let Some(key) = self.0.keys().find(|key| !is_known(key)) {
            return Err(Error::Invalid(format!(
                "`{}` is empty, or is no filter: correct it",
                clipped(key, 40)
            )));
        }
        let devices = self.devices(filter)?;
        let chosen =
            |(key, value): (&String, &String)| Some((key.strip_prefix("param.")?.into(), value.clone()));
        self.order(match verb {
            "run" => {
                let rate = self.get("rate").map_or(Ok(Default::default()), str::parse)?;
                let expiry =
                    self.get("expires").map_or(Ok(DEFAULT_EXPIRY), str::parse).map_err(Error::Invalid)?;
                let parameters = self.0.iter().filter_map(chosen).collect();
                Command::RunTask { devices, task: TaskRequest { name, parameters, rate, expiry } }
            }
            "withdraw" => Command::WithdrawTask { devices, name },
            _ => return Err(Error::NotFound("a task takes `run` or `withdraw`".into())),
        })
    }
}
