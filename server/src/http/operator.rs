//! The one way from a handler to queries and commands. It takes an operator, so none can be run without a scope and a role.

use std::{sync::Arc, time::Duration};

use axum::response::{AppendHeaders, IntoResponse, Response};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use trimtab_protocol::{
    api::{ApprovalResult, WARNING_HEADER},
    channel::Subject,
    text::clipped,
};

use super::blocking::Pool;
use crate::{
    auth::{Auth, Operator},
    command::{Command, Commands},
    error::Result,
    query::{Queries, Query},
    sessions::Sessions,
    sso::SingleSignOn,
    state::End,
};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
/// How often the holder of an open log or tunnel is checked again.
const RECHECK: Duration = Duration::from_secs(3);

/// The parts that block are private, so that no handler can run one on an async worker.
pub struct OperatorService {
    sessions: Sessions,
    queries: Queries,
    commands: Commands,
    pub(super) sso: Option<SingleSignOn>,
}

impl OperatorService {
    pub fn new(sessions: Sessions, queries: Queries, commands: Commands, sso: Option<SingleSignOn>) -> Self {
        Self { sessions, queries, commands, sso }
    }

    pub(super) fn auth(&self) -> &Auth {
        &self.sessions.auth
    }

    pub(super) async fn sessions<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Sessions) -> T + Send + 'static,
    ) -> T {
        let service = self.clone();
        Pool::Access.run(move || work(&service.sessions)).await
    }

    pub(super) fn caller(self: &Arc<Self>, operator: Operator) -> Caller {
        Caller { service: self.clone(), operator }
    }
}

/// The service, as one operator may use it.
#[derive(Clone)]
pub struct Caller {
    pub(super) service: Arc<OperatorService>,
    pub(super) operator: Operator,
}

impl Caller {
    pub(super) fn calling_themselves(self, alias: Option<&str>) -> Self {
        Self { operator: self.operator.calling_themselves(alias), ..self }
    }

    /// The answer is encoded off the async workers too, since it may be large.
    pub(super) async fn query<T: IntoResponse>(
        self,
        read: impl FnOnce(&Query) -> T + Send + 'static,
    ) -> Response {
        let answer = move || {
            let query = self.service.queries.begin(&self.operator);
            let response = read(&query).into_response();
            let tip = query
                .snapshot
                .repo_problem()
                .map(|problem| format!("the branch's tip is not in use: {problem}"));
            let escaped = |text: String| {
                let mut text = clipped(&text, 400);
                // A proxy takes only a few kilobytes of headers.
                text.truncate(text.floor_char_boundary(450));
                utf8_percent_encode(&text, ESCAPED).to_string()
            };
            let warnings =
                query.database_problem().into_iter().chain(tip).map(|text| (WARNING_HEADER, escaped(text)));
            (AppendHeaders(warnings), response).into_response()
        };
        Pool::Queries.run(answer).await
    }

    pub(super) async fn command<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Commands, &Operator) -> T + Send + 'static,
    ) -> T {
        let Self { service, operator } = self.clone();
        Pool::Commands.run(move || work(&service.commands, &operator)).await
    }

    /// The command comes with what its sender has seen.
    pub(super) async fn execute(&self, (command, seen): (Command, Option<String>)) -> Result<ApprovalResult> {
        self.command(move |commands, operator| commands.execute(operator, &command, seen)).await
    }

    /// Waits for the device to open its end.
    pub(super) async fn open_channel(&self, device: String, subject: Subject) -> Result<End> {
        self.command(move |commands, operator| commands.open_channel(operator, &device, subject))
            .await?
            .end()
            .await
    }

    /// Waits until their token is removed or expires. A database that does not answer ends nothing.
    pub(super) async fn dismissed(self) {
        loop {
            tokio::time::sleep(RECHECK).await;
            let operator = self.operator.clone();
            if let Ok(false) = self.service.sessions(move |sessions| sessions.is_current(&operator)).await {
                return;
            }
        }
    }
}
