//! What the server has last said, for the parts of the agent that act on it.

use tokio::sync::watch;
use trimtab_fleet::report::{Guidance, Order};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerStatus {
    /// agent.toml names no server.
    Absent,
    Awaited,
    /// Why there is none.
    Silent(String),
    /// It can be reached, and has asked for patience.
    Busy(String),
    Answered {
        guidance: Guidance,
        /// It can send a hint at any time.
        on_line: bool,
    },
}

impl ServerStatus {
    pub fn absent() -> watch::Receiver<Self> {
        watch::channel(Self::Absent).1
    }

    /// None while the server is silent, since it may have withdrawn them.
    pub fn orders(&self) -> Vec<Order> {
        self.guidance().map(|guidance| guidance.remedies.clone()).unwrap_or_default()
    }

    pub fn guidance(&self) -> Option<&Guidance> {
        match self {
            Self::Answered { guidance, .. } => Some(guidance),
            Self::Absent | Self::Awaited | Self::Silent(_) | Self::Busy(_) => None,
        }
    }
}
