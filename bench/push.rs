//! How long from `git push` until devices have applied the commit, with a webhook, the mirror and default polling.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use trimtab_tests::{GitHost, Lab, Server, eventually};

const DEVICES: usize = 10;
const PUSHES: usize = 30;

fn main() {
    let lab = Lab::local();
    ["interval", "poll"].iter().for_each(|key| lab.unset(key));
    let devices: Vec<_> = (0..DEVICES).map(|number| lab.device(&format!("d{number}"))).collect();
    lab.greet("first");
    let forge = GitHost::start(&lab);
    let server =
        Server::start_with(&lab, "127.0.0.1:0", &format!("--repo {} --poll 1h --mirror", forge.url()));
    let start = |device: &trimtab_tests::Device| {
        device.set("server", &server.url);
        device.set("repo", &format!("{}/fleet.git", server.url));
        device.run()
    };
    let _agents: Vec<_> = devices.iter().map(start).collect();
    eventually(|| server.metric("lines"), |lines| *lines == DEVICES as u64);
    server.hook();

    let mut times = Vec::new();
    for number in 0..PUSHES {
        sleep(Duration::from_secs(1));
        let text = format!("push {number}");
        lab.role(&format!("file.\"/greeting\".content = \"{text}\""));
        lab.sh("git -C fleet commit -qam Change");
        let began = Instant::now();
        lab.sh("git -C fleet push -q origin main");
        server.hook();
        while !devices.iter().all(|device| device.read("greeting") == text) {
            assert!(began.elapsed() < Duration::from_secs(60), "it never arrives");
            sleep(Duration::from_millis(2));
        }
        times.push(began.elapsed());
    }
    times.sort();
    let [median, longest] = [PUSHES / 2, PUSHES - 1].map(|index| times[index].as_millis());
    println!(
        "push to applied on all {DEVICES} devices: median {median} ms, longest {longest} ms, of {PUSHES}"
    );
}
