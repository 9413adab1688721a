//! docs/guides/container.md, with the commands that it gives.

use trimtab_tests::{Device, Lab, assert_has, code_blocks, eventually, hosting, project};

use crate::{
    containers::{compose_engine, lab_with},
    transports::start_sshd,
};

const GUIDE: &str = "docs/guides/container.md";
const URL: &str = "http://127.0.0.1:8470";
const SERVER: &str = "/usr/local/bin/trimtab-server";

/// Copies the libraries that `programs` need into `folder`. A static program needs none.
fn gather_libraries(lab: &Lab, folder: &str, programs: &str) {
    lab.sh(&format!(
        "mkdir -p {folder}; for file in $(ldd {programs} 2>/dev/null | grep -o '/[^ ]* (' | tr -d '('); do cp -L --parents $file {folder}; done"
    ));
}

/// A test host has only loopback, so the container shares it. `flags` are added to those of the Compose file.
fn configure(lab: &Lab, repo: &str, flags: &[&str]) {
    let settings = code_blocks(GUIDE, "ini").concat();
    let settings =
        settings.replace("https://git.example.com/fleet.git", repo).replace("FLEET-ID", &lab.fleet_id);
    lab.write("image/.env", &settings);
    let flags: String = flags.iter().map(|flag| format!("      - {flag}\n")).collect();
    let file = std::fs::read_to_string(project().join("cross/container/compose.yaml")).unwrap();
    let file = file
        .replace("    env_file:", &format!("{flags}    network_mode: host\n    env_file:"))
        .replace("      - data:/data\n", "      - data:/data\n      - /lab/access:/access:ro\n");
    lab.write("image/compose.yaml", &file);
}

#[test]
#[ignore = "needs root"]
fn the_image_serves_a_device_without_root_keeps_its_data_and_takes_a_base_with_git_and_ssh() {
    let engine = compose_engine();
    let lab = lab_with(engine);
    let device = Device::new(&lab, "pi");
    hosting::serve_https(&lab, &device);
    device.set("server", URL);
    let first = lab.greet("one");
    lab.key("deploy");
    lab.sh(&format!(
        "install -d access image; install -m 600 -o 65532 ca.pem token deploy access; cp {SERVER} image"
    ));
    for file in ["Containerfile", "passwd", ".dockerignore", "empty/.keep"] {
        let text = std::fs::read_to_string(project().join("cross/container").join(file)).unwrap();
        lab.write(&format!("image/{file}"), &text);
    }
    let [build, start, back_up, build_on_base] = &code_blocks(GUIDE, "sh")[..] else { panic!("{GUIDE}") };
    let run = |script: &str| lab.sh(&format!("cd image; {}", script.replace("podman", engine)));
    let wait_for = |path: &str, part: &str| {
        let ask = format!(
            "curl -s -H \"Authorization: Bearer $(cat image/token)\" {URL}{path} || {engine} logs trimtab-server-1"
        );
        eventually(|| lab.try_sh(&ask), |ran| ran.out.contains(part));
    };

    run(build);
    gather_libraries(&lab, "libraries/root", SERVER);
    if !lab.sh("ls libraries/root").is_empty() {
        lab.write("libraries/Containerfile", "FROM localhost/trimtab-server\nCOPY root /\n");
        run(&format!("cd ../libraries; {build}"));
    }
    configure(&lab, hosting::URL, &["--ca-file=/access/ca.pem", "--token-file=/access/token"]);
    run(start);
    eventually(|| run("podman compose logs"), |log| log.contains("Dashboard: http://localhost:8470/?token="));
    run(back_up);
    assert!(lab.read("image/trimtab.db").starts_with("SQLite format 3"));
    wait_for("/api/v1/rollout", &first);
    device.converge();
    wait_for("/api/v1/devices/pi", "\"standing\":\"well\"");
    let process = run("cat /proc/$(podman inspect -f '{{.State.Pid}}' trimtab-server-1)/status");
    assert_has(&process, "Uid:\t65532\t");
    assert_has(&process, "CapBnd:\t0000000000000000");
    assert_eq!(run("podman compose stop; podman inspect -f '{{.State.ExitCode}}' trimtab-server-1"), "0");

    gather_libraries(&lab, "base", &format!("{SERVER} /usr/bin/git /usr/bin/ssh"));
    // Before glibc 2.34, ssh looks up its user through this library, which ldd does not list.
    lab.sh("cp -L --parents /lib/*/libnss_files.so.2 base");
    lab.sh(&format!(
        "cp --parents /usr/bin/git /usr/bin/ssh base; tar -C base -c . | {engine} import -c 'ENV PATH=/usr/local/bin:/usr/bin' - localhost/base"
    ));
    run(&build_on_base.replace("IMAGE-WITH-GIT", "localhost/base"));
    start_sshd(&lab, "");
    configure(&lab, "ssh://root@127.0.0.1:2222/lab/origin.git", &["--ssh-key=/access/deploy", "--mirror"]);
    let second = lab.greet("two");
    run("podman compose up -d --force-recreate");
    // The old token, and the device's report from before.
    wait_for("/api/v1/devices/pi", &first);
    wait_for("/api/v1/rollout", &second);
    device.set("repo", &format!("{URL}/fleet.git"));
    lab.sh("systemctl stop git-host");
    eventually(|| device.once(), |report| report.axis("commit") == second);
}
