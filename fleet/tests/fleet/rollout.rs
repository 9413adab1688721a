//! The rules of waves, on real fleets and made-up reports.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use serde_json::json;
use trimtab_fleet::{
    Digest, Fleet, Tree,
    report::Report,
    rollout::{Hearing, Observation, Release, Rollout, State},
};

const WAVES: &str = r#"wave = [{ name = "canary", match.ring = "canary" }, { name = "early", match.ring = "early", healthy = 50 }]"#;
const DEVICES: &str = "c1,canary,\nc2,canary,\ne1,early,\ne2,early,\nr1,rest,\n";
const SOAKED: Duration = Duration::from_secs(600);

fn fleet(waves: &str, devices: &str, text: &str) -> Result<Fleet, String> {
    let files = [
        ("fleet.toml", format!("format = 1\nname = \"test\"\n{waves}")),
        ("devices/all.csv", format!("id,ring,pin\n{devices}")),
        ("roles/r/role.toml", format!("match = {{}}\nfile.\"/f\".content = \"{text}\"")),
    ];
    Fleet::read(Tree::from_iter(files)).map_err(|problems| problems.to_string())
}

/// Named `commit`, which is also the text of every device's one file unless `text` is given.
fn release(commit: &str, waves: &str, devices: &str, text: Option<&str>) -> Arc<Release> {
    Arc::new(Release::of(
        commit,
        "",
        Digest::of(b"fleet"),
        &fleet(waves, devices, text.unwrap_or(commit)).expect("a valid fleet"),
    ))
}

struct World {
    rollout: Rollout,
    heard: BTreeMap<String, (Hearing, Option<Report>, Duration)>,
    cloned: &'static str,
}

impl World {
    /// With commit A everywhere, and every device online.
    fn new() -> Self {
        let base = release("A", WAVES, DEVICES, None);
        let mut world = Self { rollout: Rollout::new(base.clone()), heard: BTreeMap::new(), cloned: "" };
        world.rollout.open_to_all(base.clone());
        base.devices.keys().for_each(|id| world.report(id, "healthy", SOAKED));
        world
    }

    fn advance(&mut self) {
        self.rollout.advance(|id| match self.heard.get(id) {
            Some((hearing, report, soaked)) => Observation {
                hearing: *hearing,
                report: report.as_ref(),
                soaked: *soaked,
                is_cloned: id == self.cloned,
            },
            None => Observation::default(),
        });
    }

    fn push(&mut self, release: Arc<Release>) {
        self.rollout.push(release);
        self.advance();
    }

    fn change(&mut self, commit: &str) {
        self.push(release(commit, WAVES, DEVICES, None));
    }

    /// The device takes what is on offer, if anything is, and it is `healthy`, `degraded`, `settling` or `rolled-back`.
    fn report(&mut self, id: &str, how: &str, soaked: Duration) {
        let offered = self
            .rollout
            .releases()
            .into_iter()
            .find(|release| Some(release.commit.as_str()) == self.rollout.offer(id));
        let Some(digest) = offered.map(|release| release.devices[id].digest) else { return };
        let is_back = how == "rolled-back";
        let report = json!({
            "format": 1, "fleet": digest, "nonce": "", "boot": "", "counter": 0, "agent": "", "heartbeat_seconds": 60, "digest": digest.filter(|_| !is_back),
            "status": {"device": id, "commit": null, "source": "current", "sync": "synced", "health": if how == "healthy" || is_back { "healthy" } else { "degraded" }},
            "progress": {"converged": !is_back, "settling": how == "settling", "rejected": digest.filter(|_| is_back)},
        });
        self.heard.insert(id.into(), (Hearing::Online, serde_json::from_value(report).ok(), soaked));
        self.advance();
    }

    fn pass(&mut self, ids: &[&str]) {
        ids.iter().for_each(|id| self.report(id, "healthy", SOAKED));
    }

    fn hear(&mut self, id: &str, hearing: Hearing) {
        self.heard.entry(id.into()).or_insert((hearing, None, Duration::ZERO)).0 = hearing;
        self.advance();
    }

    /// The device is still on the commit before, and has this to say on one axis of its status.
    fn hold_back(&mut self, id: &str, axis: &str, value: &str, reason: &str) {
        let report = &mut self.heard.get_mut(id).expect("it has reported").1;
        let mut json = json!(report);
        json["status"][axis] = value.into();
        json["status"]["reasons"] = json!({axis: reason});
        json["progress"]["converged"] = (axis != "sync").into();
        *report = serde_json::from_value(json).ok();
        self.advance();
    }

    /// Why the canaries wait.
    fn reason(&self) -> String {
        self.rollout.stages()[0].reason.clone().unwrap_or_default()
    }

    /// For c1, c2, e1, e2 and r1.
    fn offers(&self) -> String {
        ["c1", "c2", "e1", "e2", "r1"].map(|id| self.rollout.offer(id).unwrap_or("-")).concat()
    }
}

#[test]
fn a_wave_passes_once_its_share_has_soaked() {
    let mut world = World::new();
    world.change("B");
    world.pass(&["c1"]);
    world.report("c2", "healthy", SOAKED / 2);
    assert_eq!(
        (world.offers(), world.rollout.stages()[0].reason.clone()),
        ("BBAAA".into(), Some("it soaks for another 5 min".into()))
    );
    world.pass(&["c2"]);
    world.report("e2", "degraded", Duration::ZERO);
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("BBBBA", State::Rolling));
    world.pass(&["e1"]);
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("BBBBB", State::Done));
}

#[test]
fn a_device_that_was_offline_neither_blocks_nor_counts_and_one_that_goes_silent_fails() {
    let mut world = World::new();
    ["c1", "c2"].iter().for_each(|id| world.hear(id, Hearing::Silent));
    world.change("B");
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("BBAAA", State::Rolling));
    world.hear("c2", Hearing::Awaited);
    world.pass(&["c1"]);
    assert_eq!(world.offers(), "BBAAA", "it may be about to report a rollback");
    world.hear("c2", Hearing::Silent);
    assert_eq!(world.offers(), "BBBBA");
    ["e1", "e2"].iter().for_each(|id| world.hear(id, Hearing::Silent));
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("AAAAA", State::Halted));
}

#[test]
fn a_halt_outlasts_a_recovery_and_an_idle_commit_and_yields_to_a_fix() {
    let mut world = World::new();
    world.change("B");
    world.report("c1", "settling", Duration::ZERO);
    world.pass(&["c2"]);
    assert_eq!(world.rollout.state(), State::Rolling);
    world.report("c1", "rolled-back", Duration::ZERO);
    world.hear("c1", Hearing::Late);
    world.push(release("C", WAVES, DEVICES, Some("B")));
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("AAAAA", State::Halted));
    world.change("D");
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("DDAAA", State::Rolling));
}

#[test]
fn taking_a_failed_canary_out_of_its_wave_lifts_no_halt_and_a_revert_does() {
    let retired = |mut release: Arc<Release>| {
        Arc::make_mut(&mut release).devices.get_mut("c1").expect("c1").retired = true;
        release
    };
    for entry in [Some(""), Some("c1,rest,\n"), Some("c1,canary,abcdef0\n"), None] {
        let without = |commit, text| match entry {
            Some(entry) => release(commit, WAVES, &DEVICES.replace("c1,canary,\n", entry), Some(text)),
            None => retired(release(commit, WAVES, DEVICES, Some(text))),
        };
        let mut world = World::new();
        world.change("B");
        world.pass(&["c2"]);
        world.report("c1", "rolled-back", Duration::ZERO);
        world.push(without("C", "B"));
        assert_eq!((&world.offers()[1..], world.rollout.state()), ("AAAA", State::Halted), "{entry:?}");
        world.push(without("D", "A"));
        assert_eq!(&world.offers()[1..], "DDDD", "{entry:?}");
    }

    let mut world = World::new();
    world.push(release("B", WAVES, "e1,early,\ne2,early,\nr1,rest,\n", None));
    assert_eq!(world.offers(), "--AAA", "a change that comes with the end of every canary is not proven");
}

#[test]
fn a_push_that_mends_nothing_lifts_no_halt() {
    let mut world = World::new();
    world.change("B");
    world.pass(&["c2"]);
    world.hear("c1", Hearing::Late);
    world.change("C");
    world.hear("c1", Hearing::Silent);
    world.pass(&["c2"]);
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("CCAAA", State::Halted));
    world.pass(&["c1"]);
    assert_eq!(world.offers(), "CCCCA", "the silent canary is back, and well");

    let mut world = World::new();
    world.change("B");
    world.pass(&["c1", "c2"]);
    ["e1", "e2"].iter().for_each(|id| world.report(id, "rolled-back", Duration::ZERO));
    world.push(release("C", WAVES, &format!("{DEVICES}e3,early,\ne4,early,\ne5,early,\n"), Some("B")));
    assert_eq!((world.rollout.offer("e3"), world.rollout.state()), (None, State::Halted));
}

#[test]
fn canaries_that_fail_after_their_wave_has_passed_halt_the_next() {
    let mut world = World::new();
    world.change("B");
    world.pass(&["c1", "c2"]);
    world.report("c1", "degraded", Duration::ZERO);
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("AAAAA", State::Halted));
    let reason = world.rollout.stages()[1].reason.clone().unwrap_or_default();
    assert!(reason.starts_with("since wave canary passed, 1 of 2 devices failed; c1"), "{reason}");
    world.rollout.resume();
    world.advance();
    assert_eq!(world.rollout.state(), State::Halted, "it is still failing");
    world.change("C");
    assert_eq!(world.offers(), "CCAAA", "a fix does not release the commit before it");
    assert!(
        world.rollout.promote(Some("early"), Some("C")).is_err_and(|error| error.contains("has commit B"))
    );
    world.pass(&["c1", "c2"]);
    assert_eq!((world.offers().as_str(), world.rollout.state()), ("CCCCA", State::Rolling));

    let mut world = World::new();
    world.change("B");
    world.report("c1", "degraded", Duration::ZERO);
    world.rollout.promote(None, Some("B")).expect("the canaries hold B back");
    world.advance();
    assert_eq!(world.offers(), "BBBBA", "what an operator has overruled halts nothing");
}

#[test]
fn a_cloned_canary_neither_blocks_nor_counts_and_is_named() {
    let mut world = World::new();
    world.cloned = "c1";
    world.change("B");
    world.pass(&["c1"]);
    assert!(world.reason().contains("c1 is cloned and does not count"), "{}", world.reason());
    world.pass(&["c2"]);
    assert_eq!(world.offers(), "BBBBA");
}

#[test]
fn a_wave_names_the_devices_that_it_waits_for_and_what_each_says() {
    let needs = |rest: &str| format!("it needs 2 devices healthy for 10m, and has {rest}");
    let mut world = World::new();
    world.change("B");
    assert_eq!(world.reason(), needs("0: c1 and c2 have not taken the commit yet"));
    world.hold_back("c1", "sync", "waiting", "commit B waits for the window 02:00-04:00");
    world.hold_back("c2", "source", "unreachable", "the Git host does not answer");
    assert_eq!(
        world.reason(),
        needs(
            r#"0: c1 reports "commit B waits for the window 02:00-04:00"; c2 reports "the Git host does not answer""#
        )
    );
    world.pass(&["c1"]);
    world.hear("c2", Hearing::Late);
    assert_eq!(world.reason(), needs("1: c2 is late with its heartbeat"));
    world.hear("c2", Hearing::Awaited);
    assert_eq!(world.reason(), needs("1: c2 has not reported since the server started"));
    world.report("c2", "settling", Duration::ZERO);
    world.hold_back(
        "c2",
        "sync",
        "waiting",
        "service:s waits to restart, since an application holds the lock",
    );
    assert_eq!(
        world.reason(),
        needs(r#"1: c2 reports "service:s waits to restart, since an application holds the lock""#)
    );
}

#[test]
fn a_wave_with_too_few_devices_says_why_each_does_not_count() {
    let reason = |why: &str| {
        format!(
            "it needs 1 device healthy for 10m, and has 0 that can count: {why}. To go on anyway, run `trimtab rollout promote`"
        )
    };
    let devices = DEVICES.replace("c1,canary,", "c1,canary,abcdef0") + "c3,canary,\nc4,canary,\n";
    let mut world = World::new();
    world.push(release("A2", WAVES, &devices, Some("A")));
    world.pass(&["c3"]);
    world.hear("c3", Hearing::Silent);
    let mut next = release("B", WAVES, &devices, None);
    Arc::make_mut(&mut next).devices.get_mut("c2").expect("c2").retired = true;
    world.push(next);
    assert_eq!(world.reason(), reason("c1 is pinned; c2 is retired; c3 is offline; c4 has never reported"));

    let mut world = World::new();
    world.push(release("B", WAVES, "e1,early,\ne2,early,\nr1,rest,\n", None));
    assert_eq!(world.reason(), reason("the change affects no other device in the wave"));
}

#[test]
fn the_reason_for_a_wait_stays_short_and_does_not_change_with_each_second() {
    let ids: Vec<_> = (10..30).map(|number| format!("c{number}")).collect();
    let devices = ids.iter().fold(DEVICES.to_owned(), |all, id| all + id + ",canary,\n");
    let mut world = World::new();
    world.push(release("A2", WAVES, &devices, Some("A")));
    ids.iter().for_each(|id| world.pass(&[id]));
    world.push(release("B", WAVES, &devices, None));
    ids.iter().for_each(|id| world.hold_back(id, "sync", "waiting", &format!("{id} is busy")));
    assert!(
        world
            .reason()
            .ends_with(r#"c12 reports "c12 is busy"; c13, c14, c15 and 14 more report other reasons"#),
        "{}",
        world.reason()
    );

    let mut world = World::new();
    world.change("B");
    world.pass(&["c1"]);
    for (left, said) in [(119, "2 min"), (61, "2 min"), (60, "minute at most"), (1, "minute at most")] {
        world.report("c2", "healthy", SOAKED - Duration::from_secs(left));
        assert_eq!(world.reason(), format!("it soaks for another {said}"));
    }
}

#[test]
fn the_whole_change_since_the_next_wave_is_judged_and_an_unaffected_wave_passes() {
    let mut world = World::new();
    world.push(release("B", WAVES, DEVICES, Some("{{ 'new' if labels.ring == 'canary' else 'A' }}")));
    world.push(release("C", WAVES, DEVICES, Some("new")));
    assert_eq!(world.offers(), "CCAAA", "the canaries have yet to prove B");

    let mut world = World::new();
    world.push(release("B", WAVES, DEVICES, Some("{{ 'A' if labels.ring == 'canary' else 'new' }}")));
    assert_eq!(world.offers(), "BBBBA");
    world.push(release("C", WAVES, DEVICES, Some("A")));
    assert_eq!(world.offers(), "CCCCC", "a revert");
    world.push(release("D", WAVES, &format!("{DEVICES}new,canary,\n"), Some("A")));
    assert_eq!(world.offers(), "DDDDD", "a new device that is not there yet");
}

#[test]
fn a_commit_that_edits_waves_or_labels_goes_out_under_the_stricter_assignment() {
    for (waves, devices, offers) in [
        ("", DEVICES.into(), "BBAAA"),
        (WAVES, DEVICES.replace("rest", "canary"), "BBAAA"),
        (WAVES, DEVICES.replace("c2,canary", "c2,rest"), "BAAAA"),
        (WAVES, DEVICES.replace("canary", "rest"), "AAAAA"),
        (WAVES, DEVICES.replace("canary,", "canary,abcdef0"), "--AAA"),
    ] {
        let mut world = World::new();
        world.push(release("B", waves, &devices, None));
        assert_eq!(world.offers(), offers, "{devices}");
    }
    let mut world = World::new();
    world.push(release("B", &WAVES.replace("\"canary\" }", "\"canary\", soak = \"1s\" }"), DEVICES, None));
    ["c1", "c2"].iter().for_each(|id| world.report(id, "healthy", SOAKED / 2));
    assert_eq!(world.offers(), "BBAAA", "the longer soak counts");
}

#[test]
fn after_a_loss_the_oldest_witness_of_each_wave_counts() {
    let [a, b] = ["A", "B"].map(|commit| release(commit, WAVES, DEVICES, None));
    let mut world = World { rollout: Rollout::new(b), heard: BTreeMap::new(), cloned: "" };
    world.advance();
    world.pass(&["c1", "c2"]);
    assert_eq!(world.offers(), "BB---");
    world.report("c1", "healthy", Duration::ZERO);
    world.rollout.rebuild(&[a], |id| Some(if id == "e2" || id == "r1" { "A" } else { "B" }));
    world.advance();
    assert_eq!(world.offers(), "BBAAA");
}

#[test]
fn percentages_are_cumulative_and_mistakes_are_named() {
    let devices: String = (0..1000).map(|number| format!("d{number},,\n")).collect();
    let release = release(
        "A",
        r#"wave = [{ name = "a", percent = 10 }, { name = "b", percent = 50 }]"#,
        &devices,
        None,
    );
    let sizes =
        [0, 1, 2].map(|wave| release.devices.values().filter(|placement| placement.wave == wave).count());
    assert!(sizes.iter().zip([100, 400, 500]).all(|(size, share)| size.abs_diff(share) < 40), "{sizes:?}");
    for (waves, problem) in [
        ("[wave]\nname = \"a\"", "fleet.toml:3: waves are a list"),
        ("[[wave]]\nname = \"a\"", "one of `match` and `percent`"),
        (
            "[[wave]]\nname = \"a\"\npercent = 50\n[[wave]]\nname = \"b\"\npercent = 20",
            "fleet.toml:8: percent is 20: it counts the earlier waves too",
        ),
        ("[[wave]]\nname = \"a\"\npercent = 5\nhealthy = 0.95", "from 1 to 100"),
        ("[[wave]]\nname = \"a\"\npercent = 5\nsaok = \"1h\"", "did you mean `soak`?"),
    ] {
        let message = fleet(waves, "", "").err().unwrap_or_default();
        assert!(message.contains(problem), "{message}");
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Config::default() })]

    /// Odd commits are bad: whoever takes one rolls it back.
    #[test]
    fn a_bad_commit_never_leaves_the_canaries_whatever_happens_around_it(steps in prop::collection::vec((0..9u8, 0..5usize), 0..40)) {
        let (mut world, mut pushes) = (World::new(), 0);
        let is_bad = |offer: Option<&str>| offer.and_then(|commit| commit.parse::<u8>().ok()).is_some_and(|number| number % 2 == 1);
        for (step, device) in steps {
            let id = ["c1", "c2", "e1", "e2", "r1"][device];
            match step {
                0 => { pushes += 1; world.change(&pushes.to_string()) }
                1 => world.hear(id, Hearing::Silent),
                2 => world.rollout.resume(),
                3 => world.rollout.hold().expect("it has waves"),
                4 => {
                    let releases: Vec<_> = world.rollout.releases().into_iter().cloned().collect();
                    world.rollout = Rollout::restore(world.rollout.stored(), &releases).expect("all releases are there");
                }
                _ => world.report(id, if is_bad(world.rollout.offer(id)) { "rolled-back" } else { "healthy" }, SOAKED),
            }
            world.advance();
            prop_assert!(!["e1", "e2", "r1"].iter().any(|id| is_bad(world.rollout.offer(id))));
        }
    }
}
