//! The agent guards its own means, and `check` warns of what would shut the door.

use serde_json::Value;
use trimtab_tests::{Device, Lab, Report, assert_has, eventually};

const KEY: &str = "add `ends_agent = true`";
const APP: &str = "version = \"1\", url = \"https://example.com/a.tar\", sha256 = \"0000000000000000000000000000000000000000000000000000000000000000\"";

/// What `check` says of a valid fleet, but for its verdict.
fn warnings(lab: &Lab) -> String {
    let ran = lab.try_sh("trimtab -C fleet check");
    assert_eq!(ran.code, 0, "{ran:#?}");
    ran.err
}

fn warnings_of(report: &Report) -> String {
    report.json["warnings"].to_string()
}

/// A device whose agent.toml, token and `state_dir` are inside its `root`, where the package has them.
fn device_within_reach(lab: &Lab) -> Device<'_> {
    let device = lab.device("d");
    lab.sh("cd d/root; mkdir -p etc/trimtab var/lib usr/bin; mv ../state var/lib/trimtab; echo old >etc/trimtab/token");
    let here = &lab.inside;
    lab.write(
        "d/root/etc/trimtab/agent.toml",
        &format!(
            "repo = \"{here}/origin.git\"\nfleet = \"{}\"\ndevice = \"d\"\nroot = \"{here}/d/root\"\n\
             state_dir = \"{here}/d/root/var/lib/trimtab\"\ntoken_file = \"{here}/d/root/etc/trimtab/token\"\n",
            lab.fleet_id
        ),
    );
    lab.sh("ln -sf root/etc/trimtab/agent.toml d/agent.toml");
    device
}

fn agent_toml(text: &str) -> String {
    format!("file.\"/etc/trimtab/agent.toml\".content = '''\n{text}'''")
}

#[test]
fn check_warns_of_each_way_to_take_away_the_agents_means_unless_that_is_meant() {
    let lab = Lab::local();
    lab.device("d");
    let fleet = &lab.fleet_id;
    let settings = |rest: &str| format!(r#"content = "repo = 'https://h/r'\nfleet = '{fleet}'\n{rest}""#);
    let (toml, unit) =
        ("file.\"/etc/trimtab/agent.toml\"", "file.\"/etc/systemd/system/trimtab-agent.service\"");
    let drop_in = "file.\"/etc/systemd/system/trimtab-agent.service.d/x.conf\"";
    let absent = "state = \"absent\"";
    for (name, keys, harm) in [
        ("file.\"/usr/bin/trimtab-agent\"", absent, "would remove the agent's program"),
        ("file.\"/bin/trimtab-agent\"", "content = \"x\"", "would overwrite the agent's program"),
        ("file.\"/usr/bin/trimtab-agent\"", "content = \"\", initial = true, mode = \"0644\"", "cannot run"),
        ("link.\"/usr/bin/trimtab-agent\"", "target = \"true\"", "would replace the agent's program"),
        ("file.\"/usr/local/bin/trimtab-agent\"", "content = \"x\"", "in place of the agent's program"),
        ("link.\"/lib\"", absent, "the link /lib"),
        ("dir.\"/etc/trimtab/agent.toml\"", "mode = \"0755\"", "would replace agent.toml"),
        ("file.\"/etc/trimtab/agent.toml.last-good\"", absent, "the last agent.toml that worked"),
        ("link.\"/etc/trimtab\"", "target = \"/data\"", "would replace a directory that holds agent.toml"),
        ("dir.\"/var/lib\"", "mode = \"0600\"", "would shut a directory"),
        ("file.\"/etc/trimtab/token\"", "content = \"\\n\"", "would empty the `token_file`"),
        ("file.\"/etc/trimtab/ssh-key\"", "content = \"k\", mode = \"0644\"", "ssh refuses"),
        ("file.\"/var/lib/trimtab/identity.json\"", absent, "is inside the agent's `state_dir`"),
        ("dir.\"/var/lib/trimtab\"", absent, "would remove the agent's `state_dir`"),
        ("app.a", &format!("{APP}, dir = \"/var/lib\""), "would share its `dir`"),
        ("package.trimtab-agent", absent, "would remove the agent's package"),
        ("service.trimtab-agent", "state = \"stopped\"", "would stop the agent"),
        ("service.\"trimtab-agent.service\"", "state = \"masked\"", "would mask"),
        ("service.trimtab-agent", "enabled = false", "from starting at boot"),
        ("service.trimtab-agent", "command = [\"trimtab-agent\", \"once\"]", "another `command`"),
        (
            "service.trimtab-agent",
            "command = [\"trimtab-agent\", \"run\", \"--config=/x\"]",
            "another `command`",
        ),
        ("service.other", r#"dropin = "[Unit]\nConflicts=a.service trimtab-agent.service""#, "`Conflicts`"),
        (
            "file.\"/lib/systemd/system/a.target\"",
            "content = \"Conflicts=trimtab-agent.service\"",
            "`Conflicts`",
        ),
        ("service.trimtab-agent", "user = \"nobody\"", "sets `User`"),
        ("service.trimtab-agent", r#"dropin = "[Service]\nRestart=no""#, "without `Restart=always`"),
        ("service.trimtab-agent", r#"dropin = "[Service]\nMemoryMax=1M""#, "sets `MemoryMax`"),
        ("service.trimtab-agent", r#"dropin = "[Service]\nEnvironmentFile=/x""#, "sets `EnvironmentFile`"),
        ("service.trimtab-agent", r#"dropin = "[Service]\nTasksMax=1""#, "sets `TasksMax`"),
        ("service.trimtab-agent", r#"dropin = "[Service]\nReadOnlyPaths=/""#, "sets `ReadOnlyPaths`"),
        (drop_in, r#"content = "[Service]\nExecStart=""#, "without an `ExecStart`"),
        (drop_in, r#"content = "[Service]\nExecStart=trimtab-agent run""#, "without an `ExecStart`"),
        (drop_in, r#"content = "[Unit]\nConditionPathExists=/x""#, "sets `ConditionPathExists`"),
        ("file.\"/lib/systemd/system/service.d/x.conf\"", r#"content = "[Service]\nRestart=no""#, "`Restart"),
        (
            "file.\"/run/systemd/system/trimtab-.service.d/x.conf\"",
            r#"content = "[Service]\nType=forking""#,
            "`Type`",
        ),
        (unit, r#"content = "[Service]\nExecStrat=trimtab-agent run""#, "without an `ExecStart`"),
        (
            unit,
            r#"content = "[Service]\nExecStart=trimtab-agent run\nRestart=always""#,
            "without a `WantedBy`",
        ),
        (unit, r##"edit = "line", content = "#", replaces = ["Restart"]"##, "without `Restart=always`"),
        (
            "link.\"/etc/systemd/system/trimtab-agent.service\"",
            "target = \"/dev/null\"",
            "would mask or shadow",
        ),
        ("file.\"/lib/systemd/system/trimtab-agent.service\"", absent, "would remove the agent's unit file"),
        ("link.\"/etc/systemd/system/multi-user.target.wants/trimtab-agent.service\"", absent, "at boot"),
        (toml, &settings("fetch_timout = '2h'"), "agent.toml:3: unknown key `fetch_timout`"),
        (toml, &settings("state_dir = '/data'"), "would change `state_dir`"),
        (toml, &settings("device = 'e'"), "would change `device`"),
        (toml, &settings("min_policy = 2"), "would change `min_policy`"),
        (toml, &settings("").replace(fleet, &"0".repeat(64)), "would change `fleet`"),
        (toml, "edit = \"line\", content = \"fetch_timeout = 'long'\"", "is not a duration"),
        (toml, "edit = \"block\", content = \"root = '/mnt'\"", "would change `root`"),
    ] {
        lab.role(&format!("{name} = {{ {keys} }}"));
        let said = warnings(&lab);
        for part in ["warning: roles/main/role.toml:2: the agent will hold", harm, KEY] {
            assert_has(&said, part);
        }
        lab.role(&format!("{name} = {{ {keys}, ends_agent = true }}"));
        assert_eq!(warnings(&lab), "", "{name}");
    }
}

#[test]
fn check_lets_harmless_wishes_about_the_agent_pass() {
    let lab = Lab::local();
    lab.device("d");
    lab.sh("echo 2h | trimtab -C fleet secret set patience");
    let settings = format!("repo = 'https://h/r'\nfleet = '{}'\nmin_policy = 1\n", lab.fleet_id);
    let unit = include_str!("../../cross/trimtab-agent.service");
    for role in [
        agent_toml(&format!("{settings}device = '{{{{ device.id }}}}'\n")),
        agent_toml(&format!("{settings}device_from = 'serial'\nstate_dir = '/var/lib/trimtab/'\n")),
        agent_toml(&format!("{settings}fetch_timeout = \"{{{{ secrets.patience }}}}\"\n")),
        format!("file.\"/etc/systemd/system/trimtab-agent.service\".content = \"\"\"{unit}\"\"\""),
        r#"service.trimtab-agent.command = ["/bin/trimtab-agent", "run"]"#.into(),
        r#"file."/etc/trimtab/agent.toml" = { edit = "line", content = "hints = false" }
        file."/etc/trimtab/token".content = "new"
        file."/etc/trimtab/ca.pem".content = "new"
        file."/etc/trimtab/join-token".state = "absent"
        file."/etc/systemd/system/trimtab-agent.service".state = "absent"
        file."/etc/systemd/system/trimtab-agent.service.d/x.conf".content = "[Service]\nExecStart=\nExecStart=/usr/bin/trimtab-agent \\\n run"
        file."/var/lib/trimtab-other/x".content = "x"
        dir."/etc/trimtab".mode = "0700"
        dir."/var/lib/trimtab".mode = "0700"
        package.trimtab-agent.version = "0.2.0"
        service.trimtab-server.state = "stopped"
        [service.trimtab-agent]
        restart_on = ["file:/etc/trimtab/agent.toml"]
        env.TRIMTAB_LOG = "debug"
        dropin = "[Service]\nMemoryMax=64M\n# Restart=no""#
            .into(),
    ] {
        lab.role(&role);
        assert_eq!(warnings(&lab), "", "{role}");
    }
}

#[test]
fn plan_shows_what_will_be_held_and_the_key_that_lifts_it_needs_a_newer_agent() {
    let lab = Lab::local();
    lab.device("d");
    lab.role("file.\"/etc/trimtab/token\".content = \"x\"");
    lab.push();
    let plan = |flag: &str| lab.try_sh(&format!("trimtab -C fleet plan {flag}")).out;
    lab.role("service.trimtab-agent.state = \"stopped\"");
    for flag in ["", "--markdown", "--json"] {
        assert_has(&plan(flag), "roles/main/role.toml:2: the agent will hold service:trimtab-agent");
    }
    assert_has(&plan(""), "release file:/etc/trimtab/token");
    lab.push();

    lab.role("[service.trimtab-agent]\nstate = \"stopped\"\nends_agent = true");
    let need = "needs agent 0.2.0 or newer, for the key `ends_agent` at roles/main/role.toml:4";
    assert_has(&lab.sh("trimtab -C fleet check"), need);
    assert_has(&plan(""), need);
    assert_has(&plan(""), "+ends_agent = true");
    assert_eq!(serde_json::from_str::<Value>(&plan("--json")).unwrap()["warnings"], Value::Array(Vec::new()));
}

#[test]
fn the_agent_holds_what_would_take_away_its_real_paths_and_does_the_rest() {
    let lab = Lab::local();
    let mut device = device_within_reach(&lab);
    lab.sh("cd d/root; cp $(command -v trimtab-agent) usr/bin/agent; ln -s usr/bin bin; ln -s var/lib/trimtab data; ln -s etc/trimtab settings");
    device.agent = "d/root/bin/agent".into();
    let means = || lab.fingerprint("d/root/usr/bin d/root/etc d/root/var/lib/trimtab/identity.json");
    let (before, good) = (means(), lab.read("d/agent.toml"));
    let edit = |path: &str, keys: &str| format!("file.\"{path}/agent.toml\" = {{ edit = \"line\", {keys} }}");
    for (number, (resource, harm)) in [
        ("file.\"/bin/agent\".state = \"absent\"", "would remove the agent's program"),
        ("file.\"/settings/token\".state = \"absent\"", "would remove the `token_file`"),
        ("link.\"/etc/trimtab/token\".target = \"/x\"", "would replace the `token_file`"),
        ("file.\"/data/identity.json\".content = \"x\"", "is inside the agent's `state_dir`"),
        ("dir.\"/data\".mode = \"0500\"", "would shut the agent out"),
        (&format!("app.a = {{ {APP}, dir = \"/data/a\" }}"), "would share its `dir`"),
        (&agent_toml(&format!("{good}fetch_timout = \"2h\"\n")), "unknown key `fetch_timout`"),
        (&agent_toml(&good.replace("var/lib/trimtab", "elsewhere")), "would change `state_dir`"),
        (&agent_toml(&format!("{good}min_policy = 2\n")), "would change `min_policy`"),
        (&edit("/etc/trimtab", "content = \"device = 'd'\""), "would make agent.toml invalid"),
        (&edit("/settings", "content = \"#\", replaces = [\"state_dir\"]"), "would change `state_dir`"),
    ]
    .into_iter()
    .enumerate()
    {
        lab.role(&format!("{resource}\nfile.\"/greeting\".content = \"{number}\""));
        lab.push();
        let report = device.once();
        assert_eq!(
            (report.axis("sync"), device.read("greeting")),
            ("drifted", number.to_string()),
            "{report:#?}"
        );
        assert_has(report.reason("sync"), harm);
        assert_has(report.reason("sync"), KEY);
        assert_eq!(means(), before, "{resource}");
    }

    lab.role(&format!(
        "{}\nfile.\"/settings/token\".content = \"new\"\ndir.\"/etc/trimtab\".mode = \"0700\"",
        edit("/etc/trimtab", "content = \"min_policy = 1\"")
    ));
    lab.push();
    device.converge();
    assert_eq!(
        (lab.read("d/agent.toml"), device.read("etc/trimtab/token")),
        (good + "min_policy = 1\n", "new".into())
    );

    // The key alone is a change, which the device takes up.
    let publish = |key: &str| {
        lab.role(&format!("link.\"/bin\" = {{ state = \"absent\"{key} }}"));
        lab.push();
        device.once();
        device.has("bin")
    };
    assert_eq!((publish(""), publish(", ends_agent = true")), (true, false));
    assert_eq!(device.read("etc/trimtab/token"), "new");
}

#[test]
fn the_reason_for_holding_an_agent_toml_shows_no_secret() {
    let lab = Lab::local();
    let device = device_within_reach(&lab);
    lab.sh("echo hush-hush | trimtab -C fleet secret set word");
    lab.role(&agent_toml(&(lab.read("d/agent.toml") + "fetch_timeout = \"{{ secrets.word }}\"\n")));
    lab.push();
    let report = device.once();
    assert_has(report.reason("sync"), "is not a duration");
    assert!(!format!("{report:?}").contains("hush-hush"), "{report:#?}");
}

#[test]
fn a_rollback_gives_back_the_agent_toml_and_the_token_that_the_commit_took_over() {
    let lab = Lab::local();
    let device = device_within_reach(&lab);
    let good = lab.read("d/agent.toml");
    lab.greet("hello");
    device.converge();
    lab.role(&format!(
        "{}\nfile.\"/etc/trimtab/token\".content = \"typo\"\nservice.broken.command = [\"false\"]",
        agent_toml(&good.replace("origin.git", "typo.git"))
    ));
    lab.push();
    let report = device.once();
    assert_eq!(report.axis("sync"), "rolled-back", "{report:#?}");
    assert!(report.actions().contains(&"write file:/etc/trimtab/token".into()), "{report:#?}");
    assert_eq!((lab.read("d/agent.toml"), device.read("etc/trimtab/token")), (good, "old\n".into()));
}

#[test]
fn an_agent_toml_that_is_pruned_before_it_has_worked_gives_way_to_the_last_that_has() {
    let lab = Lab::local();
    let device = lab.device("d");
    // Its copy lies beside the file that `--config` names, so both must be within reach.
    device.set("root", &format!("{}/d", lab.inside));
    let good = lab.read("d/agent.toml");
    let _agent = device.run();
    let whole = format!("content = {:?}", good.replace("origin.git", "typo.git"));
    for keys in [&whole, "edit = \"line\", content = \"repo = '/typo.git'\", replaces = [\"repo\"]"] {
        lab.role(&format!("file.\"/agent.toml\" = {{ {keys} }}"));
        device.wait_until_well_at(&lab.push());
        assert_has(&lab.read("d/agent.toml"), "typo.git");
        device.wait_until_well_at(&lab.greet("reverted"));
        assert_eq!(lab.read("d/agent.toml"), good);
    }
}

#[test]
fn run_goes_on_with_the_last_agent_toml_that_worked_and_says_why() {
    let lab = Lab::local();
    let device = lab.device("d");
    let good = lab.read("d/agent.toml");
    lab.greet("hello");
    device.converge();
    let copy = lab.fingerprint("d/agent.toml.last-good");
    assert_eq!(
        (lab.read("d/agent.toml.last-good"), lab.mode("d/agent.toml.last-good")),
        (good.clone(), 0o600)
    );
    // A file under which the repo does not answer has not worked.
    device.set("repo", "../nowhere.git");
    assert_eq!(device.once().axis("source"), "unreachable");

    for (damage, why) in [
        ("echo 'fetch_timout = \"2h\"' >>d/agent.toml", "unknown key `fetch_timout`"),
        ("rm d/agent.toml", "No such file"),
        ("rm d/agent.toml; mkdir d/agent.toml", "Is a directory"),
    ] {
        lab.sh(damage);
        for command in ["once", "plan", "status"] {
            assert_has(&lab.refused(&device.command(command)), why);
        }
        let _agent = device.run();
        let said = warnings_of(&device.wait_until_well_at(&lab.greet(why)));
        assert_has(&said, why);
        assert_has(&said, "runs on the last agent.toml that worked");
        assert_eq!(device.ask("pause").json["pauses"].as_array().unwrap().len(), 1);
        device.wait_for(|report| warnings_of(report).contains("is paused"));
        assert_eq!((device.ask("resume").code, device.ask("history").code), (0, 0));
        assert_has(&lab.refused(&device.command("once")), why);

        lab.sh("rm -rf d/agent.toml");
        lab.write("d/agent.toml", &format!("{good}# mended\n"));
        device.wait_for(|report| warnings_of(report).contains("is valid again"));
    }
    assert_eq!(lab.fingerprint("d/agent.toml.last-good"), copy);
    assert_has(&lab.refused("trimtab-agent run --config d/agnet.toml"), "cannot read d/agnet.toml");

    let _agent = device.run();
    eventually(|| lab.read("d/agent.toml.last-good"), |copy| copy.ends_with("# mended\n"));
    assert_eq!(device.ask("status").json["warnings"], Value::Null);
    device.set("brnach", "main");
    device.wait_for(|report| warnings_of(report).contains("cannot start again on that file"));
}

#[test]
fn check_and_plan_warn_of_settings_that_would_shut_the_door_in_any_layer() {
    let lab = Lab::local();
    lab.unset("trim_blocks");
    let device = lab.device("d");
    lab.greet("hello");
    for (setting, harm) in [
        ("poll = \"30d\"", "with poll = \"30d\", the next commit"),
        ("poll = \"1ms\"", "with poll = \"1ms\", devices would flood the Git host"),
        ("confirm = \"10d\"", "with confirm = \"10d\", a commit that cuts the link"),
        ("confirm = \"1s\"", "good commits would be rolled back"),
        ("heartbeat = \"1ms\"", "with heartbeat = \"1ms\", devices would flood the server"),
        ("heartbeat = \"7d\"", "would count as online"),
        ("interval = \"1ms\"", "keep a processor busy"),
        ("interval = \"7d\"", "would go unseen"),
        ("settle = \"1ms\"", "no time to start"),
        ("settle = \"2d\"", "stays on trial"),
        ("lock = \"365d\"", "any local user"),
        ("budget.per = \"30d\"", "with budget.per = \"30d\""),
        ("budget.per = \"1ms\"", "never run out"),
        ("window.at = \"23:59-00:01\"", "may never take up a commit"),
    ] {
        lab.write("fleet/groups/g.toml", &format!("match = {{}}\nagent.{setting}"));
        let said = warnings(&lab);
        assert_has(&said, "warning: groups/g.toml:2: ");
        assert_has(&said, harm);
        assert_has(&lab.try_sh("trimtab -C fleet plan").out, harm);
    }
    lab.write(
        "fleet/groups/g.toml",
        "match = {}\nagent = { poll = \"1d\", confirm = \"10s\", window = { at = \"02:00-02:01\", for = [\"reboot\"] } }",
    );
    assert_eq!(warnings(&lab), "");

    lab.setting("poll", "\"30d\"");
    device.declare("agent.confirm = \"10d\"");
    let said = warnings(&lab);
    assert_has(&said, "warning: fleet.toml:");
    assert_has(&said, "warning: devices/d.toml:3: with confirm");
    // A plan is about what changes.
    lab.push();
    assert_eq!(lab.sh("trimtab -C fleet plan"), "No device changes.");
}
