//! What it takes to boot the wanted image.

use trimtab_fleet::{data::Need, window::Disturbance};

use crate::{
    engine::{self, Effect, Pace, Plan, Verb},
    host::os::SlotTable,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Download,
    Install,
    /// RAUC installs from the URL, and takes at most this many bytes.
    Stream(u64),
    Activate(Disturbance),
    Reboot(Disturbance),
}

pub enum Observed {
    UnderRoot,
    /// With the reason.
    Unsupported(String),
    Booted,
    Other(Box<Found>),
}

/// On a device that has booted another image than the wanted one.
pub struct Found {
    pub table: SlotTable,
    /// The version of that image.
    pub booted: Option<String>,
    pub obstacle: Option<String>,
    pub is_downloaded: bool,
    /// The size of an image that may be streamed.
    pub stream: Option<u64>,
    pub is_installed: bool,
    pub is_armed: bool,
    pub is_going_down: bool,
    pub disturbs: Disturbance,
    pub wait: Option<&'static str>,
    /// False if this process would not see that wait end.
    pub can_wait: bool,
}

impl engine::Action for Action {
    fn verb(&self) -> Verb {
        let supplying = |name| Verb { supplies: true, ..Verb::slow(name, Effect::Prepare) };
        match *self {
            Self::Download => Verb::slow("download", Effect::Download),
            Self::Install => supplying("install"),
            Self::Stream(size) => Verb {
                data: Some(Need::File { size, missing: size, is_fallback: false }),
                ..supplying("stream")
            },
            Self::Activate(disturbs) => {
                Verb { disturbs: Some(disturbs), ..Verb::slow("activate", Effect::Prepare) }
            }
            Self::Reboot(disturbs) => {
                Verb { disturbs: Some(disturbs), ..Verb::new("reboot", Effect::Adjust, Pace::Queued) }
            }
        }
    }
}

pub fn plan(version: &str, observed: &Observed) -> Plan<Action> {
    let want = format!("version {version}");
    let found = match observed {
        Observed::UnderRoot => return Plan::unsupported(&want, "OS images, which need RAUC,"),
        Observed::Unsupported(reason) => return Plan::blocked(want, "unsupported", reason),
        Observed::Booted => return Plan::default(),
        Observed::Other(found) => found,
    };
    let have = match found.booted.as_deref() {
        Some(own) if own == version => "another build of it".into(),
        Some(own) => format!("version {own}"),
        None => "an image of unknown version".into(),
    };
    if found.is_going_down {
        return Plan { underway: Some("is rebooting into the other slot"), ..Plan::closing(want, have, []) };
    }
    let install: &[_] = match found.stream {
        _ if found.is_installed => &[],
        _ if found.is_downloaded => &[Action::Install],
        Some(size) => &[Action::Stream(size)],
        None => &[Action::Download, Action::Install],
    };
    let wait = found.wait.filter(|_| install.is_empty());
    if let Some(obstacle) = found.obstacle.as_deref().or(wait.filter(|_| !found.can_wait)) {
        return Plan::blocked(want, have, obstacle);
    }
    let boot =
        [(!found.is_armed).then_some(Action::Activate(found.disturbs)), Some(Action::Reboot(found.disturbs))];
    let actions = install.iter().copied().chain(boot.into_iter().flatten());
    Plan { wait: wait.map(String::from), ..Plan::closing(want, have, actions) }
}
