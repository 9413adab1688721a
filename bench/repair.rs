//! How long a deleted file and a killed service take to come back, at the default `interval`.

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use trimtab_tests::{Device, Lab};

const FILES: usize = 100;
/// Of each sort. A round over all of them takes so long that no service counts as crashing.
const SERVICES: usize = 20;
const ROUNDS: usize = 5;
const REST: Duration = Duration::from_millis(400);
const SORTS: [(&str, &str); 2] =
    [("own", "killed unit of the device"), ("defined", "killed `command` service")];

/// From just before `damage` until `is_repaired`.
fn time(damage: impl FnOnce(), is_repaired: impl Fn() -> bool) -> Duration {
    let began = Instant::now();
    damage();
    while !is_repaired() {
        assert!(began.elapsed() < Duration::from_secs(120), "it is never repaired");
        sleep(Duration::from_millis(1));
    }
    let took = began.elapsed();
    sleep(REST);
    took
}

fn main() {
    let lab = Lab::in_test_host();
    let device = Device::new(&lab, "pi");
    lab.setting("interval", "\"30s\"");
    lab.setting("poll", "\"1m\"");
    lab.write("serve", "echo $$ >/lab/$1.pid; exec sleep 9000");
    lab.sh(
        "printf '[Service]\\nExecStart=/bin/sh /lab/serve own%%i\\n' >/usr/lib/systemd/system/own@.service",
    );
    lab.role(&format!(
        r#"file."/lab/files/{{{{ item }}}}" = {{ each = "range({FILES})", content = "right" }}
        service."own@{{{{ item }}}}".each = "range({SERVICES})"
        service."defined{{{{ item }}}}" = {{ each = "range({SERVICES})", command = ["sh", "/lab/serve", "defined{{{{ item }}}}"] }}"#
    ));
    let commit = lab.push();
    device.converge();
    device.run_as_unit("");
    device.wait_until_well_at(&commit);

    let (mut files, mut services) = (Vec::new(), [Vec::new(), Vec::new()]);
    for number in (0..SERVICES).cycle().take(SERVICES * ROUNDS) {
        for ((sort, _), times) in SORTS.iter().zip(&mut services) {
            let file = format!("files/{}", files.len() % FILES);
            files.push(time(
                || fs::remove_file(lab.folder.join(&file)).unwrap(),
                || lab.read(&file) == "right",
            ));
            let pid = || lab.read(&format!("{sort}{number}.pid"));
            let old = pid();
            times.push(time(
                || drop(lab.sh(&format!("kill -KILL {old}"))),
                || ![&old, ""].contains(&pid().as_str()),
            ));
        }
    }
    for (name, mut times) in
        [("deleted file", files)].into_iter().chain(SORTS.map(|(_, name)| name).into_iter().zip(services))
    {
        times.sort();
        let [median, p99, longest] =
            [50, 99, 100].map(|percent| times[(times.len() * percent).div_ceil(100) - 1].as_millis());
        println!(
            "{name}: median {median} ms, 99th percentile {p99} ms, longest {longest} ms, of {}",
            times.len()
        );
    }
}
