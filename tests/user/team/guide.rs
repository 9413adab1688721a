//! The guide "Running it as a team", as it is written.

use trimtab_tests::{Lab, Server, assert_has, code_blocks};

#[test]
fn the_guide_leads_to_named_people_an_export_and_a_release_by_two() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.declare("labels.site = \"berlin\"");
    lab.greet("one");
    let server = Server::start(&lab);
    lab.sh(
        "cp key my-key; ssh-keygen -q -t ed25519 -N '' -f their-key; git -C fleet branch -q -u origin/main",
    );
    let steps = code_blocks("docs/guides/team.md", "sh").concat();
    let printed = lab.sh(&format!(
        "cd fleet; export TRIMTAB_SERVER={} TRIMTAB_TOKEN={}\n{steps}",
        server.url, server.token
    ));
    assert_has(&printed, "berlin-desk  support");
    assert_has(
        &lab.read("audit.csv"),
        "\"lead\",\"admin\",\"127.0.0.1\",\"remove-operator\",\"remove the operator wall-screen\"",
    );
    assert_eq!(device.converge().axis("commit"), lab.sh("git -C fleet rev-parse HEAD"));
    lab.greet("alone");
    assert_has(device.once().reason("source"), "trimtab endorse");
}
