//! What an agent with default settings sends, writes and holds while nothing happens.
//!
//! An idle agent sends sixty heartbeats for each poll, and this watches one such round, which takes two hours. `SPEED=40` has
//! heartbeats, polls and passes come that much sooner, and takes four minutes. Much faster, and a poll would find the last one's connection.

mod workload;

use std::{thread::sleep, time::Duration};

use trimtab_tests::{Device, Lab, Meter, Server, hosting::serve_https};

/// At the default `heartbeat`, which is a sixtieth of it.
const ROUND: Duration = Duration::from_hours(2);
/// The most that vitals add in 30 days. They follow the real clock, so a quick run sees too few of them.
const VITALS_MB: f64 = 1.0;

fn watch(has_mirror: bool, speed: u32) {
    let lab = Lab::in_image(workload::IMAGE);
    let device = Device::new(&lab, "pi");
    workload::declare(&lab, 100);
    let round = ROUND / speed;
    for (key, part) in [("poll", 1), ("heartbeat", 60), ("interval", 240)].into_iter().filter(|_| speed > 1) {
        lab.setting(key, &format!("\"{}ms\"", (round / part).as_millis()));
    }
    let commit = lab.push();
    serve_https(&lab, &device);
    // The server reads the repo from a folder, so all traffic is the device's.
    let mirror = if has_mirror { "--mirror" } else { "" };
    let server =
        Server::start_with(&lab, "127.0.0.1:0", &format!("--repo origin.git {mirror} {}", Server::tls(&lab)));
    device.set("server", &server.url);
    device.converge();
    device.run_as_unit("");
    device.wait_until_well_at(&commit);
    // The first poll comes within 30 s, and the next a round later, give or take a tenth.
    sleep(Duration::from_secs(30) + round / 8);

    let meter = Meter::of_unit(&lab, "trimtab-agent");
    let logged = || lab.sh("journalctl -q -u trimtab-agent | wc -c").parse::<f64>().unwrap();
    let counts = || [lab.bytes_at_interface(), meter.read("io", "write_bytes"), logged(), meter.cpu()];
    let before = counts();
    sleep(round);
    let after = counts();
    let [sent, written, logged, cpu] = [0, 1, 2, 3].map(|index| after[index] - before[index]);
    assert_eq!(server.device("pi").axis("standing"), "well");
    let month = |heartbeat_minutes: f64| sent * 30.0 * 24.0 / heartbeat_minutes / 1e6;
    println!(
        "pulling from {}: {:.2} MB in 30 days, and {:.2} with `heartbeat = \"20m\"`; vitals add at most {VITALS_MB:.1}",
        if has_mirror { "the mirror" } else { "a Git host" },
        month(2.0),
        month(20.0),
    );
    println!(
        "  a round: {sent} bytes sent, {written} written, {logged} logged, {cpu:.2} s of CPU; {}",
        meter.memory()
    );
}

fn main() {
    let speed = std::env::var("SPEED").map_or(1, |speed| speed.parse().unwrap());
    std::thread::scope(|scope| {
        [true, false]
            .map(|has_mirror| scope.spawn(move || watch(has_mirror, speed)))
            .map(|thread| thread.join().unwrap())
    });
}
