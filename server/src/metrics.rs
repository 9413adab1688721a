//! `GET /metrics`, in Prometheus's text format. No series is per device, so their number stays small.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Write,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
};

use axum::{extract::State, http::header, response::IntoResponse};
use trimtab_fleet::{rollout, text::clipped};

use crate::{
    app::{App, Failure},
    device::Standing,
    filter::STATUSES,
    glance::glances,
    intake::Refusal,
    pending,
    rollout::waves,
};

/// A device says its own version, and could make up any number of them.
const AGENT_VERSIONS: usize = 20;

#[derive(Default)]
pub struct Counters {
    reports: AtomicI64,
    heartbeats: AtomicI64,
    refused: AtomicI64,
    lines: AtomicI64,
    alert_failures: AtomicI64,
}

impl Counters {
    pub fn reported(&self) {
        self.reports.fetch_add(1, Relaxed);
    }

    pub fn beat(&self) {
        self.heartbeats.fetch_add(1, Relaxed);
    }

    /// Asking for a nonce is no fault.
    pub fn refused(&self, refusal: &Refusal) {
        self.refused.fetch_add(matches!(refusal, Refusal::Failed(_)).into(), Relaxed);
    }

    pub fn count_line(&self, change: i64) {
        self.lines.fetch_add(change, Relaxed);
    }

    pub fn alert_failed(&self) {
        self.alert_failures.fetch_add(1, Relaxed);
    }
}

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

pub async fn scrape(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Failure> {
    let (board, counters, mut page) = (app.board(), &app.counters, Page(String::new()));
    let all = glances(&app, &board);
    let active = || all.iter().filter(|glance| !glance.listed.retired);

    let [(_, standings), axes @ ..] = STATUSES;
    let (mut by_standing, mut by_axes, mut makes) =
        ([0; Standing::ALL.len()], HashMap::new(), HashMap::new());
    all.iter().for_each(|glance| by_standing[glance.standing as usize] += 1);
    for glance in active() {
        let status = glance.gist().map(|gist| (gist.source as u8, gist.sync as u8));
        by_axes
            .entry((glance.link as u8, status, glance.health().map(|health| health as u8)))
            .or_insert((glance, 0))
            .1 += 1;
        glance
            .seen
            .last
            .iter()
            .for_each(|last| makes.entry(last.gist.make).or_insert((&last.report.agent, 0)).1 += 1);
    }
    page.family(
        "devices",
        "Devices of the inventory, by how they stand.",
        "standing",
        standings.iter().copied().zip(by_standing),
    );
    for (index, (axis, values)) in axes.into_iter().enumerate() {
        let having =
            |value| by_axes.values().filter(move |(glance, _)| glance.axes()[index].1 == Some(value));
        let counts = values.iter().map(|value| (*value, having(*value).map(|(_, count)| count).sum()));
        page.family(
            &format!("devices_by_{axis}"),
            &format!("Devices that are not retired, by their last known {axis}."),
            axis,
            counts,
        );
    }
    let mut agents = BTreeMap::<_, usize>::new();
    makes.into_values().for_each(|(agent, count)| *agents.entry(clipped(agent, 40)).or_default() += count);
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
        active().filter(|glance| glance.seen.twin.is_some()).count(),
    );
    let gaps = crate::gap::ranked(&all, crate::app::now());
    page.single("gaps", "Distinct gaps that devices have not closed.", gaps.len());
    page.single(
        "highest_gap_score",
        "The score of the first of them, or 0.",
        gaps.first().map_or(0, |gap| gap.score.total),
    );
    page.single("pending_enrolments", "Devices that wait to be accepted.", pending::all(&app)?.len());
    page.single(
        "repo_ok",
        "Whether the branch's tip is reached, trusted and valid.",
        board.repo.problem.is_none() && board.rollout.is_some(),
    );

    if let Some(rollout) = &board.rollout {
        let states = rollout::State::ALL.map(|state| (state.as_str(), usize::from(state == rollout.state())));
        page.family("rollout_state", "1 for the rollout's state.", "state", states);
        let mut by_name = BTreeMap::<_, [usize; 2]>::new();
        for wave in waves(rollout, &all) {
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
    page.single("lines", "Connections that devices keep open.", counters.lines.load(Relaxed));
    page.single("reports_total", "Whole reports that counted.", counters.reports.load(Relaxed));
    page.single("heartbeats_total", "Heartbeats that counted.", counters.heartbeats.load(Relaxed));
    page.single(
        "refused_reports_total",
        "Reports and heartbeats that were forged, malformed or too frequent.",
        counters.refused.load(Relaxed),
    );
    page.single(
        "alert_failures_total",
        "Tries to send an alert that failed.",
        counters.alert_failures.load(Relaxed),
    );
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.0))
}
