//! What devices send: greetings, reports, heartbeats and enrolments.
//!
//! The first three count once each, and only if the inventory's key signed them.

mod checks;
mod guidance;
mod timeline;

use std::sync::Arc;

use trimtab_protocol::{
    report::{Enrolment, EventKind, Greeting, Guidance, Heartbeat, Inquiry, Purpose, Report},
    text::clipped,
};

use self::checks::{bound_gaps, check_fleet, check_sender, check_shape, check_signature, parse};
use crate::{
    clock::now,
    counters::Counters,
    enrolment,
    error::Error,
    presence::{Message, MessageKind, ReceivedReport},
    rollout::controller::RolloutController,
    state::{Change, End, FleetSnapshot, State},
    store,
};

pub struct Intake {
    pub state: Arc<State>,
    pub rollout: Arc<RolloutController>,
    pub counters: Arc<Counters>,
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// It may be a replay. With this nonce, the next message will count.
    #[error("its nonce is missing or old, or its counter has not risen")]
    Stale { nonce: String },
    #[error("the heartbeat stands for no known report: send one")]
    UnknownSession,
    #[error(transparent)]
    Failed(#[from] Error),
}

impl From<store::Error> for Refusal {
    fn from(error: store::Error) -> Self {
        Self::Failed(error.into())
    }
}

fn check_rate(has_room: bool) -> Result<(), Error> {
    if has_room {
        Ok(())
    } else {
        Err(Error::OverLimit("this device asks too often: wait a few seconds".into()))
    }
}

impl Intake {
    /// It blocks. When it returns, the report is on disk.
    pub fn take_report(&self, body: &[u8], signature: &[u8]) -> Result<ReceivedReport, Refusal> {
        let report: Report =
            parse(body, "a report").map_err(|error| self.refuse("report", "", error.into()))?;
        let id = report.status.device.clone();
        let heard = self
            .store_report(&id, report, body, signature)
            .map_err(|refusal| self.refuse("report", &id, refusal))?;
        self.state.note_report_stored();
        let status = &heard.report.status;
        tracing::debug!(device = %id, "a report is stored: {}, {}, {}", status.source.as_str(), status.sync.as_str(), status.health.as_str());
        let FleetSnapshot { repo, rollout, .. } = self.state.snapshots.get();
        let is_known = status.commit == repo.tip
            || rollout.is_some_and(|rollout| rollout.has_waves() || rollout.offer(&id).is_none());
        if !is_known {
            self.state.refresh.suggest();
        }
        self.counters.reports.increment();
        self.rollout.request_review();
        Ok(heard)
    }

    fn store_report(
        &self,
        id: &str,
        mut report: Report,
        body: &[u8],
        signature: &[u8],
    ) -> Result<ReceivedReport, Refusal> {
        let state = &self.state;
        check_shape(&report)?;
        check_sender(state.fleet, report.fleet, id)?;
        // The device may have seen the push with its key before the server has.
        check_signature(&state.snapshots.get().repo.inventory, id, Purpose::Report, body, signature)
            .inspect_err(|_| {
                report.status.commit.iter().for_each(|commit| state.refresh.suggest_once(commit))
            })?;
        bound_gaps(&mut report.status.gaps);
        report.offers.iter_mut().for_each(|offers| offers.bound());
        if let Some(vitals) = report.vitals.as_mut().map(Arc::make_mut) {
            vitals.bound();
            vitals.time = Some(now());
        }
        // It is admitted in the transaction, so that reports are stored in the order in which any server admitted them.
        // One that answers an approval changes what operators change too, and so counts as a decision.
        let answers = report
            .events
            .iter()
            .any(|event| matches!(event.happening, EventKind::Remedy(_) | EventKind::Task(_)));
        let mut transaction =
            if answers { state.begin_deciding(Some(id))? } else { state.begin_hearing(Some(id))? };
        let serial = self.admit(id, &report.boot, &report.nonce, report.counter)?;
        let mut events = std::mem::take(&mut report.events);
        let answered = state.approvals.answered(id, &mut events);
        let moment = state.presence.moment();
        let (before, went) = state
            .presence
            .with(id, |presence| (presence.last_report_of(serial), presence.offline_since(moment)));
        let silent = went.map(|went| moment.now - went);
        let events =
            timeline::complete(events, before.as_ref().map(|before| &*before.report), &report, silent);
        match &report.vitals {
            Some(vitals) => transaction.add_vitals(id, vitals, now())?,
            None => {
                report.vitals = before
                    .filter(|last| last.report.nonce == report.nonce)
                    .and_then(|last| last.report.vitals.clone())
            }
        }
        let (report, received) = (Arc::new(report), now());

        transaction.set_report(&report, received)?;
        transaction.add_events(id, &events, received)?;
        let message =
            Message::new(id, serial, &report.nonce, report.counter, MessageKind::Report(report.clone()));
        transaction.pass_on(&[message], received)?;
        if !answered.is_empty() {
            transaction.set_approvals(&answered)?;
            transaction.count_outcomes(&answered, received)?;
            transaction.announce(&Change::Outcomes(answered.clone()), received)?;
        }
        let bytes = report.bytes + body.len() as u64;
        let heard = ReceivedReport::new(Arc::unwrap_or_clone(report), received);
        let _writer = transaction.commit()?;
        state.approvals.learn(answered);
        state.presence.with(id, |presence| presence.record(serial, heard.clone(), bytes));
        state.presence.mark_heard(id);
        Ok(heard)
    }

    /// It touches only memory.
    pub fn take_heartbeat(&self, id: &str, bytes: &[u8]) -> Result<ReceivedReport, Refusal> {
        let heard =
            self.note_heartbeat(id, bytes).map_err(|refusal| self.refuse("heartbeat", id, refusal))?;
        self.counters.heartbeats.increment();
        Ok(heard)
    }

    fn note_heartbeat(&self, id: &str, bytes: &[u8]) -> Result<ReceivedReport, Refusal> {
        let heartbeat =
            Heartbeat::from_bytes(bytes).ok_or_else(|| Error::Invalid("a heartbeat has 72 bytes".into()))?;
        let (state, counter) = (&self.state, heartbeat.counter);
        state.replica.check_connected()?;
        let repo = state.snapshots.get().repo;
        let entry = repo.inventory.devices.get(id).ok_or(Refusal::UnknownSession)?;
        // The signature is checked with nothing locked.
        let sessions = state.presence.lock(id, &entry.presence).sessions_below(counter);
        let is_signed = |nonce: &str| entry.key.as_ref().is_some_and(|key| heartbeat.is_from(key, nonce));
        let (serial, nonce) =
            sessions.into_iter().find(|(_, nonce)| is_signed(nonce)).ok_or(Refusal::UnknownSession)?;

        let moment = state.presence.moment();
        let mut presence = state.presence.lock(id, &entry.presence);
        // The end of an outage goes into the timeline, and only a report is stored.
        if presence.offline_since(moment).is_some() {
            return Err(Refusal::UnknownSession);
        }
        let before =
            presence.last_report_of(serial).filter(|_| presence.admit(serial, &nonce, counter, u64::MAX));
        let heard = ReceivedReport { received: now(), ..before.ok_or(Refusal::UnknownSession)? };
        check_rate(presence.count_request())?;
        presence.record(serial, heard.clone(), bytes.len() as u64);
        state.presence.mark_heard(id);
        state.replica.pass_on(|| Message::new(id, serial, &nonce, counter, MessageKind::Heartbeat));
        Ok(heard)
    }

    /// It touches only memory.
    pub fn take_greeting(&self, body: &[u8], signature: &[u8]) -> Result<Guidance, Refusal> {
        let Greeting { fleet, device, nonce, boot, counter, opened } = parse(body, "a greeting")?;
        let admit = || {
            check_sender(self.state.fleet, fleet, &device)?;
            check_signature(
                &self.state.snapshots.get().repo.inventory,
                &device,
                Purpose::Greeting,
                body,
                signature,
            )?;
            self.admit(&device, &boot, &nonce, counter)
        };
        let serial = admit().inspect_err(|refusal| log_refusal("greeting", &device, refusal))?;
        self.state.replica.pass_on(|| Message::new(&device, serial, &nonce, counter, MessageKind::Greeting));
        self.state.presence.with(&device, |presence| presence.greet());
        self.rollout.request_review();
        Ok(guidance::of_device(&self.state, &device, opened.as_deref(), None))
    }

    /// It blocks. The caller has checked the join token.
    pub fn take_enrolment(&self, body: &[u8], signature: &[u8]) -> Result<(), Error> {
        let asked: Enrolment = parse(body, "an enrolment")?;
        check_sender(self.state.fleet, asked.fleet, &asked.device)?;
        if !asked.key.has_signed(Purpose::Enrolment, body, signature) {
            return Err(Error::Forbidden("the enrolment is not signed by its own key".into()));
        }
        enrolment::add(&self.state, &asked)
    }

    pub fn check_inquiry(&self, body: &[u8]) -> Result<(), Error> {
        let Inquiry { fleet } = parse(body, "an inquiry")?;
        check_fleet(self.state.fleet, fleet)
    }

    /// The device's end of a channel that waits for it. `None` if there is no such request.
    pub fn take_channel(&self, id: &str, request: &str, signature: &[u8]) -> Result<Option<End>, Error> {
        check_sender(self.state.fleet, self.state.fleet, id)?;
        check_signature(
            &self.state.snapshots.get().repo.inventory,
            id,
            Purpose::Channel,
            request.as_bytes(),
            signature,
        )?;
        Ok(self.state.channels.take(id, request))
    }

    /// `offered` is `USER:PASSWORD`.
    pub fn check_mirror_token(&self, offered: &str) -> Result<(), Error> {
        let (repo, id) = (self.state.snapshots.get().repo, offered.split_once(':').unwrap_or_default().0);
        if !repo
            .inventory
            .key_of(id)
            .is_some_and(|key| self.state.nonces.is_mirror_token(offered, id, key, now()))
        {
            let message = "the mirror is for enrolled devices, whose signed reports earn them a token";
            return Err(Error::Unauthenticated(message.into()));
        }
        check_rate(self.state.presence.with(id, |presence| presence.count_request()))
    }

    /// For the device whose last report is `heard`.
    pub fn guidance(&self, heard: &ReceivedReport) -> Guidance {
        let opened = heard.report.progress.as_ref().and_then(|progress| progress.opened.as_deref());
        guidance::of_device(&self.state, &heard.report.status.device, opened, heard.report.offers.as_deref())
    }

    /// Returns the session's serial.
    fn admit(&self, id: &str, boot: &str, nonce: &str, counter: u64) -> Result<u64, Refusal> {
        let nonces = &self.state.nonces;
        let serial = nonces.serial_of(nonce, id, boot);
        self.state.presence.with(id, |presence| {
            let serial = serial.filter(|serial| presence.admit(*serial, nonce, counter, nonces.void()));
            let serial = serial.ok_or_else(|| Refusal::Stale { nonce: nonces.issue(id, boot) })?;
            // Only now, so that replays cannot use up a device's share.
            check_rate(presence.count_request())?;
            Ok(serial)
        })
    }

    /// Asking for a nonce, or for a report in place of a heartbeat, is no fault.
    fn refuse(&self, what: &str, id: &str, refusal: Refusal) -> Refusal {
        log_refusal(what, id, &refusal);
        if matches!(refusal, Refusal::Failed(_)) {
            self.counters.refused.increment();
        }
        if matches!(refusal, Refusal::Failed(Error::Store(_))) {
            self.state.note_report_lost();
        }
        refusal
    }
}

/// `id` is only what the sender claims.
fn log_refusal(what: &str, id: &str, refusal: &Refusal) {
    tracing::debug!(device = %clipped(id, 80), "a {what} is refused: {refusal}");
}
