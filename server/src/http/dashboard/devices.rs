//! The page with every device.

use axum::{
    Extension,
    extract::{Query, rejection::QueryRejection},
    response::Response,
};
use maud::html;
use serde::Deserialize;

use super::{finder, layout::Section, list, spread, viewer::Viewer};
use crate::{devices::Filter, error::Result};

#[derive(Deserialize)]
pub struct Paging {
    /// Rows to skip.
    from: usize,
}

pub async fn page(
    Extension(viewer): Extension<Viewer>,
    filter: Result<Filter>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Response {
    let from = paging.map_or(0, |paging| paging.from);
    finder::filtered_page(
        viewer,
        (Section::Devices, "Devices", "/devices"),
        filter,
        move |query, _, filter| {
            let (all, snapshot) = (query.devices(), &query.snapshot);
            let chosen = filter.choose(&all);
            Ok(html! {
                (finder::top(&all, &chosen, snapshot, filter, "/devices"))
                (list::paged(query, &chosen, filter, from)?)
                @if !chosen.is_empty() { (spread::map(&chosen, snapshot)) }
            })
        },
    )
    .await
}
