//! A link that is lost at a boot, with a real firewall.

use trimtab_tests::{Device, Lab, assert_has, code_blocks, eventually};

use crate::packages;

fn serve(lab: &Lab) -> Device<'_> {
    let device = Device::new(lab, "pi");
    trimtab_tests::hosting::serve_https_across_boots(lab, &device);
    device
}

fn firewall(lab: &Lab, verdict: &str) -> String {
    lab.role(&format!(
        r#"file."/etc/nftables.conf".content = "flush ruleset\ntable inet f {{ chain leaving {{ type filter hook output priority 0; tcp dport 8443 {verdict}; }}\n}}\n"
        service.nftables = {{}}"#
    ));
    lab.push()
}

#[track_caller]
fn wait_until_good(lab: &Lab, commit: &str) {
    eventually(|| lab.read("pi/state/last-good/in-force.json"), |good| good.contains(commit));
}

#[test]
#[ignore = "needs root"]
fn a_firewall_that_cuts_the_link_at_a_later_boot_is_taken_back_with_a_reboot() {
    let mut lab = Lab::in_test_host();
    let device = serve(&lab);
    lab.setting("settle", "\"1s\"");
    lab.setting("confirm", "\"10s\"");
    let first = firewall(&lab, "accept");
    device.converge();
    device.run_as_unit("");
    wait_until_good(&lab, &firewall(&lab, "reject"));
    lab.reboot();
    lab.wait_for_reboot();
    let device = Device::new(&lab, "pi");
    let report =
        device.wait_for(|report| report.axis("source") == "current" && report.axis("sync") == "rolled-back");
    assert_has(
        report.reason("sync"),
        &format!("came back with file:/etc/nftables.conf as in commit {}", &first[..10]),
    );
    device.wait_until_well_at(&firewall(&lab, "counter accept"));
}

#[test]
#[ignore = "needs root"]
fn a_package_that_no_earlier_state_has_named_is_taken_back_when_it_cuts_the_link_at_a_boot() {
    let mut lab = packages::lab_with("deb t-link 1.0; deb t-link 2.0; dpkg -i debs/t-link_1*");
    let device = serve(&lab);
    lab.write(
        "../etc/systemd/system/git-host.service.d/link.conf",
        "[Service]\nExecStartPre=grep -q 1.0 /etc/t-link.conf\n",
    );
    lab.setting("settle", "\"1s\"");
    lab.setting("confirm", "\"10s\"");
    lab.greet("one");
    device.converge();
    device.run_as_unit("");
    lab.role("package.t-link.version = \"2.0\"\nfile.\"/greeting\".content = \"one\"");
    wait_until_good(&lab, &lab.push());
    lab.sh("rm debs/*.deb");
    lab.reboot();
    lab.wait_for_reboot();
    let report = Device::new(&lab, "pi")
        .wait_for(|report| report.axis("source") == "current" && report.axis("sync") == "rolled-back");
    assert_has(report.reason("sync"), "came back with package:t-link");
}

#[test]
#[ignore = "needs root"]
fn a_state_that_has_had_a_link_after_a_boot_sits_out_an_outage_that_comes_with_a_power_cut() {
    let mut lab = Lab::in_test_host();
    let device = serve(&lab);
    lab.setting("settle", "\"1s\"");
    lab.setting("confirm", "\"3s\"");
    firewall(&lab, "accept");
    device.converge();
    device.run_as_unit("");
    let newest = firewall(&lab, "counter accept");
    wait_until_good(&lab, &newest);
    lab.reboot();
    eventually(|| lab.read("pi/state/booted/in-force.json"), |booted| booted.contains(&newest));
    lab.sh("systemctl -q disable git-host");
    lab.reboot();
    let (device, began, before) =
        (Device::new(&lab, "pi"), std::time::Instant::now(), lab.fingerprint("/etc/nftables.conf"));
    device.wait_for(|report| report.axis("source") == "unreachable" && began.elapsed().as_secs() >= 12);
    lab.sh("systemctl start git-host");
    device.wait_until_well_at(&newest);
    assert_eq!(lab.fingerprint("/etc/nftables.conf"), before);
}

#[test]
#[ignore = "needs root"]
fn a_firewall_that_one_commit_loads_and_the_next_drops_is_reloaded_by_the_rollback() {
    let lab = Lab::in_test_host();
    let device = serve(&lab);
    lab.sh("systemctl -q enable --now nftables");
    lab.setting("confirm", "\"3s\"");
    let good = lab.greet("good");
    device.converge();
    let _agent = device.run();
    // These rules cut the link only once the next commit is in.
    lab.role(
        r#"file."/etc/nftables.conf".content = "flush ruleset\ntable inet f { set shut { type inet_service; }\nchain leaving { type filter hook output priority 0; tcp dport @shut reject; }\n}\n"
        service.nftables.reload_on = ["file:/etc/nftables.conf"]"#,
    );
    device.wait_until_well_at(&lab.push());
    device.wait_until_well_at(&lab.greet("dropped"));
    lab.sh("nft add element inet f shut { 8443 }");
    device.wait_for(|report| {
        ["commit", "source", "sync"].map(|axis| report.axis(axis)) == [&good, "current", "rolled-back"]
    });
}

/// It stands in for the real one: the Git host can be reached while a password that it has read is the one in `/lab/accepted`.
const SUPPLICANT: &str = r#"known=$(cat /etc/wpa_supplicant/wpa_supplicant.conf)
while sleep 0.1; do
  if [[ $known == *"psk=\"$(cat /lab/accepted)\""* ]]; then ln -sfn origin.git /lab/wifi.git; else rm -f /lab/wifi.git; fi
done"#;

#[test]
#[ignore = "needs root"]
fn the_guide_changes_a_wifi_password_and_a_firewall_and_a_mistake_is_rolled_back() {
    let lab = Lab::in_test_host();
    let device = serve(&lab);
    device.set("repo", "https://localhost:8443/wifi.git");
    lab.setting("settle", "\"2s\"");
    lab.setting("confirm", "\"10s\"");
    lab.write("supplicant", SUPPLICANT);
    lab.sh(r#"mkdir -p /etc/wpa_supplicant; echo 'psk="old password"' >/etc/wpa_supplicant/wpa_supplicant.conf; echo old password >accepted
        printf '[Service]\nExecStart=bash /lab/supplicant\n[Install]\nWantedBy=multi-user.target\n' >/lib/systemd/system/wpa_supplicant.service
        systemctl daemon-reload; systemctl -q enable wpa_supplicant; systemctl restart wpa_supplicant"#);
    let first = lab.greet("hello");
    device.run_as_unit("");
    wait_until_good(&lab, &first);

    let [commands, roles] =
        ["sh", "toml"].map(|language| code_blocks("docs/guides/link-changes.md", language));
    let follow = |step: usize| lab.sh(&format!("cd fleet; {}git rev-parse HEAD", commands[step]));
    let push = || follow(1).lines().last().unwrap().to_owned();
    follow(0);
    lab.write("fleet/roles/wifi/role.toml", &roles[0]);
    wait_until_good(&lab, &push());
    lab.sh("echo new password >next; mv next accepted");
    follow(2);
    wait_until_good(&lab, &push());
    assert!(!lab.read("../etc/wpa_supplicant/wpa_supplicant.conf").contains("old password"));

    lab.write("fleet/roles/firewall/role.toml", &roles[1]);
    let good = push();
    wait_until_good(&lab, &good);
    assert!(!lab.sh("journalctl -u trimtab-agent").contains("rolled back"));
    lab.write("fleet/roles/firewall/role.toml", &roles[1].replace("iif lo accept", "tcp dport 8443 reject"));
    push();
    device.wait_for(|report| {
        ["commit", "source", "sync"].map(|axis| report.axis(axis)) == [&good, "current", "rolled-back"]
    });
    assert_has(&lab.sh("nft list ruleset"), "iif \"lo\" accept");
}
