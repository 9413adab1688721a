//! Roles that share files and settings, facts, and apps that are built, on a real agent.

use trimtab_tests::{Lab, assert_has};

fn role(lab: &Lab, name: &str, resources: &str) {
    lab.write(&format!("fleet/roles/{name}/role.toml"), &format!("match = {{}}\n{resources}\n"));
}

#[test]
fn each_role_owns_its_part_of_a_file_and_takes_only_that_along() {
    let lab = Lab::local();
    let device = lab.device("d");
    let (config, json) =
        ("# theirs\r\ngpu_mem=16\r\n[pi4]\r\nboost=0", "{ \"own\": 1.0, \"log\": {\"level\": \"info\"} }");
    lab.write("d/root/config", config);
    lab.write("d/root/app.json", json);
    lab.sh("echo hush-hush | trimtab -C fleet secret set word");
    let edit = |path: &str, edit: &str, content: &str| {
        format!("[file.\"/{path}\"]\nedit = \"{edit}\"\ncontent = '''{content}'''\n")
    };
    role(
        &lab,
        "a",
        &(edit("config", "block", "[all]\nfirst={{ secrets.word }}")
            + &edit("app.json", "json", r#"{"log": {"level": "debug"}}"#)),
    );
    role(
        &lab,
        "b",
        &(edit("config", "block", "[all]\nsecond=1")
            + &edit("app.json", "json", r#"{"log": {"key": {{ secrets.word | tojson }}}}"#)),
    );
    role(&lab, "c", &(edit("config", "line", "gpu_mem=64") + "replaces = [\"gpu_mem=\"]"));
    role(&lab, "d", &edit("config", "ini", "[pi4]\nboost=1"));
    role(&lab, "z", "dir.\"/stays\" = {}");
    lab.push();
    device.converge();
    let flat = |path| device.read(path).replace("\r\n", " ");
    assert_eq!(
        flat("config"),
        "# theirs gpu_mem=64 [pi4] boost=1 # BEGIN Trimtab [all] first=hush-hush [all] second=1 # END Trimtab "
    );
    assert_eq!(flat("app.json"), r#"{ "own": 1.0, "log": {"level": "debug", "key": "hush-hush"} }"#);
    device.assert_quiet();

    lab.sh("rm -r fleet/roles/[ac]; sed -i s/boost=1/boost=7/ d/root/config");
    lab.push();
    device.converge_by(&["write file:/config", "write file:/app.json"]);
    assert_eq!(
        flat("config"),
        "# theirs gpu_mem=16 [pi4] boost=1 # BEGIN Trimtab [all] second=1 # END Trimtab "
    );
    assert_eq!(flat("app.json"), r#"{ "own": 1.0, "log": {"level": "info", "key": "hush-hush"} }"#);
    lab.sh("rm -r fleet/roles/[bd]");
    lab.push();
    device.converge();
    assert_eq!([device.read("config"), device.read("app.json")], [config, json]);
    assert_eq!(lab.sh("grep -rl hush-hush d/state || :"), "");
}

#[test]
fn a_fact_shows_as_a_stand_in_with_the_devices_digest_and_is_followed_offline() {
    let lab = Lab::local();
    let device = lab.device("d");
    let model = "d/root/sys/firmware/devicetree/base/model";
    lab.write(model, "Raspberry Pi 5\0");
    lab.write(
        "fleet/roles/_shared/board.j2",
        "{{ facts.model }}{% if 'Pi 4' in facts.model %} {{ secrets.word }}{% endif %}",
    );
    lab.sh("echo hush-hush | trimtab -C fleet secret set word");
    lab.role("file.\"/board\".template = \"../_shared/board.j2\"\nsystem.hostname.value = \"pi-{{ facts.model[-1] }}\"");
    assert_has(&lab.try_sh("trimtab -C fleet plan").out, "<fact:model>");
    lab.push();
    let server = trimtab_tests::Server::start(&lab);
    device.set("server", &server.url);
    device.converge();
    assert_eq!(
        (device.read("board"), lab.mode("d/root/board"), device.read("etc/hostname")),
        ("Raspberry Pi 5".into(), 0o644, "pi-5\n".into())
    );
    let digest = server.device("d").json["digest"].to_string();
    assert_has(&lab.sh("trimtab -C fleet render d --json"), &digest);

    lab.write(model, "Raspberry Pi 4\0");
    lab.sh("mv origin.git away.git; rm d/root/board");
    assert_eq!(device.once().axis("sync"), "synced");
    assert_eq!((device.read("board"), lab.mode("d/root/board")), ("Raspberry Pi 4 hush-hush".into(), 0o600));
}

#[test]
fn an_app_is_switched_to_only_once_it_is_built_and_is_repaired_without_building() {
    let lab = Lab::local();
    let device = lab.device("d");
    let publish = |text: &str| {
        lab.write(
            "fleet/roles/main/app/bin/make",
            &format!("echo run >>{}/builds; mkdir -m 700 out; pwd -P >out/home; {text}", lab.inside),
        );
        lab.role("app.tool = { source = \"app\", build = [[\"sh\", \"bin/make\"]] }\nservice.s = { command = [\"sleep\", \"600\"], dir = \"/opt/tool/current\" }");
        lab.push();
    };
    let look = || {
        lab.sh("cd d/root/opt/tool; test $(cat current/out/home) = $(realpath current); ls releases | wc -l; cat current/out/text; stat -c %a current/out")
    };
    publish("echo one >out/text");
    device.converge();
    let pid = device.pid("s");
    assert_eq!(look(), "1\none\n700");

    publish("echo it broke >&2; exit 3");
    let report = device.once();
    assert_has(report.reason("sync"), "it broke");
    assert_eq!(
        (look(), device.pid("s"), report.axis("health")),
        ("1\none\n700".into(), pid.clone(), "healthy")
    );

    publish("kill -KILL $PPID; exit 1");
    lab.try_sh(&device.command("once"));
    publish("echo two >out/text");
    device.converge();
    assert_eq!(look(), "2\ntwo\n700");
    assert_ne!(device.pid("s"), pid);

    let builds = lab.read("builds");
    lab.sh("rm -r d/root/opt/tool/current/out");
    assert_eq!(device.converge().actions()[..2], ["restore app:tool", "restart service:s"]);
    assert_eq!((look(), lab.read("builds")), ("2\ntwo\n700".into(), builds));
    lab.sh("rm -r d/root/opt/tool/current/out d/state/apps/tool/*.built");
    assert_eq!((device.converge().actions()[0].as_str(), look()), ("build app:tool", "2\ntwo\n700".into()));

    lab.greet("");
    device.converge();
    assert_eq!(lab.sh("find d/root/opt d/state/apps -mindepth 1"), "");
}

#[test]
fn a_plan_names_a_secret_once_for_all_devices_and_shows_a_new_right_to_read_it() {
    let lab = Lab::local();
    ["a", "b", "c"].iter().for_each(|id| lab.device(id).declare("labels.site = \"x\""));
    lab.role("file.\"/wifi\".content = \"{{ secrets.wifi }}\"");
    lab.sh(
        "cd fleet; for site in x y; do echo $site-word | trimtab secret set wifi --match site=$site; done",
    );
    lab.push();
    let plan = |script: &str| lab.try_sh(&format!("cd fleet; {script}; trimtab plan")).out;
    let again = plan("echo other | trimtab secret set wifi --match site=x");
    assert_has(&again, "3 devices: a, b, c");
    assert_eq!(again.matches("the secret wifi is set anew").count(), 1, "{again}");

    assert_has(
        &plan("git checkout -q .; sed -i 's/\"x\"/\"y\"/' devices/a.toml"),
        "cannot read the secret wifi",
    );
    lab.push();
    assert_has(&plan("trimtab secret rekey"), "can now read the secret wifi");
}

#[test]
fn init_turns_trim_blocks_on_and_says_when_git_has_no_name() {
    let lab = Lab::local();
    let ran = lab.try_sh("git config --global --remove-section user; git config --global user.useConfigOnly true; trimtab init other --key key");
    assert_has(&ran.err, "git config --global user.name");
    assert_has(&lab.read("other/fleet.toml"), "trim_blocks = true");
}
