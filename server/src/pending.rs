//! Devices that ask to join. Nothing comes of it until an operator commits them to the inventory.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Extension, Json,
    body::Bytes,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
};
use serde::{Deserialize, Serialize};
use trimtab_fleet::report::{self, Answer, Enrolment, Inquiry, Introduction, Purpose};

use crate::{
    app::{App, Failure, now},
    database::Database,
    follow::Inventory,
    intake::{check_fleet, check_sender, decoded_header, parse},
    limits::Door,
    listener::Peer,
    tokens::is_same,
};

const MOST: u32 = 2000;
const MOST_FOR_ONE_ID: u32 = 4;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pending {
    #[serde(flatten)]
    pub enrolment: Enrolment,
    pub fingerprint: String,
    /// Unix seconds.
    pub first_seen: i64,
    pub last_seen: i64,
    /// The inventory has another key for this id.
    pub replaces: bool,
    /// Another device has the same key, so one's card is a copy of the other's.
    pub cloned_from: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct List {
    pub enrolments: Vec<Pending>,
}

fn check_join_token(app: &App, peer: Peer, headers: &HeaderMap, body: &[u8]) -> Result<(), Failure> {
    let token = app.auth.tokens.join.as_str();
    let has_token = is_same(report::join_proof(token, body), decoded_header(headers, report::JOIN_HEADER));
    app.limits.guess(Door::Join, peer, has_token.then_some(((), token)))?.ok_or_else(|| {
        Failure(
            StatusCode::UNAUTHORIZED,
            "the join token is not this server's: check `join_token_file`".into(),
        )
    })
}

/// For a device or an image that is being provisioned. It changes nothing.
pub(crate) async fn introduce(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Json<Introduction>, Failure> {
    let Inquiry { fleet } = parse(&body, "an inquiry")?;
    check_fleet(&app, fleet)?;
    if headers.contains_key(report::JOIN_HEADER) {
        check_join_token(&app, peer, &headers, &body)?;
    }
    let repo = app.board().repo;
    Ok(Json(Introduction { time: now(), mirror: app.mirror.is_some(), policy: repo.inventory.policy }))
}

pub(crate) async fn receive(
    State(app): State<Arc<App>>,
    Extension(peer): Extension<Peer>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Answer>), Failure> {
    check_join_token(&app, peer, &headers, &body)?;
    let enrolment: Enrolment = parse(&body, "an enrolment")?;
    check_sender(&app, enrolment.fleet, &enrolment.device)?;
    if !enrolment.key.has_signed(
        Purpose::Enrolment,
        &body,
        &decoded_header(&headers, report::SIGNATURE_HEADER),
    ) {
        return Err(Failure(StatusCode::FORBIDDEN, "the enrolment is not signed by its own key".into()));
    }
    if !is_accepted(&app.board().repo.inventory, &enrolment)
        && !app.change(|database| database.add_enrolment(&enrolment, now(), MOST, MOST_FOR_ONE_ID))?
    {
        let message = format!(
            "the pending list is full ({MOST} devices, and {MOST_FOR_ONE_ID} keys for one id): run `trimtab device accept` or `reject`"
        );
        return Err(Failure(StatusCode::TOO_MANY_REQUESTS, message));
    }
    Ok((StatusCode::ACCEPTED, Json(Answer::default())))
}

fn is_accepted(inventory: &Inventory, enrolment: &Enrolment) -> bool {
    inventory.devices.get(&enrolment.device).is_some_and(|listed| listed.key.as_ref() == Some(&enrolment.key))
}

pub(crate) fn drop_accepted(database: &mut Database, inventory: &Inventory) -> anyhow::Result<()> {
    for (enrolment, ..) in
        database.enrolments()?.into_iter().filter(|(enrolment, ..)| is_accepted(inventory, enrolment))
    {
        database.remove_enrolments(&enrolment.device, Some(enrolment.key.into()))?;
    }
    Ok(())
}

pub(crate) fn all(app: &App) -> Result<Vec<Pending>, Failure> {
    let (inventory, mut asking) =
        (app.board().repo.inventory.clone(), app.query(|database| database.enrolments())?);
    asking.retain(|(enrolment, ..)| !is_accepted(&inventory, enrolment));
    if asking.is_empty() {
        return Ok(Vec::new());
    }
    let mut holders = HashMap::<_, Vec<_>>::new();
    asking
        .iter()
        .for_each(|(enrolment, ..)| holders.entry(&enrolment.key).or_default().push(&enrolment.device));
    for (id, key) in inventory.devices.iter().filter_map(|(id, listed)| Some((id, listed.key.as_ref()?))) {
        holders.entry(key).and_modify(|holders| holders.insert(0, id));
    }
    let pending = asking.iter().map(|(enrolment, first_seen, last_seen)| Pending {
        fingerprint: enrolment.key.fingerprint(),
        first_seen: *first_seen,
        last_seen: *last_seen,
        replaces: inventory.devices.get(&enrolment.device).is_some_and(|listed| listed.key.is_some()),
        cloned_from: holders[&enrolment.key]
            .iter()
            .find(|id| ***id != enrolment.device)
            .map(ToString::to_string),
        enrolment: enrolment.clone(),
    });
    Ok(pending.collect())
}

pub(crate) async fn list(State(app): State<Arc<App>>) -> Result<Json<List>, Failure> {
    Ok(Json(List { enrolments: all(&app)? }))
}

pub(crate) async fn reject(
    State(app): State<Arc<App>>,
    Path(id): Path<String>,
) -> Result<Json<List>, Failure> {
    match app.change(|database| database.remove_enrolments(&id, None))? {
        0 => Err(Failure(StatusCode::NOT_FOUND, "no such device is pending".into())),
        _ => list(State(app)).await,
    }
}
