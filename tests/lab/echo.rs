//! The two ends of a tunnel's test: a port that sends back what it gets, and a client for it.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

/// Returns its port. It lasts as long as the test's process.
pub fn serve() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            thread::spawn(move || io::copy(&mut &stream, &mut &stream));
        }
    });
    port
}

/// Bytes in which no part can be lost, repeated or moved unseen.
pub fn payload(length: usize) -> Vec<u8> {
    (0u32..).flat_map(u32::to_le_bytes).take(length).collect()
}

/// Sends `bytes` while it reads, and returns all that has come back.
pub fn exchange(port: u16, bytes: &[u8]) -> Vec<u8> {
    let (stream, mut back) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| (&stream).write_all(bytes).and_then(|()| stream.shutdown(Shutdown::Write)));
        let _ = (&stream).read_to_end(&mut back);
    });
    back
}
