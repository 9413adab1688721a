//! Fighting for a lost link, for as long as it is lost.
//!
//! The *home* state is the one that the deployment would enforce. While it has no link, the device lays parts of
//! other states over it, one attempt at a time, and keeps the one with which the repo answers.

mod overlay;
mod search;
mod secrets;
mod sentence;
mod stored;
mod suspects;

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use trimtab_fleet::{Desired, Digest, resource::ResourceId, secrets::Identity, spec::Kind};

pub use self::{overlay::is_in_place, secrets::SecretSet, suspects::Situation};
use self::{
    search::{Attempt, Base, Moment, Next, Search, Stage, Step},
    secrets::SecretSets,
    stored::{Record, Stored},
};
use super::{stopwatch::Stopwatch, store::GOOD, trial::Advice};
use crate::{
    engine::Engine,
    host::{boot_id, fault_point, uptime},
    state::in_force::InForce,
};

const RECORD: &str = "link.json";
const SECRETS: &str = "secrets.json";
pub const BOOTED: &str = "booted";

pub struct Rescue {
    state_dir: PathBuf,
    identity: Identity,
    record: Stored<Record>,
    secrets: Stored<SecretSets>,
    /// The state to write to [`BOOTED`].
    unsaved: Option<Arc<InForce>>,
    /// The commit whose secrets were last noted.
    noted: String,
    /// The attempt in force, over the home state that it was made for.
    overlaid: Option<(Arc<InForce>, Arc<InForce>)>,
    /// When this process last changed the stage, the step or the home state. An earlier poll says nothing about the new one.
    moved_at: Duration,
    /// When the last poll began that this process had an answer to.
    answered_at: Option<Duration>,
    /// The restarts of the present step have been asked for.
    has_restarted: bool,
    pub damage: Vec<String>,
}

/// How an agent has started.
#[derive(Clone, Copy)]
pub struct Start {
    /// Another has been before it in this boot.
    pub is_restart: bool,
    /// Its agent.toml has not worked yet.
    pub has_new_settings: bool,
}

/// What a review has come to.
#[derive(Default)]
pub struct Review {
    pub advice: Advice,
    /// The link is back in a way that speaks for the state that was rolled back.
    pub reprieves: bool,
}

impl Rescue {
    pub fn open(state_dir: &Path, identity: &Identity) -> Self {
        let mut damage = Vec::new();
        let mut record = Stored::<Record>::read(&state_dir.join(RECORD), &mut damage);
        if let Some(Err(error)) =
            record.value.booted.as_ref().map(|_| InForce::stored_commit(&state_dir.join(BOOTED)))
        {
            damage.push(format!("{error}: check the card"));
            record.value.booted = None;
        }
        Self {
            state_dir: state_dir.into(),
            identity: identity.clone(),
            record,
            secrets: Stored::read(&state_dir.join(SECRETS), &mut damage),
            unsaved: None,
            noted: String::new(),
            overlaid: None,
            moved_at: Duration::ZERO,
            answered_at: None,
            has_restarted: false,
            damage,
        }
    }

    fn stage(&self) -> Option<&Stage> {
        self.record.value.search.as_ref().map(|search| &search.stage)
    }

    /// Whether the device is in the middle of an attempt or a check, which says nothing about a commit.
    pub fn is_trying(&self) -> bool {
        matches!(self.stage(), Some(Stage::Trying(..) | Stage::Checking(..)))
    }

    /// What the attempts of this search have changed or restarted.
    pub fn tried(&self) -> &BTreeSet<ResourceId> {
        &self.record.value.tried
    }

    /// The resources of the attempt in force.
    pub fn suspects(&self) -> BTreeSet<ResourceId> {
        self.record
            .value
            .search
            .as_ref()
            .and_then(Search::attempt)
            .map(|attempt| attempt.ids.clone())
            .unwrap_or_default()
    }

    /// The booted state, if the attempt in force takes packages from it.
    pub fn returning_to(&self) -> Option<Digest> {
        let Attempt { base, ids, .. } = self.record.value.search.as_ref()?.attempt()?;
        let has_packages = *base == Base::Booted && ids.iter().any(|id| id.kind() == Kind::Package);
        self.record.value.booted.as_ref().filter(|_| has_packages).map(|(digest, _)| *digest)
    }

    /// Whether the link has worked after a boot with `state`.
    pub fn has_proved(&self, state: &InForce) -> bool {
        self.record.value.booted.as_ref().is_some_and(|(digest, _)| *digest == state.desired.digest)
            && !self.record.value.has_strayed
    }

    /// Keeps the secrets of `states`, which are oldest first, in case that the link comes to need them.
    pub fn note_secrets<'a>(&mut self, states: impl Iterator<Item = &'a Arc<InForce>> + Clone) {
        let Some(newest) = states.clone().last().filter(|newest| newest.commit != self.noted) else { return };
        let in_use =
            self.record.value.search.as_ref().and_then(Search::attempt).map(|attempt| attempt.secrets);
        states.for_each(|state| self.secrets.value.add(SecretSet::of(state), in_use));
        self.noted.clone_from(&newest.commit);
    }

    /// The device is about to follow `state`.
    pub fn note_adoption(&mut self, state: &InForce) {
        self.record.value.has_strayed = !self.has_proved(state);
        self.record.value.changed = (boot_id(), uptime());
    }

    /// Nothing from before `state` may be tried any more.
    pub fn forget_before(&mut self, state: &InForce) {
        self.secrets.value.drop_older_than(&SecretSet::of(state));
        (self.record.value.booted, self.unsaved) = (None, None);
    }

    pub fn end_search(&mut self) {
        let record = &mut self.record.value;
        (record.search, record.tried, record.replaced, record.silence, record.started) = Default::default();
        self.overlaid = None;
    }

    /// The state to enforce in the place of `home`. What is kept stays under a later commit that leaves its resources alone.
    pub fn enforced(
        &mut self,
        home: Arc<InForce>,
        rejected: Option<&Arc<InForce>>,
        engine: &Engine,
    ) -> Arc<InForce> {
        let Some(attempt) = self.record.value.search.as_ref().and_then(Search::attempt) else { return home };
        if let Some((_, state)) = self.overlaid.as_ref().filter(|(under, _)| Arc::ptr_eq(under, &home)) {
            return state.clone();
        }
        let own = home.desired.resources.iter().filter(|resource| attempt.ids.contains(&resource.id));
        let replaced =
            Digest::of_value(&own.map(|resource| (&resource.id, resource.digest)).collect::<BTreeSet<_>>());
        let is_same = *self.record.value.replaced.get_or_insert(replaced) == replaced;
        let Some(other) =
            is_same.then(|| self.render(attempt.base, attempt.secrets, &home, rejected)).flatten()
        else {
            match &mut self.record.value.search {
                Some(search) if !matches!(search.stage, Stage::Keeping(_)) => {
                    search.abandon_round(&boot_id(), uptime());
                    (self.overlaid, self.record.value.replaced) = (None, None);
                }
                _ => self.end_search(),
            }
            return home;
        };
        let mut desired = engine.way_back(overlay::apply(&home.desired, &other, &attempt.ids), &home.desired);
        overlay::mute_applications(&mut desired, &home.desired, &attempt.ids);
        let state = InForce {
            commit: home.commit.clone(),
            desired,
            excerpt: home.excerpt.clone(),
            bundled: home.bundled,
        };
        self.overlaid.insert((home, Arc::new(state))).1.clone()
    }

    fn base(&self, base: Base, home: &Arc<InForce>, rejected: Option<&Arc<InForce>>) -> Option<Arc<InForce>> {
        match base {
            Base::Home => Some(home.clone()),
            Base::Rejected => rejected.cloned(),
            Base::Booted => {
                let (digest, _) = self.record.value.booted.as_ref()?;
                let state = InForce::load(&self.state_dir.join(BOOTED), &self.identity).ok()??;
                (state.desired.digest == *digest).then(|| Arc::new(state))
            }
        }
    }

    fn render(
        &self,
        base: Base,
        secrets: Digest,
        home: &Arc<InForce>,
        rejected: Option<&Arc<InForce>>,
    ) -> Option<Desired> {
        let state = self.base(base, home, rejected)?;
        if SecretSet::of(&state).digest() == secrets {
            return Some(state.desired.clone());
        }
        let set = self.secrets.value.newest_first().find(|set| set.digest() == secrets)?;
        Some(set.lay_over(&state, &self.identity)?.desired)
    }

    /// The services that the next pass has to restart. Each step asks once.
    pub fn take_restarts(&mut self) -> Vec<ResourceId> {
        let Some(Stage::Trying(attempt, Step::Restarting) | Stage::Checking(attempt, Step::Restarting)) =
            self.stage()
        else {
            return Vec::new();
        };
        let restarts = attempt.activation.restarts.iter().filter(|_| !self.has_restarted).cloned().collect();
        self.has_restarted = true;
        restarts
    }

    /// Call it before the first pass. `followed` is the state that the last agent has left on the device.
    pub fn note_start(&mut self, boot: &str, followed: &InForce, start: Start) {
        let is_doubtful =
            self.record.value.booted.is_some() && !self.has_proved(followed) && !followed.bundled;
        self.record.value.doubts_boot |=
            is_doubtful && (self.record.value.changed.0 != boot || start.has_new_settings);
        // The agent before may have made a change, and not have lived to note that.
        if is_doubtful && start.is_restart && self.record.value.changed.0 != boot {
            self.record.value.changed = (boot.into(), Duration::ZERO);
        }
    }

    /// Takes in a pass and the last poll.
    pub fn review(&mut self, situation: &Situation) -> Review {
        let &Situation { home, evidence, contact, boot, .. } = situation;
        let (now, confirm) = (uptime(), home.desired.settings.confirm.get());
        if evidence.changed {
            self.record.value.changed = (boot.into(), now);
        }
        let has_link = contact.map(|contact| contact.answered || contact.is_unsure);
        if has_link == Some(true) {
            self.answered_at = contact.map(|contact| contact.began);
        }
        if self.record.value.search.is_none() {
            self.prove(situation);
            if has_link == Some(false) && situation.may_search && self.has_suspects(situation) {
                self.record.value.search = Some(Search::begin(boot, now));
            }
        } else if !situation.may_search && !self.is_working(has_link) {
            self.end_search();
        }
        let Some(mut search) = self.record.value.search.clone() else { return Review::default() };

        // A way back that is still under way may yet bring the link, which only a later poll can show.
        if search.stage == Stage::Waiting && (evidence.changed || evidence.is_acting) {
            self.moved_at = now;
        }
        let contact = contact.filter(|contact| contact.began >= self.moved_at);
        let moment = Moment {
            boot,
            now,
            confirm,
            contact,
            is_calm: situation.is_calm,
            is_in_place: situation.is_in_place,
            deferral: situation.deferral(search.round == 0 && search.stage == Stage::Waiting),
            is_retried: situation.rejected.is_some() || !situation.may_search,
        };
        let was_keeping = matches!(search.stage, Stage::Keeping(_));
        let next = match has_link {
            // What was kept has lost the link in its turn. The home state may be the right one by now.
            Some(false) if was_keeping && situation.may_search && self.silent_for(&moment) >= confirm => {
                search = Search::begin(boot, now);
                Next::Moved
            }
            _ => search.advance(&moment, |search| self.attempts(search, situation)),
        };
        self.record.value.silence.take_if(|_| has_link == Some(true) || next == Next::Moved);
        let is_trying_rejected = search.attempt().is_some_and(|attempt| attempt.base == Base::Rejected);
        let is_keeping = matches!(search.stage, Stage::Keeping(_));
        let reprieves = (was_keeping && search.stage == Stage::Waiting)
            || (!was_keeping && is_keeping && is_trying_rejected);
        let is_listening = !matches!(search.stage, Stage::Waiting | Stage::Keeping(_));
        if search.attempt() != self.record.value.search.as_ref().and_then(Search::attempt) {
            (self.overlaid, self.record.value.replaced) = (None, None);
        }
        if let Some(Attempt { ids, activation, .. }) = search.attempt() {
            self.record.value.tried.extend(ids | &activation.restarts);
        }
        self.record.value.search = Some(search);
        let advice = match next {
            Next::Stay(wait) => Advice {
                wake: wait.or((has_link == Some(false)).then_some(confirm / 10)).map(|wait| now + wait),
                ask: contact.map_or(!evidence.is_acting || is_listening, |contact| {
                    is_listening && now >= contact.began + confirm / 10
                }),
                ..Advice::default()
            },
            Next::Moved | Next::Reboot => {
                (self.moved_at, self.has_restarted) = (now, false);
                let quiet = self.stage().is_some_and(|stage| {
                    matches!(
                        stage,
                        Stage::Trying(_, Step::Placing(_))
                            | Stage::Checking(_, Step::Placing(_))
                            | Stage::Keeping(_)
                    )
                });
                self.sentence()
                    .filter(|_| quiet)
                    .into_iter()
                    .for_each(|(_, sentence)| tracing::warn!("{sentence}"));
                Advice { wake: Some(now), reboot: next == Next::Reboot, is_moving: true, ..Advice::default() }
            }
            Next::Over => {
                self.end_search();
                Advice { wake: Some(now), is_moving: true, ..Advice::default() }
            }
        };
        Review { advice, reprieves }
    }

    /// Whether an attempt is in force that has brought the link back.
    fn is_working(&self, has_link: Option<bool>) -> bool {
        matches!(
            (self.stage(), has_link),
            (Some(Stage::Keeping(_)), _) | (Some(Stage::Trying(..)), Some(true))
        )
    }

    fn silent_for(&mut self, &Moment { boot, now, confirm, .. }: &Moment) -> Duration {
        self.record.value.silence.get_or_insert_with(|| Stopwatch::start(boot, now)).read(boot, now, confirm)
    }

    /// The first good state has nothing before it to go back to, so it counts as proved.
    fn prove(&mut self, &Situation { good, contact, boot, is_in_place, .. }: &Situation) {
        let has_answered = contact.is_some_and(|contact| contact.answered);
        self.record.value.doubts_boot &= !has_answered;
        let is_proved = self.record.value.booted.is_none()
            || (has_answered && is_in_place && self.record.value.changed.0 != boot);
        if let Some(good) = good.filter(|good| is_proved && !self.has_proved(good)) {
            self.forget_before(good);
            self.record.value.booted = Some((good.desired.digest, good.commit.clone()));
            self.record.value.has_strayed = false;
            self.unsaved = Some(good.clone());
        }
    }

    /// Writes what has changed. The last good state must be on disk already.
    pub fn save(&mut self) -> io::Result<()> {
        let place = self.state_dir.join(BOOTED);
        if let Some(state) = &self.unsaved {
            fault_point().and_then(|()| state.save(&place, Some(&self.state_dir.join(GOOD))))?;
            self.unsaved = None;
        } else if self.record.value.booted.is_none() && self.record.written.booted.is_some() {
            let _ = fs::remove_dir_all(place);
        }
        self.secrets.write(&self.state_dir.join(SECRETS))?;
        self.record.write(&self.state_dir.join(RECORD))
    }
}
