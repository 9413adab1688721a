//! Headless Chromium, driven over the pipes of its DevTools protocol.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::eventually;

const FLAGS: &str = "--headless --hide-scrollbars --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --remote-debugging-pipe";

pub struct Browser {
    child: Child,
    output: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Every URL that a page has asked for.
    pub requests: Vec<String>,
    /// Exceptions, and what the browser has blocked.
    pub errors: Vec<String>,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (profile, mut command) = (tempfile::tempdir().unwrap(), Command::new("sh"));
        command
            .args(["-c", r#"exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "-"])
            .args(FLAGS.split(' '));
        command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        command.arg(format!("--user-data-dir={}", profile.path().display()));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self {
            child,
            output,
            session: None,
            calls: 0,
            requests: Vec::new(),
            errors: Vec::new(),
            _profile: profile,
        };
        let target = browser.call("Target.createTarget", json!({"url": "about:blank"}))["targetId"].take();
        browser.session = Some(
            browser.call("Target.attachToTarget", json!({"targetId": target, "flatten": true}))["sessionId"]
                .take(),
        );
        ["Network.enable", "Runtime.enable", "Log.enable"]
            .iter()
            .for_each(|method| drop(browser.call(method, json!({}))));
        browser
    }

    /// `Null` if it fails, as it does between two pages.
    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": parameters});
        self.session.iter().for_each(|session| message["sessionId"] = session.clone());
        write!(self.child.stdin.as_ref().unwrap(), "{message}\0").expect("chromium does not run");
        loop {
            let mut bytes = Vec::new();
            self.output.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "chromium has ended, or is not installed");
            let mut answer: Value = serde_json::from_slice(&bytes).unwrap();
            let event = &answer["params"];
            match answer["method"].as_str().unwrap_or_default() {
                "Network.requestWillBeSent" => {
                    self.requests.push(event["request"]["url"].as_str().unwrap().into())
                }
                "Runtime.exceptionThrown" => self.errors.push(event.to_string()),
                "Log.entryAdded" if event["entry"]["source"] == "security" => {
                    self.errors.push(event.to_string())
                }
                _ if answer["id"] == self.calls => return answer["result"].take(),
                _ => {}
            }
        }
    }

    pub fn visit(&mut self, url: &str) {
        self.call("Page.navigate", json!({"url": url}));
        self.wait_until("document.readyState == 'complete'");
    }

    pub fn value(&mut self, script: &str) -> Value {
        self.call("Runtime.evaluate", json!({"expression": script, "returnByValue": true}))["result"]["value"]
            .take()
    }

    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        eventually(
            || (self.value(condition), self.value("location.href + document.body.innerText")),
            |(value, _)| *value == true,
        );
    }

    #[track_caller]
    pub fn wait_for_text(&mut self, selector: &str, text: &str) {
        self.wait_until(&format!("document.querySelector({selector:?})?.innerText.includes({text:?}) && document.readyState == 'complete'"));
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({"text": text}));
    }

    /// `Enter`, `Tab` or a character.
    pub fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "Tab" => (9, ""),
            character => (0, character),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "text": text, "windowsVirtualKeyCode": code}),
            );
        }
    }

    /// Moves the pointer to the middle of that element, and returns where that is.
    #[track_caller]
    pub fn point_at(&mut self, selector: &str) -> (f64, f64) {
        self.wait_until(&format!("document.querySelector({selector:?}) != null"));
        let place = self.value(&format!(
            "{{ const it = document.querySelector({selector:?}); it.scrollIntoView({{block: 'nearest'}});
              const box = it.getBoundingClientRect(); [box.x + box.width / 2, box.y + box.height / 2] }}"
        ));
        let (x, y) = (place[0].as_f64().unwrap(), place[1].as_f64().unwrap());
        self.call("Input.dispatchMouseEvent", json!({"type": "mouseMoved", "x": x, "y": y}));
        self.wait_until(&format!("document.querySelector({selector:?}).matches(':hover')"));
        (x, y)
    }

    /// On whatever is there now.
    pub fn click_at(&mut self, (x, y): (f64, f64)) {
        for kind in ["mousePressed", "mouseReleased"] {
            self.call(
                "Input.dispatchMouseEvent",
                json!({"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1}),
            );
        }
    }

    /// `scheme` is `light` or `dark`.
    pub fn emulate(&mut self, width: u32, height: u32, scheme: &str) {
        self.call(
            "Emulation.setDeviceMetricsOverride",
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}),
        );
        self.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
    }

    /// As a PNG file's bytes.
    pub fn screenshot(&mut self) -> Vec<u8> {
        trimtab_fleet::report::from_header(
            self.call("Page.captureScreenshot", json!({}))["data"].as_str().unwrap().as_bytes(),
        )
    }
}

impl Drop for Browser {
    /// It ends, with its helpers, when its pipe closes.
    fn drop(&mut self) {
        drop(self.child.stdin.take());
        let _ = self.child.wait();
    }
}
