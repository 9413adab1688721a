//! What a role's templates can see for one device: its names and its files.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use minijinja::{
    Error, ErrorKind, Value,
    value::{Serde, ValueKind},
};

use super::{
    Inputs,
    advice::Adviser,
    filters,
    header::{self, Whitespace},
    hidden::{Exposure, FactTable, Secrets},
    jinja::{self, INLINE, SHARED, Templates, UNDEFINED_INSIDE, folders, holds_undefined, inside},
    notes::{NOTEBOOK, Notebook, Notes},
    text::{self, Text},
};
use crate::{
    Digest, Place, Problem, Tree,
    document::{self, Node},
    facts::Facts,
    keyring::Keyring,
    layers::Vars,
    limits,
    matching::Labels,
    text::closest,
    tree::{Content, File},
};

pub struct Scope<'a> {
    tree: &'a Tree,
    templates: &'a Templates,
    role: &'a str,
    labels: &'a Labels,
    vars: &'a Vars<'a>,
    /// `vars`, `labels`, `device` and perhaps `item`.
    names: BTreeMap<&'static str, Value>,
    keyring: &'a Keyring,
    /// The device's own, if this is the device and it has read them.
    facts: Option<&'a Facts>,
    /// Whether secrets, and facts if there are any, have their real values.
    is_revealed: bool,
    notebook: Arc<Notebook>,
    /// What is valid, but probably not meant.
    warnings: RefCell<Vec<Problem>>,
}

impl<'a> Scope<'a> {
    pub fn new(
        templates: &'a Templates,
        role: &'a str,
        device: &str,
        labels: &'a Labels,
        vars: &'a Vars<'a>,
        keyring: &'a Keyring,
        facts: Option<&'a Facts>,
    ) -> Self {
        let names = BTreeMap::from([
            ("vars", vars.for_templates()),
            ("labels", Value::from(Serde(labels))),
            ("device", Value::from_pairs([("id", device)])),
        ]);
        let (tree, notebook, warnings) = (templates.tree(), Arc::default(), RefCell::default());
        Self {
            tree,
            templates,
            role,
            labels,
            vars,
            names,
            keyring,
            facts,
            is_revealed: false,
            notebook,
            warnings,
        }
    }

    /// A scope for one resource, which has used no secret and no fact yet.
    pub fn for_item(&self, item: Option<&Value>, is_revealed: bool) -> Self {
        let mut names = self.names.clone();
        names.extend(item.map(|item| ("item", item.clone())));
        Self { names, is_revealed, notebook: Arc::default(), warnings: RefCell::default(), ..*self }
    }

    pub fn keyring(&self) -> &Keyring {
        self.keyring
    }

    pub fn notes(&self) -> Notes {
        self.notebook.open().clone()
    }

    pub fn note_novelty(&self, feature: &str) {
        self.notebook.note_novelty(feature);
    }

    pub fn take_warnings(&self) -> Vec<Problem> {
        self.warnings.take()
    }

    pub fn secret_names(&self) -> BTreeSet<String> {
        self.notebook.open().secrets.clone()
    }

    pub fn used_secrets(&self) -> bool {
        !self.notebook.open().secrets.is_empty()
    }

    pub fn used_facts(&self) -> bool {
        !self.notebook.open().facts.is_empty()
    }

    pub fn has_facts(&self) -> bool {
        self.facts.is_some()
    }

    /// Of the values of the facts that it has used, if it has the device's.
    pub fn digest_of_facts(&self) -> Option<Digest> {
        let table = self.facts?.table();
        Some(Digest::of_value(&self.notes().facts.iter().map(|name| &table[name]).collect::<Vec<_>>()))
    }

    /// Whether what it has expanded so far may have a stand-in in it, and so cannot be judged.
    pub fn has_stand_ins(&self) -> bool {
        (self.used_secrets() && !self.is_revealed)
            || (self.used_facts() && !(self.is_revealed && self.has_facts()))
    }

    /// Covers whatever a template could do differently once it sees the real facts.
    pub fn facts_digest(&self, body: &Node) -> Result<Digest, Problem> {
        let file =
            self.notes().template.and_then(|path| Some(jinja::source(&path, &self.tree.get(&path)?.content)));
        let template = file.transpose()?.unwrap_or_default();
        let inputs = Inputs::of_texts(body, &template);
        let included = self.files().filter(|_| inputs.imports).map(|file| file.content.digest());
        let values = match inputs.key(self.vars, self.labels).filter(|_| !inputs.may_use_secrets) {
            Some(key) => Digest::of_value(&(key, self.names.get("item"))),
            None => self.inputs_digest(body)?,
        };
        Ok(Digest::of_value(&(body, template, included.collect::<Vec<_>>(), values)))
    }

    /// All that a template could include.
    fn files(&self) -> impl Iterator<Item = &'a File> {
        let all = folders(self.tree, self.role).flat_map(|folder| self.tree.under(folder));
        all.filter(|(_, name, _)| *name != INLINE).map(|(.., file)| file)
    }

    /// Covers whatever a template could do differently once it sees the real secrets.
    pub fn inputs_digest(&self, body: &Node) -> Result<Digest, Problem> {
        let unreadable = |error: io::Error| Place::file(self.role).problem(error.to_string());
        let (declaration, mut contents) = (serde_json::to_string(body).map(Content::from), Vec::new());
        for file in self.files() {
            if self.templates.mentions_secrets(&file.content).map_err(unreadable)? {
                contents.push(&file.content);
            }
        }
        contents.extend(&declaration);
        let mut ciphertexts = Vec::new();
        for name in self.keyring().names() {
            // A secret's value may lead to a branch with others, which the stand-in did not reach.
            let (mut is_involved, word) =
                (self.notebook.open().secrets.contains(name), format!("secrets.{name}"));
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

    fn context(&self, has_samples: bool) -> Value {
        let exposure = match (self.is_revealed, has_samples) {
            (true, _) => Exposure::Values,
            (false, true) => Exposure::Samples,
            (false, false) => Exposure::StandIns,
        };
        let (keyring, notebook) = (self.keyring.clone(), || self.notebook.clone());
        let values = self.facts.filter(|_| self.is_revealed).map(|facts| Value::from(Serde(&facts.table())));
        let hidden = [
            ("secrets", Value::from_object(Secrets { keyring, exposure, notebook: notebook() })),
            ("facts", Value::from_object(FactTable { values, has_samples, notebook: notebook() })),
            (NOTEBOOK, Value::from_dyn_object(notebook())),
        ];
        Value::from_pairs(self.names.clone().into_iter().chain(hidden))
    }

    fn path(&self, name: &str, at: &Place) -> Result<String, Problem> {
        let role = self.role;
        inside(self.tree, role, name).ok_or_else(|| {
            at.problem(format!("`{name}` leaves the role's folder: put it in {role}/ and name it from there, or put it in {SHARED}/ and write \"../_shared/NAME\""))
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
        let (source, top) = (jinja::source(&path, &file.content)?, Place::new(&path, 1));
        let options = header::split(&source).0.inspect(|_| self.note_novelty("the line `#jinja2:`"));
        let whitespace = self.templates.whitespace.with(options.unwrap_or_default());
        let whitespace = whitespace.map_err(|message| top.problem(message))?;
        self.warn_of_empty_line(&source, whitespace, |line| Place::new(&path, line));
        self.notebook.open().template = Some(path.clone());
        self.outcome(|context| self.templates.file(&path, whitespace, context), &top, "")
    }

    fn warn_of_empty_line(&self, source: &str, whitespace: Whitespace, place: impl Fn(usize) -> Place) {
        let line = Some(source).filter(|_| !whitespace.trim_blocks).and_then(header::tag_in_continued_line);
        self.warnings.borrow_mut().extend(line.map(|line| place(line).problem(
            "a tag on a line of its own leaves an empty line, which cuts the line that a backslash continues: end it with `-%}`, or put `trim_blocks = true` at the top of fleet.toml",
        )));
    }

    /// Expands a string of the role file. `None` if it is no template.
    pub fn text(&self, source: &str, at: &Place) -> Result<Option<String>, Problem> {
        if !["{{", "{%", "{#"].iter().any(|opening| source.contains(opening)) {
            return Ok(None);
        }
        self.warn_of_empty_line(source, self.templates.whitespace, |_| at.clone());
        self.outcome(|context| self.templates.inline(self.role, source, context), at, source).map(Some)
    }

    /// The list or table that `source` gives, if it is one expression. `printed` is what it expands to.
    pub fn structure(&self, source: &str, printed: &str, at: &Place) -> Option<document::Value> {
        let inner = source.trim().strip_prefix("{{")?.strip_suffix("}}")?;
        let expression = Some(inner.trim_matches('-'))
            .filter(|_| printed.trim_start().starts_with(['[', '(', '{', '<']))?;
        let value = self.templates.evaluate(expression, false, self.context(false)).ok()?;
        let structure = node(&value, at, &mut { limits::RESOURCES }, 0)?.value;
        (!matches!(structure, document::Value::Loose(_))).then_some(structure)
    }

    pub fn evaluate(&self, node: &Node, key: &str) -> Result<Value, Problem> {
        let source: String = node.decode(key)?;
        if source.trim_start().starts_with("{{") {
            return Err(node
                .at
                .problem(format!("{key} is an expression already: remove the {{{{ }}}} around it")));
        }
        let result = self.templates.evaluate(&source, key == "when", self.context(false));
        self.place_warnings(&node.at);
        match result {
            Ok(value) if value.is_undefined() => {
                Err(node.at.problem(self.adviser().undefined(source.trim())))
            }
            Ok(value) if holds_undefined(&value) => Err(node.at.problem(format!(
                "{UNDEFINED_INSIDE} what {key} gives: check its names, or add `| default(…)`"
            ))),
            result => result.map_err(|error| self.adviser().problem(&error, &node.at, &source)),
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
        let mut result = render(self.context(false));
        if (misfits(&result) || (result.is_err() && self.used_facts())) && self.has_stand_ins() {
            // The second try finds other mistakes. Only the device can tell whether the value suits the filter.
            let second = render(self.context(true));
            let (has_secret, stand_in) =
                (self.used_secrets(), if self.used_secrets() { "<secret>" } else { "<facts>" });
            result = if misfits(&second) && has_secret { Ok(String::new()) } else { second }
                .map(|_| stand_in.into());
        }
        self.place_warnings(at);
        result.map_err(|error| self.adviser().problem(&error, at, source))
    }

    fn adviser(&self) -> Adviser<'_> {
        Adviser { tree: self.tree, role: self.role, names: &self.names, keyring: self.keyring }
    }

    fn place_warnings(&self, at: &Place) {
        let messages = std::mem::take(&mut self.notebook.open().warnings);
        self.warnings.borrow_mut().extend(messages.into_iter().map(|message| at.problem(message)));
    }
}

/// Whatever is no list or table becomes text, which takes the type that its reader expects.
fn node(value: &Value, at: &Place, room: &mut usize, depth: usize) -> Option<Node> {
    *room = room.checked_sub(1).filter(|_| depth < limits::TREE_DEPTH && !value.is_undefined())?;
    let mut inner = |value: Value| node(&value, at, room, depth + 1);
    let value = match value.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            document::Value::List(value.try_iter().ok()?.map(inner).collect::<Option<_>>()?)
        }
        ValueKind::Map => {
            let pairs = value
                .as_object()?
                .try_iter_pairs()?
                .map(|(key, value)| Some((key.to_string(), inner(value)?)));
            document::Value::Table(pairs.collect::<Option<_>>()?)
        }
        _ => document::Value::Loose(filters::printed(value)),
    };
    Some(Node { at: at.clone(), value })
}
