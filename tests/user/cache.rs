use trimtab_tests::{Behaviour, GitHost, Lab, eventually};

#[test]
fn any_damage_to_the_cache_is_mended_without_touching_a_service() {
    let lab = Lab::local();
    let device = lab.device("d");
    device.set("repo", &GitHost::start(&lab).url());
    lab.role(r#"service.s.command = ["sleep", "600"]"#);
    lab.push();
    device.converge();
    let pid = device.pid("s");
    for damage in [
        "truncate -s 100 pack/*.pack",
        "truncate -s 1040 pack/*.idx",
        "for file in pack/*.pack; do printf XXXX | dd of=$file bs=1 seek=200 conv=notrunc status=none; done",
        "rm pack/*.idx",
        "truncate -s 9 manifest.json",
        "rm -r pack; touch pack",
        "cd ..; rm -r cache; touch cache",
    ] {
        lab.sh(&format!("cd d/state/cache; {damage}"));
        let commit = lab.push();
        let report = device.converge();
        assert_eq!(
            (report.axis("commit"), report.actions(), device.pid("s")),
            (commit.as_str(), vec![], pid.clone()),
            "{damage}"
        );
    }
}

#[test]
fn a_damaged_state_in_force_is_pulled_again() {
    let lab = Lab::local();
    let device = lab.device("d");
    lab.greet("one");
    device.converge();
    lab.sh("for file in d/state/content/*; do echo >>$file; done; rm d/root/greeting");
    device.converge_by(&["write file:/greeting"]);
    lab.sh("mv origin.git gone.git");
    device.assert_keeps("one", "unreachable", "does not open as a Git repo");
}

#[test]
fn twenty_kills_in_mid_fetch_leave_nothing_piled_up() {
    let lab = Lab::local();
    let (device, host) = (lab.device("d"), GitHost::start(&lab));
    device.set("repo", &host.url());
    lab.greet("one");
    device.converge();
    lab.sh("head -c 300000 /dev/urandom >fleet/roles/main/large");
    lab.greet("two");
    host.behave(Behaviour::Stalling);
    let leftovers = |test: &str| lab.try_sh(&format!("find d/state/cache/incoming -type f {test}")).out;
    for _ in 0..20 {
        let (before, agent) = (host.fetches().len(), device.run());
        eventually(
            || (host.fetches().len(), leftovers("")),
            |(count, files)| *count > before && !files.is_empty(),
        );
        drop(agent);
        assert!(leftovers("").lines().count() <= 7, "{}", leftovers("-ls"));
    }
    host.behave(Behaviour::Honest);
    device.converge();
    assert_eq!(lab.sh("ls d/state/cache"), "manifest.json\npack");
}

/// Fetches `count` commits one by one, and compares the cache at its largest with a new device's.
fn stays_within_three_fresh_caches(count: usize) {
    let lab = Lab::local();
    let (device, fresh, host) = (lab.device("d"), lab.device("fresh"), GitHost::start(&lab));
    [&device, &fresh].iter().for_each(|device| device.set("repo", &host.url()));
    device.declare(r#"agent = { poll = "1h", interval = "1h" }"#);
    lab.sh("mkdir -p fleet/roles/main; for n in $(seq 40); do head -c 2000 /dev/urandom | base64 >fleet/roles/main/file$n; done");
    let first = lab.greet("one");
    let commits = lab.sh(&format!(
        "cd fleet; for n in $(seq {count}); do sed -i \"1s/.*/$n/\" roles/main/file$((n % 40 + 1)); git commit -qam $n; done
        git push -q origin main:future; git rev-list --reverse {first}..main"
    ));
    let agent = device.run();
    device.wait_until_well_at(&first);
    let size =
        |device: &str| lab.sh(&format!("du -sk {device}/state/cache | cut -f1")).parse::<usize>().unwrap();
    let open_files = |id: u32| std::fs::read_dir(format!("/proc/{id}/fd")).unwrap().count();
    let mut largest = 0;
    for commit in commits.lines() {
        lab.sh(&format!("git -C origin.git update-ref refs/heads/main {commit}"));
        agent.signal(rustix::process::Signal::HUP);
        eventually(|| lab.read("d/state/in-force.json").contains(commit), |taken| *taken);
        largest = largest.max(size("d"));
    }
    let new_agent = fresh.run();
    fresh.wait_until_well_at(commits.lines().last().unwrap());
    let (open, fresh_size, fresh_open) = (open_files(agent.id()), size("fresh"), open_files(new_agent.id()));
    println!(
        "after {count} commits: at most {largest} KiB, and {open} open files; fresh: {fresh_size} KiB, and {fresh_open} open files"
    );
    assert!(largest <= 3 * fresh_size && open <= 3 * fresh_open);
    assert_eq!(
        host.fetches().iter().filter(|fetch| fetch.answer_bytes > 20_000).count(),
        2,
        "only each device's first fetch is whole"
    );
}

#[test]
fn the_cache_stays_bounded_over_40_commits() {
    stays_within_three_fresh_caches(40);
}

#[test]
#[ignore = "takes minutes; .ci/run runs it"]
fn the_cache_stays_bounded_over_2000_commits() {
    stays_within_three_fresh_caches(2000);
}
