//! What one device pays in a large, sharded fleet: for its first pull, and for a rotation of the secret that all have.
//! `DEVICES` is a list of sizes. Above 100,000, only the measured device has the secret.

use trimtab_tests::{GitHost, Lab, Member, Relay};

fn measure(count: usize) {
    let lab = Lab::local();
    let (host, mut device) = (GitHost::start(&lab), lab.device("pi-000777a"));
    let link = Relay::to(&host.url());
    device.set("repo", &link.url);
    device.agent = "/usr/bin/time -f %M -o peak trimtab-agent".into();
    lab.allow_filters();
    Member::enrol_all(&lab, count);
    if count <= 100_000 {
        let sheet = lab.read("fleet/devices/all.csv");
        #[expect(deprecated, reason = "it is the kind of key that devices have")]
        let recipients = std::iter::repeat_with(|| age::x25519::Identity::generate().to_public().to_string());
        let rows = sheet.lines().zip(["recipient".into()].into_iter().chain(recipients));
        lab.write(
            "fleet/devices/all.csv",
            &rows.map(|(row, recipient)| format!("{row},{recipient}\n")).collect::<String>(),
        );
    }
    lab.role("file.\"/word\".content = \"{{ secrets.word }}\"");
    lab.sh("cd fleet; trimtab shard 2>&1; echo hunter22 | trimtab secret set word 2>&1");
    let steps = [
        ("the first pull", ""),
        ("a change to another device", "trimtab device label pi-000778 site=elsewhere"),
        ("a rotation", "trimtab secret rotate"),
    ];
    for (what, change) in &steps[..if count == 10_000 { 3 } else { 1 }] {
        lab.sh(&format!("cd fleet; {change}"));
        lab.push();
        device.converge();
        assert_eq!(device.read("word"), "hunter22");
        let peak = lab.read("peak").trim().parse::<f64>().unwrap() / 1024.0;
        println!("{count} devices, {what}: {:.1} kB, {peak:.1} MiB", link.take_bytes() as f64 / 1000.0);
    }
}

fn main() {
    let sizes = std::env::var("DEVICES").unwrap_or("10000 100000 1000000".into());
    sizes.split(' ').for_each(|count| measure(count.parse().unwrap()));
}
