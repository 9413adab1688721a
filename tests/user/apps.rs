use trimtab_tests::{FileHost, Lab, Relay, assert_has, eventually};

fn publish(lab: &Lab, version: &str, keys: &str) {
    lab.role(&format!("[app.tool]\nversion = \"{version}\"\n{keys}"));
    lab.push();
}

/// Runs Python with `add(NAME, …)`, which puts an entry into the tarball `files/FILE`.
fn tarball(lab: &Lab, file: &str, entries: &str) {
    lab.write("pack.py", &format!(
        "import io, tarfile\nwith tarfile.open('files/{file}', 'w') as tar:\n  def add(name, type=b'0', link='', mode=0o644):\n    entry = tarfile.TarInfo(name); entry.type, entry.linkname, entry.mode = type, link, mode; tar.addfile(entry, io.BytesIO())\n  {entries}\n"
    ));
    lab.sh("python3 pack.py");
}

#[test]
fn each_format_unpacks_to_the_same_program() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.sh("mkdir top; printf '#!/bin/sh\\necho works' >top/tool; chmod +x top/tool; cp top/tool files/bare; gzip <top/tool >files/bare.gz
        python3 -c \"import shutil; [shutil.make_archive('files/a', kind, '.', 'top') for kind in ('tar', 'gztar', 'xztar', 'zip')]\"");
    // Two frames of raw blocks, with one to skip between them, as parallel packers write.
    lab.write("zstd.py", "data = open('files/a.tar', 'rb').read()\nframe = lambda part: b'\\x28\\xb5\\x2f\\xfd\\x00\\x38' + (len(part) << 3 | 1).to_bytes(3, 'little') + part\nopen('files/a.tar.zst', 'wb').write(frame(data[:700]) + b'\\x50\\x2a\\x4d\\x18\\x01\\0\\0\\0x' + frame(data[700:]))");
    lab.sh("python3 zstd.py");
    for file in ["a.tar", "a.tar.gz", "a.tar.xz", "a.tar.zst", "a.zip", "bare", "bare.gz"] {
        publish(
            &lab,
            file,
            &format!(
                "strip = 1\n{}",
                host.keys(file).replace(&format!("/{file}"), &format!("/moved/{file}"))
            ),
        );
        assert_eq!(device.converge().json["versions"]["app:tool"], file);
        assert_eq!(lab.sh("d/root/opt/tool/current/tool"), "works");
    }
    assert_eq!(
        lab.sh("ls d/root/opt/tool/releases | cut -d- -f1; ls d/state/downloads | grep -vc lock"),
        "bare\nbare.gz\n2"
    );
}

#[test]
fn the_way_back_needs_no_network_and_data_in_a_release_is_never_pruned() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.sh("echo one >files/1; echo two >files/2");
    let keys = |file| {
        format!(
            "ignore = [\"var\"]\n{}\n[file.\"/opt/tool/current/etc/conf\"]\ncontent = \"mine\"",
            host.keys(file)
        )
    };
    for version in ["1", "2"] {
        publish(&lab, version, &keys(version));
        device.converge();
    }
    publish(&lab, "1", &keys("1"));
    drop(host);
    // The switch is listed when it has been synced, which may be after the files that follow it.
    let mut actions = device.converge().actions();
    actions.retain(|action| action.ends_with("app:tool"));
    assert_eq!(actions, ["switch app:tool"]);
    lab.sh("cd d/root/opt/tool/current; mkdir var __pycache__; echo data >var/db; touch __pycache__/x.pyc");
    device.assert_quiet();
    assert_eq!(
        (device.read("opt/tool/current/tool"), device.read("opt/tool/current/etc/conf")),
        ("one\n".into(), "mine".into())
    );
    lab.greet("");
    device.converge();
    assert_eq!(lab.sh("find d/root/opt ! -type d -printf '%f\\n'"), "db");
}

#[test]
fn an_app_stays_until_its_replacement_is_there_and_a_shipped_file_that_has_changed_is_data() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    tarball(&lab, "a", "add('tool'); add('var/db')");
    let keys = format!("dir = \"/opt/tool\"\nignore = [\"var\"]\n{}", host.keys("a"));
    publish(&lab, "1", &keys);
    device.converge();
    lab.write("d/root/opt/tool/current/var/db", "data");
    lab.role(&format!(
        "[app.renamed]\nversion = \"2\"\n{}",
        keys.replace("/a\"", "/missing\"").replace(&keys[keys.len() - 9..], "00000000\"")
    ));
    lab.push();
    assert_eq!((device.once().code, device.has("opt/tool/current/tool")), (1, true));
    lab.greet("");
    device.converge();
    assert_eq!(lab.sh("find d/root/opt ! -type d -exec cat {} +"), "data");
}

#[test]
fn a_download_goes_on_for_as_long_as_it_gets_further() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.sh("head -c 300000 /dev/urandom >files/tool; echo 110000 >files/tool.cut");
    publish(&lab, "1", &host.keys("tool"));
    assert!(!device.converge().actions().iter().any(|action| action.ends_with("failed")));
    assert_eq!(host.downloads(), ["tool 0", "tool 110000", "tool 220000"]);
}

#[test]
fn a_download_resumes_after_the_agent_was_killed() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    let link = Relay::to(&host.url);
    lab.sh("head -c 300000 /dev/urandom >files/tool");
    publish(&lab, "1", &host.keys("tool").replace(&host.url, &link.url));
    link.stall_after(Some(200_000));
    let agent = device.run();
    eventually(
        || lab.try_sh("find d/state/downloads -name '*.part' -size +190k").out,
        |part| !part.is_empty(),
    );
    drop(agent);
    link.stall_after(None);
    device.converge();
    assert!(link.take_bytes() < 310_000);
}

#[test]
fn a_wrong_checksum_leaves_the_old_release_running_and_is_not_downloaded_without_end() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.sh("printf '#!/bin/sh\\nexec sleep 600\\n' >files/1; cp files/1 right; echo >>right; cp right files/2; cd fleet; echo hush-hush | trimtab secret set token");
    let service = "\n[service.tool]\ncommand = [\"/opt/tool/current/tool\"]";
    publish(&lab, "1", &(host.keys("1") + service));
    device.converge();
    let pid = device.pid("tool");
    publish(&lab, "2", &(host.keys("2").replace("/2\"", "/2?{{ secrets.token }}\"") + service));
    lab.write("files/2", "something else");
    for _ in 0..4 {
        let report = device.once();
        assert_has(report.reason("sync"), "app:tool: cannot download: the file from 127.0.0.1");
        assert!(report.axis("health") == "healthy" && !format!("{report:?}").contains("hush-hush"));
    }
    assert_eq!((device.pid("tool"), host.downloads().len()), (pid.clone(), 3));
    lab.sh(&format!("kill {pid}"));
    device.wait_for(|report| report.axis("health") == "degraded");
    assert_has(&device.once().actions().join(","), "start service:tool");

    lab.sh("cp right files/2");
    assert_eq!(device.converge().json["versions"]["app:tool"], "2");
}

#[test]
fn no_archive_entry_lands_outside_its_release() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    let outside = format!("{}/outside", lab.inside);
    lab.write("outside/theirs", "theirs");
    for (entries, why) in [
        ("add('../../../../../../outside/x')".into(), "would land outside"),
        (format!("add('{outside}/x')"), "would land outside"),
        (format!("add('out', b'2', '{outside}'); add('out/x')"), "lies behind a link"),
        (format!("add('out', b'2', '{outside}/theirs'); add('out')"), "stands twice"),
        (format!("add('out', b'2', '{outside}'); add('x', b'1', 'out/theirs')"), "is a hard link to no file"),
        ("add('null', b'3')".into(), "is a device or pipe"),
        ("add('only', b'5')".into(), "has no file that is left"),
    ] {
        tarball(&lab, "bad", &entries);
        publish(&lab, "1", &host.keys("bad"));
        assert_has(device.once().reason("sync"), why);
    }
    lab.sh("python3 -c \"import zipfile; zipfile.ZipFile('files/bad', 'w').writestr(r'..\\..\\x', '')\"");
    publish(&lab, "1", &host.keys("bad"));
    assert_has(device.once().reason("sync"), "would land outside");
    assert_eq!(lab.sh("find outside d/root -type f"), "outside/theirs");

    tarball(&lab, "good", "add('su', mode=0o6777); add('again', b'1', 'su'); add('sh', b'2', '/bin/sh')");
    publish(&lab, "1", &host.keys("good"));
    device.converge();
    assert_eq!(lab.mode("d/root/opt/tool/current/again"), 0o755);
}

#[test]
fn a_bundle_carries_the_apps_files_for_the_chosen_architecture() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), lab.device("d"));
    lab.sh("echo ours >files/ours; echo other >files/other");
    let arch = if cfg!(target_arch = "arm") { "armv6" } else { std::env::consts::ARCH };
    let keys = |file, arch| host.keys(file).replace(" =", &format!(".{arch} ="));
    publish(&lab, "1", &keys("other", "riscv64"));
    assert_has(device.once().reason("sync"), "there is no file for");
    publish(&lab, "1", &format!("{}\n{}", keys("ours", arch), keys("other", "riscv64")));
    assert_has(&lab.sh("trimtab -C fleet bundle $PWD/all"), "2 downloaded files");
    drop(host);
    assert_has(&lab.refused("trimtab -C fleet bundle $PWD/stick"), "or give its file with --artifact");
    lab.sh(&format!("trimtab -C fleet bundle $PWD/stick --arch {arch} --artifact $PWD/files/ours; rm -r origin.git; sed s/^ours$/evil/ stick >damaged"));
    assert_has(&device.ask("once --from damaged").json["warnings"].to_string(), "its bytes are damaged");
    assert_eq!(device.ask("once --from stick").actions(), ["unpack app:tool", "switch app:tool"]);
    assert_eq!(device.read("opt/tool/current/tool"), "ours\n");
}
