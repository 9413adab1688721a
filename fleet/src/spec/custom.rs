//! `[custom.KIND.NAME]`

use std::collections::BTreeMap;

use serde::Serialize;

pub use super::kind_file::Programs;
use super::{
    Kind, ResourceId, Spec,
    format::{Format, Input, Properties},
    reference::SHARED_KEYS,
};
use crate::{
    Problem,
    text::{PLAIN_NAME, is_plain_name},
    tree::File,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Custom {
    pub params: BTreeMap<String, serde_json::Value>,
    pub programs: Programs,
    /// The kind's folder, by relative path.
    #[serde(skip)]
    pub files: BTreeMap<String, File>,
}

/// Its keys are the parameters of its kind.toml, so none is known here.
impl Format for Custom {
    const PROPERTIES: Properties =
        Properties { may_hold_secret: |key| !SHARED_KEYS.contains(&key), ..Properties::PLAIN };

    fn read(&Input { id, body, kinds, .. }: &Input) -> Result<Spec, Problem> {
        let definition = kinds.get(parts(id).0, &body.at)?;
        let (programs, files) = (definition.programs.clone(), definition.files.clone());
        Ok(Spec::Custom(Self { params: definition.values(id, body)?, programs, files }))
    }

    fn schema() -> Vec<serde_json::Value> {
        Vec::new()
    }

    /// `KIND.NAME`
    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        if name.split_once('.').is_some_and(|(kind, name)| is_plain_name(kind) && is_plain_name(name)) {
            return Ok(name.into());
        }
        Err(format!("`{name}` is not KIND.NAME: for each, {PLAIN_NAME}"))
    }
}

/// Where the kind of `KIND.NAME` is defined.
pub(crate) fn folder(name: &str) -> String {
    format!("kinds/{}", name.split('.').next().unwrap_or(name))
}

/// The kind and the name of a custom resource.
pub fn parts(id: &ResourceId) -> (&str, &str) {
    id.name().split_once('.').unwrap_or_default()
}
