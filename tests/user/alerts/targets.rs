//! Several targets, each in its own shape.

use serde_json::{Value, json};
use trimtab_tests::{Behaviour, GitHost, Impostor, Lab, Server, assert_has, eventually};

use super::{
    HOSTILE,
    services::{CHATS, Services},
};

pub fn escalated(reason: &str, heartbeat: u32) -> Value {
    json!({"sync": "escalated", "reasons": {"sync": reason}, "heartbeat_seconds": heartbeat})
}

#[test]
fn each_service_gets_an_alert_and_its_ending_once_while_another_target_never_answers() {
    let (lab, services) = (Lab::local(), Services::start());
    let device = Impostor::new(&lab, "d", "");
    lab.push();
    let mute = GitHost::start(&lab);
    mute.behave(Behaviour::Mute);
    let flags = format!(
        "--repo origin.git --alert-url http://{}/hush{} --alert-url '{}' --alert-url '{}'",
        mute.address,
        services.flags(&[&CHATS[..], &["json-with-endings"]].concat()),
        services.url("alertmanager"),
        services.url("plain"),
    );
    let server = Server::start_with(&lab, "127.0.0.1:0", &flags);
    let wait_for = |count: usize, report: &Value| {
        let look = || {
            device.report(&server, report);
            let all = CHATS.into_iter().chain(["json-with-endings", "alertmanager"]);
            (all.map(|name| services.shown(name).len()).collect::<Vec<_>>(), services.refused())
        };
        eventually(look, |(counts, refused)| counts == &[count; 7] || !refused.is_empty());
        assert_eq!(services.refused(), [""; 0]);
    };
    wait_for(1, &escalated(&format!("{HOSTILE} <users/all> <at>x</at> {}", "😀".repeat(3000)), 1));
    assert_eq!(server.metric("alert_failures_total"), 0, "the others have not waited for the mute one");
    wait_for(2, &json!({"heartbeat_seconds": 1}));

    for chat in CHATS {
        let shown = services.shown(chat);
        assert_has(&shown[0], "1 device escalated");
        assert_has(&shown[1], "ended: no device is escalated for this any more");
        assert!(!shown.concat().contains(['@', '<', '\n', '\u{1b}']), "{shown:?}");
    }
    let [alert, ending] = &services.json("json-with-endings")[..] else { panic!() };
    assert_eq!(services.json("plain"), std::slice::from_ref(alert));
    let fields: Vec<_> = alert.as_object().unwrap().keys().collect();
    assert_eq!(fields.len(), 7, "{fields:?}");
    assert_eq!(
        json!([ending["event"], ending["ended"], ending["cause"]]),
        json!(["ended", "escalated", alert["cause"]])
    );
    let [firing, resolved] = &services.json("alertmanager")[..] else { panic!() };
    let now = lab.sh("date -u +%FT%TZ");
    assert_eq!((&firing["labels"], &firing["startsAt"]), (&resolved["labels"], &resolved["startsAt"]));
    assert!(firing["endsAt"].as_str() > Some(&now) && resolved["endsAt"].as_str() <= Some(&now));
    assert!(!(lab.read("server.log") + &lab.sql("SELECT body FROM alerts")).contains("hush"));
}

#[test]
fn a_device_that_goes_silent_or_changes_its_words_has_not_recovered_and_one_that_is_removed_is_counted() {
    let (lab, services) = (Lab::local(), Services::start());
    let [quiet, wordy] = ["quiet", "wordy"].map(|id| Impostor::new(&lab, id, ""));
    lab.setting("heartbeat", "\"1s\"");
    lab.push();
    let flags = format!("--repo origin.git --poll 200ms {}", services.flags(&["json-with-endings"]));
    let server = Server::start_with(&lab, "127.0.0.1:0", &flags);
    let wait_for = |count: usize, report: &Value| {
        let look = || {
            wordy.report(&server, report);
            services.json("json-with-endings")
        };
        eventually(look, |all| all.len() >= count)
    };
    quiet.report(&server, &escalated("service:a fails", 1));
    wait_for(2, &escalated("service:b fails", 1));
    let told = wait_for(4, &escalated("service:b hangs", 1));
    let mut events: Vec<_> = told.iter().map(|alert| alert["event"].as_str().unwrap()).collect();
    events.sort_unstable();
    assert_eq!(events, ["escalated", "escalated", "escalated", "silent"]);

    lab.sh("rm fleet/devices/quiet.toml");
    lab.push();
    let endings = wait_for(8, &json!({"heartbeat_seconds": 1})).split_off(4);
    assert!(endings.iter().all(|ending| ending["event"] == "ended"), "{endings:?}");
    for ending in endings {
        let has_left =
            ending["text"].as_str().unwrap().contains("1 device left the fleet without recovering");
        assert_eq!(has_left, !ending["reason"].as_str().unwrap().starts_with("service:b"), "{ending}");
    }
}

#[test]
fn a_halt_and_a_vital_end_when_they_are_over() {
    let (lab, services) = (Lab::local(), Services::start());
    let device = Impostor::new(&lab, "d", "labels.ring = \"canary\"");
    Impostor::new(&lab, "later", "");
    lab.waves(&[("canary", "1h")]);
    lab.setting("heartbeat", "\"1s\"");
    lab.greet("one");
    let flags = format!("--repo origin.git --poll 200ms {}", services.flags(&["json-with-endings"]));
    let server = Server::start_with(&lab, "127.0.0.1:0", &flags);
    let wait_for = |field: &str, event: &str, gaps: &[Value]| {
        let look = || {
            device.report(&server, &json!({"gaps": gaps, "heartbeat_seconds": 1}));
            services.json("json-with-endings")
        };
        eventually(look, |all| all.iter().any(|alert| alert[field] == event))
    };
    wait_for("event", "limit", &[Impostor::gap("vital:disk", "high", 0)]);
    wait_for("ended", "limit", &[Impostor::gap("probe:other", "high", 0)]);
    // Its silence halts the wave.
    eventually(
        || services.shown("json-with-endings").concat(),
        |all| all.contains("is halted in wave canary"),
    );
    server.cli("rollout promote");
    assert_has(&json!(wait_for("ended", "halted", &[])).to_string(), "is no longer halted in wave canary");
}

#[test]
fn the_test_command_says_which_targets_have_accepted_and_prints_no_secret() {
    let (lab, services) = (Lab::local(), Services::start());
    let all = [&CHATS[..], &["alertmanager", "json"]].concat();
    let listed = all.iter().map(|name| format!("{name}={}\n", services.url(name))).collect::<String>();
    let out = lab.sh(&format!("TRIMTAB_ALERT_URL='{listed}' trimtab-server test-alert"));
    assert_eq!(out.matches("accepted").count(), all.len(), "{out}");
    all.iter().for_each(|name| assert_has(&services.shown(name).concat(), "this is a test"));

    let wrong =
        ["discord", "ntfy", "plain"].map(|name| format!(" --alert-url 'json={}'", services.url(name)));
    let ran = lab.try_sh(&format!("trimtab-server test-alert{}", wrong.concat()));
    assert_has(&ran.out, "127.0.0.1 (target 1, json): failed: it answers 400 Bad Request: check the shape");
    assert_has(&ran.err, "has not reached 2 of 3 targets");
    assert!(ran.code == 1 && !format!("{out}{ran:?}").contains("hush"), "{ran:?}");
    for (flags, complaint) in [
        ("", "there is no target"),
        ("--alert-url slak=http://127.0.0.1/hush", "unknown shape in target 1: write one of"),
        ("--alert-url ntfy=127.0.0.1/hush", "--alert-url is not a URL"),
    ] {
        let said = lab.refused(&format!("trimtab-server test-alert {flags}"));
        assert!(said.contains(complaint) && !said.contains("hush"), "{said}");
    }
}
