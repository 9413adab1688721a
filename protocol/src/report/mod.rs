//! What a device and the status server say to each other.

mod enrolment;
mod key;
mod offers;
mod remedy;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    enrolment::{ENROLMENT_PATH, Enrolment, Fact, Facts, Inquiry, Introduction, JOIN_HEADER, join_proof},
    key::{DeviceKey, Purpose, ReportSigner, from_header, to_header},
    offers::{
        LONGEST_CHOICE, MOST_CHOICES, MOST_LOGS, MOST_PARAMETERS, MOST_TASKS, MOST_TUNNELS, Offers,
        Parameters, TaskOffer,
    },
    remedy::{LARGEST_OUTPUT, Outcome, RemedyRequest, RemedyStep, TASK},
};
use crate::{
    Digest,
    channel::ChannelRequest,
    status::{Action, Drift, Health, Status, Sync},
    vitals::Vitals,
};

pub const FORMAT: u32 = 1;
pub const GREETING_PATH: &str = "/api/v1/greetings";
/// These two are followed by `/` and the device's id.
pub const HEARTBEAT_PATH: &str = "/api/v1/heartbeats";
pub const INQUIRY_PATH: &str = "/api/v1/inquiries";
pub const LINE_PATH: &str = "/api/v1/lines";
pub const MIRROR_PATH: &str = "/fleet.git";
pub const PATH: &str = "/api/v1/reports";
/// Carries the signature over the request's body.
pub const SIGNATURE_HEADER: &str = "trimtab-signature";
pub const LARGEST: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub format: u32,
    pub fleet: Digest,
    /// From the server's last [`Answer`]; empty at first.
    pub nonce: String,
    pub boot: String,
    /// Rises with every report of one agent process.
    pub counter: u64,
    /// The agent's version.
    pub agent: String,
    /// The rendered digest of the state in force.
    pub digest: Option<Digest>,
    /// The longest that the device means to stay silent.
    pub heartbeat_seconds: u32,
    pub status: Status,
    /// What the server has not acknowledged yet, oldest first.
    #[serde(default)]
    pub events: Vec<Event>,
    #[serde(default)]
    pub progress: Option<Progress>,
    #[serde(default)]
    pub facts: Facts,
    /// What it has pulled and downloaded since its last report that was acknowledged.
    #[serde(default)]
    pub bytes: u64,
    /// Left out while the last that were sent under this nonce still hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vitals: Option<Arc<Vitals>>,
    /// `None` from an agent that takes no such requests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offers: Option<Box<Offers>>,
}

/// Where a device stands with its state, for a rollout to judge by.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// It is `synced`, or would be if no newer commit waited for its wave.
    pub converged: bool,
    /// Its last change is younger than `settle`.
    pub settling: bool,
    /// The state that it has rolled back.
    pub rejected: Option<Digest>,
    /// The last commit that a server opened to it.
    pub opened: Option<String>,
}

impl Report {
    pub fn is_converged(&self) -> bool {
        self.progress.as_ref().map_or(self.status.sync == Sync::Synced, |progress| progress.converged)
    }

    /// Whether it speaks for the state that it reports.
    pub fn is_sound(&self) -> bool {
        self.is_converged() && self.status.health == Health::Healthy
    }
}

/// Asks for [`Guidance`] before there is anything to report. It changes nothing on the server.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub fleet: Digest,
    pub device: String,
    pub nonce: String,
    pub boot: String,
    pub counter: u64,
    /// As in [`Progress`].
    pub opened: Option<String>,
}

/// "My last report still holds", in 72 bytes.
pub struct Heartbeat {
    pub counter: u64,
    signature: [u8; 64],
}

impl Heartbeat {
    pub fn new(signer: &ReportSigner, nonce: &str, counter: u64) -> Self {
        Self { counter, signature: signer.sign(Purpose::Heartbeat, format!("{nonce} {counter}").as_bytes()) }
    }

    pub fn is_from(&self, key: &DeviceKey, nonce: &str) -> bool {
        key.has_signed(Purpose::Heartbeat, format!("{nonce} {}", self.counter).as_bytes(), &self.signature)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        [&self.counter.to_be_bytes()[..], &self.signature].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (counter, signature) = bytes.split_first_chunk()?;
        Some(Self { counter: u64::from_be_bytes(*counter), signature: signature.try_into().ok()? })
    }
}

/// What the server has for one device. It can only point at commits and at what they list, which the device verifies itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Guidance {
    /// The newest commit that the server has verified.
    pub tip: Option<String>,
    /// The newest commit that is open to the device's wave.
    pub open: Option<String>,
    pub wave: String,
    /// The server would know of a push, so the device need seldom ask the repo.
    pub following: bool,
    /// A token for the mirror, if there is one.
    pub mirror: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub remedies: Vec<RemedyRequest>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<ChannelRequest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Unique for the device, so that an event that is sent twice is stored once.
    pub id: String,
    /// Devices may have no clock, so they say how long ago it was.
    pub age_seconds: u32,
    #[serde(flatten)]
    pub happening: EventKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum EventKind {
    Commit {
        commit: String,
    },
    Drift(Drift),
    Action(Action),
    Remedy(RemedyStep),
    Task(RemedyStep),
    /// The last lines of a service that has begun to fail, or fails in a new way.
    Log {
        resource: String,
        lines: Vec<String>,
    },
    /// An axis of the status has changed. The server notes these itself.
    Status {
        axis: String,
        value: String,
        reason: Option<String>,
    },
    /// The device has started since its last report. Only the server notes this, and the next.
    Boot,
    /// An operator has asked for a log or a tunnel.
    Request {
        what: String,
        by: String,
    },
    /// From a newer agent.
    #[serde(other)]
    Unknown,
}

impl From<RemedyStep> for EventKind {
    fn from(step: RemedyStep) -> Self {
        if step.task().is_some() { Self::Task(step) } else { Self::Remedy(step) }
    }
}

/// With status 200 the report counted. With 409 it must be signed again over `nonce`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub nonce: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guidance: Option<Guidance>,
}
