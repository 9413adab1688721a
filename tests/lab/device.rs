//! One device of a lab, and what its agent says.

use serde_json::Value;

use crate::{Lab, Process, assert_has, eventually};

pub struct Device<'a> {
    lab: &'a Lab,
    pub id: String,
    /// The command that starts the agent.
    pub agent: String,
}

/// A status from the agent or from the API.
#[derive(Debug)]
pub struct Report {
    pub code: i32,
    pub json: Value,
    pub log: String,
}

impl<'a> Device<'a> {
    /// An enrolled device that manages the whole machine, which only a test host's may.
    pub fn new(lab: &'a Lab, id: &str) -> Self {
        let device = Self { lab, id: id.into(), agent: "trimtab-agent".into() };
        if !lab.exists(&format!("{id}/agent.toml")) {
            lab.write(
                &format!("{id}/agent.toml"),
                &format!(
                    "repo = \"../origin.git\"\nfleet = \"{}\"\ndevice = \"{id}\"\nstate_dir = \"state\"\n",
                    lab.fleet_id
                ),
            );
            lab.sh(&format!(
                "mkdir -p fleet/devices {id}/root; {} >fleet/devices/{id}.toml",
                device.command("identity")
            ));
        }
        device
    }

    /// Sets a string in its agent.toml.
    pub fn set(&self, key: &str, value: &str) {
        let file = format!("{}/agent.toml", self.id);
        let kept: String = self
            .lab
            .read(&file)
            .lines()
            .filter(|line| !line.starts_with(&format!("{key} =")))
            .map(|line| format!("{line}\n"))
            .collect();
        self.lab.write(&file, &format!("{kept}{key} = \"{value}\"\n"));
    }

    /// Adds a line to its entry in the inventory.
    pub fn declare(&self, line: &str) {
        let file = format!("fleet/devices/{}.toml", self.id);
        self.lab.write(&file, &format!("{}{line}\n", self.lab.read(&file)));
    }

    pub fn command(&self, arguments: &str) -> String {
        format!("{} {arguments} --config {}/{}/agent.toml", self.agent, self.lab.inside, self.id)
    }

    #[track_caller]
    pub fn ask(&self, arguments: &str) -> Report {
        let ran = self.lab.try_sh(&format!("{} --json", self.command(arguments)));
        let json = serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("not one JSON object: {ran:#?}"));
        Report { code: ran.code, json, log: ran.err }
    }

    #[track_caller]
    pub fn once(&self) -> Report {
        self.ask("once --timeout 2m")
    }

    /// `once`, which must end well.
    #[track_caller]
    pub fn converge(&self) -> Report {
        let report = self.once();
        assert!(report.code == 0 && report.is_well(), "{report:#?}");
        report
    }

    /// Converges with exactly these actions, which `plan` must predict. Then a second pass must do nothing.
    #[track_caller]
    pub fn converge_by(&self, actions: &[&str]) -> Report {
        let plan = self.ask("plan");
        assert_eq!(
            (plan.actions(), plan.code),
            (actions.iter().map(ToString::to_string).collect(), if actions.is_empty() { 0 } else { 3 }),
            "{plan:#?}"
        );
        let report = self.converge();
        assert_eq!(report.actions(), actions, "{report:#?}");
        self.assert_quiet();
        report
    }

    /// As [`Device::converge_by`], where slow verbs let resources overtake each other. Each one's own verbs keep their order.
    #[track_caller]
    pub fn converge_by_any_order(&self, actions: &[&str]) -> Report {
        let by_resource = |mut actions: Vec<String>| {
            actions.sort_by(|a, b| a.split(' ').nth(1).cmp(&b.split(' ').nth(1)));
            actions
        };
        let wanted = by_resource(actions.iter().map(ToString::to_string).collect());
        let plan = self.ask("plan");
        assert_eq!(
            (&by_resource(plan.actions()), plan.code),
            (&wanted, if actions.is_empty() { 0 } else { 3 }),
            "{plan:#?}"
        );
        let report = self.converge();
        assert_eq!(by_resource(report.actions()), wanted, "{report:#?}");
        self.assert_quiet();
        report
    }

    #[track_caller]
    pub fn assert_quiet(&self) {
        let report = self.converge();
        assert!(report.actions().is_empty() && report.drift().is_empty(), "{report:#?}");
    }

    /// `once` must turn the tip down for a reason that has `why` in it, and still repair `/greeting` to `greeting`.
    #[track_caller]
    pub fn assert_keeps(&self, greeting: &str, source: &str, why: &str) -> Report {
        self.lab.write(&format!("{}/root/greeting", self.id), "vandalised");
        let report = self.once();
        assert_eq!(
            (report.code, report.axis("source"), report.axis("sync")),
            (1, source, "synced"),
            "{report:#?}"
        );
        assert_has(report.reason("source"), why);
        assert_eq!(self.read("greeting"), greeting);
        report
    }

    /// Starts `run`, and returns once it answers. Its log is `ID/agent.log`.
    pub fn run(&self) -> Process {
        let process = self.lab.spawn(&self.command("run"), &format!("{}/agent.log", self.id));
        eventually(|| self.log(), |log| log.contains("is running as device"));
        process
    }

    /// In a test host: starts `run` from the unit that Trimtab ships, with these further settings.
    pub fn run_as_unit(&self, settings: &str) {
        self.lab.write(
            "agent.service",
            &format!("{}[Service]\n{settings}\n", include_str!("../../cross/trimtab-agent.service")),
        );
        self.lab.sh(&format!(
            "sed '/^ConditionPathExists/d; s|trimtab-agent run|{}|' agent.service >/etc/systemd/system/trimtab-agent.service; systemctl -q enable --now trimtab-agent",
            self.command("run")
        ));
    }

    pub fn log(&self) -> String {
        self.lab.read(&format!("{}/agent.log", self.id))
    }

    #[track_caller]
    pub fn wait_for(&self, good: impl Fn(&Report) -> bool) -> Report {
        eventually(|| self.ask("status"), good)
    }

    #[track_caller]
    pub fn wait_until_well_at(&self, commit: &str) -> Report {
        self.wait_for(|report| report.is_well() && report.axis("commit") == commit)
    }

    /// Until `[agent.update]` has brought that version.
    #[track_caller]
    pub fn wait_for_agent(&self, version: &str, commit: &str) {
        self.wait_for(|report| {
            report.is_well() && report.axis("commit") == commit && report.json["versions"]["agent"] == version
        });
    }

    /// A file below its `root`.
    pub fn read(&self, path: &str) -> String {
        self.lab.read(&format!("{}/root/{path}", self.id))
    }

    pub fn has(&self, path: &str) -> bool {
        self.lab.exists(&format!("{}/root/{path}", self.id))
    }

    /// The process id of a `builtin` service.
    pub fn pid(&self, service: &str) -> String {
        self.lab.sh(&format!("sed -n 's/^pid //p' {}/state/services/{service}.pid", self.id))
    }
}

/// As JSON text, which is `null` if there are none.
pub fn warnings(report: &Report) -> String {
    report.json["warnings"].to_string()
}

impl Report {
    pub fn axis(&self, name: &str) -> &str {
        self.json[name].as_str().unwrap_or("null")
    }

    pub fn reason(&self, axis: &str) -> &str {
        self.json["reasons"][axis].as_str().unwrap_or_default()
    }

    pub fn is_well(&self) -> bool {
        (self.axis("source"), self.axis("sync"), self.axis("health")) == ("current", "synced", "healthy")
    }

    fn list(&self, name: &str, line: impl Fn(&Value, &dyn Fn(&str) -> String) -> String) -> Vec<String> {
        let entries = self.json[name].as_array().into_iter().flatten();
        entries.map(|entry| line(entry, &|key| entry[key].as_str().unwrap_or_default().to_owned())).collect()
    }

    /// As "VERB RESOURCE", and " failed" if it did.
    pub fn actions(&self) -> Vec<String> {
        self.list("actions", |entry, text| {
            format!(
                "{} {}{}",
                text("verb"),
                text("resource"),
                if entry["ok"] == true { "" } else { " failed" }
            )
        })
    }

    /// Of its `events`, those about remedies, as "OUTCOME REMEDY", in the order that they have there.
    pub fn remedies(&self) -> Vec<String> {
        let steps =
            self.json["events"].as_array().into_iter().flatten().filter(|event| event["type"] == "remedy");
        steps
            .map(|step| format!("{} {}", step["outcome"].as_str().unwrap(), step["remedy"].as_str().unwrap()))
            .collect()
    }

    /// As "RESOURCE: HAVE -> WANT", and " (open)" if it is not repaired.
    pub fn drift(&self) -> Vec<String> {
        self.list("drift", |entry, text| {
            format!(
                "{}: {} -> {}{}",
                text("resource"),
                text("have"),
                text("want"),
                if entry["repaired"] == true { "" } else { " (open)" }
            )
        })
    }
}
