//! Content is streamed: the agent deals with 100 MB of files under a limit that not one large file fits into.

use trimtab_tests::{Device, GitHost, Lab, Server, assert_has, eventually};

const ROLE: &str = "[dir.\"/data\"]\nsource = \"data\"";

fn confined(lab: &Lab) -> Device<'_> {
    let mut device = lab.device("d");
    device.agent = format!("prlimit --data={} trimtab-agent", 24 << 20);
    device
}

fn add_files(lab: &Lab, count: u32, bytes: u32) {
    lab.role(ROLE);
    lab.sh(&format!(
        "git config --global core.compression 0; mkdir -p fleet/roles/main/data; cd fleet/roles/main/data
        head -c {} /dev/urandom | split -b {bytes} -d -a 3 - f",
        count * bytes
    ));
}

/// Changes a few bytes in the middle, which a host sends as a delta.
fn touch_up(lab: &Lab, file: &str) -> String {
    lab.sh(&format!(
        "echo $RANDOM | dd of=fleet/roles/main/data/{file} bs=1 seek=50000 conv=notrunc status=none"
    ));
    lab.push()
}

#[track_caller]
fn assert_converges(lab: &Lab, device: &Device) {
    device.converge();
    lab.sh("diff -r fleet/roles/main/data d/root/data");
}

#[test]
fn large_files_are_pulled_changed_merged_repaired_and_given_back_in_little_memory() {
    let lab = Lab::local();
    let (device, host) = (confined(&lab), GitHost::start(&lab));
    device.set("repo", &host.url());
    lab.sh("mkdir d/root/data; head -c 30000000 /dev/urandom | tee original >d/root/data/f000");
    add_files(&lab, 3, 30_000_000);
    lab.push();
    assert_converges(&lab, &device);

    let packs = || lab.sh("ls d/state/cache/pack/*.pack | wc -l");
    touch_up(&lab, "f001");
    assert_converges(&lab, &device);
    assert!(host.fetches().last().unwrap().answer_bytes < 100_000, "it comes as a delta");
    assert_eq!(packs(), "2");
    lab.sh("cd fleet/roles/main/data; for file in f*; do echo more >>$file; done");
    lab.push();
    assert_converges(&lab, &device);
    assert_eq!(packs(), "1");

    lab.sh("echo edited >>d/root/data/f002; cp d/root/data/f002 edited");
    assert_converges(&lab, &device);
    lab.sh("cmp edited d/state/saved/*; rm -r fleet/roles/main/data");
    lab.greet("small");
    device.converge();
    assert_eq!(
        lab.sh("cmp original d/root/data/f000; ls d/root/data; find d/state/{content,applied,last-good} -size +1M"),
        "f000"
    );
}

#[test]
fn large_files_are_read_from_a_local_repo_loose_or_packed_in_little_memory() {
    let lab = Lab::local();
    let device = confined(&lab);
    add_files(&lab, 1, 30_000_000);
    lab.sh("cd fleet/roles/main/data; cat f000 - <<<twin >twin");
    lab.push();
    assert_converges(&lab, &device);
    touch_up(&lab, "f000");
    assert_has(
        &lab.sh("cd origin.git; git repack -qadf; git verify-pack -s objects/pack/*.idx"),
        "chain length",
    );
    assert_converges(&lab, &device);
}

#[test]
fn a_thousand_files_of_100_kb_are_pulled_and_loaded_again_in_little_memory() {
    let lab = Lab::local();
    let mut device = confined(&lab);
    device.agent = format!("prlimit --nofile=128 {}", device.agent);
    device.set("repo", &GitHost::start(&lab).url());
    add_files(&lab, 1000, 100_000);
    lab.push();
    assert_converges(&lab, &device);
    lab.sh("rm d/root/data/f500");
    assert_converges(&lab, &device);
}

#[test]
fn a_damaged_copy_of_a_large_file_is_never_written_and_is_pulled_again() {
    let lab = Lab::local();
    let device = lab.device("d");
    add_files(&lab, 1, 200_000);
    let commit = lab.push();
    device.converge();
    let _agent = device.run();
    device.wait_until_well_at(&commit);
    let damage = |places: &str| {
        lab.sh(&format!(
            "cd d/state; find {places} -size +100k -exec truncate -s 0 {{}} +; echo edited >../root/data/f000"
        ))
    };
    let is_repaired = || lab.try_sh("cmp fleet/roles/main/data/f000 d/root/data/f000").code == 0;

    lab.sh("mv origin.git away.git");
    damage("content applied");
    eventually(is_repaired, |repaired| *repaired);
    damage("last-good");
    device.wait_for(|report| report.reason("sync").contains("the stored content cannot be read"));
    assert_eq!(device.read("data/f000"), "edited\n");
    lab.sh("mv away.git origin.git");
    eventually(is_repaired, |repaired| *repaired);
}

#[test]
fn a_large_file_whose_git_object_has_been_swapped_is_not_taken() {
    let lab = Lab::local();
    let device = lab.device("d");
    add_files(&lab, 2, 200_000);
    lab.push();
    lab.sh("cd origin.git; object() { git rev-parse main:roles/main/data/$1 | sed 's|..|objects/&/|'; }; cp -f $(object f000) $(object f001)");
    assert_has(device.once().reason("source"), "has another hash");
    assert!(!device.has("data"));
}

#[test]
fn a_large_template_with_a_secret_gives_the_state_that_the_server_expects() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.role("file.\"/conf\".template = \"conf\"");
    let padding = "pädding\n".repeat(20_000);
    lab.write("fleet/roles/main/conf", "{% include 'part' %}");
    lab.write("fleet/roles/main/part", &format!("{padding}{{{{ secrets.word }}}}"));
    lab.sh("cd fleet; echo hidden | trimtab secret set word");
    lab.waves(&[("all", "1s")]);
    lab.setting("settle", "\"1s\"");
    device.declare("labels.ring = \"all\"");
    lab.push();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    let _agent = device.run();
    server.wait_for_rollout(|rollout| rollout["waves"][0]["up_to_date"] == 1);
    eventually(|| device.read("conf") == format!("{padding}hidden"), |written| *written);
}
