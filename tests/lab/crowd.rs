//! Many devices that are only keys, speaking the real protocol to a server on loopback.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    sync::Arc,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, pem::PemObject},
};
use trimtab_fleet::{
    Digest,
    report::{Heartbeat, Purpose, ReportSigner, to_header},
};

use crate::{Lab, PATIENCE, Server};

trait Stream: Read + Write + Send {}

impl<S: Read + Write + Send> Stream for S {}

/// Where a server listens.
#[derive(Clone)]
pub struct Door {
    address: SocketAddr,
    tls: Option<Arc<ClientConfig>>,
}

/// One connection that is kept open.
pub struct Wire(BufReader<Box<dyn Stream>>);

pub struct Member {
    pub id: String,
    signer: ReportSigner,
    fleet: String,
    nonce: String,
    counter: u64,
    line: Option<Wire>,
}

impl Door {
    /// With TLS, the server's certificate must be from the lab's `ca.pem`.
    pub fn of(lab: &Lab, server: &Server) -> Self {
        let (scheme, address) = server.url.split_once("://").unwrap();
        let address: SocketAddr = address.parse().unwrap();
        assert!(address.ip().is_loopback());
        let tls = (scheme == "https").then(|| {
            let mut roots = RootCertStore::empty();
            roots.add(CertificateDer::from_pem_slice(lab.read("ca.pem").as_bytes()).unwrap()).unwrap();
            let builder =
                ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
            Arc::new(
                builder
                    .with_safe_default_protocol_versions()
                    .unwrap()
                    .with_root_certificates(roots)
                    .with_no_client_auth(),
            )
        });
        Self { address, tls }
    }

    pub fn connect(&self) -> io::Result<Wire> {
        let socket = TcpStream::connect(self.address)?;
        socket.set_nodelay(true).and_then(|()| socket.set_read_timeout(Some(PATIENCE)))?;
        let stream: Box<dyn Stream> = match self.tls.clone() {
            Some(tls) => Box::new(StreamOwned::new(
                ClientConnection::new(tls, self.address.ip().into()).unwrap(),
                socket,
            )),
            None => Box::new(socket),
        };
        let mut wire = Wire(BufReader::with_capacity(1024, stream));
        // The handshake, for which the server would not wait until the first message.
        wire.0.get_mut().flush().map(|()| wire)
    }
}

impl Wire {
    /// `start` is a method and a path. Returns the status code and the body.
    pub fn ask(&mut self, start: &str, header: &str, body: &[u8]) -> io::Result<(u16, String)> {
        let head =
            format!("{start} HTTP/1.1\r\nHost: lab\r\n{header}\r\nContent-Length: {}\r\n\r\n", body.len());
        self.0.get_mut().write_all(&[head.as_bytes(), body].concat())?;
        let head = self.0.by_ref().lines().take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
        let head = head.collect::<io::Result<Vec<_>>>()?;
        let code = head
            .first()
            .and_then(|line| line.get(9..12)?.parse().ok())
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut answer =
            vec![
                0;
                head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap_or(0)
            ];
        self.0.read_exact(&mut answer)?;
        Ok((code, String::from_utf8(answer).unwrap()))
    }

    /// Sends a frame on a WebSocket, and waits for its answer.
    fn exchange(&mut self, kind: u8, body: &[u8]) -> io::Result<()> {
        // A binary message, with a mask of zeros.
        let [high, low] = u16::try_from(body.len() + 1).unwrap().to_be_bytes();
        let length = if body.len() < 125 { vec![0x80 | low] } else { vec![0x80 | 126, high, low] };
        self.0.get_mut().write_all(&[&[0x82], &length[..], &[0; 4], &[kind], body].concat())?;
        loop {
            let mut head = [0; 2];
            self.0.read_exact(&mut head)?;
            if head[1] == 126 {
                self.0.read_exact(&mut head)?;
            } else {
                head[0] = 0;
            }
            let mut message = vec![0; u16::from_be_bytes(head).into()];
            self.0.read_exact(&mut message)?;
            if let [b'A', answer @ ..] = &message[..] {
                return counted(
                    if answer.is_empty() || answer.starts_with(b"{\"guidance") { 200 } else { 409 },
                    &String::from_utf8_lossy(answer),
                );
            }
        }
    }
}

fn counted(code: u16, answer: &str) -> io::Result<()> {
    if code == 200 { Ok(()) } else { Err(io::Error::other(format!("{code}: {answer}"))) }
}

impl Member {
    /// Writes the inventory. One in a hundred has the label `ring = "canary"`.
    pub fn enrol_all(lab: &Lab, count: usize) -> Vec<Self> {
        let member = |number: usize| Self {
            id: format!("pi-{number:06}"),
            signer: ReportSigner::from_seed(Digest::of_value(&number).as_bytes()),
            fleet: lab.fleet_id.clone(),
            nonce: String::new(),
            counter: 0,
            line: None,
        };
        let members: Vec<_> = (0..count).map(member).collect();
        let rows = members.iter().enumerate().map(|(number, Self { id, signer, .. })| {
            let ring = if number % 100 == 0 { "canary" } else { "stable" };
            format!("{id},site-{},{ring},{}\n", number % 40, String::from(signer.public()))
        });
        for (number, rows) in rows.collect::<Vec<_>>().chunks(100_000).enumerate() {
            let name = if number == 0 { "all".into() } else { format!("more-{number}") };
            lab.write(&format!("fleet/devices/{name}.csv"), &format!("id,site,ring,key\n{}", rows.concat()));
        }
        members
    }

    /// `status` and `rest` are further fields of the status and of the report, as JSON. `Ok` means that it was acknowledged.
    pub fn report(&mut self, wire: &mut Wire, status: &str, rest: &str) -> io::Result<()> {
        for _ in 0..2 {
            self.counter += 1;
            let Self { id, fleet, nonce, counter, .. } = &self;
            let body = format!(
                r#"{{"format":1,"fleet":"{fleet}","nonce":"{nonce}","boot":"b","counter":{counter},"agent":"0.2.0",{rest},"status":{{"device":"{id}",{status}}}}}"#
            );
            let signature = self.signer.sign(Purpose::Report, body.as_bytes());
            if let Some(line) = &mut self.line {
                return line.exchange(b'R', &[&signature[..], body.as_bytes()].concat());
            }
            match wire.ask(
                "POST /api/v1/reports",
                &format!("Trimtab-Signature: {}", to_header(&signature)),
                body.as_bytes(),
            )? {
                (409, answer) => self.nonce = answer.split('"').nth(3).unwrap().into(),
                (code, answer) => return counted(code, &answer),
            }
        }
        counted(409, "it refuses its own nonce")
    }

    fn heartbeat(&mut self) -> Vec<u8> {
        self.counter += 1;
        Heartbeat::new(&self.signer, &self.nonce, self.counter).to_bytes()
    }

    /// On a line, it is one of those that are answered.
    pub fn beat(&mut self, wire: &mut Wire) -> io::Result<()> {
        let heartbeat = self.heartbeat();
        if let Some(line) = &mut self.line {
            return line.exchange(b'P', &heartbeat);
        }
        let (code, answer) =
            wire.ask(&format!("POST /api/v1/heartbeats/{}", self.id), "Accept: */*", &heartbeat)?;
        counted(code, &answer)
    }

    /// From now on it posts its messages.
    pub fn close_line(&mut self) {
        self.line = None;
    }

    pub fn open_line(&mut self, mut wire: Wire) {
        let headers = format!(
            "Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nTrimtab-Signature: {}",
            to_header(&self.heartbeat())
        );
        assert_eq!(wire.ask(&format!("GET /api/v1/lines/{}", self.id), &headers, b"").unwrap().0, 101);
        self.line = Some(wire);
    }
}
