//! The reserve, and what the status says of a disk that fails. A disk that is really full is in `root/card.rs`.

use trimtab_tests::{Lab, assert_has, eventually, warnings};

#[test]
fn the_reserve_takes_real_blocks_comes_back_when_it_is_removed_and_is_then_left_alone() {
    let lab = Lab::local();
    let device = lab.device("d");
    let commit = lab.greet("one");
    device.converge();
    let kibibytes = || lab.try_sh("du -sk d/state/reserve | cut -f1").out.parse().unwrap_or(0);
    let whole = kibibytes();
    assert!((4000..8000).contains(&whole), "{whole}");
    let _agent = device.run();
    device.wait_until_well_at(&commit);
    lab.sh("mv d/state/reserve removed");
    eventually(kibibytes, |found| *found >= whole);

    let before = lab.fingerprint("d/state/reserve");
    device.wait_until_well_at(&lab.greet("two"));
    assert_eq!(lab.fingerprint("d/state/reserve"), before);
}

#[test]
fn a_hand_edit_that_is_overwritten_with_no_copy_is_a_warning() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.greet("one");
    device.converge();
    lab.sh("touch d/state/saved; echo mine >d/root/greeting");
    assert_has(&warnings(&device.converge()), "a hand edit of /greeting is gone with no copy kept");
    assert_eq!(device.read("greeting"), "one");
}

#[test]
#[ignore = "needs strace"]
fn a_write_that_fails_with_an_io_error_is_a_warning_even_if_nothing_depends_on_it() {
    let lab = Lab::local();
    let mut device = lab.device("d");
    lab.greet("one");
    assert_eq!(warnings(&device.converge()), "null");
    let record = format!("{}/d/state/last-pull.json.new", lab.inside);
    device.agent = format!("strace -fqq -o /dev/null -P {record} -e inject=pwrite64:error=EIO trimtab-agent");
    lab.sh("mv origin.git away.git");
    let warnings = warnings(&device.once());
    assert_has(&warnings, "the disk of `state_dir` is failing");
    assert_has(&warnings, "last-pull.json");
}
