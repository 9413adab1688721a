//! Whether the running agent's memory stays flat, over 10,000 passes and then 1,000 commits through the mirror.
//! `COMMITS` sets a smaller number.

mod workload;

use std::time::Duration;

use trimtab_tests::{Device, Lab, Meter, Opens, Server, eventually};

fn main() {
    let lab = Lab::in_image(workload::IMAGE);
    let device = Device::new(&lab, "pi");
    workload::declare(&lab, 100);
    lab.setting("interval", "\"1ms\"");
    let commit = lab.push();
    let server = Server::start_with(
        &lab,
        "127.0.0.1:0",
        &format!("--repo origin.git --poll 20ms --mirror {}", Server::tls(&lab)),
    );
    device.set("server", &server.url);
    device.set("ca_file", "/lab/ca.pem");
    device.converge();
    device.run_as_unit("");
    device.wait_until_well_at(&commit);
    let meter = Meter::of_unit(&lab, "trimtab-agent");
    let show = |when: String| println!("{when}: {}", meter.memory());

    let mut passes = Opens::of_passes(&lab, &device.id);
    for count in [100, 1_000, 10_000] {
        passes.wait_for(count);
        show(format!("{count} passes"));
    }

    lab.unset("interval");
    let commits = std::env::var("COMMITS").map_or(1_000, |count| count.parse().unwrap());
    for count in 1..=commits {
        lab.write("fleet/roles/main/files/0.conf", &count.to_string());
        lab.push();
        eventually(|| lab.read("../etc/managed/0.conf"), |text| *text == count.to_string());
        // Each commit is a handful of messages, of which the server takes ten a second from a device.
        std::thread::sleep(Duration::from_millis(200));
        if [10, 100, 500, commits].contains(&count) {
            show(format!("{count} commits"));
        }
    }
}
