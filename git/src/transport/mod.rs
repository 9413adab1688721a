//! Reaching a repository: one conversation over HTTP or SSH, or a local folder.

mod http;
mod ssh;
mod tunnel;

use std::{ops::ControlFlow, path::PathBuf, time::Duration};

use tokio::runtime::Handle;
use trimtab_fleet::text::clipped;
use trimtab_sys::web;

use crate::{
    Address, PullError, Token,
    budget::{Budget, Excuse},
    wire::{self, Capabilities, Commits, Incoming, Packets, Request, Want},
};

/// How long a busy host is first left alone if it names no time.
const FIRST_WAIT: Duration = Duration::from_secs(60);

/// A repository and the means to read it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub address: Address,
    pub token: Option<Token>,
    pub ssh_key: Option<PathBuf>,
    pub known_hosts: Option<PathBuf>,
    pub web: web::Options,
    /// The longest that one pull may take.
    pub timeout: Duration,
}

impl Access {
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3600);

    pub fn new(address: Address) -> Self {
        Self {
            address,
            token: None,
            ssh_key: None,
            known_hosts: None,
            web: web::Options::default(),
            timeout: Self::DEFAULT_TIMEOUT,
        }
    }

    fn token(&self) -> Option<Token> {
        match &self.address {
            Address::Http { token, .. } => {
                self.token.as_ref().map(|own| own.for_user_of(token.as_ref())).or(token.clone())
            }
            Address::Ssh(_) | Address::Local(_) => None,
        }
    }
}

/// Its methods block, so they must not be called from a task of `runtime`.
pub struct Remote {
    access: Access,
    runtime: Handle,
    /// Kept between polls for HTTP, where it saves a request and a handshake.
    session: Option<(Connection, Capabilities)>,
    received: u64,
    patience: web::Patience,
    is_unsure: bool,
    is_advancing: bool,
}

enum Connection {
    Http(http::Connection),
    Ssh(ssh::Connection),
}

enum Answer<'a> {
    Http(http::Body<'a>),
    Ssh(ssh::Output<'a>),
}

impl Incoming for Answer<'_> {
    fn more(&mut self, buffer: &mut Vec<u8>) -> Result<bool, PullError> {
        match self {
            Self::Http(body) => body.more(buffer),
            Self::Ssh(output) => output.more(buffer),
        }
    }
}

impl Connection {
    /// Sends `request` and gives the answer to `read`. With no request, that is the greeting.
    fn ask<T>(
        &mut self,
        request: Option<Vec<u8>>,
        budget: &Budget,
        read: impl FnOnce(&mut Packets<Answer>) -> Result<T, PullError>,
    ) -> Result<T, PullError> {
        match self {
            Self::Http(connection) => {
                let mut packets = Packets::new(Answer::Http(connection.ask(request, budget)?));
                let value = read(&mut packets)?;
                packets.finish().map(|()| value)
            }
            Self::Ssh(connection) => read(&mut Packets::new(Answer::Ssh(connection.ask(request, budget)?))),
        }
    }
}

impl Remote {
    pub fn new(access: Access, runtime: Handle) -> Self {
        Self {
            access,
            runtime,
            session: None,
            received: 0,
            patience: web::Patience::default(),
            is_unsure: false,
            is_advancing: false,
        }
    }

    /// Drops the connection. A wait that the host has asked for still holds.
    pub fn reconnect(&mut self) {
        self.session = None;
    }

    /// For how much longer the host has asked to be left alone. Until then a pull fails without asking it.
    pub fn wait_left(&self) -> Option<Duration> {
        self.patience.left()
    }

    pub fn end_wait(&mut self) {
        self.patience = web::Patience::default();
    }

    /// Whether the last pull failed for a reason that says nothing against the link or the credentials.
    pub fn is_unsure(&self) -> bool {
        self.is_unsure || self.is_advancing
    }

    /// Whether the last pull was cut off after it had got further, so that the next one has less to fetch.
    pub fn is_advancing(&self) -> bool {
        self.is_advancing
    }

    /// Has `talk` speak to the host, unless that has asked for patience.
    fn patiently<T>(
        &mut self,
        budget: &Budget,
        talk: impl FnOnce(&mut Self) -> Result<T, PullError>,
    ) -> Result<T, PullError> {
        self.is_unsure = true;
        self.patience.check().map_err(PullError::Rejected)?;
        let (result, excuse) = (talk(self), budget.take_excuse());
        self.is_unsure = result.is_err() && excuse.is_some();
        match (&result, excuse) {
            (Err(error), Some(Excuse::Busy(busy))) => {
                self.patience.begin(busy, FIRST_WAIT, error.to_string())
            }
            _ => self.end_wait(),
        }
        result
    }

    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The bytes that the last pull took.
    pub fn received(&self) -> u64 {
        self.received
    }

    fn connect(
        &self,
        branch: &str,
        budget: &Budget,
    ) -> Result<(Connection, Capabilities, Option<String>), PullError> {
        let mut connection = match &self.access.address {
            Address::Http { url, .. } => {
                Connection::Http(http::Connection::new(url, &self.access, &self.runtime)?)
            }
            Address::Ssh(address) => {
                Connection::Ssh(ssh::Connection::open(address, &self.access, &self.runtime, budget)?)
            }
            Address::Local(_) => return Err(PullError::Unreachable("a local repo is read in place".into())),
        };
        let (capabilities, tip) =
            connection.ask(None, budget, |packets| wire::read_greeting(packets, branch))?;
        tracing::debug!("connected, and the host offers {capabilities:?}");
        Ok((connection, capabilities, tip))
    }

    pub(crate) fn tip(&mut self, branch: &str, budget: &Budget) -> Result<Option<String>, PullError> {
        self.patiently(budget, |this| this.ask_for_tip(branch, budget))
    }

    fn ask_for_tip(&mut self, branch: &str, budget: &Budget) -> Result<Option<String>, PullError> {
        let list = |connection: &mut Connection| {
            connection
                .ask(Some(wire::list_request(branch)), budget, |packets| wire::read_tip(packets, branch))
        };
        if let Some((mut connection, capabilities)) =
            self.session.take().filter(|(_, capabilities)| capabilities.version_2)
        {
            match list(&mut connection) {
                Ok(tip) => {
                    self.session = Some((connection, capabilities));
                    return Ok(tip);
                }
                // The host may have moved or changed since it greeted us.
                Err(PullError::Unreachable(_)) => {
                    tracing::debug!("the kept connection fails, so a new one is made")
                }
                Err(error) => return Err(error),
            }
        }
        let (mut connection, capabilities, tip) = self.connect(branch, budget)?;
        let tip = if capabilities.version_2 { list(&mut connection)? } else { tip };
        self.session = Some((connection, capabilities));
        Ok(tip)
    }

    /// What the host can do. It is greeted anew if the last conversation has ended.
    pub(crate) fn capabilities(&mut self, budget: &Budget) -> Result<Capabilities, PullError> {
        self.patiently(budget, |this| {
            let session = this.take_session(budget)?;
            Ok(this.session.insert(session).1.clone())
        })
    }

    fn take_session(&mut self, budget: &Budget) -> Result<(Connection, Capabilities), PullError> {
        match self.session.take() {
            Some(session) => Ok(session),
            None => self.connect("", budget).map(|(connection, capabilities, _)| (connection, capabilities)),
        }
    }

    pub(crate) fn fetch(
        &mut self,
        want: Want,
        budget: &Budget,
        mut sink: impl FnMut(&[u8]) -> Result<(), PullError>,
    ) -> Result<(), PullError> {
        let mut commits = want.commits_only.then(Commits::default);
        self.request(want.into(), 0, budget, |bytes| match &mut commits {
            Some(commits) => commits.feed(bytes),
            None => sink(bytes).map(ControlFlow::Continue),
        })?;
        commits.map_or(Ok(()), |commits| sink(&commits.into_pack()))
    }

    /// Passes the pack to `sink`, from `skip` bytes on, until that breaks.
    pub(crate) fn request(
        &mut self,
        request: Request,
        skip: u64,
        budget: &Budget,
        mut sink: impl FnMut(&[u8]) -> Result<ControlFlow<()>, PullError>,
    ) -> Result<(), PullError> {
        self.patiently(budget, |this| {
            let (mut connection, capabilities) = this.take_session(budget)?;
            match request {
                Request::Commit(want, omit) => tracing::debug!("fetching {want:?}, leaving out {omit:?}"),
                Request::Objects(ids) => tracing::debug!("fetching {} objects, from byte {skip}", ids.len()),
            }
            let mut is_spent = !capabilities.version_2;
            connection.ask(Some(wire::encode(&capabilities, request, skip)), budget, |packets| {
                wire::read_pack(packets, |bytes| sink(bytes).inspect(|flow| is_spent |= flow.is_break()))
            })?;
            // An SSH connection is spent after a pack in version 0, and after one that was not read to its end.
            if matches!(connection, Connection::Http(_)) || !is_spent {
                this.session = Some((connection, capabilities));
            }
            Ok(())
        })
    }

    /// Ends the pull: lets go of any ssh process, and names the repo in a failure to reach it.
    pub(crate) fn finish<T>(
        &mut self,
        result: Result<T, PullError>,
        budget: &Budget,
    ) -> Result<T, PullError> {
        self.received = budget.spent();
        self.is_advancing = result.is_err() && budget.is_advancing();
        self.session.take_if(|(connection, _)| matches!(connection, Connection::Ssh(_)));
        result.map_err(|error| {
            let prefix = if error.is_verdict() {
                String::new()
            } else {
                format!("cannot pull {}: ", self.access.address)
            };
            error.reword(|message| {
                prefix
                    + &clipped(
                        &self.access.token().iter().fold(message, |message, token| token.scrub(message)),
                        500,
                    )
            })
        })
    }
}
