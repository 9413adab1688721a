//! Where a task differs from a remedy: it needs no gap, and it may have a command of its own, whose output comes back.

use trimtab_fleet::{
    report::{Order, Outcome, TaskOffer},
    resource::Resource,
};

use super::{Pass, remedy_run::Stage};
use crate::{
    host::{
        capture::{Captured, capture},
        child,
        task::{LOST, Progress},
    },
    state::remedies::RemedyRun,
};

impl Pass<'_> {
    pub(super) fn offered_tasks(&self) -> Vec<TaskOffer> {
        self.desired.resources.iter().filter_map(|own| (self.kinds.of(&own.id).as_task)(self, own)).collect()
    }

    /// What `order` comes to, or why the commit does not allow it.
    pub(super) fn check_task(&self, order: &Order, resource: Option<&Resource>) -> Result<RemedyRun, String> {
        let offer = resource.and_then(|own| Some((own, (self.kinds.of(&own.id).as_task)(self, own)?)));
        let (resource, offer) = offer.ok_or("the commit in force lists no such task")?;
        order.check_shown(&offer.does)?;
        offer.check(&order.parameters)?;
        Ok(RemedyRun {
            approval: order.approval.clone(),
            resource: resource.id.clone(),
            remedy: resource.remedies.first().unwrap_or(&resource.id).clone(),
            parameters: order.parameters.clone(),
        })
    }

    /// It is no action, so the device stays synced while it runs, and whatever comes of it.
    pub(super) fn start_command(&mut self, run: &RemedyRun) -> Result<(), String> {
        let resource = self.declared.get(&run.resource).ok_or(LOST)?;
        let program = (self.kinds.of(&resource.id).task_command)(resource, &run.parameters)?;
        let command = child::declared(&program.argv, &program.context, &self.host.root);
        let work = capture(command, program.timeout, self.desired.keyring.clone());
        self.memory.remedies.stage = Stage::Running(self.host.executor.spawn(work));
        Ok(())
    }

    pub(super) fn follow_command(&mut self, run: &RemedyRun) {
        let progress = match &mut self.memory.remedies.stage {
            Stage::Running(task) => task.progress(),
            _ => Progress::Lost,
        };
        let failed = |reason: &str| Captured { status: Err(reason.into()), output: String::new() };
        let Captured { status, output } = match progress {
            Progress::Running if self.declared.contains_key(&run.resource) => {
                return self.findings.busy = true;
            }
            Progress::Running => failed("it was ended, since the commit in force no longer lists it"),
            Progress::Lost => failed("the agent or the device stopped while it ran, and it is not run again"),
            Progress::Ended(captured) => captured,
        };
        let (outcome, reason) = match &status {
            Ok(status) if status.success() => (Outcome::Succeeded, None),
            Ok(status) => (Outcome::Failed, Some(format!("it {}", child::ending(*status)))),
            Err(reason) => (Outcome::Failed, Some(reason.clone())),
        };
        self.close(run, outcome, reason);
        if let Some(step) = self.findings.steps.last_mut() {
            step.exit_status = status.ok().and_then(|status| status.code());
            step.output = Some(output).filter(|output| !output.is_empty());
        }
    }
}
