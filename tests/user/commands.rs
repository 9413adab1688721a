//! `run`, `runbook` and a fleet's own kinds.

use trimtab_tests::{Lab, assert_has, eventually, is_alive};

#[test]
fn run_on_runs_once_for_many_changes_and_is_not_lost_when_the_agent_dies() {
    let lab = Lab::local();
    let device = lab.device("d");
    let publish = |text: &str| {
        lab.role(&format!(
            r#"file."/in/{{{{ item }}}}" = {{ each = "range(3)", content = "{text}" }}
            dir."/in" = {{}}
            run.build = {{ command = ["sh", "-c", "echo $$ >pid; while [ -e closed ]; do sleep 0.05; done; echo $(cat in/*) >>built"], run_on = ["dir:/in"] }}"#
        ));
        lab.push();
    };
    publish("a");
    device.converge();
    device.assert_quiet();
    lab.sh("cd d/root; touch closed; rm pid");
    publish("b");
    let agent = device.run();
    let pid = eventually(|| device.read("pid"), |pid| pid.ends_with('\n'));
    drop(agent);
    eventually(|| is_alive(&pid), |alive| !alive);
    lab.sh("rm d/root/closed");
    device.converge_by(&["run run:build"]);
    assert_eq!(device.read("built"), "aaa\nbbb\n");
}

#[test]
fn a_command_gets_its_words_a_clean_environment_a_deadline_and_no_room_to_flood() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(r#"
        run.words = { command = ["touch", "a b;$(c)*"], unless = ["test", "-e", "a b;$(c)*"] }
        run.env = { command = ["cp", "/proc/self/environ", "env"], unless = ["test", "-e", "env"], env.OWN = "1" }
        run.hung = { command = ["sh", "-c", "sleep 600 & echo $! >pid; wait"], unless = ["false"], timeout = "1s" }
        run.flood = { command = ["sh", "-c", "head -c 30000000 /dev/zero; echo; echo the end; exit 5"], unless = ["no-such-program"] }
        run.futile = { command = ["true"], unless = ["false"] }"#);
    lab.push();
    let _agent = device.run();
    for cause in [
        "run run:words",
        "run run:env",
        "run:hung failed: sh did not finish in 1 s",
        "run:flood failed: sh exited with status 5, saying \"the end\"",
    ] {
        eventually(|| device.log(), |log| log.contains(cause));
    }
    let pid = eventually(|| device.read("pid"), |pid| pid.ends_with('\n'));
    eventually(|| is_alive(&pid), |alive| !alive);
    assert!(device.has("a b;$(c)*"));
    assert_eq!(
        lab.sh("echo $(tr '\\0' '\\n' <d/root/env | cut -d= -f1 | sort)"),
        "HOME LANG OWN PATH TRIMTAB_ROOT"
    );
    lab.role(r#"run.futile = { command = ["true"], unless = ["false"] }"#);
    lab.push();
    device.wait_for(|report| {
        report.reason("sync") == "run:futile: `run` ended well, but afterwards it has an `unless` that fails"
    });
}

const MIGRATION: &str = r#"
    service.db.command = ["sh", "-c", "echo start >>log; exec sleep 600"]
    [runbook.migrate]
    holds = ["service:db"]
    [[runbook.migrate.step]]
    name = "stop"
    command = ["sh", "-c", "echo stop >>log; touch stopped; kill $(sed -n 's/^pid //p' ../state/services/db.pid)"]
    done = ["test", "-e", "stopped"]
    [[runbook.migrate.step]]
    name = "convert"
    command = ["sh", "-c", "echo convert >>log; while [ -e closed ]; do sleep 0.05; done; test ! -e broken && touch converted"]
    done = ["test", "-e", "converted"]
"#;

fn migration(lab: &Lab, obstacle: &str) {
    lab.role(MIGRATION.split("[runbook").next().unwrap());
    let device = lab.device("d");
    lab.push();
    device.converge();
    lab.write(&format!("d/root/{obstacle}"), "");
    lab.role(MIGRATION);
    lab.push();
}

#[test]
fn a_runbook_holds_what_it_names_and_finds_its_place_after_a_crash() {
    let lab = Lab::local();
    migration(&lab, "closed");
    let device = lab.device("d");
    let agent = device.run();
    device.wait_for(|report| {
        report.drift().iter().any(|drift| drift.starts_with("service:db"))
            && device.read("log").contains("convert")
    });
    drop(agent);
    lab.sh("rm d/root/closed");
    assert_eq!(device.converge().actions().last().unwrap(), "start service:db");
    assert_has(&device.read("log"), "start\nstop\nconvert\n");
    assert_eq!(
        (device.read("log").matches("stop").count(), device.read("log").matches("start").count()),
        (1, 2)
    );
}

#[test]
fn a_failed_step_stops_the_runbook_until_a_fix_is_pushed() {
    let lab = Lab::local();
    migration(&lab, "broken");
    let device = lab.device("d");
    for _ in 0..2 {
        let report = device.once();
        assert_eq!(report.axis("sync"), "escalated");
        assert_has(report.reason("sync"), "runbook:migrate: step `convert` failed: sh exited with status 1");
    }
    assert_eq!(device.read("log"), "start\nstop\nconvert\n");
    lab.role(&MIGRATION.replace("test ! -e broken && ", ""));
    lab.push();
    device.converge_by(&["step runbook:migrate", "start service:db"]);
}

#[test]
fn a_custom_kind_gets_typed_parameters_and_is_removed_after_its_definition_has_gone() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("fleet/kinds/note/kind.toml", r#"
        observe = ["./look"]
        apply = ["sh", "-c", "cat >$TRIMTAB_ROOT/note"]
        remove = ["sh", "-c", "cat >$TRIMTAB_ROOT/removed"]
        params = { text = "string", size = "integer", tags = { type = "list", default = [] }, loud = { type = "boolean", default = false } }"#);
    lab.write("fleet/kinds/note/look", "#!/bin/sh\ncat $TRIMTAB_ROOT/babble 2>/dev/null\n[ -e $TRIMTAB_ROOT/note ] || gaps='{\"want\": \"a note\", \"have\": \"none\"}'\necho \"{\\\"gaps\\\": [$gaps], \\\"version\\\": \\\"7\\\"}\"\n");
    lab.role("custom.note.first = { text = \"{{ device.id }}\", size = \"{{ 1 + 2 }}\" }");
    assert_has(
        &lab.refused("trimtab -C fleet check"),
        "kinds/note/kind.toml:2: kinds/note/look is missing or not executable",
    );
    lab.sh("chmod +x fleet/kinds/note/look");
    lab.push();
    let report = device.converge_by(&["apply custom:note.first"]);
    assert_eq!(
        (report.drift(), &report.json["versions"]["custom:note.first"]),
        (vec!["custom:note.first: none -> a note".into()], &"7".into())
    );
    let request = |action: &str| serde_json::json!({"protocol": 1, "action": action, "kind": "note", "name": "first", "params": {"text": "d", "size": 3, "tags": [], "loud": false}});
    assert_eq!(device.read("note").parse::<serde_json::Value>().unwrap(), request("apply"));
    lab.write("d/root/babble", "hello");
    assert_has(device.once().reason("sync"), "could not observe it: ./look prints no answer");

    lab.sh("rm -r fleet/kinds");
    lab.greet("");
    device.converge_by_any_order(&["remove custom:note.first", "write file:/greeting"]);
    assert_eq!(
        (device.read("removed").parse::<serde_json::Value>().unwrap(), lab.sh("ls d/state/kinds")),
        (request("remove"), String::new())
    );
}

#[test]
fn what_would_change_the_machine_is_unsupported_under_a_root() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("package.t-none = {}\nuser.t-none = {}\ncontainer.c.image = \"none\"\ncompose.c.file = \"/none\"\nfile.\"/f\".content = \"\"\nreboot.r.on = [\"file:/f\"]");
    lab.push();
    let report = device.once();
    assert_eq!(
        (report.actions(), report.drift().iter().filter(|drift| drift.contains(": unsupported")).count()),
        (vec!["write file:/f".into()], 5)
    );
}

#[test]
fn check_names_the_line_and_the_fix_for_each_kind() {
    let lab = Lab::local();
    lab.device("d");
    lab.write(
        "fleet/kinds/k/kind.toml",
        "observe = [\"true\"]\napply = [\"true\"]\nparams.port = \"integer\"",
    );
    let app = "version = \"1\", sha256 = \"{{ '0' * 64 }}\"";
    for (role, fix) in [
        ("package.\"vim curl\" = {}".into(), "use one name"),
        ("package.vim.version = \"latest\"".into(), "write \"1.2-3\""),
        ("user.pi.password = \"raspberry\"".into(), "openssl passwd"),
        ("user.pi.ssh_keys = [\"ssh-ed25519 AAAA\"]".into(), "whole line of a .pub file"),
        (format!("app.a = {{ {app}, url.arm64 = \"http://h/f\" }}"), "each url needs its sha256"),
        (format!("app.a = {{ {app}, url.arch64 = \"http://h/f\" }}"), "did you mean `aarch64`?"),
        (format!("app.a = {{ {app}, url = \"ftp://h/f\" }}"), "https://HOST/PATH"),
        ("container.c = { image = \"--privileged\" }".into(), "HOST/NAME:TAG"),
        (
            "container.c = { image = \"i\", options = [\"--rm\"] }".into(),
            "leave the name, restarts and removal",
        ),
        ("run.r.command = [\"true\"]".into(), "give it `run_on` or `unless`"),
        ("reboot.r = {}".into(), "give it `on`"),
        ("runbook.r.step = [{ name = \"a\", command = [\"true\"] }]".into(), "needs the key `done`"),
        ("file.\"/f\" = { content = \"\", validate = [\"true\"] }".into(), "add \"%s\""),
        ("file.\"/f\" = { content = \"\", replaces = [\"a\"] }".into(), "needs edit = \"line\""),
        ("service.s = { command = [\"true\"], schedule = \"often\" }".into(), "write \"15m\""),
        ("service.s.dropin = \"Nice=5\"".into(), "such as [Service]"),
        ("custom.j.n = {}".into(), "did you mean `k`?"),
        ("custom.k.n.prot = 1".into(), "did you mean `port`?"),
        ("custom.k.n.port = \"x\"".into(), "must be a whole number"),
        ("custom.k.n = {}".into(), "needs `port`"),
    ] {
        lab.role(&role);
        let complaint = lab.refused("trimtab -C fleet check");
        ["roles/main/role.toml:2: ", fix].iter().for_each(|part| assert_has(&complaint, part));
    }
}
