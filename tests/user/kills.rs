use trimtab_tests::{Lab, Server, assert_has, cut_off_updates};

#[test]
fn a_kill_at_any_instant_tears_no_file_and_loses_no_original_restart_or_run() {
    cut_off_updates(
        &Lab::local(),
        "begin() { :; }; end() { :; }; again() { :; }; cut() { kill -KILL $1; wait $1 2>/dev/null || :; }",
        "",
        20,
    );
}

#[test]
fn the_history_of_an_outage_outlasts_the_agent_stays_bounded_and_arrives_once() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("server", "http://127.0.0.1:1");
    lab.greet("hello");
    device.converge();
    lab.write("d/root/greeting", "vandalised");
    device.converge();
    lab.sh("printf '{\"torn' >>d/state/history/newer.jsonl; rm d/root/greeting");
    device.converge();
    let history = lab.sh(&device.command("history"));
    assert_eq!(history.matches("repaired file:/greeting").count(), 3, "{history}");

    let server = Server::start(&lab);
    device.set("server", &server.url);
    device.converge();
    lab.sh("rm d/state/history/delivered.json");
    device.converge();
    assert_eq!(server.get("/devices/d").matches("other content (10 bytes)").count(), 1);

    for round in 0..3 {
        lab.role(&format!(
            "link.\"/{{{{ item }}}}-{{{{ 'x' * 200 }}}}\" = {{ each = \"range(300)\", target = \"{round}\" }}"
        ));
        lab.push();
        device.converge();
    }
    assert!(!lab.sh(&device.command("history")).contains("other content"));
    assert!(lab.sh("cat d/state/history/* | wc -c").parse::<u32>().unwrap() < 700_000);
}

#[test]
fn damage_to_any_one_record_gets_a_warning_and_neither_stops_the_agent_nor_lowers_its_floor() {
    let lab = Lab::local();
    let device = lab.device("d");
    let old = lab.greet("old");
    lab.greet("new");
    device.converge();
    lab.serve(&old);
    lab.sh("cp -a d/state whole");
    let records = lab.sh(
        "cd whole; find . -name '*.json*' ! -path './history/*' ! -name last-pull.json ! -path './cache/*'",
    );
    assert!(records.lines().count() >= 9, "{records}");
    for record in records.lines() {
        lab.sh(&format!("rm -r d/state; cp -a whole d/state; truncate -s 20 d/state/{record}"));
        let report = device.assert_keeps("new", "refused", "");
        assert_has(&report.json["warnings"].to_string(), "check the card");
    }
}
