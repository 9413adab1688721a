//! Jinja, set up to be strict, bounded and blind to anything outside a role's folders.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, OnceLock, PoisonError},
};

use minijinja::{
    AutoEscape, Environment, Error, ErrorKind, State, UndefinedBehavior, Value,
    syntax::SyntaxConfig,
    value::{Kwargs, Rest, ValueKind, ValueOrKwargs, from_args},
};

use super::{
    filters::{self, Arguments, Filter},
    header::{self, Whitespace},
    notes::with_notebook,
    rewrite, text,
};
use crate::{Digest, Place, Problem, Tree, document::text_of, limits, path, tree::Content};

/// How the name ends under which a string of a role is compiled.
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

/// The folder whose files every role may use. It is no role itself.
pub const SHARED: &str = "roles/_shared";

pub struct Templates {
    /// One for each way to treat white space, made when it is first needed.
    engines: [OnceLock<Environment<'static>>; 4],
    /// The fleet's own way.
    pub whitespace: Whitespace,
    tree: Arc<Tree>,
    /// Which files mention secrets, so that each is searched once.
    mentions: Mutex<BTreeMap<Digest, bool>>,
}

fn engine(tree: Arc<Tree>, Whitespace { trim_blocks, lstrip_blocks }: Whitespace) -> Environment<'static> {
    let mut jinja = Environment::new();
    jinja.set_undefined_behavior(UndefinedBehavior::Strict);
    jinja.set_debug(true);
    jinja.set_fuel(Some(limits::TEMPLATE_STEPS));
    jinja.set_recursion_limit(100);
    jinja.set_syntax(
        SyntaxConfig::builder()
            .keep_trailing_newline(true)
            .trim_blocks(trim_blocks)
            .lstrip_blocks(lstrip_blocks)
            .build()
            .expect("the delimiters are the default ones"),
    );
    jinja.set_auto_escape_callback(|_| AutoEscape::None);
    // It prints its whole context, secrets included.
    jinja.remove_global("debug");
    jinja.set_formatter(|out, state, value| match value.kind() {
        ValueKind::Seq | ValueKind::Map if holds_undefined(value) => {
            Err(undefined_inside("a list or table that is printed"))
        }
        ValueKind::Bool => Ok(out.write_str(&filters::printed(value))?),
        _ => minijinja::escape_formatter(out, state, value),
    });
    let plain = Arc::new(jinja.clone());
    for name in LAX_FILTERS {
        let plain = plain.clone();
        jinja.add_filter(name, move |arguments: Rest<ValueOrKwargs>| {
            plain.empty_state().apply_filter(name, &defined(name, arguments)?)
        });
    }
    for &(name, filter) in filters::FILTERS {
        jinja.add_filter(name, move |state: &State, arguments| call(state, name, filter, arguments));
    }
    for &(name, test) in filters::TESTS {
        jinja.add_test(name, move |state: &State, arguments| {
            call(state, name, test, arguments).map(|result| result.is_true())
        });
    }
    rewrite::add_filters(&mut jinja);
    jinja.set_unknown_method_callback(|state, value, method, arguments| {
        with_notebook(state, |notes| notes.note_novelty(&format!("the method `{method}`")));
        minijinja_contrib::pycompat::unknown_method_callback(state, value, method, arguments)
    });
    let files = tree.clone();
    jinja.set_path_join_callback(move |name, parent| {
        let role: Vec<_> = parent.split('/').take(2).collect();
        inside(&files, &role.join("/"), name).unwrap_or_default().into()
    });
    jinja.set_loader(move |name| {
        // A string of a role has its own text in its name, so that it is compiled once, as a file is.
        if let Some((source, _)) = name.split_once('\0').and_then(|(_, rest)| rest.rsplit_once('\0')) {
            return Ok(Some(rewrite::template(source)));
        }
        let text = tree.get(name).map(|file| source(name, &file.content)).transpose();
        let text = text.map_err(|problem| Error::new(ErrorKind::BadInclude, problem.to_string()))?;
        Ok(text.map(|text| rewrite::template(header::split(&text).1)))
    });
    jinja
}

fn defined(filter: &str, arguments: Rest<ValueOrKwargs>) -> Result<Vec<Value>, Error> {
    let arguments = arguments.into_values();
    match arguments.iter().any(holds_undefined) {
        true => Err(undefined_inside(&format!("what goes into the filter {filter}"))),
        false => Ok(arguments),
    }
}

fn call(state: &State, name: &str, filter: Filter, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    with_notebook(state, |notes| notes.note_novelty(&format!("`{name}` in a template")));
    let arguments = defined(name, arguments)?;
    let (values, named): (&[Value], Kwargs) = from_args(&arguments)?;
    let result = filter(&Arguments { values, named: &named })?;
    named.assert_all_used().map(|()| result)
}

impl Templates {
    pub fn new(tree: Arc<Tree>, trim_blocks: bool) -> Self {
        let whitespace = Whitespace { trim_blocks, lstrip_blocks: false };
        Self { engines: Default::default(), whitespace, tree, mentions: Mutex::default() }
    }

    fn engine(&self, whitespace: Whitespace) -> &Environment<'static> {
        let index = usize::from(whitespace.trim_blocks) + 2 * usize::from(whitespace.lstrip_blocks);
        self.engines[index].get_or_init(|| engine(self.tree.clone(), whitespace))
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

    pub fn file(&self, path: &str, whitespace: Whitespace, context: Value) -> Result<String, Error> {
        bounded(&self.engine(whitespace).get_template(path)?, context)
    }

    pub fn inline(&self, role: &str, source: &str, context: Value) -> Result<String, Error> {
        self.file(&format!("{role}/\0{source}\0{INLINE}"), self.whitespace, context)
    }

    pub fn evaluate(&self, expression: &str, is_condition: bool, context: Value) -> Result<Value, Error> {
        self.engine(self.whitespace)
            .compile_expression_owned(rewrite::expression(expression, is_condition))?
            .eval(context)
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

/// The repo path of `name`, if that lies in one of the role's [`folders`].
pub fn inside(tree: &Tree, role: &str, name: &str) -> Option<String> {
    let is_reached = |found: &String| folders(tree, role).any(|folder| path::is_below(found, folder));
    path::follow(role, name)
        .filter(|found| !name.starts_with('/') && !name.contains('\0') && is_reached(found))
}

/// The role's own folder and the shared one, unless a role has that name.
pub fn folders<'a>(tree: &Tree, role: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let is_shared = role != SHARED && tree.get(&format!("{SHARED}/{INLINE}")).is_none();
    [role].into_iter().chain(is_shared.then_some(SHARED))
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
