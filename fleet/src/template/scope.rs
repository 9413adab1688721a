//! What a role's templates can see for one device: its names and its files.

use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, Mutex, PoisonError},
};

use minijinja::{
    Error, ErrorKind, Value,
    value::{Object, Serde},
};

use super::{
    jinja::{self, INLINE, Templates, UNDEFINED_INSIDE, holds_undefined, inside},
    text::{self, Text},
};
use crate::{
    Digest, Place, Problem, Tree,
    document::Node,
    keyring::Keyring,
    limits,
    matching::Labels,
    text::{clipped, closest},
    tree::{Content, File},
};

pub struct Scope<'a> {
    tree: &'a Tree,
    templates: &'a Templates,
    role: &'a str,
    /// `vars`, `labels`, `device` and perhaps `item`.
    names: BTreeMap<&'static str, Value>,
    secrets: Secrets,
}

/// `secrets` in a template. It notes which names were asked for.
#[derive(Clone, Debug)]
struct Secrets {
    keyring: Keyring,
    exposure: Exposure,
    used: Arc<Mutex<BTreeSet<String>>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Exposure {
    StandIns,
    /// For a second try, where a filter such as `int` fails on a stand-in.
    Numbers,
    Values,
}

impl Secrets {
    fn used(&self) -> std::sync::MutexGuard<'_, BTreeSet<String>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Object for Secrets {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str().filter(|name| self.keyring.require(name).is_ok())?;
        self.used().insert(name.into());
        match self.exposure {
            Exposure::StandIns => Some(Value::from(format!("<secret:{name}>"))),
            Exposure::Numbers => Some(Value::from("1")),
            Exposure::Values => {
                self.keyring.get(name).ok().map(|secret| Value::from(secret.expose().as_str()))
            }
        }
    }

    fn render(self: &Arc<Self>, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("<secrets>")
    }
}

impl<'a> Scope<'a> {
    pub fn new(
        templates: &'a Templates,
        role: &'a str,
        device: &str,
        labels: &Labels,
        vars: &Node,
        keyring: &Keyring,
    ) -> Self {
        let names = BTreeMap::from([
            ("vars", Value::from(Serde(vars))),
            ("labels", Value::from(Serde(labels))),
            ("device", Value::from_pairs([("id", device)])),
        ]);
        let secrets =
            Secrets { keyring: keyring.clone(), exposure: Exposure::StandIns, used: Arc::default() };
        Self { tree: templates.tree(), templates, role, names, secrets }
    }

    /// A scope for one resource, which has used no secret yet.
    pub fn for_item(&self, item: Option<&Value>, revealed: bool) -> Self {
        let mut names = self.names.clone();
        names.extend(item.map(|item| ("item", item.clone())));
        let secrets = Secrets {
            keyring: self.secrets.keyring.clone(),
            exposure: if revealed { Exposure::Values } else { Exposure::StandIns },
            used: Arc::default(),
        };
        Self { names, secrets, ..*self }
    }

    pub fn keyring(&self) -> &Keyring {
        &self.secrets.keyring
    }

    pub fn secret_names(&self) -> BTreeSet<String> {
        self.secrets.used().clone()
    }

    pub fn used_secrets(&self) -> bool {
        !self.secrets.used().is_empty()
    }

    /// Covers whatever a template could do differently once it sees the real secrets.
    pub fn inputs_digest(&self, body: &Node) -> Result<Digest, Problem> {
        let unreadable = |error: io::Error| Place::file(self.role).problem(error.to_string());
        let (declaration, mut contents) = (serde_json::to_string(body).map(Content::from), Vec::new());
        for (.., file) in self.tree.under(self.role).filter(|(_, name, _)| *name != INLINE) {
            if self.templates.mentions_secrets(&file.content).map_err(unreadable)? {
                contents.push(&file.content);
            }
        }
        contents.extend(&declaration);
        let mut ciphertexts = Vec::new();
        for name in self.keyring().names() {
            // A secret's value may lead to a branch with others, which the stand-in did not reach.
            let (mut is_involved, word) = (self.secrets.used().contains(name), format!("secrets.{name}"));
            for content in &contents {
                is_involved = is_involved || text::contains(content, &word).map_err(unreadable)?;
            }
            ciphertexts.extend(is_involved.then(|| self.keyring().ciphertext(name)));
        }
        let failure = &Cell::default();
        let texts: Vec<_> = contents.into_iter().map(|content| Text { content, failure }).collect();
        let digest = Digest::of_value(&(&self.names, &texts, ciphertexts));
        failure.take().map_or(Ok(digest), |error| Err(unreadable(error)))
    }

    fn context(&self, exposure: Exposure) -> Value {
        let secrets = ("secrets", Value::from_object(Secrets { exposure, ..self.secrets.clone() }));
        Value::from_pairs(self.names.clone().into_iter().chain([secrets]))
    }

    fn path(&self, name: &str, at: &Place) -> Result<String, Problem> {
        let role = self.role;
        inside(role, name).ok_or_else(|| {
            at.problem(format!("`{name}` leaves the role's folder: put it in {role}/ and name it from there"))
        })
    }

    pub fn file(&self, name: &str, at: &Place) -> Result<(String, &'a File), Problem> {
        let path = self.path(name, at)?;
        let file = self.tree.get(&path).ok_or_else(|| {
            let fix = match closest(name, self.tree.under(self.role).map(|(_, name, _)| name)) {
                Some(other) => format!("did you mean `{other}`?"),
                None => "add it, and see that Git does not ignore it".into(),
            };
            at.problem(format!("there is no file {path}: {fix}"))
        })?;
        Ok((path, file))
    }

    pub fn folder(&self, name: &str, at: &Place) -> Result<BTreeMap<String, File>, Problem> {
        let path = self.path(name, at)?;
        let files: BTreeMap<_, _> =
            self.tree.under(&path).map(|(_, name, file)| (name.into(), file.clone())).collect();
        if files.is_empty() {
            return Err(at.problem(format!(
                "there is no folder {path} with files in it: add one, or remove `source`"
            )));
        }
        Ok(files)
    }

    pub fn template(&self, name: &str, at: &Place) -> Result<String, Problem> {
        let (path, file) = self.file(name, at)?;
        jinja::source(&path, &file.content)?;
        self.outcome(|context| self.templates.file(&path, context), &Place::new(&path, 1), "")
    }

    /// Expands a string of the role file. `None` if it is no template.
    pub fn text(&self, source: &str, at: &Place) -> Result<Option<String>, Problem> {
        if !["{{", "{%", "{#"].iter().any(|opening| source.contains(opening)) {
            return Ok(None);
        }
        self.outcome(|context| self.templates.inline(self.role, source, context), at, source).map(Some)
    }

    pub fn evaluate(&self, node: &Node, key: &str) -> Result<Value, Problem> {
        let source: String = node.decode(key)?;
        if source.trim_start().starts_with("{{") {
            return Err(node
                .at
                .problem(format!("{key} is an expression already: remove the {{{{ }}}} around it")));
        }
        match self.templates.evaluate(&source, self.context(self.secrets.exposure)) {
            Ok(value) if value.is_undefined() => Err(node.at.problem(self.undefined(source.trim()))),
            Ok(value) if holds_undefined(&value) => Err(node.at.problem(format!(
                "{UNDEFINED_INSIDE} what {key} gives: check its names, or add `| default(…)`"
            ))),
            result => result.map_err(|error| self.problem(&error, &node.at, &source)),
        }
    }

    fn outcome(
        &self,
        render: impl Fn(Value) -> Result<String, Error>,
        at: &Place,
        source: &str,
    ) -> Result<String, Problem> {
        let misfits = |result: &Result<String, Error>| {
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidOperation)
        };
        let mut result = render(self.context(self.secrets.exposure));
        if misfits(&result) && self.used_secrets() && self.secrets.exposure == Exposure::StandIns {
            // The second try finds other mistakes. Only the device can tell whether the value suits the filter.
            let second = render(self.context(Exposure::Numbers));
            result = if misfits(&second) { Ok(String::new()) } else { second }.map(|_| "<secret>".into());
        }
        result.map_err(|error| self.problem(&error, at, source))
    }

    fn problem(&self, mut error: &Error, at: &Place, inline_source: &str) -> Problem {
        while let Some(cause) = std::error::Error::source(error).and_then(|cause| cause.downcast_ref()) {
            error = cause;
        }
        let at = match error.name().filter(|name| name.starts_with("roles/") && !name.ends_with(INLINE)) {
            Some(file) => Place::new(file, error.line().unwrap_or(1)),
            None => at.clone(),
        };
        let source = error.template_source().unwrap_or(inline_source);
        let expression = error.range().and_then(|range| source.get(range)).unwrap_or(source).trim();
        let detail = error.detail().map_or_else(|| error.kind().to_string(), String::from);
        let within =
            error.line().filter(|_| inline_source.trim_end().contains('\n') && at.file.ends_with(INLINE));
        let within = within.map(|line| format!("in line {line} of this string, ")).unwrap_or_default();
        at.problem(within + &match error.kind() {
            ErrorKind::UndefinedError if detail.starts_with(UNDEFINED_INSIDE) => detail,
            ErrorKind::UndefinedError => self.undefined(detail.split('`').nth(1).unwrap_or(expression)),
            ErrorKind::OutOfFuel => format!("this template takes more than {} steps: shorten its loops", limits::TEMPLATE_STEPS),
            ErrorKind::WriteFailure => format!("this template writes more than {} MiB: use `source` for a large file", limits::TEMPLATE_BYTES >> 20),
            ErrorKind::SyntaxError => format!("this is not valid Jinja ({detail}): mend it, or wrap literal braces in {{% raw %}} and {{% endraw %}}"),
            ErrorKind::TemplateNotFound => format!("`{}` finds no file: name one in {}/", clipped(expression, 80), self.role),
            _ => format!("this template fails ({detail}): mend `{}`", clipped(expression, 80)),
        })
    }

    fn undefined(&self, expression: &str) -> String {
        if let Some(Err(message)) =
            expression.strip_prefix("secrets.").map(|name| self.keyring().require(name))
        {
            return message;
        }
        let mut known = Vec::new();
        for (name, value) in &self.names {
            dotted_names(name, value, &mut known);
        }
        let as_var = format!("vars.{expression}");
        let (table, last) = expression.rsplit_once('.').unwrap_or(("", expression));
        let siblings = known
            .iter()
            .map(|name| name.rsplit_once('.').unwrap_or(("", name)))
            .filter(|(other, _)| *other == table);
        let sibling = closest(last, siblings.map(|(_, name)| name))
            .map(|name| format!("{}{name}", &expression[..expression.len() - last.len()]));
        let fix = match known.contains(&as_var).then_some(as_var).or(sibling) {
            Some(other) => format!("did you mean `{other}`?"),
            None if expression.starts_with("labels") => {
                "give the device that label, or add `| default(\"…\")`".into()
            }
            None => "set it under [vars], or add `| default(…)`".into(),
        };
        format!("`{}` is undefined: {fix}", clipped(expression, 80))
    }
}

fn dotted_names(name: &str, value: &Value, found: &mut Vec<String>) {
    found.push(name.into());
    for (key, inner) in value.as_object().and_then(|object| object.try_iter_pairs()).into_iter().flatten() {
        if let Some(key) = key.as_str() {
            dotted_names(&format!("{name}.{key}"), &inner, found);
        }
    }
}
