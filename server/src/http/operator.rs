//! What the API and the dashboard share: their way to queries and commands, and the parameters of those.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::request::Parts,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use trimtab_protocol::api::ApprovalResult;

use super::blocking::Pool;
use crate::{
    auth::{Auth, Operator},
    command::{Command, Commands, Target},
    devices::Filter,
    error::{Error, Result},
    query::{Queries, Query},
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
        if self.device.is_some() == (self.all.as_deref() == Some("true")) {
            return Err(Error::Invalid("say whom it is for: give either `device=ID` or `all=true`".into()));
        }
        let target = Target { gap, device: self.device, filter };
        match verb {
            "approve" => Ok(Command::Approve { target, remedy: self.remedy }),
            "withdraw" => Ok(Command::Withdraw { target }),
            _ => Err(Error::NotFound("a gap takes `approve` or `withdraw`".into())),
        }
    }
}
