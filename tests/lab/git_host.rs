//! The real `git http-backend` behind a small web server that can be told to misbehave.
//! It also answers as an HTTP proxy, for the same repos and for CONNECT to this machine.

use std::{
    collections::BTreeMap,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Instant,
};

use crate::Lab;

#[derive(Clone, Debug, Default)]
pub enum Behaviour {
    #[default]
    Honest,
    /// Hides the client's wish for protocol version 2.
    Version0,
    /// Wants this value in `Authorization`.
    Guarded(String),
    /// Sends half of each pack, and then nothing until the client goes away.
    Stalling,
    /// Flips a bit in the middle of each pack.
    Corrupting,
    /// Answers each fetch with this in place of the pack.
    SendingPack(Vec<u8>),
    RedirectingTo(String),
    /// Answers every request with this status, content type and body.
    Canned(u16, &'static str, Vec<u8>),
    /// Gives each of these statuses, header lines and bodies once, and the last from then on.
    InTurn(Vec<(u16, &'static str, String)>),
    /// Says nothing until the client goes away.
    Mute,
    /// Answers with packets that never end.
    Endless,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub target: String,
    pub authorization: Option<String>,
    pub is_fetch: bool,
    pub body: String,
    pub answer_bytes: usize,
    pub at: Instant,
}

#[derive(Default)]
struct State {
    behaviour: Behaviour,
    requests: Vec<Request>,
}

pub struct GitHost {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl GitHost {
    pub fn start(lab: &Lab) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let host = Self { address: listener.local_addr().unwrap().to_string(), state: Arc::default() };
        let (folder, state) = (lab.folder.clone(), host.state.clone());
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (folder, state): (PathBuf, _) = (folder.clone(), state.clone());
                thread::spawn(move || answer(stream, &folder, &state));
            }
        });
        host
    }

    pub fn url(&self) -> String {
        format!("http://{}/origin.git", self.address)
    }

    pub fn behave(&self, behaviour: Behaviour) {
        self.state.lock().unwrap().behaviour = behaviour;
    }

    /// Makes it a status server that opens `commit` to every device, and checks nothing.
    pub fn offer(&self, commit: &str) {
        let answer = serde_json::json!({"guidance": {"open": commit, "wave": "late"}});
        self.behave(Behaviour::Canned(200, "application/json", answer.to_string().into()));
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn fetches(&self) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.is_fetch).collect()
    }
}

fn answer(mut stream: TcpStream, folder: &Path, state: &Mutex<State>) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let lines: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some([method, target, _]) =
        lines.first().and_then(|line| <[&str; 3]>::try_from(line.split(' ').collect::<Vec<_>>()).ok())
    else {
        return Ok(());
    };
    let mut headers: BTreeMap<_, _> = lines
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value))
        .collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let (behaviour, is_fetch) =
        (state.lock().unwrap().behaviour.clone(), body.windows(5).any(|word| word == b"want "));
    let authorization = headers.get("authorization").map(ToString::to_string);

    let (code, mut head, mut content) = match &behaviour {
        _ if method == "CONNECT" => (200, String::new(), Vec::new()),
        Behaviour::Guarded(wanted) if authorization.as_ref() != Some(wanted) => {
            (401, String::new(), Vec::new())
        }
        Behaviour::RedirectingTo(address) => {
            (302, format!("Location: http://{address}{target}\r\n"), Vec::new())
        }
        Behaviour::Canned(code, kind, content) => {
            (*code, format!("Content-Type: {kind}\r\n"), content.clone())
        }
        Behaviour::InTurn(replies) => {
            if replies.len() > 1 {
                state.lock().unwrap().behaviour = Behaviour::InTurn(replies[1..].into());
            }
            (replies[0].0, replies[0].1.into(), replies[0].2.clone().into())
        }
        Behaviour::Mute => (200, String::new(), Vec::new()),
        Behaviour::SendingPack(pack) if is_fetch => {
            let packets = pack
                .chunks(8192)
                .flat_map(|part| [format!("{:04x}\x01", part.len() + 5).as_bytes(), part].concat());
            (
                200,
                "Content-Type: application/x-git-upload-pack-result\r\n".into(),
                packets.chain(*b"0000").collect(),
            )
        }
        Behaviour::Endless => (
            200,
            "Content-Type: application/x-git-upload-pack-advertisement\r\n".into(),
            b"000eversion 2\n".into(),
        ),
        _ => {
            headers.retain(|name, _| name != "git-protocol" || !matches!(behaviour, Behaviour::Version0));
            backend(folder, method, target, &headers, &body)?
        }
    };
    state.lock().unwrap().requests.push(Request {
        target: target.into(),
        authorization,
        is_fetch,
        body: String::from_utf8_lossy(&body).into(),
        answer_bytes: content.len(),
        at: Instant::now(),
    });
    if matches!(behaviour, Behaviour::Mute) {
        return reader.read(&mut [0]).map(drop);
    }
    if method == "CONNECT" {
        return tunnel(stream, reader, target);
    }

    let middle = content.len() / 2;
    if !matches!(behaviour, Behaviour::Endless) {
        head += &format!("Content-Length: {}\r\n", content.len());
    }
    write!(stream, "HTTP/1.1 {code} Status\r\nConnection: close\r\n{head}\r\n")?;
    match behaviour {
        Behaviour::Stalling if is_fetch => {
            return stream.write_all(&content[..middle]).and_then(|()| reader.read(&mut [0]).map(drop));
        }
        Behaviour::Corrupting if is_fetch => content[middle] ^= 1,
        // Twice the agent's limit.
        Behaviour::Endless => {
            return stream
                .write_all(&content)
                .and_then(|()| (0..8192).try_for_each(|_| stream.write_all(&[b'f'; 0xffff])));
        }
        _ => {}
    }
    stream.write_all(&content)
}

fn backend(
    folder: &Path,
    method: &str,
    target: &str,
    headers: &BTreeMap<String, &str>,
    body: &[u8],
) -> io::Result<(u16, String, Vec<u8>)> {
    let local =
        target.strip_prefix("http://").and_then(|rest| Some(&rest[rest.find('/')?..])).unwrap_or(target);
    let (path, query) = local.split_once('?').unwrap_or((local, ""));
    let mut command = Command::new("git");
    command
        .arg("http-backend")
        .env("GIT_PROJECT_ROOT", folder)
        .env("HOME", folder)
        .env("GIT_HTTP_EXPORT_ALL", "1");
    command.envs([("REQUEST_METHOD", method), ("PATH_INFO", path), ("QUERY_STRING", query)]);
    command
        .envs(headers.get("content-type").map(|kind| ("CONTENT_TYPE", kind)))
        .envs(headers.get("git-protocol").map(|version| ("GIT_PROTOCOL", version)));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let _ = child.stdin.take().unwrap().write_all(body);
    let output = child.wait_with_output()?.stdout;
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").ok_or(io::ErrorKind::InvalidData)?;
    let head = String::from_utf8_lossy(&output[..end + 2]).into_owned();
    let code = head.split_once("Status: ").map_or(200, |(_, status)| status[..3].parse().unwrap());
    Ok((code, head, output[end + 4..].into()))
}

/// Whatever host is asked for, it is this machine that answers.
fn tunnel(
    mut client: TcpStream,
    mut from_client: impl Read + Send + 'static,
    target: &str,
) -> io::Result<()> {
    let mut server = TcpStream::connect(format!("127.0.0.1:{}", target.rsplit(':').next().unwrap()))?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
    let mut to_server = server.try_clone()?;
    thread::spawn(move || {
        io::copy(&mut from_client, &mut to_server).and_then(|_| to_server.shutdown(std::net::Shutdown::Write))
    });
    io::copy(&mut server, &mut client).and_then(|_| client.shutdown(std::net::Shutdown::Write))
}
