//! `[service.NAME]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, Kind, ResourceId, Spec,
    access::Access,
    calendar,
    command::Context,
    effect::{Change, Effect},
    file::File,
    format::{Format, Input, Members, Properties},
    graph::{Graph, Vertex},
    merge::{Conflict, either, same},
    providers,
    reference::Refresh,
};
use crate::{Problem, duration::Span, json_schema::of, path::is_below};

/// Where systemd looks for the units and drop-ins that a fleet might manage.
pub const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const GENERATOR_INPUTS: [&str; 15] = [
    // Quadlet's.
    "/etc/containers/systemd",
    "/run/containers/systemd",
    "/usr/share/containers/systemd",
    "/etc/fstab",
    "/etc/crypttab",
    "/etc/integritytab",
    "/etc/veritytab",
    "/etc/init.d",
    "/etc/rc.local",
    "/etc/systemd/zram-generator.conf",
    "/etc/systemd/zram-generator.conf.d",
    // The generators themselves.
    "/etc/systemd/system-generators",
    "/usr/local/lib/systemd/system-generators",
    "/usr/lib/systemd/system-generators",
    "/lib/systemd/system-generators",
];
const UNIT_TYPES: [&str; 9] =
    ["service", "timer", "socket", "path", "mount", "automount", "swap", "target", "slice"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Service {
    /// Set when the agent defines the service; unset for a unit that exists already.
    pub definition: Option<Definition>,
    pub state: State,
    /// Whether it starts at boot.
    pub enabled: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropin: Option<DropIn>,
    /// Its timer starts it, and the agent does not. The timer is a resource of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Definition {
    pub command: Argv,
    #[serde(flatten)]
    pub context: Context,
}

/// What is laid over the unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct DropIn {
    #[serde(flatten)]
    pub context: Context,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", untagged)]
pub enum Schedule {
    /// Counted in uptime, so it needs no clock.
    Every(Span),
    /// systemd's `OnCalendar`.
    Calendar(String),
}

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match (text.parse(), calendar::check(&text)) {
            (Ok(span), _) => Ok(Self::Every(span)),
            (_, Ok(_)) => Ok(Self::Calendar(text)),
            (_, Err(flaw)) => Err(format!(
                "`{text}` is no duration or systemd calendar time, as {flaw}: write \"15m\", \"daily\" or \"Mon 03:00\""
            )),
        }
    }
}

impl Schedule {
    /// The time zone that it names, other than UTC.
    pub fn zone(&self) -> Option<&str> {
        match self {
            Self::Every(_) => None,
            Self::Calendar(time) => calendar::check(time).ok()?,
        }
    }
}

impl Service {
    /// A unit that is there already, with nothing laid over it.
    pub const fn existing(state: State, enabled: bool) -> Self {
        Self { definition: None, state, enabled, dropin: None, schedule: None }
    }

    /// Its `dir`, `user` and `env`, wherever they go.
    pub fn context(&self) -> Option<&Context> {
        self.definition.as_ref().map(|own| &own.context).or(self.dropin.as_ref().map(|laid| &laid.context))
    }
}

/// The first line of each unit file that Trimtab writes.
pub const MANAGED: &str = "# Managed by Trimtab. Edits are undone.\n";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Running,
    Stopped,
    Masked,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    command: Option<Argv>,
    schedule: Option<Schedule>,
    dropin: Option<String>,
    #[serde(default)]
    state: State,
    enabled: Option<bool>,
}

fn has_type(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(_, ending)| UNIT_TYPES.contains(&ending))
}

/// The name with its type, as systemd knows it.
pub fn unit_name(name: &str) -> String {
    if has_type(name) { name.into() } else { format!("{name}.service") }
}

/// The files that could define a service: its own, and for an instance its template.
pub fn unit_file_names(name: &str) -> Vec<String> {
    let unit = unit_name(name);
    let template =
        unit.split_once('@').and_then(|(stem, rest)| Some(format!("{stem}@.{}", rest.rsplit_once('.')?.1)));
    [unit].into_iter().chain(template).collect()
}

/// The unit that the file at `path` defines or adds to, if systemd reads that file.
pub fn unit_of_file(path: &str) -> Option<&str> {
    let inside = UNIT_FOLDERS.iter().find_map(|folder| path.strip_prefix(folder)?.strip_prefix('/'))?;
    let first = inside.split('/').next()?;
    Some(first.strip_suffix(".d").unwrap_or(first))
}

/// Whether one of systemd's generators makes units from the file at `path`.
pub fn is_generator_input(path: &str) -> bool {
    GENERATOR_INPUTS.iter().any(|input| path == *input || is_below(path, input))
}

impl Format for Service {
    const PROPERTIES: Properties = Properties {
        keys: &[
            "command",
            "dir",
            "user",
            "env",
            "schedule",
            "dropin",
            "state",
            "enabled",
            "restart_on",
            "reload_on",
            "remedies",
        ],
        may_hold_secret: |key| matches!(key, "command" | "env"),
        ..Properties::WORKLOAD
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { id, body, .. } = *input;
        let Keys { command, schedule, dropin, state, enabled } = input.keys()?;
        let context: Context = input.keys()?;
        let refuse = |key: &str, message: &str| Err(body.place_of(key).problem(message));
        if state == State::Masked && enabled == Some(true) {
            return refuse("enabled", "a masked unit cannot be enabled: remove `enabled`");
        }
        let enabled = enabled.unwrap_or(state == State::Running);
        let is_comment = |line: &&str| line.is_empty() || line.starts_with(['#', ';']);
        if dropin.as_ref().is_some_and(|text| {
            text.lines()
                .map(str::trim)
                .find(|line| !is_comment(line))
                .is_some_and(|line| !line.starts_with('['))
        }) {
            return refuse(
                "dropin",
                "dropin has a setting outside any section: start it with a line such as [Service]",
            );
        }
        let is_plain = unit_name(id.name()).ends_with(".service");
        let Some(command) = command else {
            if schedule.is_some() {
                return refuse(
                    "schedule",
                    "`schedule` needs `command`: for an existing unit, declare its timer",
                );
            }
            if let Some(key) =
                ["dir", "user", "env"].into_iter().find(|key| body.get(key).is_some() && !is_plain)
            {
                return refuse(key, &format!("only a plain service can have `{key}`: use `dropin`"));
            }
            let dropin = Some(DropIn { context, text: dropin.unwrap_or_default() })
                .filter(|laid| *laid != DropIn::default());
            return Ok(Spec::Service(Self { dropin, ..Self::existing(state, enabled) }));
        };
        if state == State::Masked {
            return refuse("state", "a service with `command` cannot be masked: write state = \"stopped\"");
        }
        if !is_plain {
            return refuse(
                "command",
                "only a plain service can have `command`: remove the unit type from its name",
            );
        }
        if command.program.contains('/') && !command.program.starts_with('/') && context.dir.is_none() {
            return refuse("command", "a relative program needs `dir`: add it, or write an absolute path");
        }
        let dropin = dropin.map(|text| DropIn { text, ..DropIn::default() });
        Ok(Spec::Service(Service {
            definition: Some(Definition { command, context }),
            state,
            enabled,
            dropin,
            schedule,
        }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>(), of::<Context>()]
    }

    /// `nginx` and `nginx.service` are one resource.
    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        let short = name.strip_suffix(".service").filter(|short| !has_type(short)).unwrap_or(name);
        let allowed = |c: char| c.is_ascii_alphanumeric() || ":-_.\\@".contains(c);
        if short.is_empty()
            || short.len() > 200
            || short.starts_with(['-', '.', '@'])
            || !short.chars().all(allowed)
        {
            return Err(format!(
                "`{name}` cannot name a service: use letters, digits, `-`, `_`, `.` and `@`"
            ));
        }
        if unit_name(short).contains("@.") {
            return Err(format!("`{name}` is a template: name one instance, as in \"getty@tty1\""));
        }
        Ok(short.into())
    }

    /// Hands `state` and `enabled` over to the timer that `schedule` stands for, and returns that and its file.
    fn take_members(&mut self, id: &ResourceId) -> Result<Members, String> {
        let Some(schedule) = &self.schedule else { return Ok(Members::new()) };
        let name = format!("{}.timer", id.name());
        let when = match schedule {
            Schedule::Every(span) => format!("OnActiveSec={span}\nOnUnitActiveSec={span}\nAccuracySec=1s"),
            Schedule::Calendar(time) => format!("OnCalendar={time}\nPersistent=true"),
        };
        let unit = format!("{MANAGED}[Timer]\n{when}\n\n[Install]\nWantedBy=timers.target\n");
        let timer = Self::existing(self.state, self.enabled);
        (self.state, self.enabled) = (State::Stopped, false);
        Ok(Members::from([
            (
                ResourceId::new(Kind::File, &format!("{}/{name}", UNIT_FOLDERS[0]))?,
                Spec::File(File::whole(unit.into(), Access::default())),
            ),
            (ResourceId::new(Kind::Service, &name)?, Spec::Service(timer)),
        ]))
    }

    fn merged(&self, other: &Self) -> Result<Self, Conflict> {
        let lays_context =
            |service: &Self| service.dropin.as_ref().is_some_and(|laid| laid.context != Context::default());
        if (self.definition.is_some() || other.definition.is_some())
            && (lays_context(self) || lays_context(other))
        {
            return Err("only the role with `command` can give it `env`, `dir` or `user`".into());
        }
        Ok(Self {
            schedule: same("schedule", &self.schedule, &other.schedule)?,
            definition: either("command`, `env`, `dir` or `user", &self.definition, &other.definition)?,
            state: same("state", &self.state, &other.state)?,
            enabled: same("enabled", &self.enabled, &other.enabled)?,
            dropin: either("dropin`, `env`, `dir` or `user", &self.dropin, &other.dropin)?,
        })
    }

    fn is_ordered_like(&self, other: &Self) -> bool {
        let without_env = |service: &Self| {
            let mut service = service.clone();
            service.definition.iter_mut().for_each(|own| own.context.env = Default::default());
            service
        };
        without_env(self) == without_env(other)
    }

    /// A service needs its unit files and its working directory, where those are managed.
    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        let Vertex { id, at, .. } = graph.vertex(index);
        let unit = unit_name(id.name());
        let mut names = unit_file_names(id.name());
        // A timer, socket or path unit starts the service of the same name.
        names.extend(unit.rsplit_once('.').map(|(stem, _)| format!("{stem}.service")));
        let is_ours = |name: &str| names.iter().any(|ours| ours == name);
        let files = graph.by_path.iter().filter(|(path, _)| unit_of_file(path).is_some_and(is_ours));
        let mut needs: Vec<_> = files.map(|(_, &file)| file).collect();

        if let Some(definition) = &self.definition {
            if let Some(clash) = graph.at_path(&format!("{}/{unit}", UNIT_FOLDERS[0])) {
                let there = graph.vertex(clash).at;
                return Err(at.problem(format!(
                    "{id} has `command`, and {there} manages its unit file too: keep one"
                )));
            }
            let dir = graph.at_or_above(definition.context.dir.as_deref().unwrap_or("/"));
            needs.extend(dir.into_iter().flat_map(|dir| graph.with_members(dir)));
        }
        // A timer that `schedule` stands for needs the service that it starts.
        let scheduled = id.name().strip_suffix(".timer").and_then(|stem| graph.named(Kind::Service, stem));
        needs.extend(scheduled.filter(|&other| graph.vertex(other).members.contains(id)));
        graph.needs[index].extend(needs);
        Ok(())
    }

    /// It also restarts for a new release of an app that it runs from.
    fn imply(&self, graph: &mut Graph, index: usize) {
        let Some(context) = self.context() else { return };
        let programs: Vec<_> = self.definition.iter().map(|own| &own.command).collect();
        for other in providers::of_programs(graph, &programs, context) {
            if graph.need_if_free(index, other) && graph.vertex(other).id.kind() == Kind::App {
                graph.watch(index, other, Refresh::Restart);
            }
        }
    }

    /// A service that is not to run has nothing to restart.
    fn is_useful_as_remedy(&self) -> bool {
        self.state == State::Running
    }

    fn is_pruned(&self) -> bool {
        self.definition.is_some() || self.dropin.is_some()
    }

    fn effect(&self, change: &Change) -> Effect {
        match change.old {
            _ if self.state != State::Running => Effect::Nothing,
            Some(Spec::Service(old)) if old.state == State::Running => {
                change.of_running(Some((&old.definition, &old.dropin) != (&self.definition, &self.dropin)))
            }
            _ => change.of_running(None),
        }
    }
}
