//! How the agent's time and memory grow with its resources and with the inventory, and what a small commit costs to fetch.

mod workload;

use trimtab_tests::{Device, Lab, Member, Server, median};

/// The median processor milliseconds and peak MiB of `once`, each time after `prepare`.
fn cost(lab: &Lab, device: &Device, runs: usize, prepare: impl Fn(usize)) -> [f64; 2] {
    let run = |number| {
        prepare(number);
        let timed = format!(
            "TIMEFORMAT='%3U %3S'; {{ time /usr/bin/time -f %M -o peak {} >log 2>&1; }} 2>&1; cat peak",
            device.command("once")
        );
        let numbers: Vec<f64> =
            lab.sh(&timed).split_whitespace().map(|number| number.parse().unwrap()).collect();
        [(numbers[0] + numbers[1]) * 1000.0, numbers[2] / 1024.0]
    };
    let all: Vec<_> = (0..runs).map(run).collect();
    [0, 1].map(|column| median(all.iter().map(|run| run[column])))
}

/// Of a pass with no change, and of one that takes a commit.
fn costs(files: usize, devices: usize) -> [[f64; 2]; 2] {
    let lab = Lab::in_image(workload::IMAGE);
    let device = Device::new(&lab, "pi");
    workload::declare(&lab, files);
    Member::enrol_all(&lab, devices);
    lab.push();
    device.converge();
    let change = |number| {
        lab.write("fleet/roles/main/files/0.conf", &format!("{number}\n"));
        lab.push();
    };
    [cost(&lab, &device, 11, drop), cost(&lab, &device, 5, change)]
}

/// At the interface, for an agent that connects anew: greeting, poll, fetch and report, with TLS.
fn fetched(in_sheet: bool) {
    let lab = Lab::in_image(workload::IMAGE);
    let device = Device::new(&lab, "pi");
    lab.unset("poll");
    Member::enrol_all(&lab, 10_000);
    if !in_sheet {
        lab.sh(r#"cd fleet/devices; awk -F, 'NR > 1 { f = $1 ".toml"; printf "labels.site = \"%s\"\nkey = \"%s\"\n", $2, $4 >f; close(f) }' all.csv; rm all.csv"#);
    }
    let first = lab.greet("one");
    lab.sh(&format!(
        "seq -f 'create refs/heads/branch-%g {first}' 2000 | git -C origin.git update-ref --stdin"
    ));
    let server = Server::start_with(
        &lab,
        "127.0.0.1:0",
        &format!("--repo origin.git --poll 200ms --mirror {}", Server::tls(&lab)),
    );
    [
        ("server", server.url.clone()),
        ("repo", format!("{}/fleet.git", server.url)),
        ("ca_file", "/lab/ca.pem".into()),
    ]
    .iter()
    .for_each(|(key, value)| device.set(key, value));
    device.converge();
    device.run_as_unit("");
    server.wait_for("pi", |seen| seen.is_well());
    for (what, edit) in [
        ("a role", "sed -i s/one/two/ roles/main/role.toml"),
        ("another device", "sed -i '0,/site-7/s//site-x/' devices/*{00007.toml,.csv} 2>/dev/null || :"),
    ] {
        // Past the server's wait for idle connections, so that the fetch pays for its own.
        std::thread::sleep(std::time::Duration::from_secs(
            std::env::var("REST").map_or(125, |rest| rest.parse().unwrap()),
        ));
        let before = lab.bytes_at_interface();
        lab.sh(&format!("cd fleet; {edit}; ! git diff --quiet"));
        device.wait_until_well_at(&lab.push());
        std::thread::sleep(std::time::Duration::from_secs(3));
        let inventory = if in_sheet { "one CSV" } else { "TOML files" };
        println!(
            "a line of {what}, 10,000 devices in {inventory}: {:.1} kB",
            (lab.bytes_at_interface() - before) / 1000.0
        );
    }
}

/// The processor milliseconds of `once` on a device that has this many roles and as many groups, which all set vars.
fn roles_and_groups(count: usize) -> f64 {
    let lab = Lab::local();
    let device = lab.device("pi");
    for n in 0..count {
        let role = format!(
            "match = {{}}\nvars.port = 1\nfile.\"/{n}\".content = \"{{{{ vars.v{n} + vars.port }}}}\""
        );
        lab.write(&format!("fleet/roles/{n}/role.toml"), &role);
        lab.write(
            &format!("fleet/groups/{n}.toml"),
            &format!("match = {{}}\nvars = {{ port = 2, v{n} = {n} }}"),
        );
    }
    lab.push();
    device.converge();
    cost(&lab, &device, 5, drop)[0]
}

fn main() {
    // `ONLY` picks one part: `roles`, `fetch`, `files` or `devices`.
    let is_wanted = |part: &str| std::env::var("ONLY").ok().is_none_or(|only| only == part);
    if is_wanted("roles") {
        let [few, many] = [200, 1_000].map(roles_and_groups);
        println!("200 roles and groups: {few:.0} ms; 1000 of each: {many:.0} ms (x{:.1})", many / few);
    }
    if is_wanted("fetch") {
        std::thread::scope(|scope| {
            [true, false]
                .map(|in_sheet| scope.spawn(move || fetched(in_sheet)))
                .map(|thread| thread.join().unwrap())
        });
    }
    for (what, sizes) in [
        ("files", [(100, 0), (1_000, 0), (10_000, 0)]),
        ("devices", [(100, 1_000), (100, 10_000), (100, 100_000)]),
    ] {
        let mut last: Option<[[f64; 2]; 2]> = None;
        for (files, devices) in sizes.into_iter().filter(|_| is_wanted(what)) {
            let now = costs(files, devices);
            let cell = |pass: usize, column: usize, unit: &str| {
                let growth = last.map(|last| format!(" (x{:.1})", now[pass][column] / last[pass][column]));
                format!("{:.1} {unit}{}", now[pass][column], growth.unwrap_or_default())
            };
            let [idle, commit] =
                [0, 1].map(|pass| format!("{}, {}", cell(pass, 0, "ms"), cell(pass, 1, "MiB")));
            println!("{} {what}: no change {idle}; a commit {commit}", files.max(devices));
            last = Some(now);
        }
    }
}
