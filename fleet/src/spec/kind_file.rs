//! `kinds/KIND/kind.toml`, which gives `[custom.KIND.NAME]` its meaning.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Argv, ResourceId, reference::SHARED_KEYS};
use crate::{
    Digest, Place, Problem, Problems, Tree,
    document::{self, Node, Value},
    duration::Span,
    text::{is_plain_name, suggestion},
    tree::{File, is_aside},
};

/// Keys that mean something else in a resource's table.
const RESERVED: [&str; 7] = ["restart_on", "reload_on", "run_on", "on", "heals", "holds", "remedies"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Programs {
    pub observe: Argv,
    pub apply: Argv,
    pub remove: Option<Argv>,
    pub timeout: Span,
    /// Stands for every file of the kind's folder.
    pub files: Digest,
}

/// The fleet's own kinds, by name.
#[derive(Clone, Debug, Default)]
pub(crate) struct Kinds(BTreeMap<String, Definition>);

#[derive(Clone, Debug)]
pub(crate) struct Definition {
    pub programs: Programs,
    params: BTreeMap<String, Param>,
    pub files: BTreeMap<String, File>,
}

#[derive(Clone, Debug)]
struct Param {
    shape: Shape,
    /// Without one, the parameter is required.
    default: Option<serde_json::Value>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Shape {
    String,
    Integer,
    Boolean,
    /// Of strings.
    List,
}

impl Shape {
    fn read(self, node: &Node, key: &str) -> Result<serde_json::Value, Problem> {
        Ok(match self {
            Self::String => json!(node.decode::<String>(key)?),
            Self::Integer => json!(node.decode::<i64>(key)?),
            Self::Boolean => json!(node.decode::<bool>(key)?),
            Self::List => json!(node.decode::<Vec<String>>(key)?),
        })
    }
}

impl Kinds {
    pub fn read(tree: &Tree, problems: &mut Problems) -> Self {
        let inside = tree.under("kinds").filter(|(path, ..)| !is_aside(path));
        let names: BTreeSet<_> = inside.filter_map(|(_, inside, _)| inside.split('/').next()).collect();
        let read = |name: &str| Some((name.into(), problems.keep(Definition::read(tree, name))?));
        Self(names.into_iter().filter_map(read).collect())
    }

    pub fn get(&self, name: &str, at: &Place) -> Result<&Definition, Problem> {
        self.0.get(name).ok_or_else(|| {
            let known: Vec<_> = self.0.keys().map(String::as_str).collect();
            let other =
                if known.is_empty() { String::new() } else { format!(", or {}", suggestion(name, &known)) };
            at.problem(format!("there is no kind `{name}`: add a valid kinds/{name}/kind.toml{other}"))
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    observe: Argv,
    apply: Argv,
    remove: Option<Argv>,
    timeout: Option<Span>,
}

impl Definition {
    fn read(tree: &Tree, name: &str) -> Result<Self, Problems> {
        let folder = format!("kinds/{name}");
        let path = format!("{folder}/kind.toml");
        if !is_plain_name(name) || name.contains('.') {
            return Err(Place::file(&folder)
                .problem("a kind is a folder, named with letters, digits, `-` and `_`: rename it")
                .into());
        }
        let missing = || Place::file(&path).problem("this file is missing: add it, or remove its folder");
        let mut document = document::parse_all(&path, tree.get(&path).ok_or_else(missing)?.bytes())?;
        let params = document.take_table("params")?;
        let params =
            params.table("params")?.iter().map(|(key, node)| Ok((key.clone(), Param::read(key, node)?)));
        let params = params.collect::<Result<_, Problem>>()?;
        let Keys { observe, apply, remove, timeout } = document.decode_rest("kind.toml", &["params"])?;

        let files: BTreeMap<String, _> =
            tree.under(&folder).map(|(_, name, file)| (name.into(), file.clone())).collect();
        for (key, argv) in [("observe", Some(&observe)), ("apply", Some(&apply)), ("remove", remove.as_ref())]
        {
            if let Some(own) = argv.and_then(|argv| argv.program.strip_prefix("./"))
                && !files.get(own).is_some_and(|file| file.executable)
            {
                let message = format!("{folder}/{own} is missing or not executable: add it, with `chmod +x`");
                return Err(document.place_of(key).problem(message).into());
            }
        }
        let listing: Vec<_> =
            files.iter().map(|(name, file)| (name, &file.content, file.executable)).collect();
        let timeout = timeout.unwrap_or(Span::seconds(60));
        let programs = Programs { observe, apply, remove, timeout, files: Digest::of_value(&listing) };
        Ok(Self { programs, params, files })
    }

    pub fn keys(&self) -> Vec<&str> {
        self.params.keys().map(String::as_str).collect()
    }

    /// The value of each parameter for one resource.
    pub fn values(
        &self,
        id: &ResourceId,
        body: &Node,
    ) -> Result<BTreeMap<String, serde_json::Value>, Problem> {
        let value = |(key, param): (&String, &Param)| {
            let value = match (body.get(key), &param.default) {
                (Some(node), _) => param.shape.read(node, key)?,
                (None, Some(default)) => default.clone(),
                (None, None) => {
                    return Err(body.at.problem(format!("{id} needs `{key}`: add a line `{key} = …`")));
                }
            };
            Ok((key.clone(), value))
        };
        self.params.iter().map(value).collect()
    }
}

impl Param {
    /// `name = "string"`, or `name = { type = "string", default = "…" }`.
    fn read(key: &str, node: &Node) -> Result<Self, Problem> {
        if SHARED_KEYS.contains(&key) || RESERVED.contains(&key) {
            return Err(node
                .at
                .problem(format!("`{key}` has a meaning of its own in a role: rename this parameter")));
        }
        if !matches!(node.value, Value::Table(_)) {
            return Ok(Self { shape: node.decode(key)?, default: None });
        }
        node.only_keys(&["type", "default"])?;
        let untyped = || node.at.problem(format!("{key} has no type: add type = \"string\", for example"));
        let shape: Shape = node.get("type").ok_or_else(untyped)?.decode("type")?;
        Ok(Self { shape, default: node.get("default").map(|node| shape.read(node, "default")).transpose()? })
    }
}
