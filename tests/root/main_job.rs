use trimtab_tests::{Device, Lab, Server, assert_has, eventually};

use trimtab_tests::hosting::serve_https;

const ROLE: &str = r#"
[file."/etc/nginx/conf.d/site.conf"]
content = "server { listen 127.0.0.1:8080; return 200 '{{ vars.text }}'; }\n"
mode = "0644"

[file."/etc/nginx/sites-enabled/default"]
state = "absent"

[service.nginx]
reload_on = ["file:/etc/nginx/conf.d/site.conf", "file:/etc/nginx/sites-enabled/default"]

[probe.site]
http = "http://127.0.0.1:8080/"
after = ["service:nginx"]

[probe.nginx]
command = ["nginx", "-v"]
version = ">=1.18"
"#;

/// After following the sign-in link.
fn dashboard(lab: &Lab, server: &Server, path: &str) -> String {
    browse(lab, &format!("{}{path}?token={}", server.url, server.token))
}

/// The page as Chromium has it.
pub fn browse(lab: &Lab, url: &str) -> String {
    let profile = tempfile::tempdir().unwrap();
    let mut chromium = lab.visitor("chromium");
    chromium.args("--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --dump-dom".split(' '));
    let output =
        chromium.arg(format!("--user-data-dir={}", profile.path().display())).arg(url).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs root"]
fn a_signed_push_configures_nginx_and_the_dashboard_shows_drift_and_refusals() {
    let mut lab = Lab::in_test_host();
    {
        let device = Device::new(&lab, "pi");
        serve_https(&lab, &device);
        let publish = |text: &str, signing| {
            lab.role(&format!("vars.text = \"{text}\"\n{ROLE}"));
            lab.push_with(signing)
        };
        let (site, master) = (
            || lab.try_sh("curl -s http://127.0.0.1:8080/").out,
            || lab.sh("systemctl show -P MainPID nginx"),
        );
        publish("one", "-S");
        let server = Server::start(&lab);
        device.set("server", &server.url);
        assert_eq!(device.converge().json["versions"]["probe:nginx"], lab.sh("nginx -v 2>&1 | cut -d/ -f2"));
        assert_eq!(site(), "one");
        device.assert_quiet();

        let (before, second) = (master(), publish("two", "-S"));
        device.converge_by(&["write file:/etc/nginx/conf.d/site.conf", "reload service:nginx"]);
        eventually(site, |text| text == "two");
        assert_eq!(master(), before, "a reload keeps the master process");

        lab.sh(&format!("printf '[Service]\\nExecStart=/usr/local/bin/%s\\n[Install]\\nWantedBy=multi-user.target\\n' '{}' >/etc/systemd/system/agent.service; systemctl -q enable --now agent", device.command("run")));
        for (damage, shown) in [
            ("echo '# mine' >>/etc/nginx/conf.d/site.conf", "other content"),
            ("chmod 666 /etc/nginx/conf.d/site.conf", "mode 0666"),
            // The agent's start may cancel the job that systemctl waits for.
            ("systemctl stop nginx || :", "stopped"),
        ] {
            lab.sh(damage);
            server.wait_for("pi", |seen| {
                seen.is_well()
                    && seen.drift().iter().any(|drift| drift.contains(shown) && !drift.contains("(open)"))
            });
        }
        assert_eq!(
            (
                site(),
                lab.sh(
                    "stat -c %a /etc/nginx/conf.d/site.conf; grep -c mine /etc/nginx/conf.d/site.conf || :"
                )
            ),
            ("two".into(), "644\n0".into())
        );

        publish("evil", "--no-gpg-sign");
        assert_eq!(server.wait_for("pi", |seen| seen.axis("source") == "refused").axis("commit"), second);
        for page in ["/", "/devices/pi"].map(|path| dashboard(&lab, &server, path)) {
            ["is unsigned", "other content", "mode 0666", ">stopped<", &second[..10]]
                .iter()
                .for_each(|part| assert_has(&page, part));
        }
        assert_eq!(site(), "two");
        lab.sh("systemctl stop agent; rm /etc/nginx/conf.d/site.conf; systemctl -q disable nginx");
    }

    // The Git host and the server are gone after the reboot.
    lab.reboot();
    let report = Device::new(&lab, "pi").wait_for(|report| {
        [report.axis("source"), report.axis("sync"), report.axis("health")]
            == ["unreachable", "synced", "healthy"]
    });
    assert_has(report.reason("source"), "Connection refused");
    assert_eq!(lab.sh("curl -s http://127.0.0.1:8080/"), "two");
}
