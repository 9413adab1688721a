//! Every change that an operator can order. The API and the dashboard have no other way to make one.

use std::sync::Arc;

use trimtab_protocol::{
    api::{Advice, ApprovalResult},
    channel::Subject,
    text::{clipped, suggestion},
};

use crate::{
    approvals::{self, Approver},
    auth::{Operator, Permission},
    channels::{self, Ticket},
    clock::now,
    devices::{DeviceView, Filter, find, views},
    enrolment,
    error::{Error, Result},
    gaps::{Advised, AdviserSettings, Experience, GapGroup, ranked},
    inventory::Inventory,
    rollout::controller::RolloutController,
    state::State,
    tasks::{self, TaskOrder},
};

pub enum Command {
    Hold,
    Resume,
    Promote {
        /// By default, the first that is not through.
        wave: Option<String>,
        /// The commit that the operator means to pass, or its start.
        commit: Option<String>,
    },
    /// Without `remedy`, the model's proposal, or else the next by the fleet's record.
    Approve {
        target: Target,
        remedy: Option<String>,
    },
    Withdraw {
        target: Target,
    },
    RejectEnrolment {
        device: String,
    },
    RunTask {
        devices: Devices,
        order: TaskOrder,
    },
    WithdrawTask {
        devices: Devices,
        name: String,
    },
}

/// Those that `filter` selects, or only `device` among them.
pub struct Devices {
    pub device: Option<String>,
    pub filter: Filter,
}

/// A gap on some devices.
pub struct Target {
    pub gap: String,
    pub devices: Devices,
}

impl Command {
    /// Its name for the log, and what its sender needs.
    fn name_and_permission(&self) -> (&'static str, Permission) {
        match self {
            Self::Hold => ("hold", Permission::SteerRollout),
            Self::Resume => ("resume", Permission::SteerRollout),
            Self::Promote { .. } => ("promote", Permission::SteerRollout),
            Self::Approve { .. } => ("approve", Permission::ApproveRemedies),
            Self::Withdraw { .. } => ("withdraw", Permission::ApproveRemedies),
            Self::RejectEnrolment { .. } => ("reject", Permission::RejectEnrolments),
            Self::RunTask { .. } => ("run", Permission::RunTasks),
            Self::WithdrawTask { .. } => ("withdraw", Permission::RunTasks),
        }
    }
}

pub struct Commands {
    pub state: Arc<State>,
    pub rollout: Arc<RolloutController>,
    pub adviser: Option<AdviserSettings>,
}

impl Commands {
    /// It blocks, and may go through the whole fleet. The result is empty unless the command is about a remedy or a task.
    pub fn execute(&self, operator: &Operator, command: Command) -> Result<ApprovalResult> {
        let (name, permission) = command.name_and_permission();
        check_permission(operator, name, permission)?;
        match command {
            Command::Hold => self
                .rollout
                .steer(|rollout| rollout.hold().map(|()| "an operator held the rollout".into()))?,
            Command::Resume => self.rollout.steer(|rollout| {
                rollout.resume();
                Ok("an operator resumed the rollout".into())
            })?,
            Command::Promote { wave, commit } => self.rollout.steer(|rollout| {
                rollout.promote(wave.as_deref(), commit.as_deref()).map(|done| format!("an operator {done}"))
            })?,
            Command::Approve { target, remedy } => return self.approve(operator, &target, remedy.as_deref()),
            Command::Withdraw { target } => return self.withdraw(operator, &target),
            Command::RejectEnrolment { device } => enrolment::reject(&self.state, &device)?,
            Command::RunTask { devices, order } => {
                return self.with_devices(&devices, |views, inventory| {
                    tasks::run(&self.state, inventory, views, &order, operator)
                });
            }
            Command::WithdrawTask { devices, name } => {
                let devices = self.with_devices(&devices, |views, _| {
                    tasks::withdraw(&self.state, views, &name, operator)
                })?;
                return result_of(
                    devices,
                    None,
                    "no request for that task waits: one that has started cannot be withdrawn",
                );
            }
        }
        Ok(ApprovalResult::default())
    }

    /// It blocks.
    pub fn open_channel(&self, operator: &Operator, device: &str, subject: Subject) -> Result<Ticket> {
        let (name, permission) = match &subject {
            Subject::Log(_) => ("logs", Permission::ReadLogs),
            Subject::Tunnel { .. } | Subject::Unknown => ("tunnel", Permission::OpenTunnels),
        };
        check_permission(operator, name, permission)?;
        let ticket = channels::open(&self.state, device, subject)?;
        tracing::info!("{operator} asks {device} for: {name}");
        Ok(ticket)
    }

    fn with_devices<T>(
        &self,
        devices: &Devices,
        act: impl FnOnce(&[DeviceView], &Inventory) -> Result<T>,
    ) -> Result<T> {
        self.state.catch_up()?;
        let (presence, snapshot) = (&self.state.presence, self.state.snapshots.get());
        let mut chosen = match &devices.device {
            Some(id) => vec![find(presence, &snapshot, id)?],
            None => views(presence, &snapshot),
        };
        chosen.retain(|view| devices.filter.selects(view, &snapshot));
        act(&chosen, &snapshot.repo.inventory)
    }

    fn approve(&self, operator: &Operator, target: &Target, remedy: Option<&str>) -> Result<ApprovalResult> {
        self.with_target(target, |gap, _| {
            let message = "no such device is online with that gap: it may have closed or changed, so look again";
            let gap = gap.ok_or_else(|| Error::NotFound(message.into()))?;
            let advice = Advised::read(&self.state.store, self.adviser.as_ref())?.by_gap.remove(gap.id);
            let records = self.state.store.read(|reader| reader.track_records())?;
            let remedy = choose_remedy(&Experience::of(gap, &records, &self.state.approvals), remedy, advice.as_ref())?;
            let devices = approvals::approve(&self.state, gap, &remedy, advice.as_ref(), &Approver::Operator(operator))?;
            let conflict = "a remedy for it is approved already: wait for its outcome, or withdraw it if it has not started";
            result_of(devices, Some(remedy), conflict)
        })
    }

    /// A device that has gone silent has no open gap, but may still come back and take its order.
    fn withdraw(&self, operator: &Operator, target: &Target) -> Result<ApprovalResult> {
        self.with_target(target, |gap, meant| {
            let devices = approvals::withdraw(&self.state, &target.gap, gap, meant, operator)?;
            result_of(
                devices,
                None,
                "no approval for that gap waits: a remedy that has started cannot be withdrawn",
            )
        })
    }

    /// `act` gets the gap as far as the target's devices have it, and the ids of all the target's devices.
    fn with_target(
        &self,
        target: &Target,
        act: impl FnOnce(Option<&GapGroup>, &[&str]) -> Result<ApprovalResult>,
    ) -> Result<ApprovalResult> {
        self.state.catch_up()?;
        let snapshot = self.state.snapshots.get();
        let all = views(&self.state.presence, &snapshot);
        let is_meant = |view: &DeviceView| {
            target.devices.device.as_ref().is_none_or(|device| device == view.id)
                && target.devices.filter.selects(view, &snapshot)
        };
        let gap = ranked(&all, now())
            .into_iter()
            .find(|gap| gap.id == target.gap)
            .and_then(|gap| gap.among(is_meant));
        act(gap.as_ref(), &all.iter().filter(|view| is_meant(view)).map(|view| view.id).collect::<Vec<_>>())
    }
}

fn check_permission(&Operator { role, .. }: &Operator, name: &str, permission: Permission) -> Result<()> {
    if !role.may(permission) {
        tracing::debug!(
            "the command {name} is denied: the role {role:?} lacks the permission {permission:?}"
        );
        return Err(Error::Forbidden("this token may only read: use the operator's".into()));
    }
    tracing::debug!("the command {name} is allowed: the role {role:?} has the permission {permission:?}");
    Ok(())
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
