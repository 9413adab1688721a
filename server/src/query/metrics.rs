//! Metrics in Prometheus's text format. No series is per device, so their number stays small.

use std::{collections::BTreeMap, fmt::Write};

use trimtab_protocol::{api::Standing, rollout::State, text::clipped};

use crate::{
    clock::now,
    counters::Counters,
    devices::{Cohorts, STATUSES},
    gaps::ranked,
    rollout::progress::waves,
    state::FleetSnapshot,
};

/// A device says its own version, and could make up any number of them.
const AGENT_VERSIONS: usize = 20;

struct Page(String);

impl Page {
    fn family<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &str,
        samples: impl IntoIterator<Item = (&'a str, usize)>,
    ) {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(self.0, "# HELP trimtab_{name} {help}\n# TYPE trimtab_{name} {kind}");
        for (value, count) in samples {
            let value = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let labels = if label.is_empty() { String::new() } else { format!("{{{label}=\"{value}\"}}") };
            let _ = writeln!(self.0, "trimtab_{name}{labels} {count}");
        }
    }

    fn single(&mut self, name: &str, help: &str, count: impl TryInto<usize>) {
        self.family(name, help, "", [("", count.try_into().unwrap_or(0))]);
    }
}

/// What is `None` is left out.
pub fn render(
    all: &Cohorts,
    snapshot: &FleetSnapshot,
    pending: Option<usize>,
    is_database_ok: bool,
    counters: Option<&Counters>,
) -> String {
    let mut page = Page(String::new());
    let active = all.such_that(|view| !view.entry.retired);

    let [(_, standings), axes @ ..] = STATUSES;
    let by_standing = Standing::ALL.map(|standing| all.count_of(|view| view.standing == standing));
    page.family(
        "devices",
        "Devices of the inventory, by how they stand.",
        "standing",
        standings.iter().copied().zip(by_standing),
    );
    for (index, (axis, values)) in axes.into_iter().enumerate() {
        let counts =
            values.iter().map(|value| (*value, active.count_of(|view| view.axes()[index].1 == Some(*value))));
        page.family(
            &format!("devices_by_{axis}"),
            &format!("Devices that are not retired, by their last known {axis}."),
            axis,
            counts,
        );
    }
    let mut agents = BTreeMap::<_, usize>::new();
    for (report, count) in active.iter().filter_map(|cohort| Some((cohort.report()?, cohort.count()))) {
        *agents.entry(clipped(&report.agent, 40)).or_default() += count;
    }
    let mut agents: Vec<_> = agents.iter().map(|(version, count)| (version.as_str(), *count)).collect();
    agents.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    page.family(
        "agents",
        "Devices by their agent's version, for the commonest versions.",
        "version",
        agents.into_iter().take(AGENT_VERSIONS),
    );
    page.single(
        "duplicate_devices",
        "Identities that two machines report under.",
        active.count_of(|view| view.liveness.duplicate.is_some()),
    );
    page.single(
        "devices_with_security_updates",
        "Devices whose last report has security updates pending.",
        active.count_of(|view| view.summary().is_some_and(|own| own.lacks_patches == Some(true))),
    );
    page.single(
        "devices_due_for_reboot",
        "Devices whose last report says that a reboot is due.",
        active.count_of(|view| view.summary().is_some_and(|own| own.is_reboot_due)),
    );
    let gaps = ranked(all, now());
    page.single("gaps", "Distinct gaps that devices have not closed.", gaps.len());
    page.single(
        "highest_gap_score",
        "The score of the first of them, or 0.",
        gaps.first().map_or(0, |gap| gap.score.total),
    );
    if let Some(pending) = pending {
        page.single("pending_enrolments", "Devices that wait to be accepted.", pending);
    }
    page.single("database_ok", "Whether the database is reached, whole and takes reports.", is_database_ok);
    page.single(
        "repo_ok",
        "Whether the branch's tip is reached, trusted and valid.",
        snapshot.repo.problem.is_none() && snapshot.rollout.is_some(),
    );

    if let Some(rollout) = &snapshot.rollout {
        let states = State::ALL.map(|state| (state.as_str(), usize::from(state == rollout.state())));
        page.family("rollout_state", "1 for the rollout's state.", "state", states);
        let mut by_name = BTreeMap::<_, [usize; 2]>::new();
        for wave in waves(rollout, all) {
            let [devices, up_to_date] = by_name.entry(wave.stage.name).or_default();
            (*devices, *up_to_date) = (*devices + wave.devices, *up_to_date + wave.up_to_date);
        }
        let column = |index: usize| by_name.iter().map(move |(name, counts)| (name.as_str(), counts[index]));
        page.family(
            "wave_devices",
            "Devices of each wave that are neither retired nor pinned.",
            "wave",
            column(0),
        );
        page.family(
            "wave_up_to_date_devices",
            "Those of them that have what the tip gives them.",
            "wave",
            column(1),
        );
    }
    let Some(counters) = counters else { return page.0 };
    page.single("lines", "Connections that devices keep open.", counters.open_streams.get());
    page.single("reports_total", "Whole reports that counted.", counters.reports.get());
    page.single("heartbeats_total", "Heartbeats that counted.", counters.heartbeats.get());
    page.single(
        "refused_reports_total",
        "Reports and heartbeats that were forged, malformed or too frequent.",
        counters.refused.get(),
    );
    page.single("alert_failures_total", "Tries to send an alert that failed.", counters.alert_failures.get());
    page.0
}
