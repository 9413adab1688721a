//! Following a work tree in the place of the commit, and going back. The deployment stands still meanwhile.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;
use trimtab_fleet::{
    Desired, Digest,
    duration::roughly,
    resource::Resource,
    secrets::Identity,
    spec::{Kind, Spec, package::Package},
};

use crate::{
    config::Config,
    engine::{Conditions, Engine, Findings},
    host::uptime,
    state::{
        in_force::InForce,
        records::unrecorded,
        tryout::{COMMIT, Request, Stage, VERSION},
    },
};

/// After this long, what has not been undone is left to ordinary pruning, so that no try keeps commits out.
const RETURN: Duration = Duration::from_secs(1800);

pub struct Tryout {
    config: Config,
    identity: Identity,
    is_live: bool,
    current: Option<Current>,
}

struct Current {
    request: Request,
    state: Arc<InForce>,
    /// What this stage goes back to.
    good: Arc<InForce>,
    began: Duration,
    is_settled: bool,
}

impl Tryout {
    pub fn new(config: &Config, identity: &Identity, is_live: bool) -> Self {
        Self { config: config.clone(), identity: identity.clone(), is_live, current: None }
    }

    pub fn is_active(&self) -> bool {
        self.current.is_some()
    }

    /// The state to converge to, if a try is under way. `home` gives the one that the device follows otherwise.
    pub fn follow(
        &mut self,
        home: impl FnOnce() -> Option<Arc<InForce>>,
        engine: &Engine,
        conditions: &mut Conditions,
        notes: &mut Findings,
    ) -> Option<Arc<InForce>> {
        notes.interests.paths.push(Request::file(&self.config.state_dir));
        let request = self.read(conditions.now, notes);
        let known = self
            .current
            .take()
            .filter(|known| request.as_ref().is_some_and(|own| own.label() == known.request.label()));
        let current = match (known, request?) {
            (Some(known), request) => Current { request, ..known },
            (None, request) => match request.load_tree(&self.config.state_dir, &self.identity) {
                Ok(tried) => Current::new(request, &tried, home(), engine),
                Err(error) => {
                    notes.warnings.push(format!(
                        "the work tree that was being tried is given up, as it cannot be loaded: {error}"
                    ));
                    self.end(&request, notes);
                    return None;
                }
            },
        };
        let Current { request, state, good, .. } = self.current.insert(current);
        let is_returning = matches!(request.stage, Stage::Back | Stage::BackToPackages);
        notes.warnings.push(match request.stage {
            Stage::Back => "the device goes back from an unsigned work tree to its commit".into(),
            _ => format!(
                "the device tries an unsigned work tree for {}, and takes no commit meanwhile: `trimtab-agent try --undo` ends that",
                roughly(request.timer.length())
            ),
        });
        if request.stage != Stage::Back {
            notes.wake_at(request.timer.until().min(uptime() + Duration::from_secs(300)));
        }
        conditions.closed.clear();
        conditions.orders.clear();
        (conditions.undoing, conditions.returning_to) =
            (is_returning, is_returning.then_some(good.desired.digest));
        (conditions.last_good, conditions.is_unproven) = (Some(good.clone()), !is_returning);
        Some(state.clone())
    }

    fn read(&self, now: Option<Timestamp>, notes: &mut Findings) -> Option<Request> {
        let state_dir = &self.config.state_dir;
        let stored = (self.is_live && Request::file(state_dir).exists())
            .then(|| Request::change(state_dir, now, Ok).ok());
        stored.flatten().map_or_else(|| Request::read(state_dir, now), Ok).unwrap_or_else(|error| {
            notes.warnings.push(format!("a try cannot be read, since {}", unrecorded(&error)));
            None
        })
    }

    /// Takes in the pass over the state that [`Tryout::follow`] gave.
    pub fn passed(&mut self, findings: &mut Findings) {
        let Some(current) = &mut self.current else { return };
        findings.busy |= findings.evidence.changed;
        if findings.evidence.changed {
            findings.wake_at(uptime());
        }
        current.is_settled |= !findings.busy;
        findings.versions.extend(current.is_settled.then(|| (VERSION.into(), current.request.label())));
        if current.request.stage == Stage::Back && (current.is_settled || uptime() > current.began + RETURN) {
            let request = current.request.clone();
            self.end(&request, findings);
        }
    }

    fn end(&self, ended: &Request, notes: &mut Findings) {
        let end = |stored: Option<Request>| Ok(stored.filter(|stored| stored.id != ended.id));
        match self.is_live.then(|| Request::change(&self.config.state_dir, None, end)) {
            Some(Ok(_)) => notes.wake_at(uptime()),
            Some(Err(error)) => {
                notes.warnings.push(format!("the try cannot be ended, since {}", unrecorded(&error)))
            }
            None => {}
        }
    }
}

impl Current {
    fn new(request: Request, tried: &InForce, home: Option<Arc<InForce>>, engine: &Engine) -> Self {
        let mut whole = tried.desired.clone();
        // What stayed for good would outlast the try.
        whole.resources.iter_mut().for_each(|resource| resource.keep = false);
        whole.digest = Digest::of_value(&(whole.digest, &request.id));
        let blank = || {
            let mut blank = whole.clone();
            (blank.resources, blank.retired, blank.digest) = (Vec::new(), true, Digest::of(b""));
            blank
        };
        let home = home.map_or_else(blank, |home| home.desired.clone());
        whole.resources.retain(|resource| !request.skipped.contains(&resource.id.to_string()));
        let packages = with_packages(&home, &whole);
        let (mut desired, good) = match request.stage {
            Stage::Packages => (packages, home),
            Stage::Whole => (whole, if request.is_check { packages } else { home }),
            Stage::BackToPackages => (engine.way_back(packages.clone(), &whole), packages),
            Stage::Back => (engine.way_back(home.clone(), &whole), home),
        };
        desired.resources.retain(|resource| !request.is_check || resource.spec != Spec::Reboot);
        // An image outlasts any try.
        desired.resources.retain(|resource| resource.id.kind() != Kind::Os);
        let state = |desired| {
            Arc::new(InForce {
                commit: COMMIT.into(),
                desired,
                excerpt: tried.excerpt.clone(),
                bundled: false,
            })
        };
        Self { state: state(desired), good: state(good), request, began: uptime(), is_settled: false }
    }
}

/// `home` with the packages of `tried` that it lacks, and what those need.
fn with_packages(home: &Desired, tried: &Desired) -> Desired {
    let mut needed = Vec::<&Resource>::new();
    for resource in tried.resources.iter().rev() {
        let is_package = matches!(resource.spec, Spec::Package(Package::Present { .. }));
        if is_package || needed.iter().any(|later| later.needs.contains(&resource.id)) {
            needed.push(resource);
        }
    }
    needed.retain(|new| home.resources.iter().all(|own| own.id != new.id));
    let mut state = home.clone();
    state.resources.splice(..0, needed.iter().rev().copied().cloned());
    state.digest = Digest::of_value(&(home.digest, tried.digest));
    state
}
