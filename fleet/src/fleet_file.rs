//! `fleet.toml` as a whole.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Problem, Problems, Tree, document,
    settings::{FILE, FORMAT, Layer, bytes},
    wave::{self, Wave},
};

#[derive(Clone, Debug)]
pub(crate) struct FleetFile {
    pub name: String,
    pub layer: Layer,
    pub waves: Vec<Wave>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    name: String,
    #[serde(default, rename = "epoch")]
    _epoch: u64,
}

impl FleetFile {
    /// Fails if no other file can be judged: in a newer format, they would only add misleading problems.
    pub fn check_format(tree: &Tree) -> Result<(), Problem> {
        let Ok(document) = document::parse(FILE, bytes(tree)?) else { return Ok(()) };
        let format = document
            .get("format")
            .ok_or_else(|| document.at.problem("`format` is missing: add format = 1"))?;
        let number: u32 = format.decode("format")?;
        if number != FORMAT {
            let message = format!(
                "this build reads format {FORMAT}, not {number}: upgrade Trimtab, or write format = {FORMAT}"
            );
            return Err(format.at.problem(message));
        }
        Ok(())
    }

    pub fn read(tree: &Tree) -> Result<Self, Problems> {
        let mut document = document::parse_all(FILE, bytes(tree)?)?;
        let keys = document.check_keys(&["format", "name", "epoch", "vars", "agent", "wave"]);
        document.take("format");
        let tables = Problems::both(Layer::take_from(&mut document), wave::read_all(document.take("wave")));
        let ((), (layer, waves)) = Problems::both(keys, tables)?;
        let Keys { name, .. } = document.decode(FILE)?;
        Ok(Self { name, layer, waves })
    }
}
