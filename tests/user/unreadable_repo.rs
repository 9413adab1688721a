//! The operator's tool does not take a repo that it cannot read for one that has nothing to tell.

use trimtab_tests::{Lab, assert_has};

/// Deletes the loose object that `revision` names.
fn lose(lab: &Lab, revision: &str) {
    lab.sh(&format!("cd fleet; id=$(git rev-parse {revision}); rm -f .git/objects/${{id:0:2}}/${{id:2}}"));
}

#[test]
fn a_history_that_cannot_be_listed_stops_secrets_and_releases_and_makes_check_warn() {
    let lab = Lab::local();
    lab.device("d");
    lab.greet("hello");
    lose(&lab, "HEAD~");
    for command in ["secret set word <<<value", "release", "verify HEAD"] {
        let complaint = lab.refused(&format!("trimtab -C fleet {command}"));
        assert_has(&complaint, "cannot tell which policies are published");
    }
    let ran = lab.try_sh("trimtab -C fleet check");
    assert_eq!(ran.code, 0, "{ran:#?}");
    assert_has(&ran.err, "warning: HEAD: the history is not checked");
}

#[test]
fn check_says_nothing_of_history_outside_git() {
    let lab = Lab::local();
    lab.device("d").declare("pin = \"3f1c9a7\"");
    lab.greet("hello");
    let ran = lab.try_sh("rm -rf fleet/.git; trimtab -C fleet check");
    assert_eq!((ran.code, ran.err.as_str()), (0, ""));
}

#[test]
fn plan_does_not_compare_with_an_older_commit_in_place_of_one_that_it_cannot_read() {
    let lab = Lab::local();
    lab.device("d");
    lab.greet("first");
    let commit = lab.greet("second");
    lose(&lab, "HEAD:roles/main/role.toml");
    assert_has(&lab.refused("trimtab -C fleet plan"), &format!("cannot read commit {}", &commit[..7]));
}

#[test]
fn a_release_passes_over_a_damaged_commit_and_says_so() {
    let lab = Lab::local();
    lab.device("d");
    lab.write("fleet/trust/README.md", "A note");
    lab.greet("first");
    lab.sh("trimtab -C fleet release; rm fleet/trust/README.md");
    lab.greet("second");
    lose(&lab, "HEAD~:trust/README.md");
    let ran = lab.try_sh("trimtab -C fleet release");
    assert_eq!(ran.code, 0, "{ran:#?}");
    assert_has(&ran.err, "cannot be read, and is passed over");
}
