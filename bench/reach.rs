//! How soon a task starts and a log arrives, how fast a tunnel is, and whether a busy one delays a repair or its report.
//!
//! Under tests/tools/with-postgres, the operator and the device are at different servers.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread::{scope, sleep},
    time::{Duration, Instant},
};

use trimtab_tests::{Lab, Server, echo, median};

const ROUNDS: usize = 20;
const PAYLOAD: usize = 100_000_000;
/// So that hints stay within their burst.
const REST: Duration = Duration::from_secs(1);

/// From just before `act` until `is_done`.
fn time<T>(act: impl FnOnce() -> T, is_done: impl Fn() -> bool) -> f64 {
    sleep(REST);
    let began = Instant::now();
    let _held = act();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happens");
        sleep(Duration::from_millis(2));
    }
    began.elapsed().as_secs_f64()
}

fn report(what: &str, measure: impl Fn() -> f64) {
    let times: Vec<_> = (0..ROUNDS).map(|_| measure()).collect();
    println!(
        "{what}: median {:.2} s, longest of {ROUNDS} {:.2} s",
        median(times.clone()),
        times.into_iter().fold(0.0, f64::max)
    );
}

fn main() {
    let (lab, port) = (Lab::local(), echo::serve());
    let device = lab.device("d");
    ["interval", "poll"].iter().for_each(|key| lab.unset(key));
    lab.setting("logs", "\"on-request\"");
    lab.setting("budget", "{ remedies = 100, repairs = 100 }");
    lab.role(&format!(
        r#"task.touch.command = ["touch", "touched"]
        service.app.command = ["sh", "-c", "echo hello; exec sleep 9000"]
        file."/kept{{{{ item }}}}" = {{ each = "range({})", content = "" }}
        tunnel.echo.port = {port}"#,
        2 * ROUNDS
    ));
    let commit = lab.push();
    let server = Server::start(&lab);
    let second = lab.postgres().map(|_| Server::start_in(&lab, "second", "127.0.0.1:0", "--repo origin.git"));
    device.set("server", &second.as_ref().unwrap_or(&server).url);
    let _agent = device.run();
    server.wait_until_well_at("d", &commit);

    report("from `trimtab task run` until the command has run", || {
        let _ = fs::remove_file(lab.folder.join("d/root/touched"));
        time(|| server.spawn_cli("task run touch --device d", "task.log"), || device.has("touched"))
    });
    report("from `trimtab logs` until the first line", || {
        time(|| server.spawn_cli("logs d service:app", "lines"), || lab.read("lines").contains("hello"))
    });

    let ((_listener, own), bytes) = (server.listen("d", "echo"), echo::payload(PAYLOAD));
    let speed = || {
        let began = Instant::now();
        assert!(echo::exchange(own, &bytes) == bytes);
        PAYLOAD as f64 / 1e6 / began.elapsed().as_secs_f64()
    };
    println!("a tunnel carries {:.0} MB/s each way at once (median of 3)", median((0..3).map(|_| speed())));
    let number = std::cell::Cell::new(0);
    let repair = || {
        let name = format!("kept{}", number.replace(number.get() + 1));
        let is_reported = || {
            let drift = server.device("d").drift();
            device.has(&name)
                && drift
                    .iter()
                    .any(|line| line.starts_with(&format!("file:/{name}:")) && !line.ends_with("(open)"))
        };
        time(|| fs::remove_file(lab.folder.join("d/root").join(&name)).unwrap(), is_reported)
    };
    // A new commit empties the list of what has been repaired.
    server.wait_until_well_at("d", &lab.push());
    report("a deleted file is back and the server shows that, with the tunnel idle", repair);
    let is_over = AtomicBool::new(false);
    scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Relaxed) {
                speed();
            }
        });
        report("the same, with the tunnel at full speed", repair);
        is_over.store(true, Relaxed);
    });
}
