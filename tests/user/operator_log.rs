use trimtab_tests::{Lab, Server, assert_has};

#[test]
fn the_tool_logs_its_calls_only_when_asked_and_never_a_secret_or_token() {
    let lab = Lab::local();
    lab.device("d");
    lab.greet("hello");
    let server = Server::start(&lab);
    let status = format!("trimtab status --server '{}/?token={}'", server.url, server.token);
    assert_eq!(lab.try_sh(&format!("trimtab -C fleet check; {status}")).err, "");

    let log = lab.sh(&format!(
        "export TRIMTAB_LOG=debug; exec 2>&1; trimtab -C fleet secret set word <<<hush-hush; {status}"
    ));
    assert_has(&log, "ran [\"git\", \"rev-parse\"");
    assert_has(&log, "GET /api/v1/");
    assert!(!log.contains("hush-hush") && !log.contains(&server.token), "{log}");
}
