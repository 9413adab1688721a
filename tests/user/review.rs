//! What an operator sees before a merge: `check`, `plan` and `render`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use trimtab_tests::{Lab, assert_has};

fn plan(lab: &Lab, flags: &str) -> String {
    let ran = lab.try_sh(&format!("trimtab -C fleet plan {flags}"));
    assert_eq!(ran.code, 3, "{ran:#?}");
    ran.out
}

#[test]
fn plan_groups_devices_that_get_the_same_change() {
    let lab = Lab::local();
    lab.unset("trim_blocks");
    lab.write("fleet/devices/all.csv", "id,vars.who\na,\nb,\nc,you\n");
    let role = |who: &str| {
        lab.role(&format!(
            r#"
            vars.who = "{who}"
            file."/f".content = "{{{{ vars.who }}}}\n"
            service.s.reload_on = ["file:/f"]"#
        ));
    };
    role("world");
    lab.push();
    assert_eq!(lab.sh("trimtab -C fleet plan"), "No device changes.");
    role("a cat");
    assert_eq!(
        plan(&lab, ""),
        "2 devices: a, b\n  change file:/f\n    -world\n    +a cat\n  reload service:s\n\nChanges on 2 devices: reloads on 2."
    );
    assert_has(&lab.sh("trimtab -C fleet plan --device c --json"), r#""groups":[]"#);
}

#[test]
fn plan_groups_across_ids_and_context_and_totals_what_disturbs() {
    let lab = Lab::local();
    let rows: String =
        (0..1200).map(|number| format!("pi-{number:04},{},room {number}\n", number % 3)).collect();
    lab.write("fleet/devices/all.csv", &format!("id,rack,vars.room\n{rows}"));
    let role = |word: &str, rest: &str| {
        lab.role(&format!(
            r#"
            file."/f".content = "{{{{ vars.room }}}}\n{word} {{{{ device.id }}}}\n"
            service.s.command = ["sleep", "{word}"]
            reboot.r = {{ on = ["file:/f"], when = "labels.rack == '0'" }}
            {rest}"#
        ));
    };
    role("one", "file.\"/old\".content = \"\"");
    lab.push();
    role("two", "");
    let text = plan(&lab, "");
    assert_has(&text, "800 devices: pi-0001, pi-0002, pi-0004");
    assert_has(&text, "     room 1\n    -one <device.id>\n    +two <device.id>\n");
    assert!(
        text.ends_with("Changes on 1200 devices: restarts on 1200, reboots on 400, prunes on 1200."),
        "{text}"
    );
    let answer: Value = serde_json::from_str(&plan(&lab, "--json")).unwrap();
    assert_eq!(answer["groups"].as_array().unwrap().len(), 2);
    assert_eq!(
        answer["totals"],
        json!({"devices": 1200, "restart": 1200, "reload": 0, "run": 0, "reboot": 400, "prune": 1200})
    );
    assert_has(&plan(&lab, "--device pi-0007"), "+two pi-0007");

    role("{{ vars.room }}", "");
    let comment = plan(&lab, "--markdown");
    assert!(comment.len() < 65_536 && comment.contains("There is no room here for"), "{}", comment.len());
}

#[test]
fn plan_names_the_restarts_and_prunes_that_an_agent_then_makes_also_across_pins_and_broken_commits() {
    let lab = Lab::local();
    let device = lab.device("d");
    let role = |content: &str, quiet: &str, rest: &str| {
        lab.role(&format!(
            r#"file."/c".content = "{content}"
            file."/seed" = {{ content = "{quiet}", initial = true }}
            dir."/folder".mode = "{quiet}"
            run.idle = {{ command = ["true", "{quiet}"], run_on = ["file:/seed"] }}
            run.r = {{ command = ["true"], run_on = ["file:/c"] }}
            service.a = {{ command = ["sleep", "900"], restart_on = ["file:/c"] }}
            service.b = {{ command = ["sleep", "900"], restart_on = ["service:a"] }}
            service.c = {{ command = ["sleep", "900"], restart_on = ["run:r"] }}
            service.calm = {{ command = ["sleep", "900"], restart_on = ["file:/seed", "dir:/folder", "run:idle"] }}
            {rest}"#
        ));
    };
    let assert_foresees = |count: usize| {
        let answer: Value = serde_json::from_str(&plan(&lab, "--json")).unwrap();
        let changes = answer["groups"][0]["changes"].as_array().unwrap().iter();
        let planned = changes.map(|change| {
            format!("{} {}", change["action"].as_str().unwrap(), change["resource"].as_str().unwrap())
        });
        let disturbing = |actions: Vec<String>| {
            actions
                .into_iter()
                .filter(|action| ["restart", "run ", "prune"].iter().any(|verb| action.starts_with(verb)))
                .collect::<BTreeSet<_>>()
        };
        let planned = disturbing(planned.collect());
        lab.push();
        let done = disturbing(
            device.converge().actions().iter().map(|action| action.replace("remove", "prune")).collect(),
        );
        assert_eq!((&planned, planned.len()), (&done, count));
    };
    role("one", "0755", "file.\"/old\".content = \"\"");
    let first = lab.push();
    device.converge();
    role("two", "0750", "");
    assert_foresees(5);
    device.declare(&format!("pin = \"{first}\""));
    assert_foresees(4);
    lab.sh("sed -i /^pin/d fleet/devices/d.toml");
    assert_foresees(5);
    for broken in ["{{ vars.nope }}", "\""] {
        role(broken, "0750", "");
        lab.push();
    }
    role("three", "0750", "");
    assert_foresees(4);

    role("three\\n", "0750", "");
    device.declare("agent.mode = \"report\"");
    ["\\ a final newline comes", "changes are only reported"]
        .iter()
        .for_each(|part| assert_has(&plan(&lab, "--markdown"), part));
}

#[test]
fn colour_and_progress_go_only_to_a_terminal_and_text_from_files_stays_text() {
    let lab = Lab::local();
    lab.write(
        "fleet/devices/all.csv",
        &(0..2000).fold("id\n".to_owned(), |rows, number| format!("{rows}d{number}\n")),
    );
    lab.greet("old");
    lab.role(r#"file."/greeting".content = "\u001b[2J\n```\n</details>@all""#);
    lab.write("terminal.py", "import pty, sys\npty.spawn(sys.argv[1:])\n");
    let on_terminal = |variables: &str| {
        lab.sh(&format!("TERM=xterm {variables} python3 terminal.py trimtab -C fleet plan"))
    };
    let coloured = on_terminal("");
    ["\x1b[31m-old", "Rendering"].iter().for_each(|part| assert_has(&coloured, part));
    assert!(!coloured.contains("\x1b[2J") && !on_terminal("NO_COLOR=1").contains("\x1b[31m"));
    let piped = lab.try_sh("TERM=xterm trimtab -C fleet plan");
    assert!(!piped.out.contains('\x1b') && piped.err.is_empty(), "{piped:#?}");
    assert_eq!(lab.try_sh("trimtab -C fleet render d1 | head -0").err, "");
    assert_has(
        &plan(&lab, "--markdown"),
        "````diff\n@@ change file:/greeting @@\n-old\n+\u{fffd}[2J\n+```\n+</details>@all\n````\n",
    );
}

#[test]
fn check_shows_every_mistake_in_one_run_with_its_line_and_no_follow_up_errors() {
    let lab = Lab::local();
    lab.write("fleet/devices/d.toml", "labels.kind = \"kiosk\"");
    lab.write("fleet/devices/e.toml", "lables = {}\nvras = {}");
    lab.role(
        r#"file."/a" = { contnet = "", mdoe = "0644" }
file."/b".content = "{{ vars.nothing }}"
file."/c" = { content = "", mode = 644 }
service.s.restart_on = ["file:/a", "file:/b", "file:/cc"]
probe.p.http = "ftp://me:hunter2@host/{{ vars.nope }}""#,
    );
    let expect = |places: &[&str]| {
        let errors = lab.refused("trimtab -C fleet check");
        let found: Vec<_> =
            errors.lines().filter_map(|line| line.strip_prefix("error: ")?.split(": ").next()).collect();
        assert_eq!(found, places, "{errors}");
        errors
    };
    let role = [2, 2, 3, 4, 5, 6].map(|line| format!("roles/main/role.toml:{line}"));
    let errors = expect(
        &[&["devices/e.toml:1", "devices/e.toml:2"], &role.each_ref().map(String::as_str)[..]].concat(),
    );
    assert_has(
        &errors,
        "write mode = \"0644\" (for d)\n     4 | file.\"/c\" = { content = \"\", mode = 644 }\n",
    );
    assert_has(&errors, "file:/cc is not declared");
    assert!(errors.ends_with("trimtab: 8 problems") && !errors.contains("hunter2"), "{errors}");

    lab.sh("rm fleet/devices/e.toml");
    lab.role("servce.x = {}\nfile.\"/c\" = { content = \"\", mode = 644 }\nfile.\"/d\" = { content = \"\", after = [\"service:x\"] }");
    expect(&["roles/main/role.toml:2", "roles/main/role.toml:3"]);
    lab.write("fleet/groups/g.toml", "match = {}\nprioity = 1\nagent.pol = \"1m\"");
    expect(&["groups/g.toml:2", "groups/g.toml:3", "roles/main/role.toml:2"]);

    lab.sh("rm fleet/groups/g.toml; echo 'epohc = 1' | cat - fleet/fleet.toml >new; mv new fleet/fleet.toml");
    lab.role("vars.a = one\nvars.b = 2\nvars.c = three");
    expect(&["fleet.toml:1", "roles/main/role.toml:2", "roles/main/role.toml:4"]);
    assert_has(&lab.refused("trimtab -C fleet plan"), "     4 | vars.c = three");
}

#[test]
fn check_warns_of_idle_roles_unused_vars_private_keys_and_a_tip_that_devices_would_refuse() {
    let lab = Lab::local();
    lab.write("fleet/devices/all.csv", "id,kind,vars.PORT,vars.prot\nd,kiosk,1,x\ne,Kiosk,2,y\n");
    lab.write("fleet/groups/kiosks.toml", "match.kind = \"kiosk\"");
    lab.role("vars = { port = 80, spare = 1, inner = 2 }\nfile.\"/f\".template = \"f.j2\"");
    lab.write("fleet/roles/main/f.j2", "{{ vars.port }}{% include 'g.j2' %}");
    lab.write("fleet/roles/main/g.j2", "{{ vars.inner }}");
    lab.write("fleet/roles/idle/role.toml", "match.kind = \"kisok\"");
    lab.write("fleet/README.md", "Keys start with -----BEGIN OPENSSH PRIVATE KEY----- or AGE-SECRET-KEY-1.");
    lab.sh(
        "mkdir fleet/notes; cp key fleet/notes/deploy; cp key fleet/ignored; echo ignored >fleet/.gitignore",
    );
    let good = lab.push();
    let warnings = || {
        let ran = lab.try_sh("trimtab -C fleet check");
        assert_eq!(ran.code, 0, "{ran:#?}");
        ran.err
            .lines()
            .filter_map(|line| Some(line.strip_prefix("warning: ")?.to_owned()))
            .collect::<Vec<_>>()
    };
    let expected = [
        "devices/all.csv:2: no role uses the var `prot`",
        "devices/all.csv:3: kind is \"Kiosk\", which does not match \"kiosk\"",
        "notes/deploy: this file holds a private key",
        "roles/idle/role.toml: this role matches no device: did you mean kind = ",
        "roles/main/role.toml:2: nothing in this role uses the var `spare`",
    ];
    let found = warnings();
    assert!(
        found.len() == 5 && found.iter().zip(expected).all(|(line, start)| line.starts_with(start)),
        "{found:#?}"
    );

    lab.sh("cd fleet; git fetch -q; git branch -qu origin/main; git commit -q --allow-empty --no-gpg-sign -m Unsigned");
    assert_has(&warnings()[0], "is unsigned");
    lab.sh(&format!("cd fleet; git reset -q --hard {good}; git commit -q --amend -m Rewritten"));
    assert_has(&warnings()[0], "HEAD: devices would refuse this tip: it does not descend");
    lab.sh("cd fleet; sed -i '1i epoch = 1' fleet.toml; git commit -qam Epoch");
    assert_eq!(warnings(), found);
}

#[test]
fn render_shows_where_each_value_comes_from_and_no_secret() {
    let lab = Lab::local();
    lab.device("d").declare("labels.site = \"oslo\"\nvars.port = 81");
    lab.write(
        "fleet/groups/oslo.toml",
        "match.site = \"oslo\"\nvars.net.ntp = \"no\"\nagent.mode = \"report\"",
    );
    lab.sh("cd fleet; echo hunter22 | trimtab secret set word 2>&1");
    lab.role(
        "vars = { port = 80, own = true }\nfile.\"/f\".content = \"{{ vars.port }} {{ secrets.word }}\"",
    );
    let text = lab.sh("trimtab -C fleet render d");
    for line in [
        "  agent.heartbeat = \"2m\"  # the default\n",
        "  agent.mode = \"report\"  # groups/oslo.toml:3\n",
        "  vars.net.ntp = \"no\"  # groups/oslo.toml:2\n  vars.port = 81  # devices/d.toml:4\n",
        "  vars.own = true  # roles/main/role.toml:2, for that role alone\n",
        "file:/f  # roles/main/role.toml:3\n",
        "  | 81 <secret:word>",
    ] {
        assert_has(&text, line);
    }
    let answer: Value = serde_json::from_str(&lab.sh("trimtab -C fleet render d --json")).unwrap();
    assert_eq!(answer["resources"][0]["content"], "81 <secret:word>");
    assert_has(&lab.refused("trimtab -C fleet render e"), "the nearest id is d");
}
