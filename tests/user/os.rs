//! `os`, as far as it needs no slots. `tests/root/os/` has the updates themselves.

use trimtab_tests::{FileHost, Lab, assert_has};

#[test]
fn os_update_writes_the_image_and_plan_says_what_it_costs() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.greet("first");
    lab.sh("head -c 2500000 /dev/zero >files/os");
    lab.role("file.\"/greeting\".content = \"second\"\n[os.base]");
    let update =
        |version| format!("trimtab -C fleet os update base --version {version} --url {}/os", host.url);
    lab.sh(&update("2"));
    let plan = lab.try_sh("trimtab -C fleet plan").out;
    for part in [
        "reboot os:base",
        "installs an OS image and reboots (2.5 MB)",
        "already runs the image does neither",
        "2.5 MB, each",
        "reboots on 1",
    ] {
        assert_has(&plan, part);
    }
    lab.push();
    lab.sh("trimtab -C fleet bundle $PWD/stick; [ $(stat -c %s stick) -gt 2500000 ]");
    let report = device.once();
    assert_has(report.reason("sync"), "os:base: OS images, which need RAUC, are unsupported under a `root`");
    assert_eq!((report.axis("sync"), &*device.read("greeting")), ("drifted", "second"));

    // Another name for the same file is no other image.
    lab.sh(&update("2.1"));
    let plan = lab.try_sh("trimtab -C fleet plan").out;
    assert_has(&plan, "with no restart, reboot or prune");
    assert_has(&plan, "`sha256` is still that of version 2, so devices keep that file");
    lab.role("dir.\"/srv\" = {}");
    assert_has(&lab.try_sh("trimtab -C fleet plan").out, "release os:base");
}

#[test]
fn check_names_what_is_wrong_with_an_os() {
    let lab = Lab::local();
    lab.device("d");
    let file = format!("url = \"https://host/os\"\nsha256 = \"{}\"", "0".repeat(64));
    for (role, part) in [
        (format!("[os.a]\n{file}"), "version"),
        ("[os.a]\nversion = \"1\"".into(), "`url` is missing"),
        (format!("[os.a]\nversion = \"1 beta\"\n{file}"), "`1 beta` is no version"),
        (
            format!("[os.a]\nversion = \"1\"\n{file}\n[os.b]\nversion = \"1\"\n{file}"),
            "may have 1 of the kind `os`",
        ),
        (format!("[os.a]\nversion = \"1\"\n{file}\nupdater.status = [\"x\"]"), "install"),
        (format!("service.s.restart_on = [\"os:a\"]\n[os.a]\nversion = \"1\"\n{file}"), "list it in `after`"),
    ] {
        lab.role(&role);
        assert_has(&lab.refused("trimtab -C fleet check"), part);
    }
}
