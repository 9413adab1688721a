use trimtab_tests::{Lab, assert_has, eventually};

#[test]
fn content_without_a_final_newline_is_written_exactly_and_only_once() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("fleet/roles/main/raw", "{{ not a template }}\r\n\0");
    lab.write("fleet/roles/main/hello.j2", "hello {{ device.id }}\n");
    lab.role(
        r#"
        file."/etc/a".content = "no newline"
        file."/etc/b".source = "raw"
        file."/etc/c".template = "hello.j2""#,
    );
    lab.push();
    device.converge_by(&["write file:/etc/a", "write file:/etc/b", "write file:/etc/c"]);
    assert_eq!(
        ["a", "b", "c"].map(|name| device.read(&format!("etc/{name}"))),
        ["no newline", "{{ not a template }}\r\n\0", "hello d\n"]
    );
    assert_eq!((lab.mode("d/root/etc"), lab.mode("d/root/etc/a")), (0o755, 0o644));
}

#[test]
fn a_wrong_mode_is_mended_without_rewriting_the_file() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(r#"file."/f" = { content = "x", mode = "0640" }"#);
    lab.push();
    device.converge();
    let inode = lab.sh("chmod 600 d/root/f; stat -c %i d/root/f");
    assert_eq!(device.converge_by(&["set-mode file:/f"]).drift(), ["file:/f: mode 0600 -> mode 0640"]);
    assert_eq!(lab.sh("stat -c '%i %a' d/root/f"), format!("{inode} 640"));
    // Without root, this also makes it unreadable.
    lab.sh("chmod 0 d/root/f");
    device.converge_by(&["set-mode file:/f"]);
}

#[test]
fn an_edit_that_keeps_size_and_time_is_undone_and_saved() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.greet("hello");
    assert_eq!(device.converge().json["drift"][0]["cause"], "commit");
    lab.sh("touch -r d/root/greeting stamp; printf HELLO >d/root/greeting; chmod 600 d/root/greeting; touch -r stamp d/root/greeting");
    assert_eq!(device.converge_by(&["write file:/greeting"]).json["drift"][0]["cause"], "local");
    assert_eq!((device.read("greeting"), lab.sh("cat d/state/saved/*")), ("hello".into(), "HELLO".into()));
    assert_eq!(lab.mode("d/root/greeting"), 0o600, "without `mode`, a file keeps its own");
}

#[test]
fn a_path_can_become_a_link_a_directory_and_a_file_again() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/elsewhere", "untouched");
    for (role, kind) in [
        (r#"file."/x".content = "1""#, "regular file"),
        (r#"link."/x".target = "elsewhere""#, "symbolic link"),
        (r#"dir."/x".mode = "0750""#, "directory"),
        (r#"file."/x/y".content = "2""#, "directory"),
        (r#"file."/x".content = "3""#, "regular file"),
        (r#"file."/x/y/z".content = "4""#, "directory"),
        (r#"link."/x".target = "elsewhere""#, "symbolic link"),
        (r#"file."/x".content = "5""#, "regular file"),
    ] {
        lab.role(role);
        lab.push();
        device.converge();
        device.assert_quiet();
        assert_eq!(lab.sh("stat -c %F d/root/x"), kind, "{role}");
    }
    assert_eq!(device.read("elsewhere"), "untouched");
}

#[test]
fn a_link_on_the_device_cannot_lead_out_of_root() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("mkdir outside; mkdir -p d/root/outside d/root$PWD/outside; ln -s $PWD/outside d/root/absolute; ln -s ../../outside d/root/relative");
    lab.role("file.\"/absolute/a\".content = \"x\"\nfile.\"/relative/b\".content = \"x\"");
    lab.push();
    device.converge();
    assert_eq!(lab.sh("ls outside"), "");
    assert!(device.has("outside/b") && device.has(&format!("{}/outside/a", lab.inside)));
}

#[test]
fn a_directory_that_is_a_link_to_one_stays_a_link() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("mkdir -p d/root/usr/lib; ln -s usr/lib d/root/lib");
    lab.role("dir.\"/lib\".mode = \"0755\"\nfile.\"/lib/x\".content = \"x\"");
    lab.push();
    device.converge_by(&["write file:/lib/x"]);
    assert_eq!((lab.sh("readlink d/root/lib"), device.read("usr/lib/x")), ("usr/lib".into(), "x".into()));
}

#[test]
fn a_source_tree_follows_the_repo_and_spares_other_files() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role(r#"dir."/srv/site".source = "html""#);
    lab.sh(
        "cd fleet/roles/main; mkdir -p html/bin; echo a >html/a; echo b >html/bin/run; chmod +x html/bin/run",
    );
    lab.push();
    device.converge();
    assert_eq!((lab.mode("d/root/srv/site/a"), lab.mode("d/root/srv/site/bin/run")), (0o644, 0o755));
    lab.sh("rm -r fleet/roles/main/html/bin; echo mine >d/root/srv/site/upload");
    lab.push();
    device.converge_by(&["remove file:/srv/site/bin/run", "remove dir:/srv/site/bin"]);
    assert_eq!(lab.sh("ls d/root/srv/site"), "a\nupload");
}

#[test]
fn one_failing_resource_holds_only_what_depends_on_it() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/blocked/data", "precious");
    lab.role(
        r#"
        file."/dependent" = { content = "x", after = ["file:/blocked"] }
        file."/blocked".content = "x"
        file."/free".content = "x""#,
    );
    lab.push();
    let report = device.once();
    assert_eq!(
        (report.code, report.axis("sync"), report.actions()),
        (1, "drifted", vec!["write file:/free".into()])
    );
    assert_has(report.reason("sync"), "file:/blocked: the agent never removes a directory with files in it");
    lab.sh("rm -r d/root/blocked");
    device.converge_by(&["write file:/blocked", "write file:/dependent"]);
}

#[test]
fn report_mode_and_plan_show_gaps_and_change_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("file.\"/a\".content = \"x\"\nservice.s.command = [\"sleep\", \"600\"]");
    lab.push();
    let before = lab.fingerprint("d");
    assert_eq!(device.ask("plan").actions(), ["write file:/a", "start service:s"]);
    assert_eq!(lab.fingerprint("d"), before);

    device.declare(r#"agent.mode = "report""#);
    lab.push();
    let before = lab.fingerprint("d/root");
    let report = device.once();
    assert_eq!((report.code, report.axis("sync"), report.actions()), (1, "drifted", vec![]));
    assert_eq!(report.drift(), ["file:/a: absent -> a file (open)", "service:s: stopped -> running (open)"]);
    assert_eq!(lab.fingerprint("d/root"), before);
}

#[test]
fn a_running_agent_repairs_follows_pushes_and_keeps_a_second_one_out() {
    let lab = Lab::local();
    let device = lab.device("d");
    let first = lab.greet("one");
    let agent = device.run();
    device.wait_until_well_at(&first);
    lab.sh("rm d/root/greeting");
    eventually(|| device.read("greeting"), |text| text == "one");
    device.wait_until_well_at(&lab.greet("two"));
    assert_eq!(device.read("greeting"), "two");
    let second = device.once();
    assert_eq!(second.code, 1);
    assert_has(second.axis("error"), "another agent is using");
    assert!(agent.stop(rustix::process::Signal::TERM).success());
    assert!(device.ask("status").is_well());
}

#[test]
fn a_directory_that_is_a_link_to_something_else_is_left_alone() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("cd d/root; echo data >real; ln -s real l");
    lab.role(r#"dir."/l" = {}"#);
    lab.push();
    let before = lab.fingerprint("d/root");
    assert_has(device.once().reason("sync"), "dir:/l: it is a link to /real, which is no directory");
    assert_eq!(lab.fingerprint("d/root"), before);
}
