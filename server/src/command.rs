//! Every change that an operator can order. The API and the dashboard have no other way to make one.

use std::sync::Arc;

use trimtab_protocol::{
    api::{Advice, ApprovalResult, NamedOperator, NewOperator},
    channel::Subject,
    text::{clipped, suggestion},
};

use crate::{
    approvals::{self, Approver, Withdrawal},
    auth::{Operator, Permission},
    channels::{self, Ticket},
    clock::now,
    devices::{Census, DeviceView, Filter, find, views},
    enrolment,
    error::{Error, Result},
    gaps::{Advised, AdviserSettings, Experience, GapGroup, ranked},
    inventory::Inventory,
    order::{Action, Order, Selection},
    rollout::{controller::RolloutController, steering::Steer},
    state::{FleetSnapshot, State},
    tasks::{self, TaskRequest},
    team::{self, Appointment},
};

pub enum Command {
    Steer(Steer),
    /// Without `remedy`, the model's proposal, or else the next by the fleet's record.
    Approve {
        devices: Devices,
        gap: String,
        remedy: Option<String>,
    },
    Withdraw {
        devices: Devices,
        which: Withdrawal,
    },
    RejectEnrolment {
        device: String,
        fingerprint: Option<String>,
    },
    RunTask {
        devices: Devices,
        task: TaskRequest,
    },
    WithdrawTask {
        devices: Devices,
        name: String,
    },
    RemoveOperator {
        name: String,
    },
}

/// Those that `filter` selects, or only `device` among them.
pub struct Devices {
    pub device: Option<String>,
    pub filter: Filter,
}

impl Command {
    /// What its sender needs, and its words for the audit trail.
    fn describe(&self) -> (Permission, (Action, String)) {
        let remedy = |remedy: &Option<String>| remedy.clone().unwrap_or("a remedy".into());
        match self {
            Self::Steer(steer) => (Permission::SteerRollout, steer.describe()),
            Self::Approve { gap, remedy: own, .. } => (
                Permission::ApproveRemedies,
                (Action::Approve, format!("approve {} for the gap {gap}", remedy(own))),
            ),
            Self::Withdraw { which: Withdrawal { gap, remedy: own, .. }, .. } => (
                Permission::ApproveRemedies,
                (Action::Withdraw, format!("withdraw {} for the gap {gap}", remedy(own))),
            ),
            Self::RejectEnrolment { device, .. } => (
                Permission::RejectEnrolments,
                (Action::Reject, format!("reject the request of {device} to join")),
            ),
            Self::RunTask { task, .. } => {
                let chosen: String =
                    task.parameters.iter().map(|(name, value)| format!(" {name}={value}")).collect();
                (Permission::RunTasks, (Action::Run, format!("run the task {}{chosen}", task.name)))
            }
            Self::WithdrawTask { name, .. } => {
                (Permission::RunTasks, (Action::Withdraw, format!("withdraw the task {name}")))
            }
            Self::RemoveOperator { name } => {
                (Permission::ManageOperators, (Action::RemoveOperator, format!("remove the operator {name}")))
            }
        }
    }

    /// If it is for one alone.
    fn device(&self) -> Option<&str> {
        match self {
            Self::Approve { devices, .. }
            | Self::Withdraw { devices, .. }
            | Self::RunTask { devices, .. }
            | Self::WithdrawTask { devices, .. } => devices.device.as_deref(),
            Self::RejectEnrolment { device, .. } => Some(device),
            Self::Steer(_) | Self::RemoveOperator { .. } => None,
        }
    }
}

/// All of its methods block, and some go through the whole fleet.
pub struct Commands {
    pub state: Arc<State>,
    pub census: Arc<Census>,
    pub rollout: Arc<RolloutController>,
    pub adviser: Option<AdviserSettings>,
}

impl Commands {
    /// With `seen`, it is refused unless things stand as its sender saw them, and repeating it does nothing.
    /// The result names devices only if the command is about a remedy or a task.
    pub fn execute(
        &self,
        operator: &Operator,
        command: &Command,
        seen: Option<String>,
    ) -> Result<ApprovalResult> {
        let (permission, (action, what)) = command.describe();
        let order =
            Order { device: command.device(), ..Order::new(operator, action, what) }.having_seen(seen);
        self.guard(&order, permission, || match self.carry_out(&order, command) {
            Err(Error::Conflict(_) | Error::NotFound(_)) if order.is_repeat(&self.state.store)? => {
                Ok(ApprovalResult { repeated: true, ..ApprovalResult::default() })
            }
            result => result,
        })
    }

    pub fn open_channel(&self, operator: &Operator, device: &str, subject: Subject) -> Result<Ticket> {
        let (permission, action, what) = match &subject {
            Subject::Log(log) => (Permission::ReadLogs, Action::Logs, format!("read the log {}", log.source)),
            Subject::Tunnel { name, .. } => {
                (Permission::OpenTunnels, Action::Tunnel, format!("open the tunnel {name}"))
            }
            Subject::Unknown => (Permission::OpenTunnels, Action::Tunnel, "open a channel".into()),
        };
        let order = Order { device: Some(device), ..Order::new(operator, action, what) };
        let ticket =
            self.guard(&order, permission, || channels::open(&self.state, &order, device, subject))?;
        tracing::info!("{operator} asks {device} for: {}", action.as_str());
        Ok(ticket)
    }

    pub fn add_operator(&self, operator: &Operator, appointment: Appointment) -> Result<NewOperator> {
        let Appointment { name, role, scope, lasts } = &appointment;
        let scope = if scope.is_whole_fleet() { String::new() } else { format!(" for {scope}") };
        let lasts = lasts.map(|span| format!(", for {span}")).unwrap_or_default();
        let order = Order::new(
            operator,
            Action::AddOperator,
            format!("add the operator {name} as {role}{scope}{lasts}"),
        );
        self.guard(&order, Permission::ManageOperators, || team::add(&self.state, &order, appointment))
    }

    pub fn list_operators(&self, operator: &Operator) -> Result<Vec<NamedOperator>> {
        let order = Order::new(operator, Action::ListOperators, "list the operators");
        self.guard(&order, Permission::ManageOperators, || {
            Ok(self.state.store.read(|reader| reader.operators())?)
        })
    }

    /// Notes why an order is refused, and returns that.
    pub fn refuse(&self, order: &Order, why: Error) -> Error {
        if let Err(error) = self.state.write(|transaction| order.record_refusal(transaction, &why)) {
            tracing::error!("a refusal is missing from the audit trail: {error}");
        }
        why
    }

    /// Checks the permission first, and notes any refusal. `act` notes what it does itself, in its own transaction.
    fn guard<T>(&self, order: &Order, permission: Permission, act: impl FnOnce() -> Result<T>) -> Result<T> {
        let (name, role, allowed) =
            (order.action.as_str(), order.operator.person.role, order.operator.check(permission));
        let (verdict, verb) = if allowed.is_ok() { ("allowed", "has") } else { ("denied", "lacks") };
        tracing::debug!(
            "the command {name} is {verdict}: the role {role} {verb} the permission {permission:?}"
        );
        allowed.and_then(|()| act()).map_err(|why| self.refuse(order, why))
    }

    fn carry_out(&self, order: &Order, command: &Command) -> Result<ApprovalResult> {
        let state = &self.state;
        match command {
            Command::Steer(steer) => Ok(ApprovalResult {
                repeated: !self.rollout.steer(order, steer)?,
                ..ApprovalResult::default()
            }),
            Command::Approve { devices, gap, remedy } => self.approve(order, devices, gap, remedy.as_deref()),
            Command::Withdraw { devices, which } => self.withdraw(order, devices, which),
            Command::RejectEnrolment { device, fingerprint } => {
                enrolment::reject(state, order, device, fingerprint.as_deref())
                    .map(|()| ApprovalResult::default())
            }
            Command::RunTask { devices, task } => self.with_devices(order, devices, |views, inventory| {
                tasks::run(state, inventory, views, task, order)
            }),
            Command::WithdrawTask { devices, name } => {
                let devices =
                    self.with_devices(order, devices, |views, _| tasks::withdraw(state, views, name, order))?;
                result_of(
                    devices,
                    None,
                    "no request for that task waits: one that has started cannot be withdrawn",
                )
            }
            Command::RemoveOperator { name } => {
                team::remove(state, order, name).map(|()| ApprovalResult::default())
            }
        }
    }

    /// With all that any server knows, as far as the order's sender may see it.
    fn snapshot(&self, order: &Order) -> Result<FleetSnapshot> {
        self.state.catch_up()?;
        Ok(self.state.snapshots.get().within(&order.operator.person.scope))
    }

    fn with_devices<T>(
        &self,
        order: &Order,
        devices: &Devices,
        act: impl FnOnce(&[DeviceView], &Inventory) -> Result<T>,
    ) -> Result<T> {
        let (presence, snapshot) = (&self.state.presence, self.snapshot(order)?);
        let mut chosen = match &devices.device {
            Some(id) => vec![find(presence, &snapshot, id)?],
            None => views(presence, &snapshot),
        };
        chosen.retain(|view| devices.filter.selects(view, &snapshot));
        act(&chosen, &snapshot.repo.inventory)
    }

    fn approve(
        &self,
        order: &Order,
        devices: &Devices,
        gap: &str,
        remedy: Option<&str>,
    ) -> Result<ApprovalResult> {
        self.with_gap(order, devices, gap, |gap, _| {
            let Some(gap) = gap else {
                order.check_devices(&self.state, &Selection::default())?;
                let message = "no such device is online with that gap: it may have closed or changed, so look again";
                return Err(Error::NotFound(message.into()));
            };
            let advice = Advised::read(&self.state.store, self.adviser.as_ref())?.by_gap.remove(gap.id);
            let records = self.state.store.read(|reader| reader.track_records())?;
            let remedy = choose_remedy(&Experience::of(gap, &records, &self.state.approvals), remedy, advice.as_ref())?;
            let order = order.worded(format!("approve {remedy} for {}", gap.representative.gap.resource));
            let devices = approvals::approve(&self.state, gap, &remedy, advice.as_ref(), &Approver::Operator(&order))?;
            let conflict = "a remedy for it is approved already: wait for its outcome, or withdraw it if it has not started";
            result_of(devices, Some(remedy), conflict)
        })
    }

    /// A device that has gone silent has no open gap, but may still come back and take its order.
    fn withdraw(&self, order: &Order, devices: &Devices, which: &Withdrawal) -> Result<ApprovalResult> {
        self.with_gap(order, devices, &which.gap, |gap, mut meant| {
            // A listing shows only the devices that have the gap, so its reader has seen no others.
            if order.seen.is_some() && devices.device.is_none() {
                meant = gap.iter().flat_map(|gap| gap.members()).map(|member| member.id).collect();
            }
            let devices = approvals::withdraw(&self.state, order, which, gap, &meant)?;
            result_of(
                devices,
                None,
                "no approval for that gap waits: a remedy that has started cannot be withdrawn",
            )
        })
    }

    /// `act` gets the gap as far as `devices` have it, and the ids of all `devices`.
    fn with_gap(
        &self,
        order: &Order,
        devices: &Devices,
        id: &str,
        act: impl for<'g> FnOnce(Option<&GapGroup<'g>>, Vec<&'g str>) -> Result<ApprovalResult>,
    ) -> Result<ApprovalResult> {
        let snapshot = self.snapshot(order)?;
        let all = self.census.read(&self.state.presence, &snapshot);
        let mut meant = devices.filter.choose(&all);
        if let Some(device) = &devices.device {
            meant = meant.within(&all.inventory().position(device).into_iter().collect());
        }
        let gap = ranked(&all, now()).into_iter().find(|gap| gap.id == id);
        act(gap.and_then(|gap| gap.among(&meant.members())).as_ref(), meant.ids().collect())
    }
}

fn result_of(devices: Vec<String>, remedy: Option<String>, if_none: &str) -> Result<ApprovalResult> {
    if devices.is_empty() {
        Err(Error::Conflict(if_none.into()))
    } else {
        Ok(ApprovalResult { count: devices.len(), devices, remedy, ..ApprovalResult::default() })
    }
}

fn choose_remedy(experience: &Experience, asked: Option<&str>, advice: Option<&Advice>) -> Result<String> {
    let listed: Vec<_> = experience.remedies.iter().map(|remedy| remedy.id.as_str()).collect();
    let proposed =
        advice.and_then(|advice| advice.remedy.as_deref()).filter(|id| !experience.tried.contains(*id));
    Err(Error::Invalid(match asked.or(proposed).or(experience.next()) {
        Some(remedy) if listed.contains(&remedy) => return Ok(remedy.into()),
        _ if listed.is_empty() => {
            "that gap has no remedies: list some in the role's `remedies`, and push".into()
        }
        Some(remedy) => {
            format!("`{}` is no remedy for that gap: {}", clipped(remedy, 80), suggestion(remedy, &listed))
        }
        None if !experience.tried.is_empty() => {
            format!(
                "every remedy has failed on that gap: to try one again, name one of {}",
                listed.join(", ")
            )
        }
        None => format!("no model has proposed a remedy for that gap: name one of {}", listed.join(", ")),
    }))
}
