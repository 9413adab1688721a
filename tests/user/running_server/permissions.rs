//! Every command, through the API and through the dashboard's forms.

use trimtab_tests::{Impostor, Lab, Server, assert_has};

#[test]
fn every_command_is_denied_to_a_reader_and_to_a_cookie_alone_and_is_carried_out_for_an_operator() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    lab.waves(&[("canary", "1h")]);
    let _silent_canary = Impostor::new(&lab, "c", "labels.ring = \"canary\"");
    lab.push();
    let server = Server::start(&lab);
    device.report_gaps(&server, &[Impostor::gap("probe:p", "high", 0)]);
    let gap = server.gap("probe:p", 1);
    let reader = lab.read("data/read-token");
    let (readers_csrf, operators_csrf) =
        (server.sign_in(&reader, "reader"), server.sign_in(&server.token, "operator"));
    let state =
        || (server.json("/api/v1/rollout")["log"].clone(), server.device("d").json["approvals"].clone());
    let assert_denied = |path: &str, arguments: &str, code: &str, why: &str| {
        let before = state();
        assert_eq!(server.code(path, arguments), code, "{path} {arguments}");
        assert_has(&lab.read("page"), why);
        assert_eq!(state(), before, "{path} {arguments}");
    };

    let as_reader = format!("-H 'Authorization: Bearer {}'", reader.trim());
    for (path, parameters) in [
        ("/rollout/hold".into(), "x=y"),
        ("/rollout/resume".into(), "x=y"),
        ("/rollout/promote".into(), "wave=canary"),
        (format!("/gaps/{gap}/approve"), "all=true&remedy=run:b"),
        (format!("/gaps/{gap}/withdraw"), "device=d"),
    ] {
        let api = format!("/api/v1{path}?{parameters}");
        assert_denied(&api, &format!("-X POST {as_reader}"), "403", "may only read");
        assert_denied(&api, "-X POST -b operator", "401", "Authorization: Bearer");
        assert_denied(
            &path,
            &format!("-b reader -d '{parameters}&csrf={readers_csrf}'"),
            "403",
            "may only read",
        );
        assert_denied(&path, &format!("-b operator -d '{parameters}'"), "403", "not from the dashboard");
        let before = state();
        let code = server.code(&path, &format!("-b operator -d '{parameters}&csrf={operators_csrf}'"));
        assert!(code == "303" && state() != before, "{path}: {code} {}", lab.read("page"));
    }
    assert_denied("/api/v1/enrolments/d", &format!("-X DELETE {as_reader}"), "403", "may only read");
    assert_denied("/api/v1/enrolments/d", "-X DELETE -b operator", "401", "Authorization: Bearer");
}
