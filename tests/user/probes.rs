use trimtab_tests::{Behaviour, GitHost, Lab, assert_has, eventually, is_alive};

#[test]
fn http_tcp_and_command_probes_pass_and_report_their_versions() {
    let lab = Lab::local();
    let (device, web) = (lab.device("d"), GitHost::start(&lab));
    web.behave(Behaviour::Canned(200, "application/json", br#"{"version": "2.10.1"}"#.into()));
    lab.role(&format!(
        r#"
        probe.web = {{ http = "http://{0}/", version = ">=2.9" }}
        probe.port.tcp = "{0}"
        probe.tool = {{ command = ["sh", "-c", "echo tool/1.22.1 >&2"], version = "1.*" }}"#,
        web.address
    ));
    lab.push();
    assert_eq!(
        device.converge().json["versions"],
        serde_json::json!({"probe:tool": "1.22.1", "probe:web": "2.10.1"})
    );

    web.behave(Behaviour::Canned(503, "text/plain", Vec::new()));
    let report = device.once();
    assert_eq!((report.code, report.axis("sync"), report.axis("health")), (1, "synced", "degraded"));
    assert_has(report.reason("health"), "probe:web gets 503");
}

#[test]
fn a_wrong_version_is_drift_and_holds_what_comes_after_it() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(
        r#"
        probe.python = { command = ["echo", "Python 3.7.3"], version = ">=3.9" }
        file."/app.py" = { content = "", after = ["probe:python"] }"#,
    );
    lab.push();
    let report = device.once();
    assert_eq!(
        (report.axis("health"), &report.drift()[0]),
        ("degraded", &"probe:python: version 3.7.3 -> version >=3.9 (open)".into())
    );
    assert!(!device.has("app.py"));
}

#[test]
fn a_hung_probe_delays_no_repair_and_ends_with_the_agent() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(
        r#"
        probe.hung = { command = ["sh", "-c", "echo $$ >hung.pid; exec sleep 600"], timeout = "10m" }
        file."/f".content = "x""#,
    );
    lab.push();
    let agent = device.run();
    let pid = eventually(|| device.read("hung.pid"), |pid| pid.ends_with('\n'));
    lab.write("d/root/f", "edited");
    eventually(|| device.read("f"), |text| text == "x");
    agent.stop(rustix::process::Signal::TERM);
    eventually(|| is_alive(&pid), |alive| !alive);
}

#[test]
fn a_probe_is_cut_off_at_its_timeout() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(r#"probe.noisy = { command = ["yes"], timeout = "200ms" }"#);
    lab.push();
    assert_has(device.once().reason("health"), "yes did not finish in 0.2 s");
}
