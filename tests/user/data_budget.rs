//! `[agent.data]`, and what `plan` says that a change costs.

use serde_json::Value;
use trimtab_tests::{FileHost, Lab, Server, assert_has, eventually};

/// Pushes a release of 400 kB, and a greeting of the same name.
fn release(lab: &Lab, host: &FileHost, version: &str) -> String {
    lab.sh(&format!("head -c 400000 /dev/urandom >files/{version}"));
    lab.role(&format!(
        "file.\"/greeting\".content = \"{version}\"\n[app.tool]\nversion = \"{version}\"\n{}",
        host.keys(version)
    ));
    lab.push()
}

#[test]
fn past_the_budget_a_download_waits_across_restarts_while_commits_and_reports_flow() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.setting("data", "{ per_month = \"700 kB\" }");
    release(&lab, &host, "one");
    let server = Server::start(&lab);
    device.set("server", &server.url);
    device.converge();

    let (commit, _agent) = (release(&lab, &host, "two"), device.run());
    let seen = server.wait_for("d", |seen| seen.reason("sync").contains("waits for the data budget"));
    assert_eq!((seen.axis("sync"), seen.axis("commit")), ("waiting", commit.as_str()));
    assert_has(seen.reason("sync"), "less than 400.0 kB is left of this month's 700.0 kB");
    eventually(|| device.read("greeting"), |greeting| greeting == "two");
    assert_eq!(host.downloads(), ["one 0"]);
    server.wait_for("d", |seen| seen.axis("standing") == "failing");
    server.wait_for_rollout(|rollout| rollout["tip"] == commit && rollout["waves"][0]["up_to_date"] == 0);
    eventually(|| server.get("/devices/d"), |page| page.contains("s 700.0 kB ("));

    lab.setting("data", "{ per_month = \"2MB\" }");
    server.wait_until_well_at("d", &lab.push());
    assert_eq!(host.downloads(), ["one 0", "two 0"]);
}

#[test]
fn a_large_download_waits_until_the_default_route_leaves_the_modem() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    let route = |interface: &str| {
        lab.write(
            "d/root/proc/net/route",
            &format!("{interface} 00000000 0100000A 0003 0 0 100 00000000 0 0 0\n"),
        )
    };
    lab.setting("data", "{ largest_metered = \"100kB\", metered = [\"usb*\"], unmetered = [\"wwan9\"] }");
    let commit = release(&lab, &host, "one");
    for interface in ["wwan0", "usb0"] {
        route(interface);
        assert_has(
            device.once().reason("sync"),
            "waits for a link that is not metered, since 400.0 kB is more than 100.0 kB",
        );
    }
    let _agent = device.run();
    device.wait_for(|report| report.reason("sync").contains("not metered"));
    assert!(host.downloads().is_empty());
    route("wwan9");
    device.wait_until_well_at(&commit);
}

#[test]
fn the_plan_says_what_each_device_and_the_fleet_download() {
    let lab = Lab::local();
    let host = FileHost::start(&lab);
    lab.write("fleet/devices/all.csv", "id\na\nb\nc\n");
    lab.write("fleet/devices/thrifty.toml", "agent.data.per_month = \"100kB\"");
    release(&lab, &host, "one");
    lab.sh(&format!(
        "head -c 500000 /dev/urandom >files/two; trimtab -C fleet app update tool --version two --url {}/two",
        host.url
    ));
    let text = lab.try_sh("trimtab -C fleet plan").out;
    assert_has(&text, "Downloads for 3 devices (`a`, `b`, `c`): 500.0 kB, each.\n");
    assert_has(&text, "(`thrifty`): 500.0 kB, each. That is more than a month's data budget");
    assert_has(&text, "Downloads for the fleet: 2");
    let json: Value = serde_json::from_str(&lab.try_sh("trimtab -C fleet plan --json").out).unwrap();
    assert_eq!(json["data"]["bytes"], 2_000_000);
}

#[test]
fn the_plan_counts_the_files_of_a_role_that_a_device_gains() {
    let lab = Lab::local();
    lab.write("fleet/devices/all.csv", "id,site\na,rome\nb,oslo\n");
    lab.write("fleet/roles/big/role.toml", "match = { site = \"oslo\" }\nfile.\"/big\".source = \"big\"");
    lab.write("fleet/roles/big/big", &"x".repeat(900_000));
    lab.push();
    lab.sh("trimtab -C fleet device label a site=oslo");
    assert_has(&lab.try_sh("trimtab -C fleet plan").out, "Downloads for 1 device (`a`): 900.0 kB, each.");
}
