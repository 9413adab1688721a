//! Whether the running agent's memory stays flat, over 10,000 passes and then 1,000 commits through the mirror.

mod workload;

use std::{mem::MaybeUninit, time::Duration};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use trimtab_tests::{Device, Lab, Meter, Server, eventually};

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
    let show = |when: String| {
        println!(
            "{when}: RSS {:.2} MiB, of which {:.2} is not the program's file",
            meter.mebibytes("VmRSS"),
            meter.mebibytes("RssAnon")
        )
    };

    let (watch, mut buffer) = (inotify::init(CreateFlags::CLOEXEC).unwrap(), [MaybeUninit::uninit(); 1024]);
    inotify::add_watch(
        &watch,
        lab.folder.with_file_name("etc/managed/7.conf"),
        WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE,
    )
    .unwrap();
    let mut reader = inotify::Reader::new(&watch, &mut buffer);
    let passes = std::iter::repeat_with(|| reader.next().unwrap().events())
        .filter(|event| event.contains(ReadFlags::OPEN));
    (1..=10_000)
        .zip(passes)
        .filter(|(count, _)| [100, 1_000, 10_000].contains(count))
        .for_each(|(count, _)| show(format!("{count} passes")));

    lab.unset("interval");
    for count in 1..=1_000 {
        lab.write("fleet/roles/main/files/0.conf", &count.to_string());
        lab.push();
        eventually(|| lab.read("../etc/managed/0.conf"), |text| *text == count.to_string());
        // Each commit is a handful of messages, of which the server takes ten a second from a device.
        std::thread::sleep(Duration::from_millis(200));
        if [10, 100, 500, 1_000].contains(&count) {
            show(format!("{count} commits"));
        }
    }
}
