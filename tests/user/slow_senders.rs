//! Requests whose bodies come slowly, or never.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use serde_json::json;
use trimtab_tests::{Impostor, Lab, Server, eventually};

/// Sends the start of a request, and leaves it open.
fn begin(server: &Server, path: &str, framing: &str, body: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_write_timeout(Some(Duration::from_secs(30))).unwrap();
    write!(stream, "POST {path} HTTP/1.1\r\nHost: server\r\n{framing}\r\n\r\n").unwrap();
    stream.write_all(body).unwrap();
    stream
}

/// Well within the minute after which the server gives up on the slow ones anyway.
fn assert_answers(lab: &Lab, server: &Server, device: &Impostor) {
    lab.write("push", &"x".repeat(4 << 20));
    let hook =
        format!("-m 20 -H 'X-Gitlab-Token: {}' --data-binary @push", lab.read("data/hook-secret").trim());
    assert_eq!(server.code("/hooks/git", &hook), "202");
    assert_eq!(server.code("/hooks/git", &format!("{hook} -H 'Transfer-Encoding: chunked'")), "202");
    assert_eq!(device.report(server, &json!({"padding": "x".repeat(100_000)})), "200");
}

#[test]
fn senders_that_are_slow_or_send_nothing_hold_up_nobody_and_lose_their_memory_when_it_is_needed() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    lab.push();
    let server = Server::start(&lab);
    let chunk = [b"9c40\r\n".as_slice(), &[b' '; 39_000]].concat();
    let starts = [
        ("Content-Length: 40000", &chunk[6..]),
        ("Content-Length: 1000000", &[]),
        ("Transfer-Encoding: chunked", &chunk),
    ];
    let mut slow: Vec<_> = (0..70)
        .flat_map(|_| starts.map(|(framing, body)| begin(&server, "/api/v1/reports", framing, body)))
        .collect();
    assert_answers(&lab, &server, &device);

    // Together they send more than the server's 64 MiB for bodies.
    let nearly_all = vec![b' '; 5_000_000];
    let stalled: Vec<_> =
        (0..16).map(|_| begin(&server, "/hooks/git", "Content-Length: 5000001", &nearly_all)).collect();
    assert_answers(&lab, &server, &device);
    let is_turned_away = |stream: &&TcpStream| {
        let mut start = [0; 12];
        stream.set_nonblocking(true).unwrap();
        stream.peek(&mut start).is_ok() && &start == b"HTTP/1.1 503"
    };
    eventually(|| stalled.iter().filter(is_turned_away).count(), |count| *count >= 3);

    let mut start = [0; 12];
    slow[0].write_all(&[b' '; 1000]).unwrap();
    slow[0].read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 400", "a small report on a poor link is still read to its end");
}
