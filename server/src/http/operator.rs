//! What the API and the dashboard share: their way to queries and commands, and the parameters of those.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use trimtab_protocol::{api::ApprovalResult, channel::Subject, text::clipped};

use super::blocking::Pool;
use crate::{
    auth::{Auth, Operator},
    command::{Command, Commands, Devices, Target},
    devices::Filter,
    error::{Error, Result},
    query::{Queries, Query},
    state::End,
    tasks::{DEFAULT_EXPIRY, TaskOrder},
};

/// Its queries and commands are private, so that no handler can run one on an async worker.
pub struct OperatorService {
    pub(super) auth: Arc<Auth>,
    queries: Queries,
    commands: Commands,
}

impl OperatorService {
    pub fn new(auth: Arc<Auth>, queries: Queries, commands: Commands) -> Self {
        Self { auth, queries, commands }
    }

    /// The answer is encoded off the async workers too, since it may be large.
    pub(super) async fn query<T: IntoResponse>(
        self: Arc<Self>,
        read: impl FnOnce(&Query) -> T + Send + 'static,
    ) -> Response {
        Pool::Queries.run(move || read(&self.queries.begin()).into_response()).await
    }

    pub(super) async fn execute(
        self: Arc<Self>,
        operator: Operator,
        command: Command,
    ) -> Result<ApprovalResult> {
        Pool::Commands.run(move || self.commands.execute(&operator, command)).await
    }

    /// Waits for the device to open its end.
    pub(super) async fn open_channel(
        self: Arc<Self>,
        operator: Operator,
        device: String,
        subject: Subject,
    ) -> Result<End> {
        Pool::Commands.run(move || self.commands.open_channel(&operator, &device, subject)).await?.end().await
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Filter {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::parse(parts.uri.query().unwrap_or_default())
    }
}

#[derive(Deserialize)]
pub struct RolloutParameters {
    wave: Option<String>,
    commit: Option<String>,
}

impl RolloutParameters {
    pub fn command(self, verb: &str) -> Result<Command> {
        match verb {
            "hold" => Ok(Command::Hold),
            "resume" => Ok(Command::Resume),
            "promote" => Ok(Command::Promote { wave: self.wave, commit: self.commit }),
            _ => Err(Error::NotFound("a rollout can be told to `hold`, `resume` or `promote`".into())),
        }
    }
}

#[derive(Deserialize)]
pub struct GapParameters {
    remedy: Option<String>,
    pub device: Option<String>,
    /// Must be `true` in place of `device`, so that a mistyped name does not mean every device.
    all: Option<String>,
    /// The operator's name, for the timeline.
    pub by: Option<String>,
}

impl GapParameters {
    pub fn command(self, gap: String, verb: &str, filter: Filter) -> Result<Command> {
        let target = Target { gap, devices: devices(self.device, self.all.as_deref(), filter)? };
        match verb {
            "approve" => Ok(Command::Approve { target, remedy: self.remedy }),
            "withdraw" => Ok(Command::Withdraw { target }),
            _ => Err(Error::NotFound("a gap takes `approve` or `withdraw`".into())),
        }
    }
}

fn devices(device: Option<String>, all: Option<&str>, filter: Filter) -> Result<Devices> {
    match device.is_some() == (all == Some("true")) {
        true => Err(Error::Invalid("say whom it is for: give either `device=ID` or `all=true`".into())),
        false => Ok(Devices { device, filter }),
    }
}

/// As those of a gap, with `rate`, `expires`, and `param.NAME` for each parameter.
#[derive(Deserialize)]
pub struct TaskParameters {
    #[serde(flatten)]
    all: BTreeMap<String, String>,
}

impl TaskParameters {
    pub fn get(&self, key: &str) -> Option<String> {
        self.all.get(key).cloned()
    }

    pub fn command(&self, name: String, verb: &str, filter: Filter) -> Result<Command> {
        // A filter that is misspelt or empty would mean more devices than were meant.
        let own = ["device", "all", "by", "rate", "expires"];
        let is_known = |key: &&String| {
            own.contains(&key.as_str()) || key.starts_with("param.") || filter.get(key).is_some()
        };
        if let Some(key) = self.all.keys().find(|key| !is_known(key)) {
            return Err(Error::Invalid(format!(
                "`{}` is empty, or is no filter: correct it",
                clipped(key, 40)
            )));
        }
        let devices = devices(self.get("device"), self.get("all").as_deref(), filter)?;
        let chosen =
            |(key, value): (&String, &String)| Some((key.strip_prefix("param.")?.into(), value.clone()));
        match verb {
            "run" => {
                let rate = self.get("rate").map_or(Ok(Default::default()), |rate| rate.parse())?;
                let expiry = self
                    .get("expires")
                    .map_or(Ok(DEFAULT_EXPIRY), |span| span.parse())
                    .map_err(Error::Invalid)?;
                let order = TaskOrder {
                    name,
                    parameters: self.all.iter().filter_map(chosen).collect(),
                    rate,
                    expiry,
                };
                Ok(Command::RunTask { devices, order })
            }
            "withdraw" => Ok(Command::WithdrawTask { devices, name }),
            _ => Err(Error::NotFound("a task takes `run` or `withdraw`".into())),
        }
    }
}
