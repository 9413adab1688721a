//! Adding and removing named operators.

use trimtab_fleet::duration::Span;
use trimtab_protocol::{
    api::{NamedOperator, NewOperator, Role},
    text::{clipped, suggestion},
};

use crate::{
    auth::{SHARED_NAMES, TOKEN_PREFIX, hash, random_secret},
    clock::now,
    error::{Error, Result},
    order::{Order, UNKNOWN},
    scope::Scope,
    state::{State, approvals::AUTO_APPROVER},
};

const MOST: usize = 1000;

pub struct Appointment {
    pub name: String,
    pub role: Role,
    pub scope: Scope,
    pub lasts: Option<Span>,
}

/// No spaces and no colon, so that nobody can pass for a shared token or for someone from the identity provider.
fn check_name(name: &str) -> Result<()> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@+".contains(c);
    let mut reserved = SHARED_NAMES.iter().chain(&[AUTO_APPROVER, UNKNOWN]);
    Err(Error::Invalid(
        if name.len() > 64 || !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_allowed) {
            format!(
                "`{}` cannot name an operator: use up to 64 ASCII letters, digits and `._-@+`",
                clipped(name, 80)
            )
        } else if reserved.any(|own| own.eq_ignore_ascii_case(name)) {
            format!("the audit trail uses the name `{name}` itself: choose another")
        } else {
            return Ok(());
        },
    ))
}

pub fn add(
    state: &State,
    order: &Order,
    Appointment { name, role, scope, lasts }: Appointment,
) -> Result<NewOperator> {
    check_name(&name)?;
    if role == Role::Admin && !scope.is_whole_fleet() {
        return Err(Error::Invalid(
            "an admin can add anyone, so a match would limit nothing: give the role operator".into(),
        ));
    }
    let mut transaction = state.begin()?;
    let others = transaction.operators()?;
    if let Some(other) = others.iter().find(|other| other.name.eq_ignore_ascii_case(&name)) {
        let name = &other.name;
        return Err(Error::Conflict(format!(
            "{name} is an operator already: for a new token or role, run `trimtab operator remove {name}` first"
        )));
    } else if others.len() >= MOST {
        return Err(Error::Conflict(format!("there are {MOST} operators already: remove one")));
    }
    let operator = NamedOperator {
        name,
        role,
        labels: (*scope.0).clone(),
        added_by: order.operator.person.name.clone(),
        added: now(),
        expires: lasts.map(|span| now() + i64::from(span.whole_seconds())),
    };
    let token = format!("{TOKEN_PREFIX}{}", random_secret()?);
    transaction.add_operator(&operator, &hash(&token))?;
    order.record(&mut transaction, Vec::new())?;
    transaction.commit()?;
    Ok(NewOperator { operator, token })
}

/// For someone from the identity provider, it ends their sessions.
pub fn remove(state: &State, order: &Order, name: &str) -> Result<()> {
    if SHARED_NAMES.contains(&name) {
        return Err(Error::Invalid(format!(
            "that is the server's own token: replace its file `{name}` or its variable, and restart the server"
        )));
    }
    let mut transaction = state.begin()?;
    if !transaction.remove_operator(name)? {
        let others = transaction.operators()?;
        let fix = match others.iter().map(|other| other.name.as_str()).collect::<Vec<_>>() {
            names if names.is_empty() => "none has been added".into(),
            names => clipped(&suggestion(name, &names), 300),
        };
        return Err(Error::NotFound(format!("there is no operator `{}`: {fix}", clipped(name, 80))));
    }
    order.record(&mut transaction, Vec::new())?;
    Ok(transaction.commit().map(drop)?)
}
