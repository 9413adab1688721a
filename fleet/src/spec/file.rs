//! `[file."/PATH"]`

use serde::{Deserialize, Serialize};

use super::{Kind, Spec, access::Access, is_absent, keys};
use crate::{Problem, document::Node, render::Scope, tree::Content};

pub(super) const KEYS: &[&str] = &["content", "source", "template", "mode", "owner", "group", "state"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct File {
    pub content: Content,
    pub access: Access,
}

#[derive(Deserialize)]
struct Keys {
    content: Option<String>,
    source: Option<String>,
    template: Option<String>,
}

pub(super) fn read(body: &Node, scope: &Scope) -> Result<Spec, Problem> {
    if is_absent(body)? {
        return Ok(Spec::Absent);
    }
    let Keys { content, source, template } = keys(Kind::File, body)?;
    let content = match (content, source, template) {
        (Some(text), None, None) => text.into(),
        (None, Some(name), None) => scope.file(&name, body.place_of("source"))?.1.content.clone(),
        (None, None, Some(name)) => scope.template(&name, body.place_of("template"))?.into(),
        (None, None, None) => {
            return Err(body.at.problem("this file has no content: add `content`, `source` or `template`"));
        }
        _ => {
            return Err(body
                .at
                .problem("this file has its content twice: keep one of `content`, `source` and `template`"));
        }
    };
    Ok(Spec::File(File { content, access: keys(Kind::File, body)? }))
}
