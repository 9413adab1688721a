//! `agent.toml`: what a device is provisioned with.

mod fallback;
mod managed;
mod means;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use reqwest::Url;
use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_fleet::{
    Digest, Problem, document,
    duration::Span,
    report::MIRROR_PATH,
    secrets::Concealed,
    text::{PLAIN_NAME, is_plain_name},
    trust::Anchor,
};
use trimtab_git::{Access, Address, Token, check_branch};

use self::fallback::Loaded;
pub use self::managed::vet_packaged;
use crate::host::{
    Host, Machine, Network,
    clock::Clock,
    download::Downloads,
    facts::{IdSource, host_name},
    init::{Builtin, Init, Systemd},
    root::Root,
    task::Executor,
};

pub const DEFAULT_FILE: &str = trimtab_fleet::means::AGENT_TOML;
pub const DEFAULT_STATE_DIR: &str = trimtab_fleet::means::STATE_DIR;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Keys {
    repo: String,
    fleet: Digest,
    branch: Option<String>,
    device: Option<String>,
    device_from: Option<IdSource>,
    join_token_file: Option<PathBuf>,
    server: Option<String>,
    state_dir: Option<PathBuf>,
    root: Option<PathBuf>,
    #[serde(default)]
    init: InitChoice,
    token_file: Option<PathBuf>,
    ssh_key: Option<PathBuf>,
    known_hosts: Option<PathBuf>,
    ca_file: Option<PathBuf>,
    proxy: Option<String>,
    #[serde(default)]
    min_policy: u32,
    fetch_timeout: Option<Span>,
    #[serde(default)]
    clock: Clock,
    hints: Option<bool>,
    tunnels: Option<bool>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum InitChoice {
    #[default]
    Auto,
    Systemd,
    Builtin,
}

/// Every path in it is absolute.
#[derive(Clone, Debug)]
pub struct Config {
    pub anchor: Anchor,
    pub device: String,
    /// Without a final slash.
    pub server: Option<String>,
    pub state_dir: PathBuf,
    pub root: PathBuf,
    pub systemd: bool,
    pub fetch_timeout: Duration,
    pub clock: Clock,
    pub hints: bool,
    pub allows_tunnels: bool,
    pub ssh_key: Option<PathBuf>,
    pub join_token_file: Option<PathBuf>,
    file: PathBuf,
    repo: Address,
    token_file: Option<PathBuf>,
    known_hosts: Option<PathBuf>,
    pub network: Network,
    /// agent.toml gives it no id, so that it goes by its host name.
    is_named_by_host: bool,
    /// The unit that `run` finds itself in.
    unit: Option<String>,
    /// `None` unless it comes from a file.
    loaded: Option<Loaded>,
}

pub fn schema() -> serde_json::Value {
    trimtab_fleet::schema::of_file::<Keys>("agent.toml")
}

impl Config {
    /// For looking at a machine that has no agent.toml yet.
    pub fn unprovisioned() -> Result<Self, Problem> {
        let text = format!("repo = \"/\"\nfleet = \"{}\"\ndevice = \"device\"", Digest::of(b""));
        Self::read(DEFAULT_FILE, text.as_bytes(), Path::new(DEFAULT_FILE))
    }

    pub fn load(file: &Path) -> Result<Self> {
        let bytes = fs::read(file).with_context(|| {
            format!(
                "cannot read {} (write it with `trimtab-agent provision`, or name another with --config)",
                file.display()
            )
        })?;
        let absolute = std::path::absolute(file)?;
        let config = Self::read(&file.to_string_lossy(), &bytes, &absolute)?;
        Ok(Self { loaded: Some(Loaded::new(bytes)), ..config })
    }

    /// The last agent.toml that worked in the place of `file`, if there is one.
    pub fn load_fallback(file: &Path) -> Option<Self> {
        let file = std::path::absolute(file).ok()?;
        let bytes = fs::read(fallback::beside(&file)).ok()?;
        let config = Self::read("", &bytes, &file).ok()?;
        Some(Self { loaded: Some(Loaded::fallback(bytes)), ..config })
    }

    /// Relative paths start at the folder of `file`, which is absolute.
    pub fn read(name: &str, bytes: &[u8], file: &Path) -> Result<Self, Problem> {
        Self::read_as(name, bytes, file, None)
    }

    /// Away from the device, `own_id` stands for the id that it would find for itself.
    fn read_as(name: &str, bytes: &[u8], file: &Path, own_id: Option<&str>) -> Result<Self, Problem> {
        let folder = file.parent().unwrap_or(file);
        let document = document::parse(name, bytes)?;
        let keys: Keys = document.decode("agent.toml")?;
        let refuse = |key: &str, message: &str| document.place_of(key).problem(format!("{key} {message}"));
        let located = |path: Option<PathBuf>| path.map(|path| folder.join(path));

        let repo = match keys.repo.parse().map_err(|message| refuse("repo", message))? {
            Address::Local(path) => Address::Local(folder.join(path)),
            remote => remote,
        };
        let branch = keys.branch.unwrap_or_else(|| "main".into());
        check_branch(&branch).map_err(|message| refuse("branch", &message))?;
        let root = located(keys.root).unwrap_or_else(|| "/".into());
        let is_named_by_host = keys.device.is_none() && keys.device_from.is_none();
        let device = match (keys.device, keys.device_from) {
            (Some(_), Some(_)) => {
                return Err(refuse("device_from", "and `device` both name the device: remove one"));
            }
            (None, _) if let Some(id) = own_id => id.into(),
            (None, Some(source)) => source.find(&root).map_err(|message| refuse("device_from", message))?,
            (device, None) => device.unwrap_or_else(host_name),
        };
        if !is_plain_name(&device) {
            return Err(refuse("device", &format!("`{device}` cannot be a device id: {PLAIN_NAME}")));
        }
        let is_plain_url = |url: Url| {
            matches!(url.scheme(), "http" | "https") && url.password().is_none() && url.query().is_none()
        };
        if keys.server.as_ref().is_some_and(|server| !Url::parse(server).is_ok_and(is_plain_url)) {
            return Err(refuse(
                "server",
                "is not the status server's address: write \"https://HOST\", with no token",
            ));
        }
        if keys.join_token_file.is_some() && keys.server.is_none() {
            return Err(refuse("join_token_file", "is for enrolling with a status server: set `server`"));
        }
        let whole_machine = fs::canonicalize(&root).is_ok_and(|root| root == Path::new("/"));
        let systemd = match keys.init {
            InitChoice::Systemd if !whole_machine => {
                return Err(refuse("init", "cannot be \"systemd\" under a `root`: remove one of the two"));
            }
            InitChoice::Systemd => true,
            InitChoice::Builtin => false,
            InitChoice::Auto if own_id.is_some() => whole_machine,
            InitChoice::Auto => whole_machine && Path::new("/run/systemd/system").is_dir(),
        };
        Ok(Self {
            anchor: Anchor { fleet: keys.fleet, branch, min_policy: keys.min_policy },
            device,
            server: keys.server.map(|server| server.trim().trim_end_matches('/').into()),
            state_dir: located(keys.state_dir).unwrap_or_else(|| DEFAULT_STATE_DIR.into()),
            root: if whole_machine { "/".into() } else { root },
            systemd,
            fetch_timeout: keys.fetch_timeout.map_or(Access::DEFAULT_TIMEOUT, Span::get),
            clock: keys.clock,
            hints: keys.hints.unwrap_or(true),
            allows_tunnels: keys.tunnels.unwrap_or(true),
            file: file.into(),
            repo,
            token_file: located(keys.token_file),
            ssh_key: located(keys.ssh_key),
            join_token_file: located(keys.join_token_file),
            known_hosts: located(keys.known_hosts),
            network: Network { ca_file: located(keys.ca_file), proxy: keys.proxy.map(Concealed::new) },
            is_named_by_host,
            unit: None,
            loaded: None,
        })
    }

    /// Whether agent.toml has changed since the repo last answered.
    pub fn is_untried(&self) -> bool {
        self.loaded.as_ref().is_some_and(|loaded| loaded.is_untried(&self.file))
    }

    /// Called in each turn of `run` and `once`. Returns what a person should know about agent.toml.
    pub fn tend(&mut self, repo_has_answered: bool) -> Vec<String> {
        let Self { loaded: Some(loaded), file, .. } = self else { return Vec::new() };
        let fault = |bytes: &[u8]| Self::read(&file.to_string_lossy(), bytes, file).err();
        [loaded.keep(file, repo_has_answered), loaded.compare(file, fault)].into_iter().flatten().collect()
    }

    /// The systemd unit that `run` finds itself in.
    pub fn unit(&self) -> Option<&str> {
        self.unit.as_deref().filter(|_| self.systemd)
    }

    /// It reads agent.toml again, so that turning tunnels off needs no restart. A file that cannot be read allows none.
    pub fn still_allows_tunnels(&self) -> bool {
        self.allows_tunnels && Self::load(&self.file).is_ok_and(|now| now.allows_tunnels)
    }

    /// Whether it can pull only once the server knows it.
    pub fn pulls_from_mirror(&self) -> bool {
        self.mirror().as_ref() == Some(&self.repo)
    }

    pub fn mirror(&self) -> Option<Address> {
        format!("{}{MIRROR_PATH}", self.server.as_ref()?).parse().ok()
    }

    pub fn machine(&self) -> Machine {
        Machine {
            root: Root::new(&self.root),
            state_dir: self.state_dir.clone(),
            systemd: self.systemd,
            downloads: Downloads(self.state_dir.join("downloads")),
            network: self.network.clone(),
        }
    }

    /// Makes a host for each engine that asks for one.
    pub fn hosts(&self, executor: Executor) -> Box<dyn Fn() -> Host> {
        let config = self.clone();
        Box::new(move || config.host(executor.clone()))
    }

    pub fn host(&self, executor: Executor) -> Host {
        let machine = self.machine();
        let init: Box<dyn Init> = match self.systemd {
            true => Box::new(Systemd::new(executor.clone())),
            false => Box::new(Builtin::new(
                self.state_dir.join("services"),
                machine.root.clone(),
                executor.clone(),
            )),
        };
        Host::new(machine, init, executor, self.means())
    }

    /// The provisioned source. Reads `token_file` now, so that a replaced one needs no restart.
    pub fn access(&self) -> Result<Access, String> {
        Ok(Access {
            address: self.repo.clone(),
            token: self.token_file.as_deref().map(Token::read).transpose()?,
            ssh_key: self.ssh_key.clone(),
            known_hosts: self.known_hosts.clone(),
            web: self.network.options()?,
            timeout: self.fetch_timeout,
        })
    }
}
