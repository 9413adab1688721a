//! One order of one person: its entry in the audit trail, and the check that things stand as they saw them.

use std::net::IpAddr;

use trimtab_protocol::{
    Digest,
    api::{Approval, AuditEntry, AuditOutcome, span},
    text::{clipped, counted},
};

use crate::{
    auth::Operator,
    clock::{HOUR, now},
    error::{Error, Result},
    state::State,
    store::{self, Store, Transaction},
};

/// The `who` of someone whose credential was refused.
pub const UNKNOWN: &str = "unknown";
const NAMED: usize = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Hold,
    Resume,
    Promote,
    Approve,
    Run,
    Withdraw,
    Reject,
    Logs,
    Tunnel,
    AddOperator,
    RemoveOperator,
    ListOperators,
    SignIn,
    SignOut,
    /// A form that did not come from the dashboard.
    Form,
}

impl Action {
    pub const STEERING: [Self; 3] = [Self::Hold, Self::Resume, Self::Promote];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Hold => "hold",
            Self::Resume => "resume",
            Self::Promote => "promote",
            Self::Approve => "approve",
            Self::Run => "run",
            Self::Withdraw => "withdraw",
            Self::Reject => "reject",
            Self::Logs => "logs",
            Self::Tunnel => "tunnel",
            Self::AddOperator => "add-operator",
            Self::RemoveOperator => "remove-operator",
            Self::ListOperators => "list-operators",
            Self::SignIn => "sign-in",
            Self::SignOut => "sign-out",
            Self::Form => "form",
        }
    }

    fn steers(self) -> bool {
        Self::STEERING.contains(&self)
    }
}

#[derive(Clone)]
pub struct Order<'a> {
    pub operator: &'a Operator,
    pub action: Action,
    pub what: String,
    /// If it is for one alone.
    pub device: Option<&'a str>,
    /// What its sender saw, as the server had put it. Without it, the order holds for things as they are.
    pub seen: Option<String>,
    /// Equal for an order and its repeat. Empty without `seen`, since the same words may then be a new order.
    pub fingerprint: String,
}

impl<'a> Order<'a> {
    pub fn new(operator: &'a Operator, action: Action, what: impl Into<String>) -> Self {
        Self { operator, action, what: what.into(), device: None, seen: None, fingerprint: String::new() }
    }

    pub fn having_seen(self, seen: Option<String>) -> Self {
        let fingerprint =
            |seen| Digest::of_value(&(&self.operator.person.name, &self.what, seen)).to_string();
        Self { fingerprint: seen.as_ref().map(fingerprint).unwrap_or_default(), seen, ..self }
    }

    /// With more exact words, once those are known.
    pub fn worded(&self, what: String) -> Self {
        Self { what, ..self.clone() }
    }

    fn entry(&self, devices: Vec<String>, refusal: Option<&Error>) -> AuditEntry {
        let Operator { person, address, .. } = self.operator;
        let entry = anonymous_entry(*address, self.action, &self.what, refusal);
        AuditEntry { who: person.name.clone(), role: Some(person.role), devices, ..entry }
    }

    /// In the transaction that makes the change, so that there is never one without the other.
    pub fn record(&self, transaction: &mut Transaction, devices: Vec<String>) -> store::Result<()> {
        transaction.add_audit_entry(&self.entry(devices, None), self.action.steers(), &self.fingerprint)
    }

    /// For an order that asked for what was so already.
    pub fn record_without_effect(&self, transaction: &mut Transaction) -> store::Result<()> {
        let order = self.worded(format!("{}, which changed nothing", self.what));
        transaction.add_audit_entry(&order.entry(Vec::new(), None), false, "")
    }

    pub fn record_refusal(&self, transaction: &mut Transaction, why: &Error) -> store::Result<()> {
        let devices = self.device.map(|device| clipped(device, 80)).into_iter().collect();
        transaction.add_audit_entry(&self.entry(devices, Some(why)), false, "")
    }

    /// Whether its sender has had it carried out within the last hour.
    pub fn is_repeat(&self, store: &Store) -> store::Result<bool> {
        if self.fingerprint.is_empty() || self.action.steers() {
            return Ok(false);
        }
        let recent = store.read(|reader| reader.recent_orders_of(&self.operator.person.name))?;
        Ok(recent.iter().any(|row| row.fingerprint == self.fingerprint && row.entry.when + HOUR > now()))
    }

    /// Refuses the order unless `present` is what its sender saw.
    pub fn check_devices(&self, state: &State, present: &Selection) -> Result<()> {
        let Some(seen) = self.seen.as_ref().filter(|seen| **seen != present.seen()) else { return Ok(()) };
        let count = seen.split_once('-').and_then(|(count, _)| count.parse::<usize>().ok());
        let count = count.ok_or_else(|| {
            Error::Invalid("`seen` is not from this server: send it as it was given".into())
        })?;
        let names: Vec<_> = present.0.iter().take(NAMED).map(|(id, _)| *id).collect();
        let names = format!("{}{}", names.join(", "), if present.0.len() > NAMED { ", …" } else { "" });
        let change = match present.0.len() {
            0 => format!("it was for {}, and now applies to none", counted(count, "device")),
            same if same == count => {
                format!("it would now reach {names}, where another order or commit has come since you looked")
            }
            other => {
                format!("it was for {}, and would now reach {other} ({names})", counted(count, "device"))
            }
        };
        let snapshot = state.snapshots.get().within(&self.operator.person.scope);
        let devices = present
            .0
            .iter()
            .take(NAMED)
            .map(|(id, _)| *id)
            .chain(self.device.filter(|id| snapshot.covers(id)));
        let latest = devices.flat_map(|id| state.approvals.of(id)).max_by_key(|approval| approval.time);
        let latest = latest.map(|Approval { device, time, step, .. }| {
            let (by, age) = (step.approved_by.unwrap_or_default(), span(now() - time));
            format!(
                " (the last order for {device} was {}, by {by}, {age} ago: {})",
                step.remedy,
                step.outcome.as_str()
            )
        });
        Err(changed(&(change + &latest.unwrap_or_default())))
    }
}

pub fn changed(what: &str) -> Error {
    Error::Conflict(format!(
        "nothing was done, because {what}: look again, and repeat the order if you still mean it"
    ))
}

pub fn anonymous_entry(address: IpAddr, action: Action, what: &str, refusal: Option<&Error>) -> AuditEntry {
    AuditEntry {
        number: 0,
        when: now(),
        who: UNKNOWN.into(),
        role: None,
        address: address.to_canonical().to_string(),
        action: action.as_str().into(),
        what: clipped(what, 400),
        devices: Vec::new(),
        outcome: if refusal.is_some() { AuditOutcome::Refused } else { AuditOutcome::Done },
        reason: refusal.map(|why| clipped(&why.to_string(), 600)),
    }
}

/// The devices that an order would reach, by id, each with a word that changes when the order's meaning for it does.
#[derive(Default)]
pub struct Selection<'a>(pub Vec<(&'a str, String)>);

impl Selection<'_> {
    /// Their number comes first, so that a refusal can say what it was.
    pub fn seen(&self) -> String {
        format!("{}-{}", self.0.len(), Digest::of_value(&self.0).short())
    }
}
