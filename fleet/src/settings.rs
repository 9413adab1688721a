//! The `[agent]` settings of `fleet.toml`, which groups and devices may override.

use std::{num::NonZeroU32, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Place, Problem, Tree,
    data::DataBudget,
    document::{self, Node},
    duration::Span,
    spec::{ResourceId, artifact::Artifacts},
    version::{AgentNeed, AgentVersion},
    window::Window,
};

/// The newest fleet format that this build reads.
pub const FORMAT: u32 = 1;
pub(crate) const FILE: &str = "fleet.toml";
const ON_REQUEST: &str = "on-request";

/// Each `[agent]` key that 0.1.0 does not read, with the first version that does.
const NEWER_SETTINGS: [(&str, AgentVersion); 2] =
    [("log_level", AgentVersion::new(0, 2, 0)), ("data", AgentVersion::new(0, 2, 0))];

pub(crate) fn bytes(tree: &Tree) -> Result<&[u8], Problem> {
    let missing = || {
        Place::file(FILE)
            .problem("this file is missing: run this in a fleet repo, or make one with `trimtab init`")
    };
    Ok(tree.get(FILE).ok_or_else(missing)?.bytes())
}

/// Reads `epoch` and nothing else, so that trust can be judged in a format newer than this build.
pub fn epoch(tree: &Tree) -> Result<u64, Problem> {
    document::parse(FILE, bytes(tree)?)?.get("epoch").map_or(Ok(0), |node| node.decode("epoch"))
}

/// What one layer (the fleet, a group or a device) contributes to a device.
#[derive(Clone, Debug)]
pub struct Layer {
    pub vars: Node,
    pub agent: Node,
}

impl Layer {
    pub(crate) fn take_from(document: &mut Node) -> Result<Self, Problem> {
        let layer = Self { vars: document.take_table("vars")?, agent: document.take_table("agent")? };
        // Its tables may be whole only once the layers are merged.
        let mut plain = layer.agent.clone();
        plain.take_table("update")?.only_keys(&["version", "url", "sha256", "download"])?;
        plain.take_table("window")?.only_keys(&["at", "tz", "for"])?;
        take_on_request(&mut plain)?;
        plain.decode_rest::<AgentSettings>("agent", &["update"])?;
        Ok(layer)
    }

    /// What an agent must know to read this layer's file.
    pub(crate) fn agent_needs(&self) -> impl Iterator<Item = AgentNeed> {
        let logs = self.agent.get("logs").filter(|node| node.decode::<bool>("logs").is_err());
        let logs = logs.map(|_| ("logs", AgentVersion::new(0, 2, 0)));
        let download =
            self.agent.get("update").and_then(|update| update.get("download")).map(|node| AgentNeed {
                is_of_resource: false,
                version: AgentVersion::new(0, 2, 0),
                feature: "the key `download` of [agent.update]".into(),
                at: node.at.clone(),
            });
        let settings = NEWER_SETTINGS.into_iter().chain(logs).filter_map(|(key, version)| {
            Some(AgentNeed {
                is_of_resource: false,
                version,
                feature: format!("the setting `{key}`"),
                at: self.agent.get(key)?.at.clone(),
            })
        });
        settings.chain(download)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct AgentSettings {
    /// Time between full local passes.
    pub interval: Span,
    pub poll: Span,
    /// No layer sets `poll`, so hints from a server may take its place.
    #[serde(skip)]
    pub poll_may_stretch: bool,
    pub mode: Mode,
    /// Time for a change to become healthy.
    pub settle: Span,
    /// Time for the repo to answer again after a change.
    pub confirm: Span,
    pub budget: Budget,
    #[serde(skip_serializing_if = "DataBudget::is_default")]
    pub data: DataBudget,
    /// The remedies that a model's proposal may start without a person.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Vec<String>")]
    pub auto_approve: Vec<ResourceId>,
    pub window: Option<Window>,
    /// The longest that an application's lock puts off a restart or a reboot.
    pub lock: Span,
    #[serde(skip_deserializing)]
    #[schemars(skip)]
    pub update: Option<Update>,
    /// The longest time between two reports.
    pub heartbeat: Span,
    /// Whether a failing service's last log lines go into the status.
    #[serde(skip_serializing_if = "Clone::clone")]
    #[schemars(extend("type" = ["boolean", "string"], "enum" = [true, false, ON_REQUEST]))]
    pub logs: bool,
    /// `logs = "on-request"`: an operator may also ask for any managed log.
    #[serde(skip_deserializing, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(skip)]
    pub logs_on_request: bool,
    #[serde(skip_serializing_if = "LogLevel::is_default")]
    pub log_level: LogLevel,
    /// Where to pull from, in order. Empty means the source in the device's agent.toml.
    #[serde(rename = "source")]
    pub sources: Vec<Source>,
}

impl Default for AgentSettings {
    fn default() -> Self {
        Self {
            interval: Span::seconds(30),
            poll: Span::seconds(60),
            poll_may_stretch: true,
            logs: true,
            logs_on_request: false,
            log_level: LogLevel::Info,
            mode: Mode::Enforce,
            settle: Span::seconds(120),
            confirm: Span::seconds(600),
            budget: Budget::default(),
            data: DataBudget::default(),
            auto_approve: Vec::new(),
            window: None,
            lock: Span::seconds(86_400),
            update: None,
            heartbeat: Span::seconds(120),
            sources: Vec::new(),
        }
    }
}

impl AgentSettings {
    /// The time between two polls while a server would send a hint. Such a poll costs as much data as twenty
    /// heartbeats, so a fleet that saves on those saves on polls too.
    pub fn stretched_poll(&self) -> std::time::Duration {
        let hours = std::time::Duration::from_hours;
        self.heartbeat.get().saturating_mul(60).clamp(hours(1), hours(24))
    }

    /// Reads the table of all layers merged.
    pub(crate) fn read(mut table: Node) -> Result<Self, Problem> {
        let update = table.take("update").map(|update| Update::read(&update)).transpose()?;
        let logs_on_request = take_on_request(&mut table)?;
        Ok(Self {
            update,
            logs_on_request,
            poll_may_stretch: table.get("poll").is_none(),
            ..table.decode("agent")?
        })
    }
}

/// Takes `logs` out of `table` if it is the one value that is no flag.
fn take_on_request(table: &mut Node) -> Result<bool, Problem> {
    match table.get("logs").filter(|node| node.decode::<bool>("logs").is_err()) {
        None => Ok(false),
        Some(node) if node.decode::<String>("logs").is_ok_and(|text| text == ON_REQUEST) => {
            Ok(table.take("logs").is_some())
        }
        Some(node) => Err(node.at.problem(format!("logs must be true, false or \"{ON_REQUEST}\""))),
    }
}

/// `[agent.update]`
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Update {
    pub version: String,
    pub artifacts: Artifacts,
}

impl Update {
    /// Reads the table of all layers merged. It takes no notice of keys that it does not know.
    pub(crate) fn read(table: &Node) -> Result<Self, Problem> {
        let missing = || table.at.problem("`version` is missing: add a line `version = \"…\"`");
        Ok(Self {
            version: table.get("version").ok_or_else(missing)?.decode("version")?,
            artifacts: Artifacts::read(table)?,
        })
    }
}

/// How often the agent tries before it calls for a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Budget {
    /// Of one resource, in any time of `per`.
    pub repairs: NonZeroU32,
    /// Of one entry of a probe's `heals`.
    pub heals: NonZeroU32,
    /// On the whole device, before it rests for `per`.
    pub remedies: NonZeroU32,
    pub per: Span,
}

impl Default for Budget {
    fn default() -> Self {
        let count = |count| NonZeroU32::new(count).unwrap_or(NonZeroU32::MIN);
        Self { repairs: count(10), heals: count(3), remedies: count(3), per: Span::seconds(600) }
    }
}

impl Budget {
    /// The time between two tries at what is escalated.
    pub fn rarely(&self) -> Duration {
        self.per.get() * 3
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    /// Observe and report, change nothing.
    Report,
}

/// How much the agent logs. `Info` leaves that to the device's environment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum LogLevel {
    #[default]
    Info,
    Debug,
}

impl LogLevel {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A copy of the repo and the means to read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub url: SourceUrl,
    pub token: Option<SecretRef>,
    pub ssh_key: Option<SecretRef>,
    /// Lines for OpenSSH's known_hosts file.
    pub known_hosts: Option<String>,
    /// PEM certificates to trust beside the system's.
    pub ca: Option<String>,
}

/// A repository's address, with no password in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SourceUrl(pub String);

impl TryFrom<String> for SourceUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        if scheme.starts_with("http") && rest.split('/').next().is_some_and(|host| host.contains('@')) {
            return Err(
                "holds a credential, which anyone with the repo could read: use token = \"{{ secrets.NAME }}\"",
            );
        }
        let known = ["https", "http", "ssh", "file"].contains(&scheme);
        let scp_like = scheme.is_empty() && url.contains(':');
        if known || scp_like || url.starts_with('/') {
            return Ok(Self(url));
        }
        Err(
            "is not a repository's address: write https://HOST/PATH, ssh://USER@HOST/PATH or an absolute path",
        )
    }
}

/// `"{{ secrets.NAME }}"` and nothing else, so that a credential cannot be committed in the clear.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SecretRef(pub String);

impl TryFrom<String> for SecretRef {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let inner = text.trim().strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
        let name = inner.and_then(|inner| inner.trim().strip_prefix("secrets."));
        name.filter(|name| crate::keyring::is_name(name)).map(|name| Self(name.into())).ok_or(
            "must be a secret: store it with `trimtab secret set NAME`, and write \"{{ secrets.NAME }}\"",
        )
    }
}
