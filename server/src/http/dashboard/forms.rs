//! What the dashboard's buttons post to.

use axum::{
    Extension, Form, Json,
    extract::Path,
    http::HeaderMap,
    response::{IntoResponse, Redirect, Response},
};
use trimtab_protocol::text::is_plain_name;

use super::{layout::Section, viewer::Viewer};
use crate::{
    devices::Filter,
    http::{
        parameters::{OrderParameters, Parsed},
        peer::accepts,
    },
};

pub async fn rollout(
    Extension(viewer): Extension<Viewer>,
    Path(verb): Path<String>,
    headers: HeaderMap,
    Form(form): Form<OrderParameters>,
) -> Response {
    submit(viewer, &headers, &form, form.rollout(&verb), (Section::Rollouts, "/rollouts".into())).await
}

pub async fn gap(
    Extension(viewer): Extension<Viewer>,
    Path((id, verb)): Path<(String, String)>,
    filter: Filter,
    headers: HeaderMap,
    Form(form): Form<OrderParameters>,
) -> Response {
    let back = way_back(&form, &filter, "");
    submit(viewer, &headers, &form, form.gap(id, &verb, filter), back).await
}

pub async fn task(
    Extension(viewer): Extension<Viewer>,
    Path((name, verb)): Path<(String, String)>,
    headers: HeaderMap,
    Form(form): Form<OrderParameters>,
) -> Response {
    let back = way_back(&form, &Filter::default(), "#tasks");
    submit(viewer, &headers, &form, form.task(name, &verb, Filter::default()), back).await
}

pub async fn reject(
    Extension(viewer): Extension<Viewer>,
    Path(id): Path<String>,
    headers: HeaderMap,
    Form(form): Form<OrderParameters>,
) -> Response {
    submit(viewer, &headers, &form, form.rejection(id), (Section::Enrolments, "/enrolments".into())).await
}

fn way_back(form: &OrderParameters, filter: &Filter, anchor: &str) -> (Section, String) {
    match form.get("device").filter(|device| is_plain_name(device)) {
        Some(device) => (Section::Devices, format!("/devices/{device}{anchor}")),
        None => (Section::Overview, filter.link("/")),
    }
}

/// The page's script asks for JSON, and stays where it is. Without it, the browser goes `back`, or is shown the refusal.
async fn submit(
    viewer: Viewer,
    headers: &HeaderMap,
    form: &OrderParameters,
    order: Parsed,
    (section, back): (Section, String),
) -> Response {
    let done = async {
        viewer
            .sender_of_form(form.get("csrf"))
            .await?
            .calling_themselves(form.get("by"))
            .execute(order?)
            .await
    };
    match done.await {
        done if accepts(headers, "application/json") => done.map(Json).into_response(),
        Ok(_) => Redirect::to(&back).into_response(),
        Err(error) => viewer.respond(move |query, viewer| viewer.failed(query, section, error, &back)).await,
    }
}
