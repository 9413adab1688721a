//! Which copies of the repo to ask, in which order, and with which credentials.
//!
//! The server's mirror comes first, then the commit's `[[agent.source]]` list. Then earlier sources that worked, so that a
//! mistyped token cannot cut a device off from its own correction. agent.toml's source comes last.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use trimtab_fleet::{Desired, Digest, settings::SecretRef};
use trimtab_git::{Access, PullError, Remote, Token};
use trimtab_sys::record::{self, ReadError};

use crate::{
    config::Config,
    host::{traffic, uptime},
    report::ServerStatus,
    state::sweep,
};

const PROVEN_FILE: &str = "sources.json";
/// ssh wants its key and its known hosts as files.
const FILES: &str = "ssh";
const FIRST_PENALTY: Duration = Duration::from_secs(60);
const LONGEST_PENALTY: Duration = Duration::from_secs(3600);

/// A pull that fails after this much is not repeated at every poll.
const COSTLY: u64 = 1 << 20;
const AUDIT: Duration = Duration::from_secs(3600);
/// How long a server that withholds a commit from its mirror can go unnoticed.
const MIRROR_AUDIT: Duration = Duration::from_secs(86_400);
const MOST_PROVEN: usize = 16;

/// `None` if the source has nothing new.
type Pull<T> = Result<Option<T>, PullError>;

/// A source of the commit, with its secrets expanded. It has no `Debug`, so that none is printed.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Declared {
    url: String,
    token: Option<String>,
    ssh_key: Option<String>,
    known_hosts: Option<String>,
    ca: Option<String>,
}

struct Link {
    remote: Remote,
    strikes: u32,
    /// The last rejection or costly failure, and the uptime until which it stands.
    penalty: Option<(PullError, Duration)>,
}

pub struct Sources {
    config: Config,
    runtime: Handle,
    /// Where to write.
    folder: PathBuf,
    /// `None` until they could be read.
    proven: Option<Vec<Declared>>,
    links: Vec<Link>,
    audit: Option<Audit>,
    /// When the mirror's answer was last checked against another source.
    mirror_audited: Duration,
    /// The server offered its mirror when it last answered.
    has_mirror: bool,
}

struct Candidate {
    /// `None` for agent.toml's.
    source: Option<Declared>,
    access: Result<Access, String>,
}

/// The last time that every source was asked.
struct Audit {
    at: Duration,
    listed: Vec<Result<Declared, String>>,
    warnings: Vec<String>,
}

impl Sources {
    pub fn open(config: &Config, runtime: &Handle, folder: &Path) -> Self {
        Self {
            config: config.clone(),
            runtime: runtime.clone(),
            folder: folder.into(),
            proven: None,
            links: Vec::new(),
            audit: None,
            mirror_audited: uptime(),
            has_mirror: config.pulls_from_mirror(),
        }
    }

    pub fn forgive(&mut self) {
        for link in &mut self.links {
            link.penalty = None;
            link.remote.end_wait();
        }
        self.audit = None;
    }

    /// Drops every connection. One that is open may get through a firewall that a new one does not.
    pub fn reconnect(&mut self) {
        self.links.iter_mut().for_each(|link| link.remote.reconnect());
    }

    /// After a pull that no source answered: whether one of them may work all the same.
    pub fn is_unsure(&self, heard: &ServerStatus) -> bool {
        // Without the server's answer the device has no token for the mirror.
        (self.has_mirror && matches!(heard, ServerStatus::Busy(_)))
            || self.links.iter().any(|link| link.remote.is_unsure())
    }

    /// After a pull that failed: whether it has got further all the same.
    pub fn is_advancing(&self) -> bool {
        self.links.iter().any(|link| link.remote.is_advancing())
    }

    /// Until the first source that has asked for patience may be asked again.
    pub fn wait_left(&self) -> Option<Duration> {
        self.links.iter().filter_map(|link| link.remote.wait_left()).min()
    }

    /// Asks each source until one gives a usable answer. Also returns what is wrong with the others.
    pub fn pull<T>(
        &mut self,
        desired: Option<&Desired>,
        heard: &ServerStatus,
        mut pull: impl FnMut(&mut Remote) -> Pull<T>,
    ) -> (Pull<T>, Vec<String>) {
        if self.proven.is_none() {
            self.proven = match record::read_twice(&self.config.state_dir.join(PROVEN_FILE)) {
                Ok(proven) => Some(proven.unwrap_or_default()),
                Err(ReadError::Io(error)) if error.raw_os_error() != Some(libc::EIO) => None,
                Err(_) => Some(Vec::new()),
            };
        }
        let listed = desired.map(declared).unwrap_or_default();
        let (mirror, candidates) = (self.mirror(heard), self.candidates(&listed, heard));
        if heard.guidance().is_some() {
            self.has_mirror = mirror.is_some();
        }
        self.links.retain(|link| {
            let own = link.remote.access();
            mirror.as_ref() == Some(own)
                || candidates.iter().any(|candidate| candidate.access.as_ref() == Ok(own))
        });
        let is_trusted = heard.guidance().is_some_and(|guidance| guidance.following)
            && uptime() < self.mirror_audited + MIRROR_AUDIT;
        match mirror.map(|mirror| self.link(mirror).ask(&mut pull)) {
            None => self.pull_others(listed, candidates, pull),
            // A device may have no way to any other source, so only news from one counts.
            Some(Ok(None)) if !is_trusted => {
                self.mirror_audited = uptime();
                (Ok(self.pull_others(listed, candidates, pull).0.ok().flatten()), Vec::new())
            }
            Some(Ok(answer)) => (Ok(answer), Vec::new()),
            Some(Err(error)) => match self.pull_others(listed, candidates, pull) {
                (Err(other), _) if !other.is_verdict() => (Err(error), Vec::new()),
                result => result,
            },
        }
    }

    fn mirror(&self, heard: &ServerStatus) -> Option<Access> {
        Some(Access {
            token: Some(Token::new(heard.guidance()?.mirror.as_ref()?)),
            web: self.config.network.options().ok()?,
            timeout: self.config.fetch_timeout,
            ..Access::new(self.config.mirror()?)
        })
    }

    /// agent.toml's source. If that is the mirror, only the server's token opens it.
    fn provisioned(&self, heard: &ServerStatus) -> Result<Access, String> {
        let access = self.config.access()?;
        match heard {
            _ if !self.config.pulls_from_mirror() => Ok(access),
            ServerStatus::Silent(error) | ServerStatus::Busy(error) => {
                Err(format!("`repo` is the server's mirror, and the agent {error}"))
            }
            ServerStatus::Answered { .. } => {
                Err("`repo` is the server's mirror, and it serves none: start it with --mirror".into())
            }
            ServerStatus::Awaited | ServerStatus::Absent => {
                Err("`repo` is the server's mirror, and it has not answered yet".into())
            }
        }
    }

    fn pull_others<T>(
        &mut self,
        listed: Vec<Result<Declared, String>>,
        candidates: Vec<Candidate>,
        mut pull: impl FnMut(&mut Remote) -> Pull<T>,
    ) -> (Pull<T>, Vec<String>) {
        // A first mirror that has stopped syncing says "nothing new" for ever, so the others get their turn too.
        let audit_due =
            self.audit.as_ref().is_none_or(|audit| audit.listed != listed || uptime() >= audit.at + AUDIT);

        let (mut errors, mut later_errors, mut answer) = (Vec::<PullError>::new(), Vec::new(), None);
        for (index, Candidate { source, access }) in candidates.into_iter().enumerate() {
            if answer.is_some() && !audit_due {
                break;
            }
            let result =
                access.map_err(PullError::Unreachable).and_then(|access| self.link(access).ask(&mut pull));
            if result.is_ok() {
                self.prove(source, &listed);
            }
            match result {
                Ok(Some(snapshot)) => return (Ok(Some(snapshot)), passed_over(&errors)),
                // A former source that knows nothing of a bad tip must not hide it.
                Ok(None) if answer.is_none() && index >= listed.len() && errors.iter().any(is_bad_tip) => {
                    break;
                }
                Ok(None) => answer = Some(passed_over(&errors)),
                Err(error)
                    if answer.is_some()
                        && (index >= listed.len() || matches!(error, PullError::Older(_))) => {}
                Err(error) if answer.is_some() => {
                    later_errors.push(format!("a later source does not work: {error}"))
                }
                Err(error) => errors.push(error),
            }
        }
        if let Some(warnings) = answer {
            if audit_due {
                self.audit = Some(Audit { at: uptime(), listed, warnings: later_errors });
            }
            return (
                Ok(None),
                warnings
                    .into_iter()
                    .chain(self.audit.iter().flat_map(|audit| audit.warnings.clone()))
                    .collect(),
            );
        }
        let telling =
            errors.iter().position(is_bad_tip).or_else(|| errors.iter().position(PullError::is_verdict));
        (Err(errors.swap_remove(telling.unwrap_or(0))), Vec::new())
    }

    /// Never empty, and it starts with one entry for each of `listed`.
    fn candidates(&self, listed: &[Result<Declared, String>], heard: &ServerStatus) -> Vec<Candidate> {
        let of = |source: &Declared| Candidate { source: Some(source.clone()), access: self.access(source) };
        let provisioned = || Candidate { source: None, access: self.provisioned(heard) };
        let unreadable = |reason: &String| Candidate { source: None, access: Err(reason.clone()) };
        let mut candidates: Vec<_> =
            listed.iter().map(|source| source.as_ref().map_or_else(unreadable, of)).collect();
        for fallback in listed
            .is_empty()
            .then(provisioned)
            .into_iter()
            .chain(self.proven.iter().flatten().map(of))
            .chain([provisioned()])
        {
            if !candidates.iter().any(|candidate| candidate.access == fallback.access) {
                candidates.push(fallback);
            }
        }
        candidates
    }

    /// Notes that `source` has given an accepted tip. Old sources are dropped once every listed one has.
    fn prove(&mut self, source: Option<Declared>, listed: &[Result<Declared, String>]) {
        let Some(mut proven) = self.proven.clone() else { return };
        if let Some(source) = source.clone().filter(|source| !proven.contains(source)) {
            proven.insert(0, source);
            proven.truncate(MOST_PROVEN);
        }
        let all_work =
            listed.iter().all(|source| source.as_ref().is_ok_and(|source| proven.contains(source)));
        if all_work && (!listed.is_empty() || source.is_none()) {
            proven.retain(|source| listed.iter().flatten().any(|listed| listed == source));
        }
        if Some(&proven) == self.proven.as_ref() {
            return;
        }
        if let Err(error) = record::write_twice(&self.folder.join(PROVEN_FILE), &proven) {
            return tracing::warn!("cannot store the sources that work: {error}");
        }
        let texts = proven
            .iter()
            .chain(listed.iter().flatten())
            .flat_map(|source| [&source.ssh_key, &source.known_hosts])
            .flatten();
        let names: Vec<_> = texts.map(|text| Digest::of(text.as_bytes()).to_string()).collect();
        sweep(&self.folder.join(FILES), |name| names.iter().any(|needed| needed == name));
        self.proven = Some(proven);
    }

    fn link(&mut self, access: Access) -> &mut Link {
        let index = self.links.iter().position(|link| *link.remote.access() == access).unwrap_or_else(|| {
            self.links.push(Link {
                remote: Remote::new(access, self.runtime.clone()),
                strikes: 0,
                penalty: None,
            });
            self.links.len() - 1
        });
        &mut self.links[index]
    }

    fn access(&self, source: &Declared) -> Result<Access, String> {
        let file = |text: &String| {
            let (path, text) = (
                self.folder.join(FILES).join(Digest::of(text.as_bytes()).to_string()),
                format!("{}\n", text.trim_end()),
            );
            if !fs::read(&path).is_ok_and(|stored| stored == text.as_bytes()) {
                record::write_bytes(&path, text.as_bytes())
                    .map_err(|error| format!("cannot write to {}: {error}", self.folder.display()))?;
            }
            Ok::<_, String>(path)
        };
        let mut web = self.config.network.options()?;
        web.ca.extend(source.ca.iter().flat_map(|ca| format!("\n{ca}").into_bytes()));
        Ok(Access {
            address: source.url.parse().map_err(|message| format!("a source's url {message}"))?,
            token: source.token.as_deref().map(Token::new),
            // A key goes to no host, so the device's own may serve any source. A token does, so it may not.
            ssh_key: source.ssh_key.as_ref().map(file).transpose()?.or_else(|| self.config.ssh_key.clone()),
            known_hosts: source.known_hosts.as_ref().map(file).transpose()?,
            web,
            timeout: self.config.fetch_timeout,
        })
    }
}

impl Link {
    fn ask<T>(&mut self, pull: impl FnOnce(&mut Remote) -> Pull<T>) -> Pull<T> {
        if let Some((error, _)) = self.penalty.as_ref().filter(|(_, until)| uptime() < *until) {
            tracing::debug!("a source is not asked yet, since it has failed lately");
            return Err(error.clone());
        }
        let result = pull(&mut self.remote);
        traffic::count(self.remote.received());
        let is_costly = |error: &PullError| {
            !error.is_verdict() && self.remote.received() > COSTLY && !self.remote.is_advancing()
        };
        // A host that asks for patience has set the wait itself.
        let error = result.as_ref().err().filter(|_| self.remote.wait_left().is_none());
        if let Some(error) = error.filter(|error| matches!(error, PullError::Rejected(_)) || is_costly(error))
        {
            self.penalty = Some((
                error.clone(),
                uptime() + (FIRST_PENALTY * 2u32.pow(self.strikes.min(16))).min(LONGEST_PENALTY),
            ));
            self.strikes += 1;
        } else {
            self.strikes = 0;
        }
        result
    }
}

fn passed_over(errors: &[PullError]) -> Vec<String> {
    errors.iter().map(|error| format!("a later source was used, after: {error}")).collect()
}

fn is_bad_tip(error: &PullError) -> bool {
    matches!(error, PullError::Refused(_) | PullError::Invalid(_))
}

fn declared(desired: &Desired) -> Vec<Result<Declared, String>> {
    let expand = |secret: &Option<SecretRef>| {
        secret
            .as_ref()
            .map(|name| desired.keyring.get(&name.0).map(|value| value.expose().clone()))
            .transpose()
    };
    let sources = desired.settings.sources.iter().map(|source| {
        let (url, known_hosts, ca) = (source.url.0.clone(), source.known_hosts.clone(), source.ca.clone());
        Ok(Declared {
            url,
            token: expand(&source.token)?,
            ssh_key: expand(&source.ssh_key)?,
            known_hosts,
            ca,
        })
    });
    sources.collect()
}
