//! `[agent]` settings that are valid, but would keep the next commit away or wear a device out.

use crate::{
    Fleet, Problem,
    document::Node,
    duration::Span,
    vars::overlay,
    window::{Disturbance, Window},
};

/// A duration's sensible range. Each end has the harm of going beyond it.
struct Range {
    key: &'static str,
    least: Option<(&'static str, &'static str)>,
    most: (&'static str, &'static str),
}

const RANGES: [Range; 7] = [
    Range {
        key: "poll",
        least: Some(("100ms", "devices would flood the Git host and use up their mobile data")),
        most: ("1d", "the next commit, even one that takes this back, may need that long to arrive"),
    },
    Range {
        key: "interval",
        least: Some(("100ms", "the agent would keep a processor busy")),
        most: (
            "1d",
            "a failure that gives no hint would go unseen for that long, while the status says that all is well",
        ),
    },
    Range {
        key: "heartbeat",
        least: Some(("1s", "devices would flood the server and use up their mobile data")),
        most: ("1d", "a dead device would count as online for five times that long"),
    },
    Range {
        key: "settle",
        least: Some((
            "1s",
            "a good service has no time to start, and a bad commit passes its trial before it fails",
        )),
        most: ("6h", "a commit or a new agent stays on trial for that long, and nothing is healed meanwhile"),
    },
    Range {
        key: "confirm",
        least: Some((
            "10s",
            "a link has no time to come back after a change, so good commits would be rolled back",
        )),
        most: ("1d", "a commit that cuts the link would keep the device offline for that long"),
    },
    Range {
        key: "lock",
        least: None,
        most: (
            "7d",
            "any local user could put off restarts and reboots for that long, also those that a fix needs",
        ),
    },
    Range {
        key: "budget.per",
        least: Some((
            "1s",
            "the budget would never run out, so a fight with another program would wear out the card",
        )),
        most: ("1d", "what is escalated would be tried again only after three times that long"),
    },
];

/// A device that is off or busy for a moment misses a shorter window, day after day.
const LEAST_WINDOW_MINUTES: i32 = 10;

impl Fleet {
    /// The settings of the fleet, its groups and its devices that would put devices out of reach or wear them out.
    pub fn risky_settings(&self) -> Vec<Problem> {
        let groups = self.groups.iter().map(|group| &group.layer);
        let layers =
            [&self.file.layer].into_iter().chain(groups).chain(self.devices().map(|device| &device.layer));
        let of_layer = |agent| {
            let durations = RANGES.iter().filter_map(move |range| range.check(agent));
            durations.chain(short_window(agent, &self.file.layer.agent))
        };
        layers.flat_map(|layer| of_layer(&layer.agent)).collect()
    }
}

impl Range {
    fn check(&self, agent: &Node) -> Option<Problem> {
        let node = self.key.split('.').try_fold(agent, |table, key| table.get(key))?;
        let value: Span = node.decode(self.key).ok()?;
        let span = |text: &str| text.parse::<Span>().ok();
        let (bound, (limit, harm)) = match self.least {
            Some(least) if Some(value) < span(least.0) => ("at least", least),
            _ if Some(value) > span(self.most.0) => ("at most", self.most),
            _ => return None,
        };
        Some(node.at.problem(format!("with {} = \"{value}\", {harm}: make it {bound} \"{limit}\"", self.key)))
    }
}

/// A layer may give only a part of the window, so it is read over the fleet's.
fn short_window(agent: &Node, of_fleet: &Node) -> Option<Problem> {
    let own = agent.get("window")?;
    let at = &own.get("at").or(own.get("for"))?.at;
    let mut merged = of_fleet.get("window").unwrap_or(own).clone();
    overlay(&mut merged, own, "window").ok()?;
    let window: Window = merged.decode("window").ok()?;
    (window.covers(Disturbance::Update) && window.minutes() < LEAST_WINDOW_MINUTES).then(|| {
        at.problem(format!(
            "the window {window} is so short that a device may never take up a commit: keep it open for at least {LEAST_WINDOW_MINUTES} minutes"
        ))
    })
}
