//! Fleets whose policy asks for more than one signature.

use serde_json::json;
use trimtab_tests::{
    Behaviour, Device, GitHost, Impostor, Lab, Server, assert_has, eventually, first_release, project,
};

const SHORT: &str = "has 1 of the 2 signatures";

/// The signers are `key`, which commits and is the admin, `bob` and `carol`. Returns the last commit that one has signed.
fn add_signers(lab: &Lab) -> String {
    for name in ["bob", "carol"] {
        lab.key(name);
        lab.sh(&format!("trimtab -C fleet trust add-signer ../{name}.pub --key ../key"));
    }
    let commit = lab.greet("before");
    lab.sh("git -C fleet branch -q --set-upstream-to origin/main");
    commit
}

/// Returns the first commit that two have signed.
fn ask_for_two(lab: &Lab) -> String {
    lab.sh("trimtab -C fleet trust signatures 2 --key ../key");
    lab.greet("one");
    endorse(lab, "bob")
}

/// A device that has the greeting "one", from a commit with two signatures.
fn guarded(lab: &Lab) -> Device<'_> {
    let device = lab.device("d");
    add_signers(lab);
    ask_for_two(lab);
    device.converge();
    device
}

/// Endorses and pushes. Returns the new commit.
#[track_caller]
fn endorse(lab: &Lab, key: &str) -> String {
    lab.sh(&format!("cd fleet; trimtab endorse --key ../{key} >../endorsed; git push -qf origin HEAD:main; git rev-parse HEAD"))
}

/// Pushes a commit that `key` signs, with the message that the shell command `message` prints.
#[track_caller]
fn forge(lab: &Lab, key: &str, tree_of: &str, parents: &str, message: &str) {
    lab.serve(
        &lab.sh(&format!("cd fleet; {message} | git commit-tree -S../{key} {parents} {tree_of}^{{tree}}")),
    );
}

fn message_of(commit: &str) -> String {
    format!("git log -1 --format=%B {commit}")
}

fn pin(lab: &Lab, commit: &str) {
    lab.sh(&format!("sed -i /^pin/d fleet/devices/d.toml; echo 'pin = \"{commit}\"' >>fleet/devices/d.toml"));
}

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
fn the_setting_never_exceeds_the_signers() {
    let lab = Lab::local();
    assert_has(
        &lab.refused("trimtab -C fleet trust signatures 2 --key ../key"),
        "1 signer could never give 2",
    );
    assert_eq!(lab.try_sh("trimtab -C fleet trust signatures 0 --key ../key").code, 2);
    add_signers(&lab);
    let ran = lab.try_sh("trimtab -C fleet trust signatures 3 --key ../key");
    assert_has(&ran.out, "To find such devices");
    assert_has(&ran.err, "1 admin can change the policy");
    assert_has(&lab.sh("trimtab -C fleet trust show"), "signatures     3");
    assert_has(
        &lab.refused("trimtab -C fleet trust remove-signer ../bob.pub --key ../key"),
        "could never give 3",
    );
    assert!(!lab.exists("fleet/trust/5.toml"));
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

#[test]
fn the_plan_is_against_what_devices_have_however_the_history_is_shaped() {
    let lab = Lab::local();
    guarded(&lab);
    let old = lab.sh("git -C fleet rev-parse HEAD");
    lab.greet("two");
    let taken = endorse(&lab, "bob");
    let plan_after = |script: &str| {
        lab.sh(&format!("cd fleet; git reset -q --hard {taken}; {script}; trimtab endorse --key ../bob"))
    };
    let back = format!("git checkout -q {old} -- roles");
    for script in [
        format!(
            "{back}; git rm -q trust/4.*; git commit -qm Hide; git checkout -q {old} -- trust; git commit -qm Restore"
        ),
        format!("git reset -q --hard $(git commit-tree -S -p {old} -p {taken} -m Merge {old}^{{tree}})"),
        format!(
            "git reset -q --hard {old}; sed -i '/^epoch/d; 1i epoch = 1' fleet.toml; git commit -qam Rewrite"
        ),
    ] {
        let plan = plan_after(&script);
        assert_has(&plan, &format!("From {}", &taken[..10]));
        assert_has(&plan, "-two");
    }
    let behind = format!("cd fleet; git reset -q --hard {taken}~; trimtab endorse --key ../carol");
    assert_has(&lab.refused(&behind), "run `git pull` first");
}

#[test]
fn release_check_verify_and_bundle_say_what_is_missing() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("branch", "release");
    add_signers(&lab);
    lab.sh("cd fleet; trimtab trust releases-only on --key ../key; trimtab trust signatures 2 --key ../key");
    lab.greet("one");
    assert_has(&lab.refused("trimtab -C fleet endorse --key ../bob"), "run `trimtab release`");
    assert_has(&lab.sh("trimtab -C fleet release"), "run `trimtab endorse --key KEY`");
    assert_has(&lab.sh("trimtab -C fleet release --key ../bob"), "has this tree already, in");

    lab.sh("git -C fleet checkout -q release");
    let bundle = "trimtab -C fleet bundle ../stick --branch release";
    assert_has(&lab.refused(bundle), SHORT);
    assert_has(&lab.try_sh("trimtab -C fleet check").err, SHORT);
    let verified = lab.try_sh("trimtab -C fleet verify HEAD");
    assert_eq!(verified.code, 1);
    assert_has(&verified.out, SHORT);
    lab.sh("cd fleet; git bundle create -q ../alone release");
    assert_has(device.ask("once --from alone").reason("source"), SHORT);

    lab.sh(&format!("trimtab -C fleet endorse --key ../bob; trimtab -C fleet verify HEAD; {bundle}"));
    assert_eq!((device.ask("once --from stick").code, device.read("greeting")), (0, "one".into()));
    lab.sh("git -C fleet checkout -q main");
    assert_eq!(lab.sh("trimtab -C fleet release"), "release has this tree already.");
    lab.greet("unendorsed");
    lab.sh("trimtab -C fleet release");
    lab.greet("two");
    assert_has(&lab.sh("trimtab -C fleet release"), "-one");
}

#[test]
fn the_server_follows_only_fully_signed_commits_and_names_the_agents_that_do_not() {
    let lab = Lab::local();
    let agents = [("old", "0.1.0"), ("new", "0.2.0")];
    let devices = agents.map(|(id, _)| Impostor::new(&lab, id, ""));
    Impostor::new(&lab, "silent", "");
    add_signers(&lab);
    let server = Server::start(&lab);
    for (device, (_, agent)) in devices.iter().zip(agents) {
        assert_eq!(device.report(&server, &json!({"agent": agent})), "200");
    }
    for command in ["trust signatures 2 --key ../key", "trust show"] {
        let said = server.cli(command);
        assert_has(&said, "2 devices may not enforce it yet");
        assert_has(&said, "  old  agent 0.1.0\n  silent  has not reported");
    }
    lab.push();
    eventually(|| server.get("/"), |page| page.contains(SHORT));
    server.wait_for_tip(&endorse(&lab, "bob"));

    let ran = lab.try_sh("TRIMTAB_SERVER=nowhere trimtab -C fleet trust signatures 3 --key ../key");
    assert_eq!(ran.code, 0);
    assert_has(&ran.err, "the devices cannot be listed");
}

#[test]
fn secrets_are_encrypted_for_a_recipient_that_one_signer_added_only_with_a_warning() {
    let lab = Lab::local();
    guarded(&lab);
    let set = || lab.sh("echo value | trimtab -C fleet secret set word 2>&1");
    assert!(!set().contains("who gets the secrets"));
    lab.push();
    endorse(&lab, "bob");
    lab.device("new");
    lab.push_with("-S../bob");
    assert_has(&set(), "who gets the secrets has changed");
}

#[test]
fn no_command_leads_a_signer_to_sign_an_unendorsed_change_unseen() {
    const CONSENT: &str = "would count as your consent";
    let lab = Lab::local();
    guarded(&lab);
    let server = Server::start(&lab);
    lab.greet("own");
    assert_has(&server.cli("device accept --all --commit"), "Nothing to accept");

    lab.role("file.\"/greeting\".content = \"unseen\"");
    let unseen = lab.push_with("-S../carol");
    let refusal = server.try_cli("device accept --all --commit");
    assert_eq!(refusal.code, 1);
    for part in [&unseen[..10], CONSENT, "first run `trimtab endorse --key KEY`"] {
        assert_has(&refusal.err, part);
    }
    let warnings = |command: &str| {
        let script =
            format!("cd fleet; echo value | trimtab {command} 2>&1; git reset -q --hard; git clean -qfd");
        lab.sh(&script).matches(CONSENT).count()
    };
    for command in [
        "trust add-admin ../bob.pub --key ../key",
        "device label d site=x",
        "device retire d",
        "secret set word",
    ] {
        assert_eq!(warnings(command), 1, "{command}");
    }
    // As after a pull that rebases.
    lab.greet("on top");
    assert_has(&server.try_cli("device accept --all --commit").err, "have another signer run");
    endorse(&lab, "bob");
    assert_eq!(warnings("device retire d"), 0);
    server.cli("device accept --all --commit");
}

#[test]
fn a_pin_off_the_first_parent_line_is_not_endorsed_but_its_fix_is() {
    let lab = Lab::local();
    lab.device("d");
    add_signers(&lab);
    let side = lab.sh(
        "cd fleet; git branch side $(git commit-tree -S -p HEAD -m Side HEAD^{tree}); git rev-parse side",
    );
    let release = lab.sh("cd fleet; trimtab release >/dev/null; git rev-parse release");
    let said = lab.sh("trimtab -C fleet trust signatures 2 --key ../key");
    for name in ["main", "origin/main", "release"] {
        assert_has(&said, &format!("can still use {name} up to"));
    }
    let policy = lab.read("fleet/trust/4.toml");
    assert!(policy.contains(&release) && !policy.contains(&side), "{policy}");
    lab.push();
    let first = endorse(&lab, "bob");
    let assert_refused = |why| assert_has(&lab.refused("trimtab -C fleet endorse --key ../bob"), why);
    for commit in [&side, "0123456789abcdef"] {
        pin(&lab, commit);
        lab.push();
        assert_refused("its `pin` names no commit");
    }
    pin(&lab, &release);
    lab.push();
    let pinned = endorse(&lab, "bob");
    pin(&lab, &pinned);
    lab.push();
    endorse(&lab, "bob");

    // As `git pull --no-rebase` makes it.
    lab.sh(&format!(
        "cd fleet; git reset -q --hard $(git commit-tree -S -p {first} -p HEAD -m Merge HEAD^{{tree}})"
    ));
    assert_refused("its `pin` names no commit");
    pin(&lab, &first);
    lab.role("system.timezone.value = \"Europe/Nowhere\"");
    lab.push();
    assert_refused("which is no time zone");
    lab.greet("mended");
    endorse(&lab, "bob");
}

#[test]
fn endorse_shows_the_policy_and_names_the_files_that_the_plan_leaves_out() {
    let lab = Lab::local();
    guarded(&lab);
    let review = || {
        lab.push();
        endorse(&lab, "bob");
        lab.read("endorsed")
    };
    lab.sh("trimtab -C fleet trust remove-signer ../carol.pub --key ../key");
    lab.write("fleet/roles/main/plain", "shown\n");
    let plain = "file.\"/plain\".source = \"plain\"";
    lab.role(plain);
    let said = review();
    assert_has(&said, "Policy 5:\n  removes signer SHA256:");
    assert!(!said.contains("replace") && !said.contains("does not show"), "{said}");

    lab.sh(r"cd fleet; printf 'echo caf\351\n' >roles/main/latin; echo '* -diff' >>.gitattributes");
    lab.write("fleet/kinds/mark/kind.toml", "observe = [\"./mark\"]\napply = [\"./mark\"]\n");
    lab.write("fleet/kinds/mark/mark", "#!/bin/sh\necho unseen\n");
    lab.sh("chmod +x fleet/kinds/mark/mark");
    lab.role(&format!("{plain}\nfile.\"/latin\".source = \"latin\"\n[custom.mark.one]"));
    let said = review();
    assert_has(&said, "\n  kinds/mark/mark\n  roles/main/latin\n");
    let diff = said.lines().find_map(|line| line.strip_prefix("To read every changed line: ")).unwrap();
    assert_has(&lab.sh(&format!("cd fleet; {diff} -- kinds")), "+echo unseen");

    lab.role("file.\"/a\".content = \"{% if facts.arch == 'x86_64' %}unseen{% endif %}\"");
    assert_has(&review(), "\n  roles/main/role.toml\n");
    lab.sh("cd fleet; git checkout -q --orphan anew; sed -i '/^epoch/d; 1i epoch = 1' fleet.toml; git commit -qam Anew");
    assert_has(&lab.sh("trimtab -C fleet endorse --key ../bob"), "lets this commit replace history");
}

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
