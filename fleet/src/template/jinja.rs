//! Jinja, set up to be strict, bounded and blind to anything outside a role's folder.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, PoisonError},
};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, Value,
    syntax::SyntaxConfig,
    value::{Rest, ValueKind, ValueOrKwargs},
};

use super::text;
use crate::{Digest, Place, Problem, Tree, document::text_of, limits, path, tree::Content};

/// The name under which a string of a TOML file is compiled: this, inside the role's folder.
pub const INLINE: &str = "role.toml";

pub const UNDEFINED_INSIDE: &str = "something is undefined in";

/// Even in strict mode, these take an undefined value for nothing, or pass it on inside a list.
const LAX_FILTERS: [&str; 15] = [
    "tojson",
    "indent",
    "urlencode",
    "escape",
    "e",
    "safe",
    "pprint",
    "join",
    "string",
    "format",
    "sum",
    "min",
    "max",
    "sort",
    "unique",
];

pub struct Templates {
    jinja: Environment<'static>,
    tree: Arc<Tree>,
    /// Which files mention secrets, so that each is searched once.
    mentions: Mutex<BTreeMap<Digest, bool>>,
}

impl Templates {
    pub fn new(tree: Arc<Tree>) -> Self {
        let mut jinja = Environment::new();
        jinja.set_undefined_behavior(UndefinedBehavior::Strict);
        jinja.set_debug(true);
        jinja.set_fuel(Some(limits::TEMPLATE_STEPS));
        jinja.set_recursion_limit(100);
        jinja.set_syntax(
            SyntaxConfig::builder()
                .keep_trailing_newline(true)
                .build()
                .expect("the delimiters are the default ones"),
        );
        jinja.set_auto_escape_callback(|_| AutoEscape::None);
        // It prints its whole context, secrets included.
        jinja.remove_global("debug");
        // Jinja writes `True`, which next to no configuration file accepts.
        jinja.set_formatter(|out, state, value| match value.kind() {
            ValueKind::Seq | ValueKind::Map if holds_undefined(value) => {
                Err(undefined_inside("a list or table that is printed"))
            }
            ValueKind::Bool => Ok(out.write_str(if value.is_true() { "true" } else { "false" })?),
            _ => minijinja::escape_formatter(out, state, value),
        });
        let plain = Arc::new(jinja.clone());
        for name in LAX_FILTERS {
            let plain = plain.clone();
            jinja.add_filter(name, move |arguments: Rest<ValueOrKwargs>| {
                let arguments = arguments.into_values();
                if arguments.iter().any(holds_undefined) {
                    return Err(undefined_inside(&format!("what goes into the filter {name}")));
                }
                plain.empty_state().apply_filter(name, &arguments)
            });
        }
        jinja.set_path_join_callback(|name, parent| {
            let role: Vec<_> = parent.split('/').take(2).collect();
            inside(&role.join("/"), name).unwrap_or_default().into()
        });
        let files = tree.clone();
        jinja.set_loader(move |name| {
            let text = files.get(name).map(|file| source(name, &file.content)).transpose();
            text.map_err(|problem| Error::new(ErrorKind::BadInclude, problem.to_string()))
        });
        Self { jinja, tree, mentions: Mutex::default() }
    }

    pub fn mentions_secrets(&self, content: &Content) -> io::Result<bool> {
        let mut known = self.mentions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(mentions) = known.get(&content.digest()) {
            return Ok(*mentions);
        }
        Ok(*known.entry(content.digest()).or_insert(text::contains(content, "secrets")?))
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn file(&self, path: &str, context: Value) -> Result<String, Error> {
        bounded(&self.jinja.get_template(path)?, context)
    }

    pub fn inline(&self, role: &str, source: &str, context: Value) -> Result<String, Error> {
        bounded(&self.jinja.template_from_named_str(&format!("{role}/{INLINE}"), source)?, context)
    }

    pub fn evaluate(&self, expression: &str, context: Value) -> Result<Value, Error> {
        self.jinja.compile_expression_owned(expression.to_owned())?.eval(context)
    }
}

/// The text of the template at `path`.
pub fn source(path: &str, content: &Content) -> Result<String, Problem> {
    let bytes = content.load().map_err(|error| Place::file(path).problem(error.to_string()))?;
    text_of(path, &bytes).map(String::from)
}

pub fn holds_undefined(value: &Value) -> bool {
    let finite = matches!(value.kind(), ValueKind::Seq | ValueKind::Map);
    let mut inside =
        value.as_object().filter(|_| finite).and_then(|object| object.try_iter_pairs()).into_iter().flatten();
    value.is_undefined() || inside.any(|(_, item)| holds_undefined(&item))
}

/// The detail is a whole message, since the name that was undefined is no longer known.
fn undefined_inside(what: &str) -> Error {
    Error::new(
        ErrorKind::UndefinedError,
        format!("{UNDEFINED_INSIDE} {what}: check the names on this line, or add `| default(…)`"),
    )
}

/// The repo path of `name`, if that lies in the role's folder.
pub fn inside(role: &str, name: &str) -> Option<String> {
    path::follow(role, name).filter(|found| !name.starts_with('/') && path::is_below(found, role))
}

fn bounded(template: &minijinja::Template, context: Value) -> Result<String, Error> {
    struct Output(Vec<u8>);

    impl io::Write for Output {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            if self.0.len() + bytes.len() > limits::TEMPLATE_BYTES {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            self.0.write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    let mut output = Output(Vec::new());
    template.render_captured_to(context, &mut output)?;
    Ok(String::from_utf8_lossy(&output.0).into_owned())
}
