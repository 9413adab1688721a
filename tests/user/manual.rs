//! The manual's examples, and the files that are generated from the code.

use trimtab_tests::{Lab, assert_has, code_blocks, project};

/// The file that an example is of: the one that its first line names, or else the one that its tables belong in.
fn place(example: &str) -> &str {
    let named = example.strip_prefix("# ").and_then(|rest| rest.split([';', ':', '\n']).next());
    let is_of_fleet = example.starts_with("[agent") || example.starts_with("[[agent");
    named.filter(|name| name.ends_with(".toml")).unwrap_or(if is_of_fleet {
        "fleet.toml"
    } else {
        "roles/part/role.toml"
    })
}

/// The resources that an example refers to, and leaves to the reader.
fn backdrop(example: &str) -> String {
    let ids = example.split('"').filter_map(|text| text.split_once(':'));
    let missing = ids.filter(|(kind, name)| {
        !example.contains(&format!("[{kind}.{name}]")) && !example.contains(&format!("[{kind}.\"{name}\"]"))
    });
    let declared = missing.filter_map(|(kind, name)| {
        let keys = match kind {
            "file" => "content = \"\"",
            "run" => "command = [\"true\"]",
            "dir" | "service" | "reboot" => "",
            _ => return None,
        };
        Some(format!("[{kind}.\"{name}\"]\n{keys}\n"))
    });
    declared.collect()
}

/// Puts each TOML example of the manual into a fleet that is valid without it, and calls `judge` with its path.
fn with_each_example(judge: impl Fn(&Lab, &str)) {
    let lab = Lab::local();
    lab.device("d").declare("labels = { kind = \"kiosk\", site = \"berlin\" }\nvars.port = 80");
    lab.sh("cd fleet; for name in wifi wifi_next mirror_token deploy_key; do echo value | trimtab secret set $name 2>&1; done");
    let commit = lab.push();
    let identity = lab.sh("trimtab-agent identity --config d/agent.toml");
    let keys: Vec<_> = identity.split('"').collect();
    let pages =
        lab.sh(&format!("cd '{}'; ls README.md */README.md docs/*.md docs/*/*.md", project().display()));
    // These have files besides their roles, and tests in tests/root/ follow them.
    let is_followed = |page: &&str| {
        ["kiosk", "sensor", "compose", "from-ansible", "misbehaving"]
            .iter()
            .any(|name| *page == format!("docs/guides/{name}.md"))
    };
    let examples: Vec<_> =
        pages.lines().filter(|page| !is_followed(page)).flat_map(|page| code_blocks(page, "toml")).collect();
    assert!(examples.len() > 20);
    for example in examples {
        let (path, mut text) = (place(&example), example.clone());
        for (placeholder, value) in [
            ("ssh-ed25519 AAAA…", keys[1]),
            ("age1…", keys[3]),
            ("FLEET-ID", &lab.fleet_id),
            ("3f1c9a7", &commit),
        ] {
            text = text.replace(placeholder, value);
        }
        lab.sh("cd fleet; git clean -qfd; git checkout -q .");
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        match path.split('/').next().unwrap() {
            "fleet.toml" if !text.contains("format =") => text = format!("format = 1\nname = \"x\"\n{text}"),
            "kinds" => drop(lab.sh(&format!("install -D /dev/null fleet/{folder}/intake"))),
            "roles" => {
                lab.write("fleet/roles/backdrop/role.toml", &format!("match = {{}}\n{}", backdrop(&text)));
                ["app.conf.j2", "site.conf.j2", "sudoers", "html/index.html", "app/main.py"]
                    .iter()
                    .for_each(|name| lab.write(&format!("fleet/{folder}/{name}"), ""));
                lab.write(&format!("fleet/{folder}/supplier.asc"), "-----BEGIN PGP PUBLIC KEY BLOCK-----");
                text = if text.contains("\nmatch =") { text } else { format!("match = {{}}\n{text}") };
            }
            "" => text += "root = \"root\"\nstate_dir = \"state\"\n",
            _ => {}
        }
        let path = if path == "/etc/trimtab/agent.toml" {
            "card/agent.toml".into()
        } else {
            format!("fleet/{path}")
        };
        lab.write("card/root/sys/firmware/devicetree/base/serial-number", "a1");
        lab.write(&path, &text);
        judge(&lab, &path);
    }
}

#[test]
fn every_toml_example_of_the_manual_is_valid() {
    with_each_example(|lab, path| {
        let command = if path.starts_with("card/") {
            "trimtab-agent identity --config card/agent.toml"
        } else {
            "trimtab -C fleet check"
        };
        lab.sh(command);
    });
}

#[test]
fn the_generated_files_are_not_stale() {
    let lab = Lab::local();
    let ran = lab.try_sh(&format!(
        "trimtab generate share >/dev/null; diff -rq share '{}/share'",
        project().display()
    ));
    assert_eq!(
        ran.code, 0,
        "{}{}\nrun: rm -r share; cargo run --bin trimtab -- generate share",
        ran.out, ran.err
    );
    let completed = lab.sh("set +u; . share/completions/trimtab.bash; COMP_WORDS=(trimtab plan --mar) COMP_CWORD=2; _trimtab trimtab --mar plan; echo $COMPREPLY");
    assert_eq!(completed, "--markdown");
}

#[test]
#[ignore = "needs Debian's python3-jsonschema"]
fn the_schemas_take_every_example_and_refuse_mistakes() {
    let validate = |path: &str| {
        format!(
            "/usr/bin/python3 '{0}/tests/tools/validate.py' '{0}/share/schemas' {path}",
            project().display()
        )
    };
    with_each_example(|lab, path| drop(lab.sh(&validate(path))));
    let lab = Lab::local();
    lab.sh(&validate(&format!("$(find '{}/fleet-repo-example' -name '*.toml')", project().display())));
    lab.role("service.s = { state = \"{{ vars.state }}\", enabled = \"{{ vars.on }}\" }");
    lab.sh(&validate("fleet/roles/main/role.toml"));
    for (mistake, part) in [
        ("file.x.contnet = \"\"", "contnet"),
        ("file.x.mode = 644", "644"),
        ("service.s.state = \"up\"", "'up'"),
    ] {
        lab.role(mistake);
        assert_has(&lab.refused(&validate("fleet/roles/main/role.toml")), part);
    }
}
