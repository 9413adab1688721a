//! Why a device needs a person, in a form that devices with the same trouble share.

use std::{cmp::Reverse, collections::HashMap};

use trimtab_protocol::{
    Digest,
    api::{Cause, Standing},
    status::{Health, Link, Source, Sync},
    text::clipped,
};

use super::{
    cohorts::{Cohort, Cohorts},
    view::DeviceView,
};
use crate::presence::pattern;

pub const DUPLICATE: &str = "two machines report under this identity, so a card was cloned after its first boot: give one an id of its own, and run `trimtab-agent identity --reset` on it";
pub const AWAITED: &str =
    "the server itself was away, and has not heard from it since: nothing points to a fault of the device";
const UNHEARD: &str = "it has never reported: check that its agent runs and has `server` set";
const KEYLESS: &str = "the inventory has no `key` for it: run `trimtab device accept`, or add the lines from `trimtab-agent identity`";

/// The axis that is not in order, with its value, or else what is wrong beside the axes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Link(Link),
    Source(Source),
    Sync(Sync),
    Health(Health),
    Duplicate,
    Warning,
    Awaited,
}

impl Kind {
    fn as_str(self) -> &'static str {
        match self {
            Self::Link(link) => link.as_str(),
            Self::Source(source) => source.as_str(),
            Self::Sync(sync) => sync.as_str(),
            Self::Health(health) => health.as_str(),
            Self::Duplicate => Cause::DUPLICATE,
            Self::Warning => Cause::WARNING,
            Self::Awaited => Cause::AWAITED,
        }
    }

    fn cause(self, sentence: &str, device: &str) -> Cause {
        let (kind, sentence) = (self.as_str(), clipped(sentence, 600));
        let id = Digest::of(format!("{kind} {}", pattern(&sentence, device)).as_bytes()).short();
        Cause { id, kind: kind.into(), sentence }
    }
}

/// One cause with the devices that have it. There is at least one.
pub struct CauseGroup<'g> {
    pub kind: Kind,
    pub cause: Cause,
    pub count: usize,
    /// By the id of each one's first device.
    pub cohorts: Vec<&'g Cohort<'g>>,
}

impl<'g> CauseGroup<'g> {
    /// The lowest `count` of its ids, in order.
    pub fn first_ids(&self, count: usize) -> Vec<&'g str> {
        let mut ids: Vec<_> = self.cohorts.iter().take(count).flat_map(|own| own.ids().take(count)).collect();
        ids.sort_unstable();
        ids.into_iter().take(count).map(|(_, id)| id).collect()
    }
}

pub fn of(view: &DeviceView) -> Option<Cause> {
    diagnose(view).map(|(kind, sentence)| kind.cause(sentence, view.id))
}

pub fn why_never_seen(view: &DeviceView) -> &'static str {
    if view.entry.key.is_some() { UNHEARD } else { KEYLESS }
}

/// The kind of its cause, and the sentence.
pub(super) fn diagnose<'g>(view: &'g DeviceView) -> Option<(Kind, &'g str)> {
    if !matches!(view.standing, Standing::Failing | Standing::Silent) {
        return None;
    }
    Some(match view.report().map(|report| &report.status) {
        None => (Kind::Link(Link::NeverSeen), why_never_seen(view)),
        Some(_) if view.is_excused => (Kind::Awaited, AWAITED),
        Some(_) if view.link != Link::Online => {
            (Kind::Link(view.link), "it has stopped reporting: check its power and network")
        }
        Some(_) if view.liveness.duplicate.is_some() => (Kind::Duplicate, DUPLICATE),
        Some(status) => {
            let reason = |axis: &str| status.reasons.get(axis).map_or("it gives no reason", String::as_str);
            match (status.source, status.sync, status.health) {
                (_, sync @ (Sync::Escalated | Sync::RolledBack), _) => (Kind::Sync(sync), reason("sync")),
                (source, ..) if source != Source::Current => (Kind::Source(source), reason("source")),
                (_, sync @ Sync::Drifted, _) => (Kind::Sync(sync), reason("sync")),
                (_, _, health @ Health::Degraded) => (Kind::Health(health), reason("health")),
                _ => (Kind::Warning, status.warnings.first().map_or("", String::as_str)),
            }
        }
    })
}

/// Whether its cause is among its gaps.
pub fn is_gap(view: &DeviceView) -> bool {
    let mut gaps = view.open_gaps().peekable();
    gaps.peek().is_some()
        && diagnose(view)
            .is_some_and(|(_, sentence)| gaps.any(|(_, gap)| Cause::is_about(sentence, &gap.resource)))
}

/// Those that fail come before the silent, and then the most widespread first.
pub fn grouped<'g>(all: &'g Cohorts<'g>) -> Vec<CauseGroup<'g>> {
    let (mut groups, mut by_id, mut by_text) = (Vec::new(), HashMap::new(), HashMap::new());
    for ((kind, sentence), view) in all.iter().filter_map(|view| Some((diagnose(view)?, view))) {
        // Most devices share their whole sentence with others, and its pattern needs to be worked out only once.
        let device = if sentence.contains(view.id) { view.id } else { "" };
        let index = *by_text.entry((kind.as_str(), sentence, device)).or_insert_with(|| {
            let cause = kind.cause(sentence, view.id);
            *by_id.entry(cause.id.clone()).or_insert_with(|| {
                groups.push(CauseGroup { kind, cause, count: 0, cohorts: Vec::new() });
                groups.len() - 1
            })
        });
        groups[index].count += view.count();
        groups[index].cohorts.push(view);
    }
    groups.sort_by_key(|CauseGroup { count, cohorts, .. }| {
        (cohorts[0].standing, Reverse(*count), cohorts[0].id)
    });
    groups
}
