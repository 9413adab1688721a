use trimtab_tests::{Lab, assert_has, project};

#[test]
fn init_makes_a_signed_repo_whose_id_is_the_hash_of_its_first_policy() {
    let lab = Lab::local();
    assert_eq!(lab.sh("sha256sum fleet/trust/1.toml | cut -c1-64"), lab.fleet_id);
    lab.sh("echo \"test $(cat key.pub)\" >allowed; git -C fleet -c gpg.ssh.allowedSignersFile=../allowed verify-commit main");
    assert_ne!(
        lab.sh("rm .gitconfig; trimtab init other --key key >/dev/null; trimtab -C other id"),
        lab.fleet_id
    );
    assert_has(&lab.refused("trimtab init fleet --key key"), "is a fleet repo already");
    assert_has(&lab.refused("trimtab init third --key missing"), "cannot read the key missing");
    assert!(!lab.exists("third"));
}

#[test]
fn a_copy_of_the_example_becomes_a_valid_fleet() {
    let lab = Lab::local();
    let copy = format!(
        "cp -r '{}/fleet-repo-example' mine; cp key mine/; trimtab init mine --key key >/dev/null",
        project().display()
    );
    let ran = lab.try_sh(&format!("{copy}; cd mine/roles; trimtab check; git status --short"));
    assert_eq!(
        (ran.code, ran.out.lines().next(), ran.out.lines().last()),
        (0, Some("The fleet is valid for 5 devices."), Some("?? ../key"))
    );
    let warned: Vec<_> = ran.err.lines().map(|line| line.split(": ").nth(1).unwrap()).collect();
    assert_eq!(warned, ["key"], "{}", ran.err);
}

#[test]
fn check_refuses_an_edit_to_a_published_policy_also_once_it_is_committed() {
    let lab = Lab::local();
    lab.sh("echo '# a note' >>fleet/trust/1.toml");
    assert_has(&lab.refused("trimtab -C fleet check"), "trust/1.toml: this policy is published");
    lab.push();
    assert_has(&lab.refused("trimtab -C fleet check"), "trust/1.toml: this policy is published");
}

#[test]
fn a_policy_counts_as_published_once_it_is_on_main_and_not_before() {
    let lab = Lab::local();
    lab.key("new");
    lab.sh("cd fleet; git commit -qam Quick; git push -qu origin main; git switch -qc side; trimtab trust add-signer ../new.pub --key ../key
        git add -A; git commit -qm Add; git push -qu origin side; trimtab check; git switch -q main; trimtab check
        git merge -q side; git push -q; trimtab check; git reset -q --hard HEAD~; git push -qf");
    assert_has(&lab.refused("trimtab -C fleet check"), "trust/2.toml: this policy is published");
}
