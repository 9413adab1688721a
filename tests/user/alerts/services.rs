//! Stand-ins for the services that take alerts. Each refuses what its documentation says that it refuses.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde_json::Value;

pub const CHATS: [&str; 5] = ["slack", "teams", "discord", "google-chat", "ntfy"];

/// All of them on one port. The first part of the path names the service.
pub struct Services {
    address: String,
    seen: Arc<Mutex<Seen>>,
}

#[derive(Default)]
struct Seen {
    /// What a person would see, by service. For Alertmanager it is each alert's JSON, and for the rest the body.
    shown: BTreeMap<String, Vec<String>>,
    last: BTreeMap<String, Instant>,
    refused: Vec<String>,
}

struct Request {
    target: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Services {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let services = Self { address: listener.local_addr().unwrap().to_string(), seen: Arc::default() };
        let seen = services.seen.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = answer(stream, &seen))
        });
        services
    }

    /// Every one has `hush` in it, as its secret.
    pub fn url(&self, service: &str) -> String {
        match service {
            "alertmanager" => format!("http://{}/alertmanager/hush/api/v2/alerts", self.address),
            "ntfy" => format!("http://:hush@{}/ntfy/hush", self.address),
            _ => format!("http://{}/{service}/hush?key=hush", self.address),
        }
    }

    /// Each in its own shape.
    pub fn flags(&self, services: &[&str]) -> String {
        services.iter().map(|name| format!(" --alert-url '{name}={}'", self.url(name))).collect()
    }

    pub fn shown(&self, service: &str) -> Vec<String> {
        self.seen.lock().unwrap().shown.get(service).cloned().unwrap_or_default()
    }

    pub fn json(&self, service: &str) -> Vec<Value> {
        self.shown(service).iter().map(|text| serde_json::from_str(text).unwrap()).collect()
    }

    pub fn refused(&self) -> Vec<String> {
        self.seen.lock().unwrap().refused.clone()
    }
}

fn answer(mut stream: TcpStream, seen: &Mutex<Seen>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<_> =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let target = head.first()?.strip_prefix("POST ")?.split(' ').next()?.to_owned();
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers: BTreeMap<_, _> =
        headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let service = target.split('/').nth(1)?.to_owned();
    let request = Request { target, headers, body: String::from_utf8(body).ok()? };

    let mut seen = seen.lock().unwrap();
    let last = seen.last.insert(service.clone(), Instant::now());
    let is_hasty = last.is_some_and(|last| last.elapsed() < Duration::from_secs(1));
    let (status, shown) = match service.as_str() {
        "slack" | "google-chat" if is_hasty => (429, None),
        "slack" => with_status(200, slack(&request)),
        "google-chat" => with_status(200, google_chat(&request)),
        "discord" => with_status(200, discord(&request)),
        "ntfy" => with_status(200, ntfy(&request)),
        "alertmanager" => with_status(200, alertmanager(&request)),
        // A workflow accepts first, and fails later.
        "teams" => (202, teams(&request)),
        _ => (200, Some(vec![request.body.clone()])),
    };
    match shown {
        Some(shown) => seen.shown.entry(service).or_default().extend(shown),
        None => seen.refused.push(format!("{service} {status} {}", request.body)),
    }
    // Like many a web framework, it repeats the path.
    write!(stream, "HTTP/1.1 {status} Status\r\nConnection: close\r\n\r\n{}", request.target).ok()
}

fn with_status(status: u16, shown: Option<Vec<String>>) -> (u16, Option<Vec<String>>) {
    (if shown.is_some() { status } else { 400 }, shown)
}

impl Request {
    fn json(&self) -> Option<Value> {
        serde_json::from_str(&self.body).ok().filter(|_| self.headers["content-type"] == "application/json")
    }
}

fn text(value: &Value, limit: usize) -> Option<Vec<String>> {
    value.as_str().filter(|text| (1..=limit).contains(&text.chars().count())).map(|text| vec![text.into()])
}

fn slack(request: &Request) -> Option<Vec<String>> {
    text(&request.json()?["text"], 40_000)
}

fn google_chat(request: &Request) -> Option<Vec<String>> {
    let body = request.json().filter(|_| request.body.len() <= 32_000)?;
    let is_known = |name: &String| ["text", "cardsV2", "thread"].contains(&name.as_str());
    text(&body["text"], 32_000).filter(|_| body.as_object().unwrap().keys().all(is_known))
}

/// Stricter than Discord, which allows mentions and hides failures unless it is told otherwise.
fn discord(request: &Request) -> Option<Vec<String>> {
    let body = request.json()?;
    let is_careful = request.target.ends_with("?key=hush&wait=true")
        && request.headers["user-agent"].starts_with("DiscordBot (")
        && body["allowed_mentions"]["parse"].as_array()?.is_empty();
    text(&body["content"], 2000).filter(|_| is_careful)
}

/// A longer message would become an attachment, and JSON would be shown as it is.
fn ntfy(request: &Request) -> Option<Vec<String>> {
    let is_fine = request.headers.get("authorization")? == "Basic Omh1c2g="
        && request.body.len() <= 4096
        && !request.body.starts_with('{');
    is_fine.then(|| vec![request.body.clone()])
}

fn teams(request: &Request) -> Option<Vec<String>> {
    let body = request.json().filter(|body| body["type"] == "message" && request.body.len() <= 28_000)?;
    let card = |attachment: &Value| {
        let card = &attachment["content"];
        let is_card = attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
            && card["type"] == "AdaptiveCard"
            && card["version"].as_str()? >= "1.2"
            && card["body"][0]["type"] == "RichTextBlock";
        let runs = card["body"][0]["inlines"].as_array().filter(|_| is_card)?;
        runs.iter().map(|run| run["text"].as_str().filter(|_| run["type"] == "TextRun")).collect()
    };
    body["attachments"].as_array()?.iter().map(card).collect()
}

fn alertmanager(request: &Request) -> Option<Vec<String>> {
    let are_strings = |map: &Value| map.as_object().is_some_and(|map| map.values().all(Value::is_string));
    let time =
        |time: &Value| time.as_str().filter(|time| time.len() == 20 && time.ends_with('Z')).map(String::from);
    let alert = |alert: &Value| {
        let is_valid = alert["labels"]["alertname"].is_string()
            && are_strings(&alert["labels"])
            && are_strings(&alert["annotations"])
            && time(&alert["startsAt"])? <= time(&alert["endsAt"])?;
        is_valid.then(|| alert.to_string())
    };
    request.json()?.as_array()?.iter().map(alert).collect()
}
