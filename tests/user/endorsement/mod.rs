//! Fleets whose policy asks for more than one signature.

mod commands;
mod compatibility;
mod devices;

use trimtab_tests::{Device, Lab};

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
