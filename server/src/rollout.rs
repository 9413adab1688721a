//! `/api/v1/rollout`: how far the tip has come, and an operator's orders.

use std::sync::Arc;

use axum::{
    Json,
    extract::{Path, Query, State},
    http::StatusCode,
};
use serde::{Deserialize, Serialize};
use trimtab_fleet::rollout::{self, Rollout, Stage};

pub use crate::database::Note;
use crate::{
    app::{App, Board, Failure},
    glance::{Glance, glances},
};

const NOTES: u32 = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    pub state: rollout::State,
    pub tip: String,
    pub subject: String,
    pub waves: Vec<Wave>,
    /// Newest first.
    pub log: Vec<Note>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wave {
    #[serde(flatten)]
    pub stage: Stage,
    /// Without those that are retired or pinned.
    pub devices: usize,
    /// Those that last reported the state that the tip gives them.
    pub up_to_date: usize,
}

#[derive(Default, Deserialize)]
pub(crate) struct Terms {
    pub wave: Option<String>,
    /// The commit that the operator means to pass, or its start.
    pub commit: Option<String>,
}

pub(crate) fn waves(rollout: &Rollout, glances: &[Glance]) -> Vec<Wave> {
    let mut waves: Vec<_> =
        rollout.stages().into_iter().map(|stage| Wave { stage, devices: 0, up_to_date: 0 }).collect();
    for glance in glances.iter().filter(|glance| !glance.listed.retired && glance.listed.pin.is_none()) {
        if let Some(wave) = waves.get_mut(glance.wave) {
            wave.devices += 1;
            wave.up_to_date += usize::from(glance.is_up_to_date);
        }
    }
    waves
}

pub(crate) fn describe(app: &App, board: &Board, glances: &[Glance]) -> Result<Status, Failure> {
    let unread = || {
        Failure(StatusCode::SERVICE_UNAVAILABLE, "the server has not read the repo yet: see its log".into())
    };
    let rollout = board.rollout.as_ref().ok_or_else(unread)?;
    Ok(Status {
        state: rollout.state(),
        tip: rollout.tip().commit.clone(),
        subject: rollout.tip().subject.clone(),
        waves: waves(rollout, glances),
        log: app.query(|database| database.notes(NOTES))?,
    })
}

pub(crate) fn obey(app: &App, order: &str, terms: &Terms) -> Result<(), Failure> {
    if !matches!(order, "hold" | "resume" | "promote") {
        return Err(Failure(
            StatusCode::NOT_FOUND,
            "a rollout can be told to `hold`, `resume` or `promote`".into(),
        ));
    }
    let edit = |rollout: &mut Rollout| {
        Ok(Some(match order {
            "hold" => rollout.hold().map(|()| "an operator held the rollout".into())?,
            "promote" => {
                format!("an operator {}", rollout.promote(terms.wave.as_deref(), terms.commit.as_deref())?)
            }
            _ => {
                rollout.resume();
                "an operator resumed the rollout".into()
            }
        }))
    };
    let changed =
        tokio::task::block_in_place(|| app.director.change(app, edit)).map_err(Failure::of_database)?;
    changed.map_err(|refusal| Failure(StatusCode::CONFLICT, refusal))
}

pub(crate) async fn status(State(app): State<Arc<App>>) -> Result<Json<Status>, Failure> {
    let board = app.board();
    describe(&app, &board, &glances(&app, &board)).map(Json)
}

pub(crate) async fn command(
    State(app): State<Arc<App>>,
    Path(order): Path<String>,
    Query(terms): Query<Terms>,
) -> Result<Json<Status>, Failure> {
    obey(&app, &order, &terms)?;
    status(State(app)).await
}
