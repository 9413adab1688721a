//! `[dir."/PATH"]`

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    Kind, Spec,
    access::{Access, Mode},
    file::File,
    is_absent, keys, path,
};
use crate::{Problem, document::Node, render::Scope, resource::ResourceId, tree};

pub(super) const KEYS: &[&str] = &["source", "mode", "owner", "group", "state"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Dir {
    pub access: Access,
    /// The files of `source`, by relative path. Rendering turns each into a resource of its own.
    #[serde(skip)]
    pub(crate) source: BTreeMap<String, tree::File>,
}

pub(super) fn read(body: &Node, scope: &Scope) -> Result<Spec, Problem> {
    if is_absent(body)? {
        return Ok(Spec::Absent);
    }
    let source = match body.get("source") {
        Some(node) => scope.folder(&node.decode::<String>("source")?, &node.at)?,
        None => BTreeMap::new(),
    };
    Ok(Spec::Dir(Dir { access: keys(Kind::Dir, body)?, source }))
}

impl Dir {
    /// Takes out the resources that `source` stands for. They get the directory's owner and group.
    pub(crate) fn take_members(&mut self, id: &ResourceId) -> Result<BTreeMap<ResourceId, Spec>, String> {
        let access = |mode| Access { mode: Some(Mode(mode)), ..self.access.clone() };
        let mut members = BTreeMap::new();
        for (relative, file) in std::mem::take(&mut self.source) {
            let member = ResourceId::new(Kind::File, &format!("{}/{relative}", id.name()))?;
            for folder in path::ancestors(member.name()).take_while(|folder| *folder != id.name()) {
                let dir = Self { access: access(0o755), source: BTreeMap::new() };
                members.insert(ResourceId::new(Kind::Dir, folder)?, Spec::Dir(dir));
            }
            let access = access(if file.executable { 0o755 } else { 0o644 });
            members.insert(member, Spec::File(File::whole(file.content, access)));
        }
        Ok(members)
    }
}
