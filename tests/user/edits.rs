use trimtab_tests::{Lab, assert_has};

#[test]
fn an_edit_keeps_what_others_write_and_pruning_takes_back_only_its_own() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/config.txt", "gpu_mem=16\naudio=on\n");
    lab.write("d/root/hosts", "127.0.0.1 localhost\n");
    let publish = |lines: &str| {
        lab.role(&format!(
            r#"file."/config.txt" = {{ edit = "line", content = "{lines}", replaces = ["gpu_mem="] }}
            file."/hosts" = {{ edit = "block", content = "{lines}" }}
            file."/new" = {{ edit = "line", content = "{lines}" }}"#
        ));
        lab.push();
    };
    publish("gpu_mem=64\\nspi=on\\naudio=on");
    device.converge_by(&["write file:/config.txt", "write file:/hosts", "write file:/new"]);
    lab.sh("cd d/root; echo theirs | tee -a config.txt hosts");
    device.assert_quiet();
    publish("gpu_mem=128");
    device.converge();
    assert_eq!(
        lab.sh("cd d/root; cat config.txt hosts new"),
        "gpu_mem=128\naudio=on\ntheirs\n127.0.0.1 localhost\n# BEGIN Trimtab\ngpu_mem=128\n# END Trimtab\ntheirs\ngpu_mem=128"
    );
    lab.greet("");
    device.converge();
    assert_eq!(
        lab.sh("cd d/root; cat config.txt hosts; ls"),
        "gpu_mem=16\naudio=on\ntheirs\n127.0.0.1 localhost\ntheirs\nconfig.txt\ngreeting\nhosts"
    );
}

#[test]
fn an_initial_file_is_seeded_once_and_is_data_once_it_has_changed() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/there", "theirs");
    let publish = |text: &str| {
        lab.role(&format!("file.\"/{{{{ item }}}}\" = {{ each = \"['there', 'used', 'unused']\", initial = true, content = \"{text}\" }}"));
        lab.push();
    };
    publish("seed");
    device.converge_by(&["write file:/used", "write file:/unused"]);
    lab.write("d/root/used", "data");
    publish("another seed");
    device.converge_by(&[]);
    lab.greet("");
    device.converge();
    assert_eq!(lab.sh("cd d/root; grep . *"), "there:theirs\nused:data");
}

#[test]
fn content_that_fails_validation_is_not_written_and_restarts_nothing() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.sh("cd fleet; echo hush-hush | trimtab secret set word");
    let publish = |text: &str| {
        lab.role(&format!(
            r#"file."/app.conf" = {{ content = "{text}", validate = ["sh", "-c", "grep -q good $0 || {{ echo $0: $(base64 $0); exit 4; }}", "%s"] }}
            service.app = {{ command = ["sleep", "600"], restart_on = ["file:/app.conf"] }}"#
        ));
        lab.push();
    };
    publish("good");
    device.converge_by(&["validate file:/app.conf", "write file:/app.conf", "start service:app"]);
    let pid = device.pid("app");
    for (text, said) in [
        ("bad", "sh exited with status 4, saying \"/app.conf: YmFk\""),
        ("{{ secrets.word }}", "its output is withheld"),
    ] {
        publish(text);
        let report = device.once();
        assert_has(report.reason("sync"), "file:/app.conf: the new content is not valid");
        assert_has(report.reason("sync"), said);
    }
    assert_eq!((device.read("app.conf"), &device.pid("app")), ("good".into(), &pid));
    lab.sh(&format!("kill {pid}"));
    device.wait_for(|report| report.axis("health") == "degraded");
    assert_eq!(device.once().axis("health"), "healthy", "it is started again, on the file that it has");
    publish("good");
    device.converge_by(&[]);
}

#[test]
fn an_edit_of_a_file_that_an_earlier_commit_has_removed_starts_from_its_original() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.write("d/root/conf", "theirs\n");
    for (role, text) in [
        ("file.\"/conf\".state = \"absent\"", ""),
        ("file.\"/conf\" = { edit = \"line\", content = \"ours\" }", "theirs\nours\n"),
        ("dir.\"/other\" = {}", "theirs\n"),
    ] {
        lab.role(role);
        lab.push();
        device.converge();
        assert_eq!(device.read("conf"), text);
    }
}
