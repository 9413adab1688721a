//! How long the pages take with 10,000 devices that have all reported, a tenth of them with some trouble.
//! Run it with `cargo bench --bench dashboard`. It needs Chromium.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::Instant,
};

use serde_json::{Value, json};
use trimtab_fleet::{
    Digest,
    report::{Purpose, ReportSigner, to_header},
};
use trimtab_tests::{Browser, Lab, Server};

const DEVICES: usize = 10_000;
const ROUNDS: usize = 21;

/// One request over a kept connection. Returns the answer's body.
fn ask(stream: &mut BufReader<TcpStream>, start: &str, header: &str, body: &str) -> String {
    let request = format!(
        "{start} HTTP/1.1\r\nHost: bench\r\n{header}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.get_mut().write_all(request.as_bytes()).unwrap();
    let head: Vec<_> =
        stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert!(head[0].contains(" 200 ") || head[0].contains(" 409 "), "{head:?}");
    let mut answer =
        vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap()];
    stream.read_exact(&mut answer).unwrap();
    String::from_utf8(answer).unwrap()
}

fn main() {
    let lab = Lab::local();
    let signer = |number: usize| ReportSigner::from_seed(Digest::of_value(&number).as_bytes());
    let rows = (0..DEVICES).map(|number| {
        let ring = if number % 100 == 0 { "canary" } else { "stable" };
        format!("pi-{number:05},site-{},{ring},{}\n", number % 40, String::from(signer(number).public()))
    });
    lab.write("fleet/devices/all.csv", &format!("id,site,ring,key\n{}", rows.collect::<String>()));
    lab.waves(&[("canary", "10m")]);
    let commit = lab.greet("hello");
    let server = Server::start(&lab);
    let mut stream = BufReader::new(TcpStream::connect(server.url.trim_start_matches("http://")).unwrap());
    for number in 0..DEVICES {
        let health = if number % 10 == 7 { "degraded" } else { "healthy" };
        let status = json!({
            "device": format!("pi-{number:05}"), "commit": commit, "source": "current", "sync": "synced", "health": health,
            "reasons": if health == "healthy" { json!({}) } else { json!({"health": format!("service:s{} keeps stopping", number % 3)}) },
            "versions": {"app:player": format!("1.{}", number % 4), "probe:python": "3.11.2"},
        });
        let mut nonce = json!("");
        for counter in 1..=2 {
            let report = json!({"format": 1, "fleet": lab.fleet_id, "nonce": nonce, "boot": "b", "counter": counter, "agent": "0.1.0", "heartbeat_seconds": 3600, "status": status});
            let signature = to_header(&signer(number).sign(Purpose::Report, report.to_string().as_bytes()));
            let answer = ask(
                &mut stream,
                "POST /api/v1/reports",
                &format!("Trimtab-Signature: {signature}"),
                &report.to_string(),
            );
            nonce = serde_json::from_str::<Value>(&answer).unwrap()["nonce"].take();
        }
    }

    let median = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    };
    for path in ["/", "/?q=site-7+stopping", "/devices/pi-00007", "/api/v1/devices", "/metrics"] {
        let mut size = 0;
        let times = (0..ROUNDS).map(|_| {
            let began = Instant::now();
            size = ask(
                &mut stream,
                &format!("GET {path}"),
                &format!("Authorization: Bearer {}", server.token),
                "",
            )
            .len();
            began.elapsed().as_secs_f64() * 1000.0
        });
        println!("{path}: median {:.0} ms, {} kB", median(times.collect()), size.div_ceil(1000));
    }
    let mut browser = Browser::start();
    let loads = (0..ROUNDS).map(|round| {
        browser.visit(&format!("{}/?token={}&round={round}", server.url, server.token));
        browser.wait_until(&format!("location.search == '?round={round}' && performance.getEntriesByType('navigation')[0].duration > 0"));
        browser.value("performance.getEntriesByType('navigation')[0].duration").as_f64().unwrap()
    });
    println!("/ loaded in Chromium: median {:.0} ms", median(loads.collect()));
}
