use trimtab_tests::{Device, GitHost, Lab, assert_has};

/// A device that pulls over HTTP, with "one" in force.
fn converged<'a>(lab: &'a Lab, host: &GitHost) -> (Device<'a>, String) {
    let device = lab.device("d");
    device.set("repo", &host.url());
    let commit = lab.greet("one");
    device.converge();
    (device, commit)
}

fn evil(lab: &Lab) {
    lab.role(r#"file."/greeting".content = "evil""#);
}

#[test]
fn an_unsigned_untrusted_altered_or_openpgp_tip_is_refused() {
    let lab = Lab::local();
    let (device, good) = converged(&lab, &GitHost::start(&lab));
    evil(&lab);
    lab.push_with("--no-gpg-sign");
    assert_has(device.assert_keeps("one", "refused", "is unsigned").reason("source"), "trimtab release");

    let forged = |edit: &str| {
        lab.serve(
            &lab.sh(&format!("cd fleet; git cat-file commit {edit} | git hash-object -t commit -w --stdin")),
        )
    };
    forged(
        "HEAD | sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----\\n \\n wsFcBAABCAAQ\\n -----END PGP SIGNATURE-----'",
    );
    assert_has(
        device.assert_keeps("one", "refused", "is signed with OpenPGP").reason("source"),
        "trimtab release",
    );
    forged(&format!("{good} | sed \"1s/.*/tree $(git rev-parse 'HEAD^{{tree}}')/\""));
    device.assert_keeps("one", "refused", "has a bad signature");

    lab.key("stranger");
    lab.push_with("-S../stranger");
    device.assert_keeps("one", "refused", "is signed by the untrusted key SHA256:");

    // Only the tip needs a signature.
    lab.greet("two");
    device.converge_by(&["write file:/greeting"]);
}

#[test]
fn a_replayed_commit_is_refused_also_after_the_cache_and_one_floor_are_lost() {
    let lab = Lab::local();
    let (device, old) = converged(&lab, &GitHost::start(&lab));
    lab.greet("two");
    device.converge();
    lab.serve(&old);
    device.assert_keeps("two", "refused", "does not descend from");
    lab.sh("rm -r d/state/cache; truncate -s 30 d/state/floor.json");
    device.assert_keeps("two", "refused", "does not descend from");
    device.set("repo", "../origin.git");
    device.assert_keeps("two", "refused", "does not descend from");
}

#[test]
fn rewritten_history_is_refused_until_the_epoch_is_raised() {
    let lab = Lab::local();
    let (device, before) = converged(&lab, &GitHost::start(&lab));
    lab.sh("git -C fleet reset -q --soft HEAD~");
    lab.greet("two");
    device.assert_keeps("one", "refused", "raise `epoch` in fleet.toml to 1");
    lab.sh("sed -i '1a epoch = 1' fleet/fleet.toml");
    lab.push();
    device.converge_by(&["write file:/greeting"]);
    lab.serve(&before);
    device.assert_keeps("two", "refused", "has epoch 0, older than the epoch 1");
}

#[test]
fn a_host_cannot_wedge_a_device_by_serving_a_good_commit_under_another_id() {
    let lab = Lab::local();
    let (device, _) = converged(&lab, &GitHost::start(&lab));
    let real = lab.greet("two");
    let twin = lab.sh("cd fleet; git cat-file commit HEAD | sed '/^committer/a gpgsig-sha256 padding' | git hash-object -t commit -w --stdin");
    assert_ne!(twin, real);
    lab.serve(&twin);
    assert_eq!(device.converge().axis("commit"), twin);
    lab.greet("three");
    device.converge_by(&["write file:/greeting"]);
}

#[test]
fn a_commit_of_another_fleet_is_refused_although_the_same_key_signed_it() {
    let lab = Lab::local();
    let (device, _) = converged(&lab, &GitHost::start(&lab));
    lab.sh("trimtab init other --key key; git -C other push -qf ../origin.git main");
    device.assert_keeps("one", "refused", "belongs to another fleet");
}

#[test]
fn a_forked_chain_is_refused() {
    let lab = Lab::local();
    let (device, base) = converged(&lab, &GitHost::start(&lab));
    ["a", "b", "c"].iter().for_each(|name| lab.key(name));
    lab.sh("trimtab -C fleet trust add-signer ../a.pub --key ../key");
    lab.push();
    device.converge();
    lab.sh(&format!("cd fleet; git reset -q --hard {base}; trimtab trust add-signer ../b.pub --key ../key; trimtab trust add-signer ../c.pub --key ../key"));
    evil(&lab);
    lab.push();
    device.assert_keeps("one", "refused", "has a forked chain");
}

#[test]
fn a_stolen_signer_key_is_shut_out_whatever_the_thief_did_with_it() {
    let lab = Lab::local();
    lab.key("stolen");
    lab.sh("trimtab -C fleet trust add-signer ../stolen.pub --key ../key");
    let (device, honest) = converged(&lab, &GitHost::start(&lab));
    assert_has(
        &lab.refused("trimtab -C fleet trust remove-signer ../key.pub --key ../stolen"),
        "is not an admin's key",
    );
    evil(&lab);
    lab.sh("sed -i '1a epoch = 9223372036854775807' fleet/fleet.toml");
    let theirs = lab.push_with("-S../stolen");
    device.converge();

    lab.sh(&format!(
        "cd fleet; git reset -q --hard {honest}; trimtab trust remove-signer ../stolen.pub --key ../key"
    ));
    lab.greet("recovered");
    device.converge_by(&["write file:/greeting"]);
    evil(&lab);
    lab.push_with("-S../stolen");
    device.assert_keeps("recovered", "refused", "a signer that policy 3 removed");
    lab.serve(&theirs);
    device.assert_keeps("recovered", "refused", "older than the known policy 3");

    let fresh = lab.device("fresh");
    lab.sh("echo 'min_policy = 3' >>fresh/agent.toml");
    assert_has(fresh.once().reason("source"), "older than the known policy 3");
}

#[test]
fn a_policy_needs_its_threshold_of_distinct_admins_who_may_sign_on_different_machines() {
    let lab = Lab::local();
    ["second", "new"].iter().for_each(|name| lab.key(name));
    lab.sh("cd fleet; trimtab trust add-admin ../second.pub --key ../key; trimtab trust threshold 2 --key ../key --key ../second");
    let (device, _) = converged(&lab, &GitHost::start(&lab));
    assert_has(&lab.sh("trimtab -C fleet trust add-signer ../new.pub --key ../key"), "not approved yet");
    lab.greet("two");
    let short = "trust/4.toml: 1 distinct admin of policy 3 signed this policy, short of its threshold of 2";
    assert_has(&lab.refused("trimtab -C fleet check"), short);
    device.assert_keeps("one", "refused", short);

    // The same admin again, under the other's file name.
    lab.sh("cd fleet/trust; mine=$(ls 4.*.sig); for file in 3.*.sig; do [ \"4${file#3}\" = $mine ] || cp $mine 4${file#3}; done; [ $(ls 4.*.sig | wc -l) = 2 ]");
    lab.push();
    device.assert_keeps("one", "refused", short);

    // The second admin has a clone of their own, and a key that only ssh-agent holds.
    let _agent = lab.spawn("ssh-agent -D -a agent.sock", "ssh-agent.log");
    trimtab_tests::eventually(
        || lab.try_sh("SSH_AUTH_SOCK=agent.sock ssh-add -q second").code,
        |code| *code == 0,
    );
    let signed = lab.sh("rm second; git clone -q origin.git laptop; cd laptop; SSH_AUTH_SOCK=../agent.sock trimtab trust sign --key ../second.pub; git commit -qam Approve; git push -q origin HEAD:approval");
    assert_has(&signed, "adds signer SHA256:");
    lab.sh("git -C fleet pull -q origin approval; trimtab -C fleet check");
    lab.push_with("-S../new");
    device.converge_by(&["write file:/greeting"]);
}

#[test]
fn a_policy_also_needs_the_threshold_of_its_own_admins() {
    let lab = Lab::local();
    lab.key("heir");
    lab.sh("trimtab -C fleet trust add-admin ../heir.pub --key ../key");
    let (device, _) = converged(&lab, &GitHost::start(&lab));
    lab.sh("trimtab -C fleet trust remove-admin ../key.pub --key ../key");
    lab.push();
    device.assert_keeps("one", "refused", "0 distinct admins of policy 3 signed");
    lab.sh("trimtab -C fleet trust sign --key ../heir");
    lab.push();
    device.converge();
    assert_has(
        &lab.refused("trimtab -C fleet trust remove-admin ../heir.pub --key ../heir"),
        "this is the last admin",
    );
}

#[test]
fn a_device_that_missed_five_rotations_of_every_key_type_catches_up() {
    let lab = Lab::local();
    let (device, _) = converged(&lab, &GitHost::start(&lab));
    let mut old = "key".to_owned();
    for (number, kind) in
        ["ecdsa -b 256", "rsa -b 2048", "ecdsa -b 384", "ed25519", "ecdsa -b 521"].iter().enumerate()
    {
        let new = format!("key{number}");
        lab.sh(&format!(
            "ssh-keygen -q -t {kind} -N '' -f {new}; cd fleet
            for role in signer admin; do trimtab trust add-$role ../{new}.pub --key ../{old}; trimtab trust remove-$role ../{old}.pub --key ../{old}; done
            trimtab trust sign --key ../{new}"
        ));
        lab.role(&format!("file.\"/greeting\".content = \"{new}\""));
        lab.push_with(&format!("-S../{new}"));
        old = new;
    }
    device.converge_by(&["write file:/greeting"]);
    assert_eq!(device.read("greeting"), "key4");
    assert_eq!(lab.sh("trimtab -C fleet verify HEAD~5..HEAD | grep -c good"), "5");
}

#[test]
fn under_releases_only_a_signed_feature_branch_is_refused_and_a_release_applies() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("branch", "release");
    lab.sh("trimtab -C fleet trust releases-only on --key ../key");
    lab.greet("one");
    lab.sh("cd fleet; trimtab release; git push -q origin release");
    device.converge();

    lab.sh("git -C fleet switch -qc feature release");
    evil(&lab);
    lab.sh("cd fleet; git commit -qS -am Experiment; git push -q origin feature:release; git switch -q main");
    device.assert_keeps("one", "refused", "is not a release for branch release");
    lab.sh("cd fleet; trimtab release --from feature --to staging; git push -qf origin staging:release");
    device.assert_keeps("one", "refused", "is not a release for branch release");

    // As a forge's merge button leaves it.
    lab.role(r#"file."/greeting".content = "two""#);
    lab.push_with("--no-gpg-sign");
    lab.key("stranger");
    lab.sh("git -C fleet push -qf origin feature:release");
    assert_has(
        &lab.refused("trimtab -C fleet release --key ../stranger"),
        "devices would refuse this release",
    );
    assert_has(
        &lab.sh("cd fleet; trimtab release; git push -q origin release"),
        "change file:/greeting\n    -one\n    +two",
    );
    device.converge_by(&["write file:/greeting"]);
    assert_has(&lab.sh("trimtab -C fleet release"), "has this tree already");
}

#[test]
fn a_bundle_is_applied_under_the_same_rules_as_a_pull() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", "../unplugged");
    let from = |file: &str| device.ask(&format!("once --from {file}"));
    for name in ["one", "skipped", "two"] {
        lab.greet(name);
        lab.sh(&format!("trimtab -C fleet bundle ../{name}.bundle"));
    }
    assert!(from("one.bundle").is_well() && from("two.bundle").is_well());
    evil(&lab);
    lab.push_with("--no-gpg-sign");
    assert_has(&lab.refused("trimtab -C fleet bundle ../no.bundle"), "is unsigned");
    lab.sh("git -C fleet bundle create -q ../unsigned.bundle main; head -c -40 unsigned.bundle >cut.bundle");
    for (file, source, why) in [
        ("one.bundle", "refused", "does not descend"),
        ("unsigned.bundle", "refused", "is unsigned"),
        ("cut.bundle", "unreachable", "the pack is damaged"),
        ("key.pub", "unreachable", "this is not a bundle"),
    ] {
        let report = from(file);
        assert_eq!(
            (report.code, report.axis("source"), device.read("greeting").as_str()),
            (1, source, "two"),
            "{report:#?}"
        );
        assert_has(report.reason("source"), why);
    }
}

/// OpenSSH's own software token takes the hardware's place, behind the same interface.
#[test]
#[ignore = "needs sk-dummy.so from OpenSSH's tests in TRIMTAB_SK_PROVIDER; .ci/run runs it"]
fn keys_on_a_token_approve_policies_and_sign_commits() {
    let lab = Lab::local();
    let (device, _) = converged(&lab, &GitHost::start(&lab));
    let provider = std::env::var("TRIMTAB_SK_PROVIDER").expect("TRIMTAB_SK_PROVIDER names no library");
    lab.role(r#"file."/greeting".content = "two""#);
    lab.sh(&format!(
        "export SSH_SK_PROVIDER='{provider}'; for kind in ed25519-sk ecdsa-sk; do ssh-keygen -q -t $kind -N '' -f $kind; done; cd fleet
        trimtab trust add-admin ../ed25519-sk.pub --key ../key; trimtab trust add-admin ../ecdsa-sk.pub --key ../ed25519-sk
        trimtab trust add-signer ../ed25519-sk.pub --key ../ecdsa-sk; trimtab trust add-signer ../ecdsa-sk.pub --key ../ecdsa-sk
        git add -A; for kind in ed25519-sk ecdsa-sk; do git commit -q --allow-empty -S../$kind -m $kind; done
        git push -q origin main; trimtab verify HEAD~2..HEAD"
    ));
    device.converge_by(&["write file:/greeting"]);
}
