use trimtab_tests::{Lab, assert_has, is_alive};

const STAYS: &str = "file.\"/stays\".content = \"x\"\n";

#[test]
fn what_the_agent_made_goes_and_what_it_took_over_comes_back() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("cd d/root; mkdir etc; printf original >etc/taken; chmod 604 etc/taken; ln -s taken etc/was-link; printf default >etc/unwanted; printf same >etc/same");
    let before = lab.sh("cd d/root; find . -printf '%p %y %m %l\\n' | sort; cat etc/*");
    lab.role(
        &(STAYS.to_owned()
            + r#"
        dir."/etc".mode = "0711"
        file."/etc/taken" = { content = "ours", mode = "0644" }
        file."/etc/was-link".content = "ours"
        file."/etc/unwanted".state = "absent"
        file."/etc/same".content = "same"
        file."/opt/deep/new".content = "ours""#),
    );
    lab.push();
    device.converge();
    assert!(!device.has("etc/unwanted"));

    lab.role(STAYS);
    lab.push();
    device.converge_by(&[
        "remove file:/opt/deep/new",
        "remove dir:/opt/deep",
        "remove dir:/opt",
        "link file:/etc/was-link",
        "write file:/etc/unwanted",
        "write file:/etc/taken",
        "set-mode dir:/etc",
    ]);
    assert_eq!(lab.sh("cd d/root; rm stays; find . -printf '%p %y %m %l\\n' | sort; cat etc/*"), before);
}

#[test]
fn data_and_kept_resources_stay_and_a_hand_edit_is_saved() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(&format!("{STAYS}dir.\"/data\" = {{}}\nfile.\"/kept\" = {{ content = \"x\", keep = true }}\nfile.\"/edited\".content = \"x\""));
    lab.push();
    device.converge();
    lab.sh("echo readings >d/root/data/db; printf mine >d/root/edited");
    lab.role(STAYS);
    lab.push();
    device.converge_by(&["remove file:/edited"]);
    assert_eq!(lab.sh("cat d/root/data/db d/root/kept d/state/saved/*"), "readings\nxmine");
}

#[test]
fn without_its_records_the_agent_deletes_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.greet("hello");
    device.converge();
    lab.sh("truncate -s 20 d/state/owned/paths/*");
    lab.role(STAYS);
    lab.push();
    device.converge_by(&["write file:/stays"]);
    assert!(device.has("greeting"));
}

#[test]
fn a_broken_template_an_emptied_role_and_a_lost_device_prune_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    let good = lab.greet("hello");
    device.converge();
    for (damage, why) in [
        (
            r#"sed -i 's/hello/{{ oops/' roles/main/role.toml"#,
            "roles/main/role.toml:3: this is not valid Jinja",
        ),
        (": >roles/main/role.toml", "roles/main/role.toml:1: `match` is missing"),
        ("mv roles/main/role.toml roles/main/role.tmol", "roles/main/role.toml: this file is missing"),
        ("rm devices/d.toml", "device d is not in the inventory"),
    ] {
        lab.sh(&format!("cd fleet; git rm -qr roles; git checkout -q {good} -- .; {damage}"));
        lab.push();
        device.assert_keeps("hello", "invalid", why);
    }
}

#[test]
fn an_empty_state_is_held_and_only_retiring_empties_a_device() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("file.\"/f\".content = \"x\"\nservice.s.command = [\"sleep\", \"600\"]");
    lab.push();
    device.converge();
    let pid = device.pid("s");
    lab.role("");
    lab.push();
    let report = device.once();
    assert_eq!((report.code, report.axis("sync"), report.actions()), (1, "waiting", vec![]));
    assert_has(report.reason("sync"), "set `retired = true`");

    device.declare("retired = true");
    lab.push();
    device.converge_by(&["stop service:s", "remove file:/f"]);
    assert!(!is_alive(&pid));
}

#[test]
fn renaming_a_role_or_moving_a_resource_deletes_and_restarts_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    let service = r#"service.s = { command = ["sleep", "600"], restart_on = ["file:/stays"] }"#;
    lab.role(&format!("{STAYS}{service}"));
    lab.push();
    device.converge();
    let before = (device.pid("s"), lab.fingerprint("d/root"));
    lab.sh("mv fleet/roles/main fleet/roles/renamed");
    lab.push();
    device.converge_by(&[]);
    lab.write("fleet/roles/renamed/role.toml", &format!("match = {{}}\n{STAYS}"));
    lab.role(service);
    lab.push();
    device.converge_by(&[]);
    assert_eq!((device.pid("s"), lab.fingerprint("d/root")), before);
}

#[test]
fn a_watched_file_is_pruned_before_its_service_restarts_once() {
    let lab = Lab::local();
    let device = lab.device("d");
    let role = |site: &str| {
        lab.role(&format!(r#"
            file."/sites/{site}".content = ""
            service.s = {{ command = ["sh", "-c", "ls sites >>seen; exec sleep 600"], restart_on = ["file:/sites/{site}"] }}"#));
        lab.push();
    };
    role("old");
    device.converge();
    role("new");
    device.converge();
    assert_eq!(device.read("seen"), "old\nnew\n");
}

#[test]
fn one_file_under_two_spellings_is_one_file() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("cd d/root; mkdir -p usr/lib; ln -s usr/lib lib; printf vendor >usr/lib/x");
    let declare = |resources: &str| {
        lab.role(&format!("{STAYS}{resources}"));
        lab.push();
    };
    declare(r#"file."/lib/x".content = "ours""#);
    device.converge();
    declare(r#"file."/usr/lib/x".content = "ours""#);
    device.converge_by(&[]);
    declare("file.\"/usr/lib/x\".content = \"ours\"\nfile.\"/lib/x\".content = \"other\"");
    let report = device.once();
    assert_eq!(report.actions(), [""; 0]);
    assert_has(report.reason("sync"), "file:/lib/x: a link makes it the same path as file:/usr/lib/x");
    declare("");
    device.converge();
    assert_eq!(device.read("lib/x"), "vendor");
}

#[test]
fn a_file_behind_a_link_that_is_switched_gets_its_own_original_back() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("cd d/root; mkdir r1 r2; printf one >r1/c; printf two >r2/c");
    let through =
        |target: &str| format!("link.\"/cur\".target = \"{target}\"\nfile.\"/cur/c\".content = \"ours\"");
    for (role, expected) in
        [(through("r1"), ["ours", "two"]), (through("r2"), ["one", "ours"]), (String::new(), ["one", "two"])]
    {
        lab.role(&format!("{STAYS}{role}"));
        lab.push();
        device.converge();
        device.assert_quiet();
        assert_eq!([device.read("r1/c"), device.read("r2/c")], expected);
    }
}

#[test]
fn a_file_that_appeared_where_none_should_be_is_saved_and_not_brought_back() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(&format!("{STAYS}file.\"/nologin\".state = \"absent\""));
    lab.push();
    device.converge();
    lab.write("d/root/nologin", "by hand");
    device.converge_by(&["remove file:/nologin"]);
    lab.role(STAYS);
    lab.push();
    device.converge_by(&[]);
    assert_eq!(lab.sh("cat d/state/saved/*"), "by hand");
}

#[test]
fn plan_foresees_what_pruning_makes_possible() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("file.\"/a/sub/f\".content = \"\"\nfile.\"/b/f\".content = \"\"");
    lab.push();
    device.converge();
    lab.role("link.\"/a\".target = \"elsewhere\"\ndir.\"/b\".state = \"absent\"");
    lab.push();
    device.converge_by(&[
        "remove file:/a/sub/f",
        "remove dir:/a/sub",
        "remove link:/a",
        "link link:/a",
        "remove file:/b/f",
        "remove dir:/b",
    ]);
}

#[test]
fn a_builtin_service_that_lost_its_command_is_unsupported_and_is_still_pruned() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(r#"service.s.command = ["sleep", "600"]"#);
    lab.push();
    device.converge();
    let pid = device.pid("s");
    lab.role("[service.s]");
    lab.push();
    assert_has(device.once().reason("sync"), "unsupported");
    lab.role(STAYS);
    lab.push();
    device.converge();
    assert!(!is_alive(&pid));
}

#[test]
fn records_follow_a_directory_that_was_moved_behind_a_link() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/app/conf", "original");
    lab.role(&format!("{STAYS}file.\"/app/conf\".content = \"ours\"\nfile.\"/app/new\".content = \"ours\""));
    lab.push();
    device.converge();
    lab.sh("cd d/root; mv app data; ln -s data app");
    device.converge_by(&[]);
    lab.role(STAYS);
    lab.push();
    device.converge();
    assert_eq!(lab.sh("cd d/root/data; ls; cat conf"), "conf\noriginal");
}

#[test]
fn a_directory_gets_its_mode_back_although_a_file_in_it_stays() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("mkdir d/root/srv");
    lab.role("dir.\"/srv\".mode = \"0777\"\nfile.\"/srv/f\".content = \"\"");
    lab.push();
    device.converge();
    lab.role("file.\"/srv/f\".content = \"\"");
    lab.push();
    device.converge_by(&["set-mode dir:/srv"]);
    assert_eq!(lab.mode("d/root/srv"), 0o755);
}

#[test]
fn what_the_agent_needs_in_order_to_pull_is_never_pruned() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/token", "revoked");
    device.set("token_file", "root/token");
    lab.role(&format!("{STAYS}file.\"/token\".content = \"current\""));
    lab.push();
    device.converge();
    lab.role(STAYS);
    lab.push();
    device.converge_by(&[]);
    assert_eq!(device.read("token"), "current");
}
