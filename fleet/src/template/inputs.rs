//! Which of a device's values a declaration can depend on, judged by its text.
//!
//! A template reaches a value only through its name, so this may find too much, and never too little.

use std::{cell::OnceCell, collections::BTreeSet};

use super::jinja::{INLINE, folders, inside};
use crate::{
    Tree,
    document::{Node, Value, text_of},
    layers::Vars,
    matching::Labels,
    tree::Content,
};

/// The tags that bring in another file.
const IMPORTS: [&str; 4] = ["include", "import", "extends", "from"];

#[derive(Clone, Debug, Default)]
pub struct Inputs {
    vars: Keys,
    labels: Keys,
    /// It may use `device`, so that no two devices can share it.
    pub is_personal: bool,
    /// It may use `secrets`. Where it does, no other device can share that result.
    pub may_use_secrets: bool,
    pub imports: bool,
}

#[derive(Clone, Debug, Default)]
struct Keys {
    named: BTreeSet<String>,
    /// The table is used as a whole.
    all: bool,
}

impl Keys {
    /// `rest` follows the table's name.
    fn note(&mut self, rest: &str) {
        let key = rest
            .strip_prefix('.')
            .map(|rest| rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len())));
        match key {
            Some((key, after)) if !key.is_empty() && !after.trim_start().starts_with('(') => {
                self.named.insert(key.into());
            }
            _ => self.all = true,
        }
    }

    fn has(&self, key: &str) -> bool {
        self.all || self.named.contains(key)
    }
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || !c.is_ascii()
}

fn is_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

impl Inputs {
    /// `of_folder` keeps what all the files of the role's `folder` have together.
    pub fn of(name: &str, body: &Node, tree: &Tree, folder: &str, of_folder: &OnceCell<Self>) -> Self {
        let mut inputs = Self::default();
        inputs.scan_template(name);
        inputs.scan_node(body);
        for key in ["when", "each"] {
            body.get(key)
                .and_then(|node| node.decode::<String>(key).ok())
                .iter()
                .for_each(|text| inputs.scan(text));
        }
        let template = body.get("template").and_then(|node| node.decode::<String>("template").ok());
        if let Some(name) = &template {
            match inside(tree, folder, name).filter(|_| !name.contains('{')).and_then(|path| tree.get(&path))
            {
                Some(file) => inputs.scan_file(&file.content),
                None => inputs.imports = true,
            }
        }
        if inputs.imports {
            let all = of_folder.get_or_init(|| {
                let mut all = Self::default();
                folders(tree, folder)
                    .flat_map(|folder| tree.under(folder))
                    .filter(|(_, name, _)| *name != INLINE)
                    .for_each(|(.., file)| all.scan_file(&file.content));
                all
            });
            for (own, other) in [(&mut inputs.vars, &all.vars), (&mut inputs.labels, &all.labels)] {
                own.named.extend(other.named.iter().cloned());
                own.all |= other.all;
            }
            inputs.is_personal |= all.is_personal;
            inputs.may_use_secrets |= all.may_use_secrets;
        }
        inputs
    }

    /// From the texts themselves, and so the same wherever they are stored.
    pub fn of_texts(body: &Node, template: &str) -> Self {
        let mut inputs = Self::default();
        inputs.scan_node(body);
        inputs.scan_template(template);
        inputs.is_personal |= inputs.imports;
        (inputs.vars.all, inputs.labels.all) =
            (inputs.vars.all || inputs.imports, inputs.labels.all || inputs.imports);
        inputs
    }

    fn scan_node(&mut self, node: &Node) {
        match &node.value {
            Value::String(text) => self.scan_template(text),
            Value::List(items) => items.iter().for_each(|item| self.scan_node(item)),
            Value::Table(table) => table.values().for_each(|item| self.scan_node(item)),
            _ => {}
        }
    }

    fn scan_file(&mut self, content: &Content) {
        match content.held() {
            Some(bytes) => text_of("", bytes).iter().for_each(|text| self.scan_template(text)),
            // Only a device has stored content, and it has no other device to share a result with.
            None => (self.is_personal, self.vars.all) = (true, true),
        }
    }

    fn scan_template(&mut self, text: &str) {
        if is_template(text) {
            self.scan(text);
            let tags = text.split("{%").skip(1).map(|tag| tag.trim_start_matches(['-', '+']).trim_start());
            self.imports |= tags.into_iter().any(|tag| IMPORTS.iter().any(|word| tag.starts_with(word)));
        }
    }

    fn scan(&mut self, text: &str) {
        let mentions = |name: &'static str| {
            let whole = text
                .match_indices(name)
                .filter(|(at, _)| !text[..*at].ends_with(|c: char| c.is_ascii_alphabetic()));
            whole
                .map(|(at, name)| &text[at + name.len()..])
                .filter(|rest| !rest.starts_with(|c: char| c.is_ascii_alphabetic()))
        };
        mentions("vars").for_each(|rest| self.vars.note(rest));
        mentions("labels").for_each(|rest| self.labels.note(rest));
        self.is_personal |= mentions("device").next().is_some();
        self.may_use_secrets |= mentions("secrets").next().is_some();
    }

    /// The vars that any of `all` may read, in lower case, since a spreadsheet's header may have changed case.
    pub fn of_vars<'a>(all: impl Iterator<Item = &'a Self>) -> Self {
        let mut vars = Keys::default();
        for inputs in all {
            vars.all |= inputs.vars.all;
            vars.named.extend(inputs.vars.named.iter().map(|name| name.to_ascii_lowercase()));
        }
        Self { vars, ..Self::default() }
    }

    /// For what [`Inputs::of_vars`] gives.
    pub fn may_read_var(&self, name: &str) -> bool {
        self.vars.has(&name.to_ascii_lowercase())
    }

    /// Equal for two devices only if the declaration gives them the same. `None` if that cannot be known.
    pub fn key(&self, vars: &Vars, labels: &Labels) -> Option<String> {
        if self.is_personal {
            return None;
        }
        if [&self.vars, &self.labels].iter().all(|keys| !keys.all && keys.named.is_empty()) {
            return Some(String::new());
        }
        let vars = match self.vars.all {
            true => vars.all(),
            false => self.vars.named.iter().filter_map(|name| Some((name, vars.get(name)?))).collect(),
        };
        let labels = labels.iter().filter(|(name, _)| self.labels.has(name));
        let key = serde_json::to_string(&(vars, labels.collect::<Vec<_>>()));
        // JSON has that one word for every infinite number.
        key.ok().filter(|key| !key.contains("null"))
    }
}
