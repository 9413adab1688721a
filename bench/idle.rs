//! What an agent with default settings sends, writes and holds while nothing happens. It takes over an hour, so that it sees a poll.

mod workload;

use std::{thread::sleep, time::Duration};

use trimtab_tests::{Device, Lab, Meter, Server, hosting::serve_https};

fn watch(has_mirror: bool, minutes: u64) {
    let lab = Lab::in_image(workload::IMAGE);
    let device = Device::new(&lab, "pi");
    workload::declare(&lab, 100);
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
    sleep(Duration::from_secs(45));

    let meter = Meter::of_unit(&lab, "trimtab-agent");
    let logged = || lab.sh("journalctl -q -u trimtab-agent | wc -c").parse::<f64>().unwrap();
    let counts = || [lab.bytes_at_interface(), meter.read("io", "write_bytes"), logged(), meter.cpu()];
    let before = counts();
    sleep(Duration::from_secs(minutes * 60));
    let after = counts();
    let [sent, written, logged, cpu] =
        [0, 1, 2, 3].map(|index| (after[index] - before[index]) * 60.0 / minutes as f64);
    assert_eq!(server.device("pi").axis("standing"), "well");
    println!(
        "pulling from {}, over {minutes} min: {:.1} MB in 30 days; an hour: {written} bytes written, {logged} logged, {cpu:.2} s of CPU; RSS {:.1} MiB",
        if has_mirror { "the mirror" } else { "a Git host" },
        sent * 24.0 * 30.0 / 1e6,
        meter.mebibytes("VmRSS")
    );
}

fn main() {
    let minutes = std::env::var("MINUTES").map_or(67, |minutes| minutes.parse().unwrap());
    std::thread::scope(|scope| {
        [true, false]
            .map(|has_mirror| scope.spawn(move || watch(has_mirror, minutes)))
            .map(|thread| thread.join().unwrap())
    });
}
