//! What devices take, and what they refuse.

use trimtab_tests::{Behaviour, GitHost, Lab, assert_has};

use super::{SHORT, add_signers, ask_for_two, endorse, forge, guarded, message_of, pin};

#[test]
fn a_device_takes_a_commit_once_a_second_signer_has_endorsed_it() {
    for protocol in [None, Some(Behaviour::Honest), Some(Behaviour::Version0)] {
        let lab = Lab::local();
        let (device, host) = (lab.device("d"), GitHost::start(&lab));
        if let Some(protocol) = protocol {
            host.behave(protocol);
            device.set("repo", &host.url());
        }
        add_signers(&lab);
        device.converge();
        ask_for_two(&lab);
        device.converge();

        for text in ["a", "b", "c", "d", "e", "two"] {
            lab.greet(text);
        }
        let report = device.assert_keeps("one", "refused", SHORT);
        assert_has(report.reason("source"), "run `trimtab endorse --key KEY`");
        let plan = lab.sh("git clone -q origin.git bobs; cd bobs; trimtab endorse --key ../bob; git push -q");
        for part in ["the last fully signed commit", "-one", "+two", "To send it out: git push"] {
            assert_has(&plan, part);
        }
        assert_eq!(device.converge().axis("commit"), lab.sh("git -C bobs rev-parse HEAD"));
        lab.sh("rm -r d/state/{floor.json*,in-force.json,cache} d/root/greeting || :");
        device.converge();
        assert_eq!(device.read("greeting"), "two");
    }
}

#[test]
fn each_signer_counts_once_and_nobody_else_counts() {
    let lab = Lab::local();
    let device = guarded(&lab);
    assert_has(&lab.sh("trimtab -C fleet endorse --key ../carol"), "Nothing to endorse");
    lab.sh("trimtab -C fleet trust signatures 3 --key ../key");
    lab.greet("two");
    lab.key("stranger");
    assert_has(&lab.refused("trimtab -C fleet endorse --key ../stranger"), "is not a signer's key");
    assert_has(&lab.refused("trimtab -C fleet endorse --key ../key"), "counts once");
    let second = endorse(&lab, "bob");
    assert_has(&lab.read("endorsed"), "once another signer has");
    device.assert_keeps("one", "refused", "has 2 of the 3 signatures");

    for key in ["key", "bob"] {
        assert_has(&lab.refused(&format!("trimtab -C fleet endorse --key ../{key}")), "counts once");
        let statement = format!(
            "printf 'trimtab endorsement 1\\nfleet {}\\ntree %s\\ncommit {second}\\n' $(git rev-parse HEAD^{{tree}})",
            lab.fleet_id
        );
        let signature = format!(
            "{statement} | ssh-keygen -q -Y sign -n trimtab-endorsement -f ../{key} | grep -v ^- | tr -d '\\n'"
        );
        forge(
            &lab,
            key,
            "HEAD",
            "-p HEAD",
            &format!("printf 'Again\\n\\nTrimtab-Endorsement: %s\\n' $({signature})"),
        );
        device.assert_keeps("one", "refused", "has 2 of the 3 signatures that policy 5 asks for:");
    }
    endorse(&lab, "carol");
    device.converge();
}

#[test]
fn a_merge_that_nobody_signed_needs_two_endorsements() {
    let lab = Lab::local();
    let device = guarded(&lab);
    lab.role("file.\"/greeting\".content = \"two\"");
    lab.push_with("--no-gpg-sign");
    endorse(&lab, "key");
    device.assert_keeps("one", "refused", SHORT);
    endorse(&lab, "bob");
    device.converge();
}

#[test]
fn an_endorsement_cannot_be_moved_changed_or_made_by_git() {
    let lab = Lab::local();
    let device = guarded(&lab);
    let old = lab.sh("git -C fleet rev-parse HEAD");
    lab.greet("two");
    let taken = endorse(&lab, "bob");
    device.converge();
    let proposed = lab.greet("three");
    let good = endorse(&lab, "bob");
    let (same, on_proposed) = (message_of(&good), format!("-p {proposed}"));
    let skipping = format!("({same} | sed '$d'; echo 'Trimtab-Waves: skip')");

    for (key, tree_of, parents, message) in [
        // An ordinary commit on top, and the endorsement signed anew by another.
        ("bob", &proposed, &on_proposed, &"echo Fine".to_owned()),
        ("carol", &proposed, &on_proposed, &same),
        // Its own author changes the files, the parents or the waves.
        ("bob", &old, &on_proposed, &same),
        ("bob", &proposed, &format!("{on_proposed} -p {old}"), &same),
        ("bob", &proposed, &on_proposed, &skipping),
        // An earlier one is used again, to go back.
        ("bob", &old, &format!("-p {taken}"), &message_of(&old)),
        ("bob", &old, &format!("-p {old}~ -p {taken}"), &message_of(&old)),
    ] {
        forge(&lab, key, tree_of, parents, message);
        device.assert_keeps("two", "refused", SHORT);
    }
    lab.serve(&old);
    device.assert_keeps("two", "refused", "does not descend");
    lab.serve(&good);
    device.converge();
}

#[test]
fn one_signer_gets_round_it_neither_by_the_policy_nor_by_the_epoch_nor_by_skipping_waves() {
    let lab = Lab::local();
    let device = guarded(&lab);
    assert_has(&lab.refused("trimtab -C fleet trust signatures 1 --key ../bob"), "not an admin's key");
    for (trick, why) in [
        ("git rm -q trust/4.*", "older than the known policy 4"),
        ("sed -i /^signatures\\ =/d trust/4.toml", "short of its threshold"),
        ("sed -i '/^epoch/d; 1i epoch = 9' fleet.toml", SHORT),
        (":", SHORT),
    ] {
        lab.sh(&format!("cd fleet; git checkout -q --detach main; {trick}"));
        lab.role("file.\"/greeting\".content = \"alone\"");
        lab.push_with("-S../bob --trailer 'Trimtab-Waves: skip'");
        device.assert_keeps("one", "refused", why);
    }
    lab.sh("cd fleet; git checkout -q main; trimtab trust signatures 1 --key ../key");
    lab.greet("two");
    device.converge();
}

#[test]
fn a_pin_needs_the_signatures_unless_it_is_from_before_the_setting() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    let oldest = lab.greet("oldest");
    let before = add_signers(&lab);
    let endorsed = ask_for_two(&lab);
    let alone = lab.greet("alone");
    // It looks like one from before the setting: by its policies, and as the first parent of a merge.
    lab.sh(&format!("git -C fleet checkout -q {before}"));
    let disguised = lab.greet("disguised");
    lab.sh("cd fleet; git checkout -q main; git reset -q --hard $(git commit-tree -p HEAD@{1} -p main -m Merge main^{tree})");
    let move_to = |commit: &str| {
        pin(&lab, commit);
        lab.push();
        endorse(&lab, "bob");
    };
    move_to(&oldest);
    assert_eq!(device.converge().axis("commit"), oldest);
    move_to(&disguised);
    device.assert_keeps("oldest", "invalid", SHORT);
    assert_has(&lab.try_sh("trimtab -C fleet check").err, "its `pin` names a commit that has 1 of the 2");

    lab.sh(&format!(
        "cd fleet; git reset -q --hard $(git commit-tree -p {alone} -p HEAD -m Merge HEAD^{{tree}})"
    ));
    move_to(&alone);
    device.assert_keeps("oldest", "invalid", SHORT);
    for commit in [&before, &endorsed] {
        move_to(commit);
        assert_eq!(device.converge().axis("commit"), commit);
        assert!(!lab.try_sh("trimtab -C fleet check").err.contains("`pin`"));
    }
}

#[test]
fn a_wave_gets_only_what_enough_present_signers_have_signed() {
    let lab = Lab::local();
    let (device, server, host) = (lab.device("d"), GitHost::start(&lab), GitHost::start(&lab));
    device.set("server", &format!("http://{}", server.address));
    device.set("repo", &host.url());
    lab.waves(&[("canary", "1h")]);
    let before = add_signers(&lab);
    let by_bob = ask_for_two(&lab);
    let alone = lab.greet("alone");
    lab.greet("two");
    let by_carol = endorse(&lab, "carol");
    lab.sh("trimtab -C fleet trust remove-signer ../bob.pub --key ../key");
    lab.role("file.\"/greeting\".content = \"three\"");
    lab.push_with("-S../carol");
    endorse(&lab, "key");
    for (commit, greeting, why) in [
        (&before, "before", "not open"),
        (&by_bob, "before", "a signer that policy 5 removed"),
        (&alone, "before", SHORT),
        (&by_carol, "two", "not open"),
    ] {
        server.offer(commit);
        let report = device.once();
        assert_has(report.reason("sync"), why);
        assert_eq!(report.reason("sync").contains("promote the wave"), why != "not open");
        assert_eq!(device.read("greeting"), greeting);
    }

    lab.role("file.\"/greeting\".content = \"urgent\"");
    lab.push_with("-S --trailer 'Trimtab-Waves: skip'");
    endorse(&lab, "carol");
    assert_has(&lab.read("endorsed"), "It skips the waves");
    device.converge();
}

#[test]
fn a_removed_signer_does_not_count_as_the_author_either() {
    let lab = Lab::local();
    let device = guarded(&lab);
    lab.sh("trimtab -C fleet trust remove-signer ../bob.pub --key ../key");
    lab.push_with("-S../bob");
    endorse(&lab, "carol");
    device.assert_keeps("one", "refused", SHORT);
    endorse(&lab, "key");
    device.converge();
}
