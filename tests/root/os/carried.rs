//! What has to outlast an image, and what has to be made again in it.

use trimtab_tests::{Board, assert_has, eventually, first_release};

const ROLE: &str = r#"file."/etc/link.conf".content = "{{ secrets.wifi }}"
file."/etc/motd" = { edit = "line", content = "ours" }
file."/lab/shared" = { edit = "line", content = "ours" }
app.inside = { source = "app", dir = "/opt/inside", build = [["sh", "-c", "echo inside >>/lab/done"]] }
app.outside = { source = "app", dir = "/lab/outside", build = [["sh", "-c", "echo outside >>/lab/done"]] }
runbook.migrate.step = [{ name = "a", command = ["sh", "-c", "echo step >>/lab/done"], done = ["grep", "-q", "step", "/lab/done"] }]"#;

#[test]
#[ignore = "needs root"]
fn secrets_edits_apps_and_runbooks_are_right_in_each_slot() {
    let mut board = Board::with("dir.\"/srv\" = {}");
    board.lab.write("shared", "own\n");
    board.lab.write("fleet/roles/main/app/program", "hello\n");
    board.lab.sh("echo password | trimtab -C fleet secret set wifi");
    let commit = board.push("1", ROLE);
    board.wait_until_well_at(&commit);

    board.bundle("2", "rm etc/link.conf");
    board.lab.setting("confirm", "\"20s\"");
    // Only this one is built again. The other comes from the agent's copy.
    let commit = board.push("2", &ROLE.replace("outside = { ", "outside = { env.OS = \"2\", "));
    board.wait_until_well_at(&commit);
    assert_eq!(
        board.lab.sh("echo $(cat /etc/motd shared /opt/inside/current/program outside/current/program /etc/link.conf; echo; sort done)"),
        "motd of 2 ours own ours hello hello password inside outside outside step"
    );

    for version in ["2", "1"] {
        let commit = board.push(version, "file.\"/etc/link.conf\".content = \"\"");
        board.wait_until_well_at(&commit);
        assert_eq!(
            board.lab.sh("echo $(cat /etc/motd shared; ls -d outside/current 2>/dev/null)"),
            format!("motd of {version} own")
        );
    }
}

#[test]
#[ignore = "needs root"]
fn an_agent_that_knows_no_slots_carries_on_in_the_first_one_after_a_failed_trial() {
    let mut board = Board::with("file.\"/etc/motd\".content = \"ours\"");
    board.bundle("2", ":");
    board.lab.sh("rm /usr/local/bin/trimtab-agent; sed -i /^trim_blocks/d fleet/fleet.toml");
    board.lab.install(&first_release().join("trimtab-agent"), "trimtab-agent");
    board.push("2", "file.\"/etc/motd\".content = \"new\"\nrun.hang = { command = [\"sleep\", \"900\"], unless = [\"false\"] }");
    board.wait_for_reason("waiting", "is on trial");
    eventually(|| board.lab.sh("cat /etc/motd"), |text| text == "new");
    board.power_cycle();
    assert_has(&board.lab.sh("trimtab-agent --version"), "0.1.0");
    assert_has(board.wait_for(|report| report.axis("source") == "invalid").reason("source"), "os");

    board.lab.role("dir.\"/srv\" = {}");
    let commit = board.publish();
    board.lab.sh("systemctl restart trimtab-agent");
    board.wait_for(|report| report.is_well() && report.axis("commit") == commit);
    assert_eq!((&*board.lab.sh("cat /etc/motd"), &*board.boots()), ("motd of 1", "ABA"));
}
