//! The first page. It starts with what is wrong.

use axum::{Extension, response::Response};
use maud::{Markup, html};

use super::{attention, finder, layout::Section, list, parts::recent_drift, viewer::Viewer, vitals, waves};
use crate::{devices::Filter, error::Result, query::Query};

const DEVICES: usize = 8;
const DRIFT: u32 = 5;

pub async fn page(Extension(viewer): Extension<Viewer>, filter: Result<Filter>) -> Response {
    finder::filtered_page(viewer, (Section::Overview, "Overview", "/"), filter, body).await
}

fn body(query: &Query, viewer: &Viewer, filter: &Filter) -> Result<Markup> {
    let (all, snapshot) = (query.devices(), &query.snapshot);
    let chosen = filter.choose(&all);
    let rollout = snapshot.rollout.as_ref().map(|_| query.rollout(&all)).transpose()?;
    let progress =
        rollout.as_ref().map(|rollout| waves::progress(query, rollout, &all, viewer)).transpose()?;
    Ok(html! {
        (finder::top(&all, &chosen, snapshot, filter, "/"))
        div.pair #now {
            (attention::section(query, (&all, &chosen), rollout.as_ref(), filter, viewer)?)
            (progress.unwrap_or_default())
        }
        (list::first(query, &chosen, filter, DEVICES)?)
        @if !chosen.is_empty() { (vitals::of_fleet(&chosen, filter)) }
        (recent_drift(&query.local_drift(DRIFT)?))
    })
}
