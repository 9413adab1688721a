//! `trimtab logs`, and the lines that come with a failure.

use trimtab_tests::{Lab, assert_has, eventually};

use super::online;

#[test]
fn a_healthy_service_a_listed_file_and_the_agent_are_read_without_their_secrets() {
    let lab = Lab::local();
    lab.setting("logs", "\"on-request\"");
    lab.device("d");
    lab.sh("echo hush-hush | trimtab -C fleet secret set word; mkdir d/root/var; seq 300 >d/root/var/app.log; mkfifo d/root/var/pipe");
    let (_device, server, _agent) = online(
        &lab,
        r#"service.app = { command = ["sh", "-c", "echo the word is $WORD; printf '\\033[2J\\n'; exec sleep 600"], env.WORD = "{{ secrets.word }}" }
        log.app.file = "/var/app.log"
        log.pipe.file = "/var/pipe"
        log.none.file = "/var/none""#,
    );
    assert_eq!(server.cli("logs d service:app"), "the word is <secret>\n\u{fffd}[2J");
    assert_has(&server.cli("logs d agent"), "start service:app");
    assert_eq!(server.cli("logs d log:app -n 2"), "299\n300");
    assert_eq!(server.cli("logs d log:app").lines().count(), 100);
    assert_has(&server.try_cli("logs d log:app --since 1h").err, "cannot tell the age");
    assert_eq!(server.json("/api/v1/devices/d/logs?source=log:app&lines=1")["lines"][0], "300");
    for (source, why) in [
        ("service:ap", "did you mean `service:app`?"),
        ("/etc/passwd", "lists no log `/etc/passwd`"),
        ("log:pipe", "no regular file"),
        ("log:none", "there is no file"),
    ] {
        assert_has(&server.refused(&format!("logs d {source}")), why);
    }

    // A secret that is written in two parts, and a file that is rotated.
    let _follower = server.spawn_cli("logs d log:app --follow -n 1", "followed");
    eventually(|| lab.read("followed"), |lines| lines == "300\n");
    lab.sh("cd d/root/var; printf 'half hush-' >>app.log; sleep 0.5; echo hush >>app.log; mv app.log old; echo new >app.log");
    eventually(|| lab.read("followed"), |lines| lines == "300\nhalf <secret>\nnew\n");
    lab.unset("logs");
    server.wait_until_well_at("d", &lab.push());
    eventually(|| lab.read("followed"), |lines| lines.contains("no longer lists it"));
    assert_has(&server.refused("logs d service:app"), "set `logs = \"on-request\"`");
}

#[test]
fn endless_output_is_cut_and_counts_as_data_and_an_offline_device_is_named() {
    let lab = Lab::local();
    lab.setting("logs", "\"on-request\"");
    lab.setting("heartbeat", "\"1s\"");
    let (_device, server, agent) = online(&lab, "log.big.file = \"/big\"");
    lab.sh("head -c 100000 /dev/zero | tr '\\0' x >d/root/big; echo >>d/root/big");
    let _follower = server.spawn_cli("logs d log:big --follow", "followed");
    eventually(|| lab.read("followed"), |lines| lines == &format!("{}…\n", "x".repeat(2000)));
    lab.sh("seq -f %0999g 5000 >>d/root/big");
    let followed =
        eventually(|| lab.read("followed").len(), |_| lab.read("followed").contains("may bring 1 MiB"));
    assert!(followed < 1_050_000, "{followed}");
    server.wait_for("d", |seen| {
        seen.json["usage"].as_array().unwrap().iter().filter_map(|day| day["bytes"].as_u64()).sum::<u64>()
            > 1_000_000
    });
    drop(agent);
    server.wait_for("d", |seen| seen.axis("link") != "online");
    assert_has(&server.refused("logs d log:big"), "try again once it is online");
}

#[test]
fn a_failing_services_lines_are_current_and_dated_and_outlast_the_incident() {
    let lab = Lab::local();
    lab.setting("settle", "\"500ms\"");
    let (_device, server, _agent) = online(
        &lab,
        r#"service.app.command = ["sh", "-c", "touch said; exec tail -f said"]
        probe.app = { command = ["test", "!", "-e", "sick"], after = ["service:app"] }"#,
    );
    let shows =
        |line: &str| server.wait_for("d", |seen| seen.json["logs"]["service:app"].to_string().contains(line));
    lab.sh("echo first cause >>d/root/said");
    eventually(|| lab.read("d/state/services/app.log"), |log| log.contains("first cause"));
    lab.write("d/root/sick", "");
    let first = shows("first cause").json["logs_time"]["service:app"].as_i64().unwrap();
    lab.sh("echo second cause >>d/root/said");
    assert!(shows("second cause").json["logs_time"]["service:app"].as_i64().unwrap() > first);
    lab.sh("rm d/root/sick");
    let well = server.wait_for("d", |seen| seen.is_well() && seen.json["logs"]["service:app"].is_null());
    let kept: Vec<_> =
        well.json["events"].as_array().unwrap().iter().filter(|event| event["type"] == "log").collect();
    assert_eq!((kept.len(), kept[0]["lines"][0].as_str()), (1, Some("first cause")));
}
