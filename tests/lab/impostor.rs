//! A device that is only a key, for reports that no agent would send.

use std::cell::{Cell, RefCell};

use serde_json::{Value, json};
use trimtab_fleet::report::{Purpose, ReportSigner, to_header};

use crate::{Lab, Server};

pub struct Impostor<'a> {
    lab: &'a Lab,
    id: String,
    pub signer: ReportSigner,
    pub nonce: RefCell<String>,
    pub counter: Cell<u64>,
}

impl<'a> Impostor<'a> {
    /// Puts it into the inventory. `entry` is the rest of its file there.
    pub fn new(lab: &'a Lab, id: &str, entry: &str) -> Self {
        let signer = ReportSigner::from_seed(trimtab_fleet::Digest::of(id.as_bytes()).as_bytes());
        lab.write(
            &format!("fleet/devices/{id}.toml"),
            &format!("key = \"{}\"\n{entry}", String::from(signer.public())),
        );
        Self { lab, id: id.into(), signer, nonce: RefCell::default(), counter: Cell::new(0) }
    }

    /// A gap for a report's `gaps`, which is `age_seconds` old. It has the remedies `run:a`, which needs no person, and `run:b`.
    pub fn gap(resource: &str, severity: &str, age_seconds: u32) -> Value {
        let remedies =
            ["run:a", "run:b"].map(|id| json!({"id": id, "does": "runs `true`", "automatic": id == "run:a"}));
        json!({
            "resource": resource, "reason": format!("{resource} fails"), "severity": severity,
            "escalated": false, "age_seconds": age_seconds, "failed_repairs": 2, "remedies": remedies,
        })
    }

    /// Reports that it is degraded, for the reason of the first of `gaps`.
    #[track_caller]
    pub fn report_gaps(&self, server: &Server, gaps: &[Value]) {
        let fields = json!({"health": "degraded", "reasons": {"health": gaps[0]["reason"]}, "gaps": gaps});
        assert_eq!(self.report(server, &fields), "200");
    }

    /// Reports that all is well, but for the fields of the report and of its status that are given. Returns the status code.
    pub fn report(&self, server: &Server, fields: &Value) -> String {
        for _ in 0..2 {
            self.counter.set(self.counter.get() + 1);
            let status = json!({"device": self.id, "commit": null, "source": "current", "sync": "synced", "health": "healthy"});
            let mut report = json!({
                "format": 1, "fleet": self.lab.fleet_id, "nonce": *self.nonce.borrow(), "boot": "b", "counter": self.counter.get(),
                "agent": "9", "heartbeat_seconds": 600, "status": status,
            });
            for (name, value) in fields.as_object().unwrap() {
                (report[name], report["status"][name]) = (value.clone(), value.clone());
            }
            let body = report.to_string();
            self.lab.write("body", &body);
            let signature = to_header(&self.signer.sign(Purpose::Report, body.as_bytes()));
            match server
                .code("/api/v1/reports", &format!("-H 'Trimtab-Signature: {signature}' --data-binary @body"))
            {
                code if code != "409" => return code,
                _ => self.nonce.replace(
                    serde_json::from_str::<Value>(&self.lab.read("page")).unwrap()["nonce"]
                        .as_str()
                        .unwrap()
                        .into(),
                ),
            };
        }
        "409".into()
    }
}
