use trimtab_tests::{Lab, assert_has};

#[test]
fn each_mistake_gets_its_file_line_cause_and_fix_and_changes_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.greet("hello");
    device.converge();
    lab.write("fleet/roles/main/t.j2", "fine\n{{ vars.prot }}\n");
    for (mistake, message) in [
        ("[file.\"/x\"\ncontent = \"\"", "role.toml:4: this is not valid TOML"),
        ("[file.\"/x\"]\ncontnet = \"\"", "role.toml:5: unknown key `contnet`: did you mean `content`?"),
        ("[flie.\"/x\"]", "role.toml:4: unknown key `flie`: did you mean `file`?"),
        (
            "[file.\"/x\"]\ncontent = \"\"\nmode = 755",
            "role.toml:6: mode must be a string: write mode = \"0755\"",
        ),
        (
            "[file.\"/x\"]\ncontent = \"\"\nmode = 0o644",
            "role.toml:6: mode must be a string: write mode = \"0644\"",
        ),
        ("[file.\"/x\"]\ncontent = \"\"\nmode = 0755", "write mode = \"0755\""),
        (
            "[file.\"/x\"]\ntemplate = \"t.j2\"",
            "roles/main/t.j2:2: `vars.prot` is undefined: did you mean `vars.port`?",
        ),
        (
            "[file.\"/x\"]\ncontent = \"{{ port }}\"",
            "role.toml:5: `port` is undefined: did you mean `vars.port`?",
        ),
        (
            "[dir.\"/a\"]\nafter = [\"dir:/b\"]\n[dir.\"/b\"]\nafter = [\"dir:/a\"]",
            "role.toml:5: dependency cycle, dir:/a needs dir:/b needs dir:/a: remove one",
        ),
        (
            "[file.\"/x\"]\nsource = \"../../../key\"",
            "role.toml:5: `../../../key` leaves the role's folder: put it in roles/main/",
        ),
        (
            "[file.\"/x\"]\ncontent = \"{% include '/etc/passwd' %}\"",
            "role.toml:5: `include '/etc/passwd'` finds no file",
        ),
        (
            "[file.\"/etc/../../x\"]\ncontent = \"\"",
            "role.toml:4: `/etc/../../x` has `..`, which could leave the device's `root`: write",
        ),
        ("[link.\"/x\"]\ntarget = \"../y\"", "role.toml:5: target `../y` leaves the device's `root`"),
    ] {
        lab.role(&format!("vars.port = 80\nfile.\"/greeting\".content = \"changed\"\n{mistake}"));
        assert_has(&lab.refused("trimtab -C fleet check"), message);
        lab.push();
        device.assert_keeps("hello", "invalid", message);
        assert_eq!(lab.sh("ls d/root"), "greeting");
    }
    lab.greet("mended");
    device.converge_by(&["write file:/greeting"]);
}

#[test]
fn a_wrong_agent_toml_is_explained_in_one_json_object() {
    let lab = Lab::local();
    let device = lab.device("d");
    let good = lab.read("d/agent.toml");
    for (key, value, message) in [
        ("brnach", "main", "agent.toml:6: unknown key `brnach`: did you mean `branch`?"),
        ("fleet", "kiosks", "fleet must be 64 hexadecimal digits"),
        ("init", "systemd", "init cannot be \"systemd\" under a `root`"),
        ("repo", "ftp://me:hunter2@host/x", "repo is not a repository's address"),
    ] {
        lab.write("d/agent.toml", &good);
        device.set(key, value);
        let report = device.once();
        assert_eq!((report.code, report.axis("commit")), (1, "null"));
        assert_has(report.axis("error"), message);
        assert!(!format!("{report:?}").contains("hunter2"));
    }
}

#[test]
fn wrong_usage_exits_with_2() {
    let lab = Lab::local();
    for command in [
        "trimtab frobnicate",
        "trimtab init",
        "trimtab provision --server http://localhost",
        "trimtab-agent adopt x",
        "trimtab-agent",
        "trimtab-server serve --repo x --fleet nonsense --listen :0 --data d",
    ] {
        assert_eq!(lab.try_sh(command).code, 2, "{command}");
    }
}
