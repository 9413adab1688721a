//! What the operator's commands show, warn of and refuse.

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, assert_has, eventually};

use super::{SHORT, add_signers, endorse, guarded, pin};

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
