//! `[file."/PATH"]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::edit::{Edit, Part};
use super::{
    Argv, Kind, ResourceId, Spec,
    absent::{is_absent, presence},
    access::{Access, Mode},
    edit,
    effect::{Change, Effect},
    format::{Format, Input, Properties},
    graph::Graph,
    keys::{self, Syntax},
    merge::{Conflict, either},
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
    /// Where several roles edit it: their edits that are of another sort than `extent`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub more: Vec<Part>,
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

impl Extent {
    fn is_whole(&self) -> bool {
        *self == Self::Whole
    }
}

impl File {
    pub fn whole(content: Content, access: Access) -> Self {
        Self { content, access, extent: Extent::Whole, validate: None, more: Vec::new() }
    }

    /// None unless it is edited.
    pub fn parts(&self) -> Vec<Part> {
        let Extent::Edit(edit) = &self.extent else { return Vec::new() };
        [Part { edit: edit.clone(), content: self.content.clone() }]
            .into_iter()
            .chain(self.more.clone())
            .collect()
    }
}

/// A whole file as the member of another resource.
pub(super) fn generated(path: &str, text: String, mode: Option<u32>) -> Result<(ResourceId, Spec), String> {
    let access = Access { mode: mode.map(Mode), ..Access::default() };
    Ok((ResourceId::new(Kind::File, path)?, Spec::File(File::whole(text.into(), access))))
}

/// The same for a part of a file.
pub(super) fn edited(path: &str, edit: Edit, text: String) -> Result<(ResourceId, Spec), String> {
    let file = File { extent: Extent::Edit(edit), ..File::whole(text.into(), Access::default()) };
    Ok((ResourceId::new(Kind::File, path)?, Spec::File(file)))
}

/// The section that an edit of one leaves open, if the lines of the other may fall into it.
pub(crate) fn inherited_section(earlier: &Spec, later: &Spec) -> Option<String> {
    let (Spec::File(earlier), Spec::File(later)) = (earlier, later) else { return None };
    let later = later.parts().pop()?;
    earlier.parts().iter().find_map(|earlier| edit::inherited_section(earlier, &later))
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum EditWord {
    Block,
    Line,
    Words,
    Ini,
    Env,
    Json,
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
            (Some(EditWord::Ini), None, None) => Extent::Edit(Edit::Keys(Syntax::Ini)),
            (Some(EditWord::Env), None, None) => Extent::Edit(Edit::Keys(Syntax::Env)),
            (Some(EditWord::Json), None, None) => Extent::Edit(Edit::Keys(Syntax::Json)),
            (_, Some(_), None) | (None | Some(EditWord::Block), Some(_), _) => {
                return refuse("replaces", "needs edit = \"line\" or \"words\": add that, or remove it");
            }
            (.., Some(_)) => return refuse("comment", "needs edit = \"block\": add that, or remove it"),
        };
        let content: Content = match (content, source, template) {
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
        if let Extent::Edit(Edit::Keys(syntax)) = extent {
            scope.note_novelty("an edit by key");
            let bytes = content.load().map_err(|error| body.at.problem(error.to_string()))?;
            if let Some(flaw) = keys::settings(&bytes, syntax).err().filter(|_| !scope.has_stand_ins()) {
                let key = ["source", "template"].into_iter().find(|key| body.get(key).is_some());
                return refuse(key.unwrap_or("content"), &flaw);
            }
        }
        Ok(Spec::File(File { content, access: input.keys()?, extent, validate, more: Vec::new() }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Access>(), of::<Keys>(), presence()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        path::canonical(name)
    }

    fn merged(&self, other: &Self) -> Result<Self, Conflict> {
        let (access, validate) =
            (self.access.merged(&other.access)?, either("validate", &self.validate, &other.validate)?);
        if (&self.content, &self.extent, &self.more) == (&other.content, &other.extent, &other.more) {
            return Ok(Self { access, validate, ..self.clone() });
        }
        if self.parts().is_empty() || other.parts().is_empty() {
            return Err("roles can share a file only if each has an `edit`".into());
        }
        let mut more = other.parts().into_iter().try_fold(self.parts(), edit::add)?;
        let Part { edit, content } = more.remove(0);
        Ok(Self { content, access, extent: Extent::Edit(edit), validate, more })
    }

    fn is_ordered_like(&self, other: &Self) -> bool {
        self.access == other.access
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        graph.prefer_after(index, providers::of_accounts(graph, &self.access));
    }

    fn attributes(&self) -> Value {
        let mut fields = serde_json::json!(self);
        (fields["content"], fields["more"]) = (Value::Null, Value::Null);
        for (index, Part { edit, content }) in self.more.iter().enumerate() {
            let text = String::from_utf8_lossy(content.bytes());
            fields[format!("part {}", index + 2)] = serde_json::json!({"edit": edit, "content": text});
        }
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
                (&old.content, &old.extent, &old.more) != (&self.content, &self.extent, &self.more)
                    || change.may_have_new_secret
            }
            _ => change.differs,
        })
    }
}
