//! One resource that several roles declare.

use std::collections::BTreeSet;

use super::draft::Draft;
use crate::{
    Digest, Problem,
    gap::Severity,
    resource::{Resource, Secrecy},
    secrets::Concealed,
    spec::{
        Spec,
        merge::{Conflict, either, same},
    },
};

impl Draft {
    /// Whether agent 0.1.0 would take the two for one declaration.
    pub fn is_like(&self, other: &Self) -> bool {
        let essence = |draft: &Self| {
            let references: BTreeSet<_> =
                draft.references.iter().map(|r| (r.target.clone(), r.relation)).collect();
            let Resource { digest, keep, ends_agent, severity, .. } = draft.resource;
            (digest, keep, ends_agent, severity, references, draft.members.clone())
        };
        essence(self) == essence(other)
    }

    /// Takes in a later declaration. `earlier` are those that this one is made of, each on its own.
    pub fn absorb(&mut self, later: &Self, earlier: &[Self]) -> Result<(), Problem> {
        let Resource { id, at, .. } = &later.resource;
        let refusal = |there: &Resource, conflict: Conflict| {
            let cause = if conflict.is_empty() { conflict } else { format!(", as {conflict}") };
            at.problem(match &there.at {
                there if there == at => {
                    format!("`each` gives {id} twice, differently{cause}: use `item` in the name")
                }
                there => {
                    format!("{id} is declared differently at {there}{cause}: make the two alike, or keep one")
                }
            })
        };
        for Self { resource, .. } in earlier {
            merged(resource, &later.resource, false).map_err(|conflict| refusal(resource, conflict))?;
        }
        let is_known = earlier.iter().any(|known| {
            known.resource.spec == later.resource.spec && known.resource.exposed() == later.resource.exposed()
        });
        self.resource = merged(&self.resource, &later.resource, is_known)
            .map_err(|conflict| refusal(&self.resource, conflict))?;
        self.references.extend(later.references.iter().cloned());
        self.members =
            self.members.iter().chain(&later.members).cloned().collect::<BTreeSet<_>>().into_iter().collect();
        Ok(())
    }
}

/// With `is_known`, `a` already has all of `b`'s spec.
fn merged(a: &Resource, b: &Resource, is_known: bool) -> Result<Resource, Conflict> {
    let stated = |resource: &Resource| Some(resource.severity).filter(|own| *own != Severity::default());
    let both = |a: &Spec, b: &Spec| if is_known { Ok(a.clone()) } else { a.merged(b) };
    let spec = both(&a.spec, &b.spec)?;
    let secrecy = match (a.exposed(), b.exposed()) {
        _ if matches!((&a.secrecy, &b.secrecy), (Secrecy::Open, Secrecy::Open)) => Secrecy::Open,
        (Err(reason), _) | (_, Err(reason)) => Secrecy::Sealed(reason.into()),
        // The conflict could quote a value, so only the places are passed on.
        (Ok(own), Ok(other)) => both(own, other).map_or_else(
            |_| Secrecy::Sealed(format!("{} and {} conflict on this device: keep one", a.at, b.at)),
            |spec| Secrecy::Revealed(Concealed::new(Box::new(spec))),
        ),
    };
    let is_plain = |resource: &Resource| !resource.holds_secret() && resource.facts.is_none();
    Ok(Resource {
        digest: match () {
            () if a.digest == b.digest => a.digest,
            () if is_plain(a) && is_plain(b) => Digest::of_value(&spec),
            () => Digest::of_value(&(a.digest, b.digest)),
        },
        spec,
        secrecy,
        secrets: &a.secrets | &b.secrets,
        facts: a.facts.clone().or(b.facts.clone()),
        keep: same("keep", &a.keep, &b.keep)?,
        ends_agent: same("ends_agent", &a.ends_agent, &b.ends_agent)?,
        severity: either("severity", &stated(a), &stated(b))?.unwrap_or_default(),
        ..a.clone()
    })
}
