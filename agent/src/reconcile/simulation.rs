//! The real planners and holds against a made-up device, through random faults.
//!
//! The loop here is a model of the pass. `TRIMTAB_RUNS` sets the number of runs, each from its own seed.

use std::time::Duration;

use trimtab_fleet::{
    resource::{Refresh, ResourceId},
    settings::Budget,
    spec::service::{Service, State},
    status::Cause,
    tree::Content,
};

use super::hold::{Hold, Setbacks};
use crate::{
    hints::Pace,
    host::{
        entry::{Body, Meta, Node},
        unit::{Load, Run, Unit},
    },
    kind::{
        Plan,
        access::Wanted,
        path::{self, Want},
        service,
    },
    store::owned::Stale,
    verb::{PathVerb, ServiceVerb, Verb},
};

const FILES: usize = 3;
const INTERVAL: Duration = Duration::from_secs(30);
const SERVICE: Service = Service::existing(State::Running, true);

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }

    fn percent(&mut self, chance: u64) -> bool {
        self.below(100) < chance
    }
}

/// Files, and a service that restarts on the first of them. The note of a stale run is on disk.
struct Device {
    files: [Node; FILES],
    unit: Unit,
    starts: u32,
    stale: Option<Stale>,
    /// The agent has written the first file since the service started.
    owes_restart: bool,
}

/// What a crash loses. The last entry of each is the service's.
#[derive(Default)]
struct Agent {
    setbacks: [Setbacks; FILES + 1],
    /// When each verb was tried.
    tries: [Vec<(&'static str, Duration)>; FILES + 1],
    pace: Pace,
}

/// In percent.
#[derive(Clone, Copy, Default)]
struct Faults {
    failing: u64,
    crashing: u64,
}

struct Simulation {
    dice: Dice,
    budget: Budget,
    want: Want,
    device: Device,
    agent: Agent,
    now: Duration,
    verbs: usize,
}

impl Simulation {
    fn plan(&self, index: usize) -> Plan {
        match self.device.files.get(index) {
            Some(node) => path::plan(&self.want, node, false, &|_, id| id.to_string()),
            None => service::plan(&SERVICE, &self.device.unit, self.device.stale.as_ref(), false),
        }
    }

    fn drift(&mut self) {
        let (dice, device) = (&mut self.dice, &mut self.device);
        let (file, meta) =
            (&mut device.files[dice.below(FILES as u64) as usize], Meta { mode: 0o600, uid: 7, gid: 7 });
        match (dice.below(9), &mut *file) {
            (0, _) => *file = Node::Absent,
            (1, _) => *file = Node::Dir { empty: true, meta },
            (2, _) => *file = Node::Link { target: "elsewhere".into() },
            (3, Node::File { meta: old, .. }) => *old = meta,
            (4, Node::File { body, .. }) => *body = Body::Huge,
            (5, _) => device.unit.enabled = Some(false),
            (6, _) => device.unit.load = Load::Masked,
            _ => (device.unit.run, device.unit.invocation) = (Run::Failed("was killed".into()), None),
        }
    }

    fn apply(&mut self, index: usize, verb: &Verb) {
        let device = &mut self.device;
        match (verb, device.files.get_mut(index)) {
            (Verb::Path(PathVerb::Write(content, new)), Some(file)) => {
                assert!(!matches!(file, Node::Dir { .. }), "a file cannot be renamed over a directory");
                let meta = Meta { mode: new.mode, uid: new.uid.unwrap_or(0), gid: new.gid.unwrap_or(0) };
                *file = Node::File { body: Body::Hashed(content.digest()), size: 0, meta };
                device.owes_restart |= index == 0;
            }
            (Verb::Path(PathVerb::Remove), Some(file)) => *file = Node::Absent,
            (Verb::Path(PathVerb::SetMode(mode)), Some(Node::File { meta, .. })) => meta.mode = *mode,
            (Verb::Path(PathVerb::SetOwner { uid, .. }), Some(Node::File { meta, .. })) => {
                meta.uid = uid.unwrap_or(meta.uid)
            }
            (Verb::Service(ServiceVerb::Unmask), _) => device.unit.load = Load::Loaded,
            (Verb::Service(ServiceVerb::Enable), _) => device.unit.enabled = Some(true),
            (Verb::Service(ServiceVerb::Start(_) | ServiceVerb::Restart), _) => {
                assert_eq!(device.unit.load, Load::Loaded, "a masked unit cannot start");
                device.starts += 1;
                (device.unit.run, device.unit.invocation, device.owes_restart) =
                    (Run::Running, Some(device.starts.to_string()), false);
            }
            other => panic!("{other:?} makes no sense"),
        }
    }

    /// Returns when to pass again. `None` if the agent has crashed.
    fn pass(&mut self, faults: Faults) -> Option<Duration> {
        let (now, budget, mut wake) = (self.now, self.budget, self.now + INTERVAL);
        for index in 0..=FILES {
            loop {
                let plan = self.plan(index);
                let Some(verb) = plan.verbs.first() else {
                    assert_eq!(plan, Plan::default());
                    self.agent.setbacks[index].in_sync(now, &budget);
                    break;
                };
                if index == FILES && !self.plan(0).gaps.is_empty() {
                    break;
                }
                if let Some(Hold::BackingOff { until, .. } | Hold::Escalated { until, .. }) =
                    self.agent.setbacks[index].hold(verb.name(), &plan.gaps, now, &budget)
                {
                    wake = wake.min(until);
                    break;
                }
                self.agent.setbacks[index].trying(
                    verb.name(),
                    now,
                    &budget,
                    self.dice.below(101) as f64 / 100.0,
                );
                self.count(index, verb.name());
                if let Some(invocation) =
                    self.device.unit.invocation.clone().filter(|_| index == 0 && verb.outdates_watchers())
                {
                    let because: ResourceId = "file:/first".parse().unwrap();
                    self.device.stale =
                        Some(Stale { invocation, refresh: Refresh::Restart, because, cause: Cause::Local });
                }
                // A crash comes before or after the verb has had its effect.
                let (fails, crashes) =
                    (self.dice.percent(faults.failing), self.dice.percent(faults.crashing));
                if fails {
                    self.agent.setbacks[index].failed(now, "it failed".into(), None);
                } else {
                    self.apply(index, verb);
                }
                if crashes {
                    return None;
                }
            }
        }
        Some(wake)
    }

    /// The budget is checked by a count of its own: no verb more often than `repairs` in any time of `per`.
    fn count(&mut self, index: usize, verb: &'static str) {
        let tries = &mut self.agent.tries[index];
        tries.retain(|(_, at)| self.now < *at + self.budget.per.get());
        tries.push((verb, self.now));
        let count = tries.iter().filter(|(name, _)| *name == verb).count();
        assert!(count <= self.budget.repairs.get() as usize, "{verb} was tried {count} times");
        self.verbs += 1;
    }
}

/// Returns how many verbs were tried, and whether anything was escalated.
fn simulate(seed: u64) -> (usize, bool) {
    let mut dice = Dice(seed);
    let repairs = u32::try_from(1 + dice.below(12)).unwrap().try_into().unwrap();
    let budget =
        Budget { repairs, per: format!("{}s", 10 + dice.below(600)).parse().unwrap(), ..Budget::default() };
    let faults = Faults { failing: dice.below(90), crashing: dice.below(5) };
    let (lost_hints, calm, faults_end) =
        (dice.below(101), 1 + dice.below(60_000), Duration::from_secs(60 + dice.below(1200)));
    let access = Wanted { mode: Some(0o644), uid: Some(0), gid: None };
    let unit = Unit { enabled: Some(false), ..Unit::new(Load::Loaded, Run::Stopped) };
    let mut world = Simulation {
        dice,
        budget,
        want: Want::File { content: Content::from(String::new()), access, secret: false },
        device: Device {
            files: [const { Node::Absent }; FILES],
            unit,
            starts: 0,
            stale: None,
            owes_restart: false,
        },
        agent: Agent::default(),
        now: Duration::ZERO,
        verbs: 0,
    };
    // A file and then the service may each be escalated, with the longest jitter.
    let end = faults_end + (budget.rarely().mul_f64(1.25).max(Duration::from_secs(375)) + INTERVAL) * 2;
    let (mut next_pass, mut next_drift, mut escalated) = (Duration::ZERO, Duration::ZERO, false);
    while world.now < end {
        let is_faulty = world.now < faults_end;
        if is_faulty && world.now >= next_drift {
            world.drift();
            next_drift = world.now + Duration::from_millis(1 + world.dice.below(calm));
            for _ in 0..if world.dice.percent(lost_hints) { 0 } else { 1 + world.dice.below(3) } {
                next_pass = next_pass.min(world.agent.pace.admit(world.now));
            }
        }
        if world.now >= next_pass {
            next_pass = world.pass(if is_faulty { faults } else { Faults::default() }).unwrap_or_else(|| {
                world.agent = Agent::default();
                world.now + Duration::from_secs(5)
            });
            let is_escalated = |setbacks: &Setbacks| {
                matches!(setbacks.hold("", &[], world.now, &budget), Some(Hold::Escalated { .. }))
            };
            escalated |= world.agent.setbacks.iter().any(is_escalated);
        }
        world.now = if next_drift < faults_end { next_pass.min(next_drift) } else { next_pass };
    }
    assert!(
        (0..=FILES).all(|index| world.plan(index) == Plan::default()) && !world.device.owes_restart,
        "it has not converged"
    );
    (world.verbs, escalated)
}

#[test]
fn every_run_converges_once_its_faults_stop_and_none_exceeds_a_budget() {
    let runs = std::env::var("TRIMTAB_RUNS").map_or(500, |runs| runs.parse().unwrap());
    let outcome =
        |seed| std::panic::catch_unwind(|| simulate(seed)).unwrap_or_else(|_| panic!("seed {seed} fails"));
    let outcomes: Vec<_> = (0..runs).map(outcome).collect();
    let (verbs, escalated) = (
        outcomes.iter().map(|(verbs, _)| verbs).sum::<usize>(),
        outcomes.iter().filter(|(_, escalated)| *escalated).count(),
    );
    println!("{runs} runs converged, with {verbs} verbs; {escalated} had an escalation");
    assert!(
        escalated > 0 && escalated < outcomes.len(),
        "the faults are too mild or too harsh to show anything"
    );
}
