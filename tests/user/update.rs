use trimtab_tests::{Device, FileHost, Lab, assert_has, binaries, eventually};

/// Offers `files/FILE` as the agent of that version.
fn offer(lab: &Lab, host: &FileHost, file: &str) -> String {
    lab.setting("update", &format!("{{ version = \"{file}\", {} }}", host.keys(file).replace('\n', ", ")));
    lab.greet(file)
}

/// A program that notes its start, runs `before`, and is then the real agent.
fn wrapper(lab: &Lab, file: &str, before: &str) {
    lab.write(
        &format!("files/{file}"),
        &format!(
            "#!/bin/sh\necho {file} $1 >>{}/starts\n{before}\nexec {}/trimtab-agent \"$@\"\n",
            lab.inside,
            binaries().display()
        ),
    );
}

fn device(lab: &Lab) -> Device<'_> {
    lab.setting("settle", "\"500ms\"");
    lab.device("d")
}

#[test]
fn a_new_agent_proves_itself_takes_over_and_is_started_from_then_on() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), device(&lab));
    wrapper(&lab, "trimtab-agent", "");
    lab.sh("tar czf files/2.0 -C files trimtab-agent");
    lab.greet("");
    device.converge();
    // The rest of the commit is in a format that the old agent does not know.
    lab.sh("sed -i 's/^format = 1/format = 2\\nnovel = true/' fleet/fleet.toml");
    offer(&lab, &host, "2.0");
    let agent = device.run();
    eventually(|| lab.read("starts"), |starts| starts == "trimtab-agent run\ntrimtab-agent run\n");
    lab.sh("sed -i '/^novel/d; s/^format = 2/format = 1/' fleet/fleet.toml");
    device.wait_for_agent("2.0", &lab.push());

    drop(agent);
    lab.write("starts", "");
    let _agent = device.run();
    assert_eq!((lab.read("starts"), host.downloads().len()), ("trimtab-agent run\n".into(), 1));
}

#[test]
fn a_new_agent_that_crashes_hangs_or_cannot_pull_is_replaced_by_the_old_one() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), device(&lab));
    lab.setting("confirm", "\"3s\"");
    lab.write("files/garbage", "\x7fELF for another processor");
    wrapper(&lab, "crashing", "kill -SEGV $$");
    wrapper(&lab, "hanging", "exec sleep 600");
    wrapper(&lab, "deaf", "sed 's/origin.git/nowhere/' $3 >$3.deaf; set -- run --config $3.deaf");
    lab.greet("");
    let _agent = device.run();
    for (file, why) in [
        ("garbage", "it "),
        ("crashing", "was killed by signal 11"),
        ("hanging", "did not pull within 4 s"),
        ("deaf", "did not pull within 4 s"),
    ] {
        offer(&lab, &host, file);
        let report = device.wait_for(|report| {
            report.reason("sync").starts_with(&format!("agent {file} was replaced by the agent before it"))
        });
        assert_has(report.reason("sync"), why);
        assert_eq!((report.axis("sync"), device.read("greeting").as_str()), ("rolled-back", file));
    }
    wrapper(&lab, "mended", "");
    lab.setting("confirm", "\"1m\"");
    device.wait_for_agent("mended", &offer(&lab, &host, "mended"));
}

#[test]
fn an_agent_that_has_proved_itself_and_then_keeps_crashing_is_replaced_too() {
    let lab = Lab::local();
    let (host, device) = (FileHost::start(&lab), device(&lab));
    wrapper(&lab, "fickle", &format!("test ! -e {}/sour || exit 9", lab.inside));
    let (commit, agent) = (offer(&lab, &host, "fickle"), device.run());
    device.wait_for_agent("fickle", &commit);
    assert!(agent.stop(rustix::process::Signal::TERM).success());
    lab.write("sour", "");
    (0..5).for_each(|_| assert_eq!(lab.try_sh(&device.command("run")).code, 9));
    let _agent = device.run();
    assert_has(device.ask("status").reason("sync"), "since it ended 5 times soon after its start");
    assert_has(&lab.read("d/state/agent/update.json"), "\"tries\":1");
}
