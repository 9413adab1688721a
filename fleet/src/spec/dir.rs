//! `[dir."/PATH"]`

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{
    Kind, ResourceId, Spec,
    absent::{is_absent, presence},
    access::{Access, Mode},
    effect::{Change, Effect},
    file::File,
    format::{Format, Input, Members, Properties},
    graph::Graph,
    merge::Conflict,
    providers,
};
use crate::{
    Problem,
    json_schema::{of, whole},
    path, tree,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Dir {
    pub access: Access,
    /// The files of `source`, by relative path. Rendering turns each into a resource of its own.
    #[serde(skip)]
    pub(crate) source: BTreeMap<String, tree::File>,
}

impl Format for Dir {
    const PROPERTIES: Properties =
        Properties { keys: &["source", "mode", "owner", "group", "state"], ..Properties::PATH };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { body, scope, .. } = *input;
        if is_absent(body)? {
            return Ok(Spec::Absent);
        }
        let source = match body.get("source") {
            Some(node) => scope.folder(&node.decode::<String>("source")?, &node.at)?,
            None => BTreeMap::new(),
        };
        Ok(Spec::Dir(Dir { access: input.keys()?, source }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Access>(), serde_json::json!({"source": whole::<String>()}), presence()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        path::canonical(name)
    }

    /// The files and folders of `source`. They get the directory's owner and group.
    fn take_members(&mut self, id: &ResourceId) -> Result<Members, String> {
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

    fn merged(&self, other: &Self) -> Result<Self, Conflict> {
        Ok(Self { access: self.access.merged(&other.access)?, source: BTreeMap::new() })
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        graph.prefer_after(index, providers::of_accounts(graph, &self.access));
    }

    /// A new mode or owner is nothing that a watcher needs to hear of.
    fn effect(&self, change: &Change) -> Effect {
        Effect::changed_if(change.differs && !matches!(change.old, Some(Spec::Dir(_))))
    }
}
