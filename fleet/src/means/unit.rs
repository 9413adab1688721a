//! What a resource would do to the unit that starts the agent.
//!
//! Each harm is the rest of a sentence that starts with "it".

use super::{
    AGENT_TOML, Means, NAME, PROGRAM_FOLDERS, Role, Text,
    paths::{text, verb},
    unit_text::{self, Form},
};
use crate::{
    path::is_below,
    spec::{
        Spec,
        file::{Edit, Extent},
        service::{Service, State, UNIT_FOLDERS, unit_name},
    },
};

/// What a path is to the agent's unit, whether or not anything is there yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Definition,
    DropIn,
    DropInFolder,
    WantsLink,
    WantsFolder,
    /// A place where systemd may find the program before it finds the real one.
    Program,
}

/// Only this link starts the agent at boot. Another target may want it as well.
const WANTS: &str = "/etc/systemd/system/multi-user.target.wants";

impl Means {
    /// Whether the service of this name is the agent itself.
    pub fn is_own_unit(&self, service: &str) -> bool {
        self.units().any(|unit| unit == unit_name(service))
    }

    pub(super) fn harm_to_unit(&self, name: &str, service: &Service) -> Option<String> {
        if !self.is_own_unit(name) {
            return self.harm_by_other_unit(service.dropin.as_ref()?.text.as_bytes());
        }
        let is_other = service.definition.as_ref().is_some_and(|own| {
            let words = [&own.command.program].into_iter().chain(&own.command.arguments);
            service.schedule.is_some() || !self.starts_agent(&words.map(String::as_str).collect::<Vec<_>>())
        });
        let harm = match service.state {
            _ if is_other => "would run another `command` in the agent's place",
            State::Masked => "would mask the agent's unit",
            State::Stopped => "would stop the agent",
            State::Running if !service.enabled => "would keep the agent from starting at boot",
            State::Running => {
                let mut laid = String::from("[Service]\n");
                if let Some(context) = service.context() {
                    laid.extend(context.user.iter().map(|user| format!("User={user}\n")));
                    laid.extend(context.dir.iter().map(|dir| format!("WorkingDirectory={}\n", &**dir)));
                }
                laid.extend(service.dropin.iter().map(|dropin| &*dropin.text));
                return self.harm_by_text(laid.as_bytes(), Form::DropIn);
            }
        };
        Some(harm.into())
    }

    pub(super) fn harm_to_unit_file(&self, path: &str, spec: &Spec, edited: Option<&[u8]>) -> Option<String> {
        let Some(part) = self.unit_part(path) else {
            let Spec::File(file) = spec else { return None };
            let is_unit = UNIT_FOLDERS.iter().any(|folder| is_below(path, folder));
            return is_unit.then(|| self.harm_by_other_unit(file.content.bytes())).flatten();
        };
        let harm = match (part, spec) {
            (Part::WantsLink, Spec::Link(link)) if link.target != "/dev/null" => return None,
            (Part::WantsFolder | Part::DropInFolder, Spec::Dir(_)) => return None,
            (Part::WantsLink | Part::WantsFolder, _) => {
                return Some(format!("would {} the link that starts the agent at boot", verb(spec)));
            }
            // Whatever the agent needs of these is among its paths, which have been judged.
            (_, Spec::Absent) => return None,
            (Part::Program | Part::Definition, Spec::Link(link))
                if self
                    .paths()
                    .any(|needed| needed.path == path || needed.path == self.real(&link.target)) =>
            {
                return None;
            }
            (Part::Program, _) if self.paths().any(|needed| needed.path == path) => return None,
            (Part::Program, _) => "could be started in place of the agent's program: use `[agent.update]`",
            (part @ (Part::Definition | Part::DropIn), Spec::File(file)) => {
                return match (text(file, edited), &file.extent) {
                    (Text::Lines(lines), Extent::Edit(Edit::Line { replaces })) => {
                        self.harm_by_text(lines, Form::Lines { replaces })
                    }
                    (Text::Lines(lines), _) => self.harm_by_text(lines, Form::Lines { replaces: &[] }),
                    (Text::Whole(whole), _) if part == Part::DropIn => self.harm_by_text(whole, Form::DropIn),
                    (Text::Whole(whole), _) => self.harm_by_text(whole, Form::Whole),
                };
            }
            (Part::Definition, _) => "would mask or shadow the agent's unit file",
            (Part::DropIn, Spec::Link(link)) if link.target == "/dev/null" => return None,
            (Part::DropIn | Part::DropInFolder, Spec::Link(_)) => {
                "would lay text over the agent's unit that cannot be checked: declare a `file`"
            }
            (Part::DropIn | Part::DropInFolder, _) => return None,
        };
        Some(harm.into())
    }

    pub(super) fn unit_part(&self, path: &str) -> Option<Part> {
        let (folder, name) = path.rsplit_once('/')?;
        let adds_to = |folder: &str, unit: &str| {
            let (above, name) = folder.rsplit_once('/').unwrap_or_default();
            // systemd also reads `service.d`, and for `a-b.service` it reads `a-.service.d`.
            let is_prefix = |start: &str| start.ends_with('-') && unit.starts_with(start);
            let applies = |own: &str| {
                own == unit || own == "service" || own.strip_suffix(".service").is_some_and(is_prefix)
            };
            name.strip_suffix(".d").is_some_and(applies) && UNIT_FOLDERS.contains(&above)
        };
        self.units().find_map(|unit| match () {
            () if name == unit && UNIT_FOLDERS.contains(&folder) => Some(Part::Definition),
            () if name == unit && folder == WANTS => Some(Part::WantsLink),
            () if path == WANTS => Some(Part::WantsFolder),
            () if name == NAME && PROGRAM_FOLDERS.contains(&folder) => Some(Part::Program),
            () if name.ends_with(".conf") && adds_to(folder, unit) => Some(Part::DropIn),
            () => adds_to(path, unit).then_some(Part::DropInFolder),
        })
    }

    /// systemd does not restart what it has stopped for another unit's sake.
    fn harm_by_other_unit(&self, text: &[u8]) -> Option<String> {
        String::from_utf8_lossy(text).lines().find_map(|line| {
            let (key, units) = line.split_once('=')?;
            let names_agent = units.split_whitespace().any(|unit| self.units().any(|own| own == unit));
            (matches!(key.trim(), "Conflicts" | "PropagatesStopTo") && names_agent)
                .then(|| format!("has a `{}` that would stop the agent", key.trim()))
        })
    }

    fn harm_by_text(&self, text: &[u8], form: Form) -> Option<String> {
        let is_settings =
            |path: &str| self.has(path, |role| matches!(role, Role::AgentToml(_) | Role::Fallback));
        unit_text::harm(&String::from_utf8_lossy(text), form, &|words| self.starts_agent(words), &is_settings)
    }

    /// Whether a command line runs this agent, on its own agent.toml.
    fn starts_agent(&self, words: &[&str]) -> bool {
        let [program, arguments @ ..] = words else { return false };
        let (mut arguments, mut config, mut runs) = (arguments.iter().copied(), AGENT_TOML, false);
        while let Some(word) = arguments.next() {
            match (word, word.strip_prefix("--config=")) {
                (_, Some(file)) => config = file,
                ("--config", _) => config = arguments.next().unwrap_or_default(),
                ("run", _) if !runs => runs = true,
                ("--json", _) => {}
                _ => return false,
            }
        }
        runs && (*program == NAME || self.has(program, |role| matches!(role, Role::Program)))
            && self.has(config, |role| matches!(role, Role::AgentToml(_)))
    }

    fn has(&self, path: &str, is_wanted: fn(&Role) -> bool) -> bool {
        let path = self.real(path);
        self.paths().any(|needed| needed.path == path && is_wanted(&needed.role))
    }
}
