//! The routes for named operators.

use axum::{
    Json,
    extract::{Path, Query},
};
use trimtab_protocol::{
    api::{NewOperator, OperatorList},
    text::clipped,
};

use super::bearer::{Bearer, Reader};
use crate::{
    command::Command,
    error::{Error, Result},
    scope::Scope,
    team::Appointment,
};

pub async fn list(Reader(caller): Reader) -> Result<Json<OperatorList>> {
    Ok(Json(OperatorList {
        operators: caller.command(|commands, operator| commands.list_operators(operator)).await?,
    }))
}

/// A term that is misspelt or empty would give more than was meant, so it is refused.
fn appointment(name: String, terms: &[(String, String)]) -> Result<Appointment, String> {
    if let Some((key, _)) =
        terms.iter().find(|(key, _)| !["role", "match", "expires"].contains(&key.as_str()))
    {
        return Err(format!("`{}` is not `role`, `match` or `expires`: correct it", clipped(key, 40)));
    }
    let values =
        |wanted: &'static str| terms.iter().filter(move |(key, _)| key == wanted).map(|(_, value)| value);
    Ok(Appointment {
        name,
        role: values("role").next().map_or("", String::as_str).parse()?,
        scope: Scope::parse(&values("match").collect::<Vec<_>>())?,
        lasts: values("expires").next().map(|span| span.parse()).transpose()?,
    })
}

pub async fn add(
    Bearer(caller): Bearer,
    Path(name): Path<String>,
    Query(terms): Query<Vec<(String, String)>>,
) -> Result<Json<NewOperator>> {
    let appointment = appointment(name, &terms).map_err(Error::Invalid)?;
    caller.command(|commands, operator| commands.add_operator(operator, appointment)).await.map(Json)
}

pub async fn remove(Bearer(caller): Bearer, Path(name): Path<String>) -> Result<Json<OperatorList>> {
    caller.execute((Command::RemoveOperator { name }, None)).await?;
    list(Reader(caller)).await
}
