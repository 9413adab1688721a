//! Whatever has arrived of a commit is kept.

use trimtab_tests::{Device, GitHost, Lab, Relay, Server, assert_has, eventually};

const COMMIT_BYTES: usize = 1_000_000;

fn add_files(lab: &Lab, count: usize) -> String {
    lab.role("dir.\"/data\".source = \"data\"");
    lab.sh(&format!(
        "mkdir -p fleet/roles/main/data; cd $_; head -c {COMMIT_BYTES} /dev/urandom | split -b {} - f",
        COMMIT_BYTES / count
    ));
    lab.push()
}

fn behind_mirror<'a>(lab: &'a Lab, device: &Device) -> (Server<'a>, Relay) {
    lab.greet("one");
    let server = Server::start_with(lab, "127.0.0.1:0", "--repo origin.git --poll 200ms --mirror");
    let link = Relay::to(&server.url);
    device.set("server", &link.url);
    device.set("repo", &format!("{}/fleet.git", link.url));
    device.converge();
    (server, link)
}

#[track_caller]
fn assert_arrived(lab: &Lab, link: &Relay) {
    lab.sh("diff -r fleet/roles/main/data d/root/data");
    let bytes = link.take_bytes();
    assert!(bytes < COMMIT_BYTES * 14 / 10, "{bytes}");
}

#[test]
fn twenty_files_arrive_from_any_git_host_over_a_link_that_keeps_dropping() {
    for filters in [true, false] {
        let lab = Lab::local();
        let (host, device) = (GitHost::start(&lab), lab.device("d"));
        let link = Relay::to(&host.url());
        device.set("repo", &link.url);
        if filters {
            lab.allow_filters();
        }
        lab.greet("one");
        device.converge();
        link.drop_every(300_000);
        add_files(&lab, 20);
        device.converge();
        assert_arrived(&lab, &link);
    }
}

#[test]
fn one_large_file_arrives_from_the_mirror_and_a_git_host_names_that_way_out() {
    let lab = Lab::local();
    let device = lab.device("d");
    let (server, link) = behind_mirror(&lab, &device);
    let (host, direct) = (GitHost::start(&lab), lab.device("direct"));
    let other_link = Relay::to(&host.url());
    direct.set("repo", &other_link.url);
    [&link, &other_link].iter().for_each(|link| link.drop_every(300_000));
    server.wait_for_tip(&add_files(&lab, 1));
    device.converge();
    assert_arrived(&lab, &link);
    assert_has(direct.once().reason("source"), "start the server with --mirror");
}

#[test]
fn a_pull_that_is_killed_goes_on_where_it_was() {
    for count in [20, 1] {
        let lab = Lab::local();
        let device = lab.device("d");
        let (server, link) = behind_mirror(&lab, &device);
        server.wait_for_tip(&add_files(&lab, count));
        link.stall_after(Some(700_000));
        let agent = lab.spawn(&device.command("once"), "once.log");
        let stored = || lab.sh("du -sb d/state/cache 2>/dev/null | cut -f1 || :").parse().unwrap_or(0);
        eventually(|| (link.is_stalled(), stored()), |(is_stalled, stored)| *is_stalled && *stored > 600_000);
        drop(agent);
        link.stall_after(None);
        device.converge();
        assert_arrived(&lab, &link);
    }
}
