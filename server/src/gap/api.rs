//! `/api/v1/gaps`: the gaps by score, and an operator's approvals.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use tokio::task::block_in_place;
use trimtab_fleet::{
    gap::{Remedy, Score, Severity},
    report::Outcome,
    text::{clipped, suggestion},
};

use super::{Advice, Adviser, Shared, ranked};
use crate::{
    adviser,
    app::{App, Failure, now},
    approval::{self, Approval, Approver},
    filter::Filter,
    glance::{Glance, glances},
    listener::Peer,
};

const LISTED: usize = 1000;
const NAMED: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    /// The highest score first.
    pub gaps: Vec<Summary>,
    /// Those that are left out, too.
    pub count: usize,
    pub adviser: Option<Adviser>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub id: String,
    pub resource: String,
    pub reason: String,
    pub score: Score,
    pub severity: Severity,
    pub escalated: bool,
    pub age_seconds: u32,
    pub failed_repairs: u32,
    /// Of its devices, of which `devices` has the first.
    pub count: usize,
    pub devices: Vec<String>,
    pub remedies: Vec<Remedy>,
    pub advice: Option<Advice>,
    /// Its devices' latest approvals for that resource.
    pub approvals: Vec<Tally>,
    /// How many of its devices have no approval that waits or is under way.
    pub free: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tally {
    pub remedy: String,
    pub outcome: Outcome,
    pub count: usize,
    /// Of one of them.
    pub reason: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    /// The model's proposal, unless it is given.
    remedy: Option<String>,
    pub device: Option<String>,
    /// Must be `true` in place of `device`, so that a mistyped name does not mean every device.
    all: Option<String>,
    /// The operator's name, for the timeline.
    by: Option<String>,
}

/// The first `most` of `gaps`.
pub(crate) fn describe(app: &App, gaps: &[Shared], most: usize) -> Result<Listing, Failure> {
    let ((adviser, mut advice), now) = (adviser::recall(app)?, now());
    let summary = |shared: &Shared| {
        let (gap, mut tallies) = (shared.witness.gap, BTreeMap::<_, Tally>::new());
        let devices = || shared.members.iter().map(|member| member.glance.id);
        let mut free = shared.members.len();
        app.approvals.visit(devices(), &gap.resource, |approval @ Approval { step, .. }| {
            free = free.saturating_sub(approval.is_open(now).into());
            let first = || Tally {
                remedy: step.remedy.clone(),
                outcome: step.outcome,
                count: 0,
                reason: step.reason.clone(),
            };
            tallies.entry((step.outcome, step.remedy.clone())).or_insert_with(first).count += 1;
        });
        Summary {
            id: shared.id.into(),
            resource: gap.resource.clone(),
            reason: gap.reason.clone(),
            score: shared.score,
            severity: shared.severity,
            escalated: shared.escalated,
            age_seconds: shared.age_seconds,
            failed_repairs: shared.failed_repairs,
            count: shared.members.len(),
            devices: devices().take(NAMED).map(String::from).collect(),
            remedies: gap.remedies.clone(),
            advice: advice.remove(shared.id),
            approvals: tallies.into_values().collect(),
            free,
        }
    };
    Ok(Listing { gaps: gaps.iter().take(most).map(summary).collect(), count: gaps.len(), adviser })
}

/// The gaps of the devices that are `chosen`, scored across `all`.
pub(crate) fn among<'g>(all: &'g [Glance<'g>], chosen: impl Fn(&Glance) -> bool) -> Vec<Shared<'g>> {
    ranked(all, now()).into_iter().filter_map(|gap| gap.among(&chosen)).collect()
}

/// Returns the devices that it has changed something for, and the remedy that it has approved.
pub(crate) fn obey(
    app: &App,
    (id, order): &(String, String),
    terms: &Terms,
    filter: &Filter,
    peer: Peer,
) -> Result<(Vec<String>, Option<String>), Failure> {
    let refuse = |code, message: &str| Err(Failure(code, message.into()));
    if terms.device.is_some() == (terms.all.as_deref() == Some("true")) {
        return refuse(StatusCode::BAD_REQUEST, "say whom it is for: give either `device=ID` or `all=true`");
    }
    app.catch_up()?;
    let board = app.board();
    let all = glances(app, &board);
    let is_meant = |glance: &Glance| {
        terms.device.as_ref().is_none_or(|device| device == glance.id) && filter.selects(glance, &board)
    };
    let shared = ranked(&all, now()).into_iter().find(|gap| gap.id == id).and_then(|gap| gap.among(is_meant));
    let name = terms.by.as_deref().map(|name| clipped(name, 60)).filter(|name| !name.is_empty());
    let operator = format!(
        "{} at {}",
        name.map_or("an operator".into(), |name| format!("operator {name}")),
        peer.address
    );
    let (changed, remedy, objection) = match (order.as_str(), &shared) {
        ("approve", Some(shared)) => {
            let advice = adviser::recall(app)?.1.remove(shared.id);
            let remedy = choose(shared, terms.remedy.as_deref(), advice.as_ref())?;
            let approved =
                approval::approve(app, shared, &remedy, advice.as_ref(), &Approver::Operator(operator));
            (
                approved,
                Some(remedy),
                "a remedy for it is approved already: wait for its outcome, or withdraw it if it has not started",
            )
        }
        ("approve", None) => {
            return refuse(
                StatusCode::NOT_FOUND,
                "no such device is online with that gap: it may have closed or changed, so look again",
            );
        }
        // A device that has gone silent may still come back and take its order.
        ("withdraw", _) => {
            let devices: Vec<_> =
                all.iter().filter(|glance| is_meant(glance)).map(|glance| glance.id).collect();
            (
                approval::withdraw(app, id, shared.as_ref(), &devices, &operator),
                None,
                "no approval for that gap waits: a remedy that has started cannot be withdrawn",
            )
        }
        _ => return refuse(StatusCode::NOT_FOUND, "a gap takes `approve` or `withdraw`"),
    };
    match changed.map_err(Failure::of_database)? {
        devices if devices.is_empty() => refuse(StatusCode::CONFLICT, objection),
        devices => Ok((devices, remedy)),
    }
}

fn choose(shared: &Shared, asked: Option<&str>, advice: Option<&Advice>) -> Result<String, Failure> {
    let listed: Vec<_> = shared.witness.gap.remedies.iter().map(|remedy| remedy.id.to_string()).collect();
    let listed: Vec<_> = listed.iter().map(String::as_str).collect();
    let message = match asked.or(advice.and_then(|advice| advice.remedy.as_deref())) {
        Some(remedy) if listed.contains(&remedy) => return Ok(remedy.into()),
        _ if listed.is_empty() => {
            "that gap has no remedies: list some in the role's `remedies`, and push".into()
        }
        Some(remedy) => {
            format!("`{}` is no remedy for that gap: {}", clipped(remedy, 80), suggestion(remedy, &listed))
        }
        None => format!("no model has proposed a remedy for that gap: name one of {}", listed.join(", ")),
    };
    Err(Failure(StatusCode::BAD_REQUEST, message))
}

pub(crate) async fn list(State(app): State<Arc<App>>, filter: Filter) -> Result<Json<Listing>, Failure> {
    let board = app.board();
    block_in_place(|| {
        describe(&app, &among(&glances(&app, &board), |glance| filter.selects(glance, &board)), LISTED)
    })
    .map(Json)
}

pub(crate) async fn command(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    Path(path): Path<(String, String)>,
    Query(terms): Query<Terms>,
    filter: Filter,
) -> Result<Json<serde_json::Value>, Failure> {
    let (devices, remedy) = block_in_place(|| obey(&app, &path, &terms, &filter, peer))?;
    Ok(Json(serde_json::json!({"count": devices.len(), "devices": devices, "remedy": remedy})))
}
