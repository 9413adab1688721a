//! `[file."/PATH"]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Argv, Kind, Spec,
    absent::{is_absent, presence},
    access::Access,
    effect::{Change, Effect},
    format::{Format, Input, Properties},
    graph::Graph,
    providers,
};
use crate::{Problem, json_schema::of, path, tree::Content};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct File {
    pub content: Content,
    pub access: Access,
    #[serde(skip_serializing_if = "Extent::is_whole")]
    pub extent: Extent,
    /// Must accept the new content, in the file that `%s` names, before it is written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub validate: Option<Argv>,
}

/// How much of the file `content` decides.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Extent {
    Whole,
    /// Only what a missing file starts with.
    Initial,
    Edit(Edit),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Edit {
    /// Between two marker lines, which start with `comment`.
    Block { comment: String },
    /// Each line must be there. Others that start with one of `replaces` must not.
    Line { replaces: Vec<String> },
    /// The same for the words of a one-line file.
    Words { replaces: Vec<String> },
}

impl Edit {
    /// How the lines or words start that have to give way.
    pub fn replaces(&self) -> &[String] {
        match self {
            Self::Block { .. } => &[],
            Self::Line { replaces } | Self::Words { replaces } => replaces,
        }
    }
}

impl Extent {
    fn is_whole(&self) -> bool {
        *self == Self::Whole
    }
}

impl File {
    pub fn whole(content: Content, access: Access) -> Self {
        Self { content, access, extent: Extent::Whole, validate: None }
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum EditWord {
    Block,
    Line,
    Words,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    content: Option<String>,
    source: Option<String>,
    template: Option<String>,
    validate: Option<Argv>,
    #[serde(default)]
    initial: bool,
    edit: Option<EditWord>,
    replaces: Option<Vec<String>>,
    comment: Option<String>,
}

impl Format for File {
    const PROPERTIES: Properties = Properties {
        keys: &[
            "content", "source", "template", "mode", "owner", "group", "state", "validate", "initial",
            "edit", "replaces", "comment",
        ],
        may_hold_secret: |key| key == "content",
        ..Properties::PATH
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { body, scope, .. } = *input;
        if is_absent(body)? {
            return Ok(Spec::Absent);
        }
        let Keys { content, source, template, validate, initial, edit, replaces, comment } = input.keys()?;
        let refuse = |key: &str, message: &str| Err(body.place_of(key).problem(format!("{key} {message}")));
        if validate.as_ref().is_some_and(|argv| !argv.arguments.iter().any(|word| word.contains("%s"))) {
            return refuse(
                "validate",
                "would not see the new content: add \"%s\" where its file's name goes",
            );
        }
        if replaces.iter().flatten().any(|start| start.trim().is_empty()) {
            return refuse("replaces", "has an empty entry, which would match everything: remove it");
        }
        if comment.as_ref().is_some_and(|comment| comment.contains(char::is_control)) {
            return refuse("comment", "is more than a line's start: write it as in \"//\"");
        }
        let extent = match (edit, replaces, comment) {
            (Some(_), ..) if initial => {
                return refuse("initial", "cannot go with `edit`: remove one of the two");
            }
            (None, None, None) if initial => Extent::Initial,
            (None, None, None) => Extent::Whole,
            (Some(EditWord::Block), None, comment) => {
                Extent::Edit(Edit::Block { comment: comment.unwrap_or_else(|| "#".into()) })
            }
            (Some(EditWord::Line), replaces, None) => {
                Extent::Edit(Edit::Line { replaces: replaces.unwrap_or_default() })
            }
            (Some(EditWord::Words), replaces, None) => {
                Extent::Edit(Edit::Words { replaces: replaces.unwrap_or_default() })
            }
            (None | Some(EditWord::Block), Some(_), _) => {
                return refuse("replaces", "needs edit = \"line\" or \"words\": add that, or remove it");
            }
            (.., Some(_)) => return refuse("comment", "needs edit = \"block\": add that, or remove it"),
        };
        let content = match (content, source, template) {
            (Some(text), None, None) => text.into(),
            (None, Some(name), None) => scope.file(&name, body.place_of("source"))?.1.content.clone(),
            (None, None, Some(name)) => scope.template(&name, body.place_of("template"))?.into(),
            (None, None, None) => {
                return Err(body
                    .at
                    .problem("this file has no content: add `content`, `source` or `template`"));
            }
            _ => {
                return Err(body.at.problem(
                    "this file has its content twice: keep one of `content`, `source` and `template`",
                ));
            }
        };
        Ok(Spec::File(File { content, access: input.keys()?, extent, validate }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Access>(), of::<Keys>(), presence()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        path::canonical(name)
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        graph.prefer_after(index, providers::of_accounts(graph, &self.access));
    }

    fn attributes(&self) -> Value {
        let mut fields = serde_json::json!(self);
        fields["content"] = Value::Null;
        fields
    }

    fn content(&self) -> Option<&Content> {
        Some(&self.content)
    }

    /// A new mode or owner is nothing that a watcher needs to hear of.
    fn effect(&self, change: &Change) -> Effect {
        Effect::changed_if(match change.old {
            Some(Spec::File(_)) if self.extent == Extent::Initial => false,
            Some(Spec::File(old)) => {
                (&old.content, &old.extent) != (&self.content, &self.extent) || change.may_have_new_secret
            }
            _ => change.differs,
        })
    }
}
