//! What an alert is about.

use std::fmt;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Event {
    Database,
    Escalated,
    Halted,
    Limit,
    Silent,
    /// From `test-alert`.
    Test,
}

impl Event {
    const STORED: [Self; 5] = [Self::Database, Self::Escalated, Self::Halted, Self::Limit, Self::Silent];

    /// Whether devices can make up any number of causes for it.
    pub fn is_unbounded(self) -> bool {
        matches!(self, Self::Escalated | Self::Limit)
    }

    /// Whether its subjects are devices.
    pub fn is_of_devices(self) -> bool {
        !matches!(self, Self::Database | Self::Halted)
    }

    pub fn as_str(self) -> &'static str {
        ["database", "escalated", "halted", "limit", "silent", "test"][self as usize]
    }
}

/// One cause. It is sent and stored as `EVENT`, or as `EVENT-DETAIL`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct AlertKey {
    pub event: Event,
    pub detail: Option<String>,
}

impl AlertKey {
    pub fn halt(wave: &str, commit: &str) -> Self {
        Self { event: Event::Halted, detail: Some(format!("{wave}-{commit}")) }
    }

    /// Of a halt.
    pub fn wave_and_commit(&self) -> (&str, &str) {
        self.detail.as_deref().and_then(|detail| detail.rsplit_once('-')).unwrap_or_default()
    }
}

impl fmt::Display for AlertKey {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.event.as_str())?;
        self.detail.iter().try_for_each(|detail| write!(f, "-{detail}"))
    }
}

impl TryFrom<String> for AlertKey {
    type Error = &'static str;

    fn try_from(key: String) -> Result<Self, Self::Error> {
        let (name, detail) =
            key.split_once('-').map_or((key.as_str(), None), |(name, detail)| (name, Some(detail.into())));
        let event = Event::STORED.into_iter().find(|event| event.as_str() == name);
        Ok(Self { event: event.ok_or("an alert is of no known event")?, detail })
    }
}
