use trimtab_tests::{Lab, Server, assert_has};

const VALUE: &str = "correct-horse-battery";
const USES_IT: &str = "file.\"/wifi\".content = \"psk={{ secrets.wifi }}\"\nfile.\"/open\".content = \"x\"";

fn set(lab: &Lab, arguments: &str, value: &str) {
    lab.sh(&format!("echo {value} | trimtab -C fleet secret set {arguments}"));
}

#[test]
fn a_secret_reaches_its_scope_alone_and_the_closest_scope_wins() {
    let lab = Lab::local();
    let [berlin, canary, lisbon] = ["berlin", "canary", "lisbon"].map(|id| lab.device(id));
    berlin.declare(r#"labels = { site = "berlin" }"#);
    canary.declare(r#"labels = { site = "berlin", ring = "canary" }"#);
    set(&lab, "wifi --match site=berlin", VALUE);
    set(&lab, "wifi --match site=berlin --match ring=canary", "special");
    lab.role(USES_IT);
    assert_has(&lab.try_sh("trimtab -C fleet check").err, "no scope of secret wifi covers this device");
    lab.push();
    berlin.converge_by(&["write file:/wifi", "write file:/open"]);
    canary.converge();
    assert_eq!(
        (berlin.read("wifi"), lab.mode("berlin/root/wifi"), canary.read("wifi")),
        (format!("psk={VALUE}"), 0o600, "psk=special".into())
    );

    let report = lisbon.once();
    assert_eq!(
        (report.code, report.axis("sync"), report.actions()),
        (1, "waiting", vec!["write file:/open".into()])
    );
    assert_has(report.reason("sync"), "file:/wifi: no scope of secret wifi covers this device");

    // Offline, from the stored excerpt, which holds only ciphertext.
    lab.sh("mv origin.git gone.git; rm berlin/root/wifi");
    assert_eq!(
        (berlin.once().actions(), lisbon.once().reason("sync")),
        (vec!["write file:/wifi".into()], report.reason("sync"))
    );
    assert_eq!(lab.try_sh(&format!("grep -rl {VALUE} fleet berlin/state")).out, "");
}

#[test]
fn a_new_device_costs_one_file_and_a_rotation_rewrites_nothing_on_it() {
    let lab = Lab::local();
    lab.device("old");
    set(&lab, "wifi", VALUE);
    lab.role(USES_IT);
    let new = lab.device("new");
    lab.push();
    assert_has(new.once().reason("sync"), "run `trimtab secret rekey`");
    assert_has(&lab.sh("trimtab -C fleet secret list"), "readable by 1 of 2 devices");
    assert_has(&lab.sh("trimtab -C fleet secret rekey"), "Changed 1 file");
    lab.push();
    new.converge_by(&["write file:/wifi"]);

    lab.sh("rm fleet/devices/old.toml; trimtab -C fleet secret rotate");
    lab.push();
    new.converge_by(&[]);
}

#[test]
#[ignore = "needs the `age` program; .ci/run runs it"]
fn stock_age_reads_what_we_write_and_a_rotation_shuts_a_removed_device_out() {
    let lab = Lab::local();
    let recipient = lab.device("old").ask("identity").axis("recipient").to_owned();
    lab.sh("mkdir -p .config/trimtab; age-keygen -o .config/trimtab/age.key");
    set(&lab, "wifi", VALUE);
    let before = lab.push();
    lab.sh("rm fleet/devices/old.toml; trimtab -C fleet secret rotate");
    let as_documented = "cd fleet; age -d -i ~/.config/trimtab/age.key $(find secrets/all/keys -name \"$(trimtab secret whoami).*\") | age -d -i - secrets/all/wifi.age";
    assert_eq!(lab.sh(as_documented), VALUE);
    // With stock age and all of Git's history, the old key opens the old ciphertext but not the new.
    lab.sh(&format!("grep -o 'AGE-SECRET-KEY-[0-9A-Z]*' old/state/identity.json >old.key; git -C fleet show {before}:$(git -C fleet ls-tree -r --name-only {before} | grep {recipient}) | age -d -i old.key >scope.key"));
    assert_eq!(
        lab.sh(&format!("git -C fleet show {before}:secrets/all/wifi.age | age -d -i scope.key")),
        VALUE
    );
    assert_has(&lab.refused("age -d -i scope.key fleet/secrets/all/wifi.age"), "no identity matched");
}

#[test]
fn a_second_operator_can_rekey_only_once_added() {
    let lab = Lab::local();
    lab.device("d");
    set(&lab, "wifi", VALUE);
    let other = "TRIMTAB_AGE_KEY=$PWD/other.key trimtab -C fleet secret";
    assert_has(
        &lab.refused(&format!("{other} rekey")),
        "have an operator run `trimtab secret add-operator age1",
    );
    let recipient = lab.sh(&format!("{other} whoami"));
    lab.sh(&format!("trimtab -C fleet secret add-operator {recipient}"));
    lab.push();
    lab.sh(&format!("{other} rotate"));
    lab.push();
    lab.sh(&format!("trimtab -C fleet secret remove-operator {recipient}"));
    lab.refused(&format!("{other} rekey"));
}

#[test]
fn a_recipient_that_no_signer_has_signed_gets_nothing() {
    let lab = Lab::local();
    lab.device("d");
    let signed = lab.push();
    lab.role("");
    lab.push_with("--no-gpg-sign");
    assert_has(&lab.refused("echo x | trimtab -C fleet secret set wifi"), "no signer signed HEAD");
    set(&lab, &format!("wifi --signed {signed}"), VALUE);
    let signed = lab.push();
    lab.device("intruder");
    lab.push_with("--no-gpg-sign");
    assert_has(
        &lab.refused(&format!("trimtab -C fleet secret rekey --signed {signed}")),
        "who gets the secrets has changed",
    );
    assert_eq!(lab.sh("git -C fleet status --short"), "");
}

#[test]
fn neither_a_secret_nor_its_hash_shows_anywhere_whatever_it_breaks() {
    let lab = Lab::local();
    let device = lab.device("d");
    set(&lab, "wifi", VALUE);
    lab.role(
        r#"
        file."/bare".content = "{{ secrets.wifi }}"
        file."/broken".content = "{{ secrets.wifi | int }}"
        probe.echoes.command = ["sh", "-c", "cat bare; exit 1"]
        probe.given.command = ["sh", "-c", "echo {{ secrets.wifi | upper }}; exit 1"]
        service.s.command = ["no-such-program", "{{ secrets.wifi | upper }}"]"#,
    );
    let mut seen =
        format!("{:?}", [lab.try_sh("trimtab -C fleet plan"), lab.try_sh("trimtab -C fleet check")]);
    lab.push();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    seen += &format!("{:?}", device.ask("plan"));
    let report = device.once();
    assert_has(&report.actions().join("\n"), "start service:s failed");
    assert!(!device.has("broken") && device.read("bare") == VALUE);
    seen += &format!("{report:?}");
    for role in [
        "probe.echoes.command = [\"sh\", \"-c\", \"cat bare; exit 1\"]\nfile.\"/bare\".content = \"{{ secrets.wifi }}\"",
        "file.\"/bare\".content = \"public\"",
    ] {
        lab.role(role);
        seen += &format!("{:?}", lab.try_sh("trimtab -C fleet plan"));
        lab.push();
        seen +=
            &format!("{:?}{}{}", device.once(), server.get("/devices/d"), server.get("/api/v1/devices/d"));
    }
    assert_has(&seen, r#"saying \"<secret>\""#);
    let hash = lab.sh(&format!("printf {VALUE} | sha256sum | cut -c1-8"));
    assert!(!seen.to_lowercase().contains(VALUE) && !seen.contains(&hash), "{seen}");
}

#[test]
fn a_secret_cannot_go_where_reports_would_show_it() {
    let lab = Lab::local();
    lab.device("d");
    set(&lab, "wifi", VALUE);
    for (role, message) in [
        (r#"file."/{{ secrets.wifi }}".content = """#, "a name cannot use a secret"),
        (r#"link."/l".target = "{{ secrets.wifi }}""#, "target cannot use a secret"),
        (r#"service.s.command = ["{{ secrets.wifi }}"]"#, "a program's name cannot use a secret"),
        (r#"file."/f".content = "{{ secrets.wfii }}""#, "did you mean `secrets.wifi`?"),
    ] {
        lab.role(role);
        assert_has(&lab.refused("trimtab -C fleet check"), message);
    }
    lab.write("fleet/secrets/all/plain.age", VALUE);
    assert_has(
        &lab.refused("trimtab -C fleet check"),
        "secrets/all/plain.age: this is not an encrypted file",
    );
}

#[test]
fn a_pulled_chain_that_is_valid_only_in_itself_gets_nobody_a_secret() {
    let lab = Lab::local();
    lab.device("d");
    lab.key("former");
    set(&lab, "wifi", VALUE);
    lab.sh("trimtab -C fleet trust add-signer ../former.pub --key ../key");
    lab.push();
    lab.sh(
        "trimtab -C fleet trust remove-signer ../former.pub --key ../key; trimtab init theirs --key former",
    );
    let honest = lab.push();
    for attack in ["rm trust/3.*", "rm -r trust; cp -r ../theirs/trust ."] {
        lab.sh(&format!("cd fleet; git reset -q --hard {honest}; {attack}"));
        lab.push_with("-S../former");
        for command in ["secret rekey", "verify HEAD", "release"] {
            assert_has(&lab.refused(&format!("trimtab -C fleet {command}")), "this policy is published");
        }
    }
    // Nor does history that starts anew help.
    lab.sh("cd fleet; git reset -q --hard $(git commit-tree -S../former -m New 'HEAD^{tree}')");
    assert_has(&lab.refused("trimtab -C fleet secret rekey"), "this policy is published");
}

#[test]
fn plan_shows_a_new_operator_and_a_new_value_behind_any_filter() {
    let lab = Lab::local();
    lab.device("d");
    set(&lab, "port", "80");
    set(&lab, "wifi", VALUE);
    lab.role(r#"file."/f".content = "{{ secrets.port | int }} {{ secrets.wifi }}""#);
    lab.push();
    set(&lab, "wifi", "another");
    let other = lab.sh("TRIMTAB_AGE_KEY=$PWD/other.key trimtab -C fleet secret whoami");
    lab.sh(&format!("trimtab -C fleet secret add-operator {other}"));
    let plan = lab.try_sh("trimtab -C fleet plan").out;
    [&format!("+operator {other}"), "change file:/f"].iter().for_each(|part| assert_has(&plan, part));
    lab.role(r#"file."/f".content = "{{ secrets.port | int }} {{ vars.typo }}""#);
    assert_has(&lab.refused("trimtab -C fleet check"), "`vars.typo` is undefined");
}

#[test]
fn a_key_that_was_wrapped_across_a_rotation_is_noticed_and_wrapped_again() {
    let lab = Lab::local();
    lab.device("old");
    set(&lab, "wifi", VALUE);
    lab.role(USES_IT);
    lab.push();
    let new = lab.device("new");
    lab.sh("cd fleet; git switch -qc side; trimtab secret rekey; git add -A; git commit -qm Enrol; git switch -q main; trimtab secret rotate");
    lab.push();
    lab.sh("git -C fleet -c merge.renames=false merge -q --no-edit side");
    assert_has(&lab.try_sh("trimtab -C fleet check").err, "run `trimtab secret rekey`");
    lab.sh("trimtab -C fleet secret rekey");
    lab.push();
    new.converge();
}

#[test]
fn nothing_is_written_that_git_would_ignore_or_could_not_restore() {
    let lab = Lab::local();
    lab.write("fleet/.gitignore", "secrets/\n");
    assert_has(&lab.refused("echo x | trimtab -C fleet secret set wifi"), "Git ignores secrets/");
    assert!(!lab.exists("fleet/secrets"));
    lab.write("fleet/.gitignore", "");
    set(&lab, "wifi", VALUE);
    assert_has(&lab.refused("trimtab -C fleet secret rotate"), "commit them first");
}
