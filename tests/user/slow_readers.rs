//! Devices that read their pull from the mirror slowly.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use serde_json::{Value, json};
use trimtab_fleet::report::to_header;
use trimtab_tests::{Impostor, Lab, Server, eventually};

/// More than the server has places for git.
const READERS: usize = 34;

/// Asks for `commit`, and reads only the answer's status. Requests with the same `agent` are the same.
fn begin(server: &Server, token: &str, commit: &str, agent: usize) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let want = format!("want {commit} agent={agent}\n");
    let body = format!("{:04x}{want}00000009done\n", want.len() + 4);
    let headers =
        format!("Authorization: Basic {}\r\nContent-Length: {}", to_header(token.as_bytes()), body.len());
    write!(stream, "POST /fleet.git/git-upload-pack HTTP/1.0\r\n{headers}\r\n\r\n{body}").unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap_or_else(|error| panic!("reader {agent} is held up: {error}"));
    assert_eq!(&status, b"HTTP/1.0 200");
    stream
}

#[test]
fn slow_readers_of_the_mirror_hold_up_nobody_and_get_their_whole_pull() {
    let lab = Lab::local();
    let device = Impostor::new(&lab, "d", "");
    // More than the sockets' buffers take.
    lab.sh("head -c 6000000 /dev/urandom >fleet/large; git -C origin.git config core.compression 0");
    let commit = lab.push();
    let server = Server::start_with(&lab, "127.0.0.1:0", "--repo origin.git --mirror");
    let token = || {
        assert_eq!(device.report(&server, &json!({})), "200");
        serde_json::from_str::<Value>(&lab.read("page")).unwrap()["guidance"]["mirror"].take()
    };
    let token = eventually(token, Value::is_string).as_str().unwrap().to_owned();
    let slow: Vec<_> = (0..READERS + 5).map(|n| begin(&server, &token, &commit, n % READERS)).collect();
    let spooled =
        || lab.sh(&format!("ls -l /proc/{}/fd | grep -c 'mirror.git.*deleted' || :", server.process.id()));
    assert_eq!(spooled(), READERS.to_string(), "equal requests share a file");

    let url = server.url.replace("://", &format!("://{token}@"));
    assert_eq!(
        lab.sh(&format!("timeout 30 git clone -q {url}/fleet.git copy; git -C copy rev-parse HEAD")),
        commit
    );

    let mut answer = Vec::new();
    (&slow[0]).read_to_end(&mut answer).unwrap();
    let pack = answer.windows(8).position(|bytes| bytes == b"NAK\nPACK").unwrap() + 4;
    let path = lab.sh("realpath slow.pack");
    std::fs::write(path, &answer[pack..]).unwrap();
    lab.sh("git -C copy index-pack --strict ../slow.pack");
    drop(slow);
    eventually(spooled, |files| files == "0");
}
