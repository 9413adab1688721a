//! Stored repos, and the agent of 0.1.0.

use trimtab_tests::{Lab, assert_has, first_release, project};

use super::{SHORT, add_signers, ask_for_two, endorse};

/// `main~2` is fully signed, `main~` has one signature, and `main` endorses it. Device `d` is pinned to a commit from before the setting.
#[test]
fn a_stored_repo_with_endorsements_is_still_accepted() {
    let mut lab = Lab::local();
    let fixture = project().join("tests/fixtures/format-1-signatures/fleet.bundle");
    lab.sh(&format!(
        "rm -rf origin.git fleet; git clone -q --bare '{}' origin.git; git clone -q origin.git fleet",
        fixture.display()
    ));
    lab.fleet_id = lab.sh("trimtab -C fleet id");
    lab.sh("cd fleet; trimtab check; trimtab verify main main~2");
    let (pinned, device) = (lab.device("d"), lab.device("e"));
    lab.serve("main~");
    assert_has(device.once().reason("source"), SHORT);
    lab.serve("main");
    for (device, greeting) in [(pinned, "before"), (device, "two")] {
        device.converge();
        assert_eq!(device.read("greeting"), greeting);
    }
}

#[test]
#[ignore = "builds the programs of 0.1.0 from Git's history"]
fn agent_0_1_0_passes_over_the_setting_and_enforces_it_once_it_is_upgraded() {
    let lab = Lab::local();
    let mut device = lab.device("d");
    let new =
        std::mem::replace(&mut device.agent, first_release().join("trimtab-agent").display().to_string());
    lab.unset("trim_blocks");
    add_signers(&lab);
    device.converge();
    let endorsed = ask_for_two(&lab);
    assert_eq!(device.converge().axis("commit"), endorsed);
    let alone = lab.greet("two");
    assert_eq!(device.converge().axis("commit"), alone);
    let endorsed = endorse(&lab, "bob");
    assert_eq!(device.converge().axis("commit"), endorsed);
    lab.greet("three");
    device.converge();

    device.agent = new;
    lab.greet("four");
    device.assert_keeps("three", "refused", SHORT);
    endorse(&lab, "bob");
    device.converge();
}
