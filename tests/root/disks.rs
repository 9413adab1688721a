use trimtab_tests::{Device, Lab, assert_has, eventually};

/// Runs the agent through ten more passes, and returns how often it logged `text`.
fn logged_over_ten_passes(lab: &Lab, device: &Device, text: &str) -> usize {
    let _agent = device.run();
    for _ in 0..10 {
        lab.sh("rm /etc/tick");
        eventually(|| lab.exists("../etc/tick"), |repaired| *repaired);
    }
    device.log().matches(text).count()
}

#[test]
#[ignore = "needs root"]
fn a_read_only_file_system_gets_a_reason_that_names_the_path() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.sh("mount -t tmpfs -o ro tmpfs /boot");
    lab.role("file.\"/boot/config.txt\".content = \"x\"\nfile.\"/etc/tick\".content = \"\"");
    lab.push();
    assert_has(device.once().reason("sync"), "/boot/config.txt is on a read-only file system");
    assert_eq!(logged_over_ten_passes(&lab, &device, "write file:/boot"), 1);
    lab.sh("mount -o remount,rw /boot");
    device.wait_for(|report| report.is_well());
}

/// This kernel may have no vfat, so bindfs stands in: every file is 0755, whatever it is told.
#[test]
#[ignore = "needs root"]
fn a_file_system_that_ignores_or_refuses_modes_is_not_repaired_without_end() {
    for answer in ["--chmod-ignore", "--chmod-deny"] {
        let lab = Lab::in_test_host();
        let device = Device::new(&lab, "pi");
        lab.sh(&format!("mknod /dev/fuse c 10 229; mkdir card; bindfs {answer} --perms=0755 card /boot"));
        lab.role("file.\"/boot/a\".content = \"x\"\nfile.\"/etc/tick\".content = \"\"");
        lab.push();
        device.converge_by(&["write file:/boot/a", "write file:/etc/tick"]);

        lab.role("file.\"/boot/a\" = { content = \"y\", mode = \"0600\" }\nfile.\"/etc/tick\" = { content = \"\", after = [\"file:/boot/a\"] }");
        lab.push();
        assert_has(
            device.once().reason("sync"),
            "file:/boot/a: set-mode had no effect; its file system ignores modes",
        );
        assert_eq!(
            (lab.read("card/a"), logged_over_ten_passes(&lab, &device, "file:/boot/a")),
            ("y".into(), 1)
        );
    }
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_tears_no_file_and_a_fetch_never_fills_one() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    trimtab_tests::hosting::serve_https(&lab, &device);
    lab.role(r#"file."/srv/f".content = "old""#);
    lab.sh("mount -t tmpfs -o size=64k tmpfs /srv; cp -a pi/state state; mount -t tmpfs -o size=1m tmpfs pi/state; cp -a state/. pi/state");
    lab.push();
    device.converge();
    lab.role(r#"file."/srv/f".content = "{{ 'x' * 100000 }}""#);
    lab.push();
    assert_has(device.once().reason("sync"), "the disk is too full for /srv/f");
    assert_eq!(lab.sh("ls -A /srv; cat /srv/f"), "f\nold");

    assert_eq!(device.once().json["drift"][0]["cause"], "commit");
    assert!(!lab.exists("pi/state/saved"), "the agent's own old content is no hand edit");

    lab.sh("head -c 2M /dev/urandom >fleet/roles/main/large");
    lab.push();
    assert_has(device.once().reason("source"), "that the disk can spare");
    lab.sh("rm fleet/roles/main/large");
    lab.role(r#"file."/srv/f".content = "new""#);
    lab.push();
    device.converge();
}

#[test]
#[ignore = "needs root"]
fn owners_are_set_and_kept_and_a_users_link_cannot_redirect_a_write() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.sh("useradd -m alice; echo old >/etc/theirs; chown alice /etc/theirs; ln -s /etc /home/alice/conf; chown -h alice /home/alice/conf");
    let role = "file.\"/etc/theirs\".content = \"new\"\nfile.\"/etc/tool\" = { content = \"\", owner = \"alice\", group = \"adm\", mode = \"4750\" }";
    lab.role(role);
    lab.push();
    device.converge();
    lab.sh("chown root /etc/tool");
    assert_eq!(
        device.converge_by(&["set-owner file:/etc/tool", "set-mode file:/etc/tool"]).drift()[0],
        "file:/etc/tool: owner root -> owner alice"
    );
    assert_eq!(lab.sh("stat -c '%U %G %a' /etc/tool /etc/theirs"), "alice adm 4750\nalice root 644");

    for (resource, why) in [
        (r#"file."/home/alice/conf/planted".content = "x""#, "a user's link on the way"),
        (r#"dir."/home/alice/conf".owner = "alice""#, "a user's link on the way"),
        (
            r#"file."/etc/planted" = { content = "x", owner = "nobody-here" }"#,
            "the device has no user nobody-here",
        ),
    ] {
        lab.role(&format!("{role}\n{resource}"));
        lab.push();
        assert_has(device.once().reason("sync"), why);
        assert_eq!(lab.sh("stat -c %U /etc; ls /etc | grep -c planted || :"), "root\n0");
    }
}

#[test]
#[ignore = "needs root"]
fn an_artifact_that_does_not_fit_is_not_downloaded_or_not_again() {
    let lab = Lab::in_test_host();
    let (host, device) = (trimtab_tests::FileHost::start(&lab), Device::new(&lab, "pi"));
    lab.sh("mkdir pi/small; mount -t tmpfs -o size=4m tmpfs pi/small; mount -t tmpfs -o size=4m tmpfs /opt; cp -a pi/state/. pi/small
        head -c 5M /dev/urandom >files/large; head -c 9M /dev/zero | gzip >files/dense");
    device.set("state_dir", "small");
    for (file, need) in [
        ("large", "downloading and unpacking it needs at least 10 MiB"),
        ("dense", "unpacking it needs at least 10 MiB"),
    ] {
        lab.role(&format!("[app.big]\nversion = \"1\"\n{}", host.keys(file)));
        lab.push();
        (0..3).for_each(|_| assert_has(device.once().reason("sync"), need));
    }
    assert_eq!((host.downloads(), lab.sh("find /opt -type f")), (vec!["dense 0".into()], String::new()));
}
