//! What the dashboard's buttons post to.

use std::sync::Arc;

use axum::{
    Extension, Form,
    extract::{Path, State},
    response::{IntoResponse, Redirect, Response},
};
use serde::Deserialize;
use trimtab_protocol::text::is_plain_name;

use super::{layout::show, viewer::Viewer};
use crate::{
    auth::Operator,
    command::Command,
    devices::Filter,
    error::Result,
    http::operator::{GapParameters, OperatorService, RolloutParameters, TaskParameters},
};

#[derive(Deserialize)]
pub struct CommandForm<T> {
    #[serde(default)]
    pub csrf: String,
    #[serde(flatten)]
    pub parameters: T,
}

pub async fn rollout(
    State(service): State<Arc<OperatorService>>,
    Extension(viewer): Extension<Viewer>,
    Path(verb): Path<String>,
    Form(CommandForm { csrf, parameters }): Form<CommandForm<RolloutParameters>>,
) -> Response {
    let order = viewer.sender_of_form(&csrf).and_then(|operator| Ok((operator, parameters.command(&verb)?)));
    submit(service, viewer, order, "/", "Rollout").await
}

pub async fn gap(
    State(service): State<Arc<OperatorService>>,
    Extension(viewer): Extension<Viewer>,
    Path((id, verb)): Path<(String, String)>,
    filter: Filter,
    Form(CommandForm { csrf, parameters }): Form<CommandForm<GapParameters>>,
) -> Response {
    let device = parameters.device.as_ref().filter(|device| is_plain_name(device));
    let back = device.map_or_else(|| filter.link("/"), |device| format!("/devices/{device}"));
    let order = viewer.sender_of_form(&csrf).and_then(|operator| {
        Ok((Operator { name: parameters.by.clone(), ..operator }, parameters.command(id, &verb, filter)?))
    });
    submit(service, viewer, order, &back, "Remedy").await
}

pub async fn task(
    State(service): State<Arc<OperatorService>>,
    Extension(viewer): Extension<Viewer>,
    Path((name, verb)): Path<(String, String)>,
    Form(CommandForm { csrf, parameters }): Form<CommandForm<TaskParameters>>,
) -> Response {
    let device = parameters.get("device").filter(|device| is_plain_name(device));
    let back = device.map_or("/".into(), |device| format!("/devices/{device}#tasks"));
    let order = viewer
        .sender_of_form(&csrf)
        .and_then(|operator| Ok((operator, parameters.command(name, &verb, Filter::default())?)));
    submit(service, viewer, order, &back, "Task").await
}

/// Goes to the page `back`, or shows what went wrong under `title`.
async fn submit(
    service: Arc<OperatorService>,
    viewer: Viewer,
    order: Result<(Operator, Command)>,
    back: &str,
    title: &'static str,
) -> Response {
    let done = match order {
        Ok((operator, command)) => service.clone().execute(operator, command).await,
        Err(error) => Err(error),
    };
    match done {
        Ok(_) => Redirect::to(back).into_response(),
        Err(error) => service.query(move |query| show(title, &query.snapshot, &viewer, Err(error))).await,
    }
}
