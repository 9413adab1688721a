//! A device fetches only its own share of a commit.

use trimtab_tests::{Behaviour, Device, GitHost, Lab, Member, Relay, Server, assert_has};

/// Each thing that the device does not need is larger than this, and cannot be compressed.
const SMALL: usize = 60_000;

/// Adds what `pi` does not need: a role, a file outside the format, and devices with keys.
fn crowd(lab: &Lab) {
    Member::enrol_all(lab, 3_000);
    lab.write("fleet/roles/other/role.toml", "match = { site = \"site-1\" }\nfile.\"/big\".source = \"big\"");
    lab.sh("cd fleet; head -c 100000 /dev/urandom >roles/other/big; head -c 100000 /dev/urandom >manual.pdf
        echo hunter22 | trimtab secret set word 2>&1; trimtab shard 2>&1");
    lab.role("file.\"/greeting\".content = \"{{ secrets.word }}\"");
}

/// The bytes of a first pull, of one that changes only others' files, and of one that gives the device the other role.
fn costs(lab: &Lab, device: &Device, link: &Relay, push: impl Fn()) -> [usize; 3] {
    [
        "",
        "head -c 100000 /dev/urandom >roles/other/big; trimtab secret rotate",
        "trimtab device label pi site=site-1",
    ]
    .map(|change| {
        lab.sh(&format!("cd fleet; {change}"));
        push();
        device.converge();
        assert_eq!(
            (device.read("greeting").as_str(), device.has("big")),
            ("hunter22", change.contains("site-1"))
        );
        link.take_bytes()
    })
}

#[track_caller]
fn assert_own_share([first, others, own]: [usize; 3]) {
    assert!(
        first < SMALL && others < SMALL && (100_000..100_000 + SMALL).contains(&own),
        "{first} {others} {own}"
    );
}

#[test]
fn a_host_that_filters_sends_only_the_share_and_any_other_sends_what_has_changed() {
    for (filters, behaviour) in [(true, Behaviour::Honest), (false, Behaviour::Version0)] {
        let lab = Lab::local();
        let (host, device) = (GitHost::start(&lab), lab.device("pi"));
        let link = Relay::to(&host.url());
        device.set("repo", &link.url);
        host.behave(behaviour);
        crowd(&lab);
        if filters {
            lab.allow_filters();
        }
        let costs @ [first, _, own] = costs(&lab, &device, &link, || drop(lab.push()));
        match filters {
            true => assert_own_share(costs),
            false => assert!(first > 300_000 && own < SMALL, "{costs:?}"),
        }
    }
}

#[test]
fn the_mirror_sends_only_the_share() {
    let lab = Lab::local();
    let device = lab.device("pi");
    crowd(&lab);
    lab.push();
    let server = Server::start_with(&lab, "127.0.0.1:0", "--repo origin.git --poll 200ms --mirror");
    let link = Relay::to(&server.url);
    device.set("server", &link.url);
    device.set("repo", &format!("{}/fleet.git", link.url));
    assert_own_share(costs(&lab, &device, &link, || server.wait_for_tip(&lab.push())));
}

#[test]
fn a_host_that_withholds_any_one_object_changes_nothing() {
    let lab = Lab::local();
    let (host, device) = (GitHost::start(&lab), lab.device("pi"));
    device.set("repo", &host.url());
    lab.allow_filters();
    lab.greet("one");
    device.converge();
    lab.write(
        "fleet/roles/main/role.toml",
        "match = { site = \"oslo\" }\nfile.\"/greeting\".source = \"text\"",
    );
    lab.write("fleet/roles/main/text", "two");
    lab.sh("cd fleet; trimtab device label pi site=oslo; trimtab shard 2>&1");
    let commit = lab.push();
    let new = lab.sh("git -C fleet rev-list --objects --no-object-names HEAD ^HEAD~");
    assert!(new.lines().count() > 8, "{new}");
    for withheld in new.lines() {
        lab.sh(&format!(
            "echo '{new}' | grep -v {withheld} | git -C fleet pack-objects -q --stdout >rest.pack"
        ));
        host.behave(Behaviour::SendingPack(std::fs::read(lab.folder.join("rest.pack")).unwrap()));
        let report = device.assert_keeps("one", "unreachable", "the host does not send all of commit");
        assert_has(report.reason("source"), &commit[..10]);
    }
    host.behave(Behaviour::Honest);
    device.converge_by(&["write file:/greeting"]);
}

#[test]
fn a_repo_that_is_not_sharded_gains_too_and_a_host_that_stops_filtering_still_serves() {
    let lab = Lab::local();
    let (host, device) = (GitHost::start(&lab), lab.device("pi"));
    let link = Relay::to(&host.url());
    device.set("repo", &link.url);
    lab.allow_filters();
    lab.write("fleet/roles/other/role.toml", "match = { site = \"oslo\" }\nfile.\"/big\".source = \"big\"");
    lab.sh("cd fleet; head -c 100000 /dev/urandom >roles/other/big
        echo \"# $(head -c 100000 /dev/urandom | base64 -w0)\" >devices/neighbour.toml");
    lab.greet("one");
    device.converge();
    assert!(link.take_bytes() < SMALL);

    // The host takes the device to have that role's file, since it has the commit before.
    lab.sh("git -C origin.git config uploadpack.allowFilter false; echo more >>fleet/roles/other/big; trimtab -C fleet device label pi site=oslo");
    host.behave(Behaviour::Version0);
    lab.push();
    device.converge();
    lab.sh("cmp fleet/roles/other/big pi/root/big");
}
