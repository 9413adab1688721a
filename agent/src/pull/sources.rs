//! Which copies of the repo to ask, in which order, and with which credentials.
//!
//! The commit's `[[agent.source]]` list comes first. Then the last such list that worked, so that a
//! mistyped token cannot cut a device off from its own correction. agent.toml's source comes last.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::runtime::Handle;
use trimtab_fleet::{Desired, Digest, settings::SecretRef};
use trimtab_git::{Access, PullError, Remote, Snapshot, Token, record};

use crate::{config::Config, host::uptime, store::sweep};

const PROVEN_FILE: &str = "sources.json";
/// ssh wants its key and its known hosts as files.
const FILES: &str = "ssh";
const FIRST_PENALTY: Duration = Duration::from_secs(60);
const LONGEST_PENALTY: Duration = Duration::from_secs(3600);

type Pull = Result<Option<Snapshot>, PullError>;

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
    rejections: u32,
    /// The last rejection, and the uptime until which it stands.
    penalty: Option<(PullError, Duration)>,
}

pub struct Sources {
    config: Config,
    runtime: Handle,
    /// Where to write.
    folder: PathBuf,
    proven: Vec<Declared>,
    links: Vec<Link>,
}

impl Sources {
    pub fn open(config: &Config, runtime: &Handle, folder: &Path) -> Self {
        let proven =
            record::read_twice(&config.state_dir.join(PROVEN_FILE)).ok().flatten().unwrap_or_default();
        Self {
            config: config.clone(),
            runtime: runtime.clone(),
            folder: folder.into(),
            proven,
            links: Vec::new(),
        }
    }

    pub fn forgive(&mut self) {
        self.links.iter_mut().for_each(|link| link.penalty = None);
    }

    /// Asks each source until one gives a usable answer. Also returns what the ones before it said.
    pub fn pull(
        &mut self,
        desired: Option<&Desired>,
        mut pull: impl FnMut(&mut Remote) -> Pull,
    ) -> (Pull, Vec<String>) {
        let declared = desired.map(declared).unwrap_or_default();
        let access = |source: &Declared| self.access(source);
        let mut candidates: Vec<_> =
            declared.iter().map(|source| source.as_ref().map_err(String::clone).and_then(access)).collect();
        if candidates.is_empty() {
            candidates.push(self.config.access());
        }
        let preferred = candidates.len();
        for fallback in self.proven.iter().map(access).chain([self.config.access()]) {
            if !candidates.contains(&fallback) {
                candidates.push(fallback);
            }
        }
        self.links.retain(|link| candidates.iter().flatten().any(|access| access == link.remote.access()));

        let mut errors = Vec::<PullError>::new();
        for (index, candidate) in candidates.into_iter().enumerate() {
            let result =
                candidate.map_err(PullError::Unreachable).and_then(|access| self.link(access).ask(&mut pull));
            if index < preferred && !result.as_ref().is_err_and(|error| !error.is_verdict()) {
                self.prove(declared.iter().flatten().cloned().collect());
            }
            match result {
                // A mirror that has yet to see a bad tip must not hide it.
                Ok(None) if errors.iter().any(is_bad_tip) => break,
                Ok(snapshot) => {
                    return (
                        Ok(snapshot),
                        errors
                            .iter()
                            .map(|error| format!("a later source was used, after: {error}"))
                            .collect(),
                    );
                }
                Err(error) => errors.push(error),
            }
        }
        let telling =
            errors.iter().position(is_bad_tip).or_else(|| errors.iter().position(PullError::is_verdict));
        (Err(errors.swap_remove(telling.unwrap_or(0))), Vec::new())
    }

    fn link(&mut self, access: Access) -> &mut Link {
        let index = self.links.iter().position(|link| *link.remote.access() == access).unwrap_or_else(|| {
            self.links.push(Link {
                remote: Remote::new(access, self.runtime.clone()),
                rejections: 0,
                penalty: None,
            });
            self.links.len() - 1
        });
        &mut self.links[index]
    }

    fn prove(&mut self, sources: Vec<Declared>) {
        if sources == self.proven {
            return;
        }
        if let Err(error) = record::write_twice(&self.folder.join(PROVEN_FILE), &sources) {
            return tracing::warn!("cannot store the sources that work: {error}");
        }
        let texts = sources.iter().flat_map(|source| [&source.ssh_key, &source.known_hosts]).flatten();
        let names: Vec<_> = texts.map(|text| Digest::of(text.as_bytes()).to_string()).collect();
        sweep(&self.folder.join(FILES), |name| names.iter().any(|needed| needed == name));
        self.proven = sources;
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
        let mut web = self.config.web()?;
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
    fn ask(&mut self, pull: impl FnOnce(&mut Remote) -> Pull) -> Pull {
        if let Some((error, _)) = self.penalty.as_ref().filter(|(_, until)| uptime() < *until) {
            return Err(error.clone());
        }
        let result = pull(&mut self.remote);
        if let Err(error @ PullError::Rejected(_)) = &result {
            self.penalty = Some((
                error.clone(),
                uptime() + (FIRST_PENALTY * 2u32.pow(self.rejections.min(16))).min(LONGEST_PENALTY),
            ));
            self.rejections += 1;
        } else {
            self.rejections = 0;
        }
        result
    }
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
