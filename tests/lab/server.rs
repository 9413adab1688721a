//! A lab's status server.

use crate::{Lab, Process, Report, eventually};

pub struct Server<'a> {
    lab: &'a Lab,
    pub url: String,
    pub token: String,
    _process: Process,
}

impl<'a> Server<'a> {
    /// Follows `origin.git`, and keeps its data in `data/`. Returns once it has an inventory.
    pub fn start(lab: &'a Lab) -> Self {
        Self::start_on(lab, "127.0.0.1:0")
    }

    pub fn start_on(lab: &'a Lab, address: &str) -> Self {
        let command = format!(
            "trimtab-server serve --repo origin.git --fleet {} --listen {address} --data data --poll 200ms",
            lab.fleet_id
        );
        let process = lab.spawn(&command, "server.log");
        let url = || {
            Some(
                lab.read("server.log")
                    .split_once("Dashboard: ")?
                    .1
                    .split_once('\n')?
                    .0
                    .rsplit_once('/')?
                    .0
                    .to_owned(),
            )
        };
        let server = Self {
            lab,
            url: eventually(url, Option::is_some).unwrap(),
            token: lab.read("data/token").trim().into(),
            _process: process,
        };
        eventually(|| server.get("/api/v1/devices"), |page| page.contains("\"device\""));
        server
    }

    /// The body, when asked with the token.
    pub fn get(&self, path: &str) -> String {
        self.lab.sh(&format!("curl -sS -H 'Authorization: Bearer {}' '{}{path}'", self.token, self.url))
    }

    pub fn device(&self, id: &str) -> Report {
        Report {
            code: 0,
            json: serde_json::from_str(&self.get(&format!("/api/v1/devices/{id}"))).unwrap(),
            log: String::new(),
        }
    }

    #[track_caller]
    pub fn wait_for(&self, id: &str, good: impl Fn(&Report) -> bool) -> Report {
        eventually(|| self.device(id), good)
    }
}
