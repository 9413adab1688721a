//! Remedies are ordered by how they have fared, with no model.

use trimtab_tests::{Lab, assert_has};

use super::online;

#[test]
fn the_next_remedy_is_offered_after_a_failure_and_the_one_that_helped_comes_first_next_time() {
    let lab = Lab::local();
    lab.setting("settle", "\"500ms\"");
    lab.setting("budget", "{ remedies = 20 }");
    let (_device, server, _agent) = online(
        &lab,
        r#"run.idle.command = ["true"]
        run.fail.command = ["false"]
        run.cure.command = ["sh", "-c", "test -e incurable || rm sick"]
        probe.app = { command = ["test", "!", "-e", "sick"], remedies = ["run:idle", "run:fail", "run:cure"] }"#,
    );
    let approve = |remedy: &str, expected: &str, outcome: &str| {
        assert_has(
            &server.cli(&format!("gap approve {} {remedy} --device d", server.gap("probe:app", 1))),
            expected,
        );
        server.wait_for_outcome("d", outcome, "");
    };
    lab.write("d/root/sick", "");
    let gap = server.gap("probe:app", 1);
    assert_has(&server.refused(&format!("gap approve {gap} --device d")), "name one of");
    approve("run:idle", "run:idle", "no-effect");
    assert_has(&server.cli("gap list"), "next     run:fail");
    approve("", "run:fail", "failed");
    approve("", "run:cure", "helped");
    server.wait_for_gaps(<[_]>::is_empty);

    lab.sh("touch d/root/{incurable,sick}");
    let again = server.wait_for_gaps(|gaps| gaps.len() == 1).remove(0);
    assert_eq!([&again["next"], &again["remedies"][0]["id"]], ["run:cure"; 2]);
    assert_has(&server.get("/devices/d"), "helped 1 of 1 time");
    approve("", "run:cure", "no-effect");
    approve("", "run:idle", "no-effect");
    approve("", "run:fail", "failed");
    assert_has(&server.refused(&format!("gap approve {gap} --device d")), "every remedy has failed");
}
