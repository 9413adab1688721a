//! What happened to a device, what it should have, and what each commit changed.

use serde_json::{Value, json};
use trimtab_tests::{Impostor, Lab, Server, assert_has, eventually};

use super::{operators::start, report, section};

#[test]
fn an_outage_and_a_boot_are_in_the_timeline_with_their_times_and_a_device_cannot_make_them_up() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    let server = start(&lab, "");
    let forged = json!({"id": "f", "age_seconds": 0, "type": "request", "what": "read", "by": "the boss"});
    report(&device, &server, &json!({"heartbeat_seconds": 0, "events": [forged]}));
    let went = server
        .wait_for("d", |seen| {
            seen.reason("link").contains("check its power") && seen.axis("link") == "offline"
        })
        .json["last_seen"]
        .take();
    assert_has(&section(&server, "/devices/d", "timeline"), "offline last heard, and not back since");
    report(&device, &server, &json!({"boot": "another"}));
    let events = server.device("d").json["events"].take();
    let kinds: Vec<_> = events
        .as_array()
        .unwrap()
        .iter()
        .map(|event| event["value"].as_str().or(event["type"].as_str()).unwrap())
        .collect();
    assert_eq!(kinds, ["online", "boot", "offline"]);
    assert!(events[2]["time"].as_i64().unwrap().abs_diff(went.as_i64().unwrap()) <= 1, "{events} {went}");
    assert_has(&section(&server, "/devices/d", "timeline"), "without a report");
}

#[test]
fn a_large_commit_and_a_crash_loop_take_few_rows_and_every_stored_event_can_be_reached() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(&(0..60).map(|n| format!("file.\"/f{n}\".content = \"x\"\n")).collect::<String>());
    let looping = Impostor::new(&lab, "looping", "");
    lab.push();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    let _agent = device.run();
    let rows = |path: &str| server.get(path).matches("<li id=\"event-").count();
    eventually(
        || section(&server, "/devices/d", "timeline"),
        |text| text.contains("took commit") && text.contains("60 changes"),
    );
    assert!(rows("/devices/d") <= 3, "{}", section(&server, "/devices/d", "timeline"));

    for (number, subject) in ["aaaaaaaaaa", "bbbbbbbbbb"].into_iter().enumerate() {
        let reason = format!("commit {subject} is invalid: roles/a.toml:{number}: it is wrong");
        report(&looping, &server, &json!({"source": "invalid", "reasons": {"source": reason}}));
    }
    let turn = |n: usize| {
        [
            json!({"id": format!("a{n}"), "age_seconds": 0, "type": "action", "verb": "start", "resource": "service:app", "ok": false, "error": "it exits"}),
            json!({"id": format!("l{n}"), "age_seconds": 0, "type": "log", "resource": "service:app", "lines": [format!("crash number {n}")]}),
        ]
    };
    report(&looping, &server, &json!({"events": (0..100).flat_map(turn).collect::<Vec<Value>>()}));
    let timeline = section(&server, "/devices/looping", "timeline");
    ["commit aaaaaaaaaa is invalid", "commit bbbbbbbbbb is invalid", "100 times since", "crash number 99"]
        .iter()
        .for_each(|part| assert_has(&timeline, part));
    assert_eq!(rows("/devices/looping"), 5);

    let (mut path, mut count) = (Some("/devices/looping?unfolded=true".to_owned()), 0);
    while let Some(page) = path.map(|path| server.get(&path)) {
        count += page.matches("<li id=\"event-").count();
        path = page
            .split_once("#timeline\">Older")
            .map(|(before, _)| before.rsplit('"').next().unwrap().replace("&amp;", "&"));
    }
    assert_eq!(count, 203);
}

#[test]
fn a_device_lists_what_it_should_have_with_each_state_and_a_commit_its_plan() {
    let lab = Lab::local();
    let role = "file.\"/kept\".content = \"x\"\nfile.\"/edited\".content = \"one\"\n";
    let (_device, server, agent) =
        crate::day_two::online(&lab, &format!("{role}file.\"/dropped\".content = \"x\""));
    let wanted = |server: &Server| section(server, "/devices/d", "wanted");
    assert!(
        wanted(&server).contains("/kept in place") && wanted(&server).contains("Role "),
        "{}",
        wanted(&server)
    );

    lab.role(&format!("{}probe.p = {{ command = [\"false\"], watch = true }}", role.replace("one", "two")));
    let commit = lab.push();
    eventually(|| wanted(&server), |text| text.contains("probe:p failing") && !text.contains("dropped"));
    assert_has(&section(&server, "/devices/d", "timeline"), "warning probe:p");
    let plan = |server: &Server, commit: &str| {
        let path = format!("/rollouts/{}", &commit[..10]);
        eventually(|| server.get(&path), |page| page.contains("id=\"plan\""));
        section(server, &path, "plan")
    };
    let shown = plan(&server, &commit);
    ["It changes 1 device", "adds probe:p 1 device", "/dropped 1 device", "/edited 1 device"]
        .iter()
        .for_each(|part| assert_has(&shown, part));
    assert!(!shown.contains("kept"), "{shown}");

    // A server that was down during a push still compares it with the commit before.
    drop((agent, server));
    lab.role(role);
    let commit = lab.push();
    let server = Server::start(&lab);
    assert_has(&plan(&server, &commit), "removes probe:p");
    eventually(|| wanted(&server), |text| text.contains("differs") && text.contains("/kept not taken"));
}

#[test]
fn restarts_after_a_commit_and_a_repair_beside_it_are_not_counted_as_its_work() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    let server = start(&lab, "");
    let action = |verb: &str, resource: &str| json!({"type": "action", "verb": verb, "resource": resource, "ok": true});
    let drift = |cause: &str| json!({"type": "drift", "resource": "file:/a", "want": "a", "have": cause, "repaired": true, "cause": cause});
    let (write, start) = (action("write", "file:/a"), action("start", "service:s"));
    let commit = json!({"type": "commit", "commit": "c"});
    let mut events =
        [commit, write.clone(), drift("commit"), start.clone(), write, drift("local"), start.clone(), start];
    events
        .iter_mut()
        .enumerate()
        .for_each(|(id, event)| (event["id"], event["age_seconds"]) = (id.to_string().into(), 0.into()));
    report(&device, &server, &json!({"events": events}));
    let timeline = section(&server, "/devices/d", "timeline");
    ["2 changes", "start service:s 2 times", "repaired file:/a"]
        .iter()
        .for_each(|part| assert_has(&timeline, part));
}
