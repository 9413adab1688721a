//! `fleet.toml` as a whole.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Place, Problem, Problems, Tree, document,
    settings::{FILE, FORMAT, Layer, bytes},
    wave::{self, Wave},
};

#[derive(Clone, Debug)]
pub(crate) struct FleetFile {
    pub name: String,
    /// Where it is set, and its value.
    pub trim_blocks: Option<(Place, bool)>,
    pub layer: Layer,
    pub waves: Vec<Wave>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    name: String,
    #[serde(default, rename = "epoch")]
    _epoch: u64,
    trim_blocks: Option<bool>,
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
        let keys = document.check_keys(&["format", "name", "epoch", "trim_blocks", "vars", "agent", "wave"]);
        document.take("format");
        let tables = Problems::both(Layer::take_from(&mut document), wave::read_all(document.take("wave")));
        let ((), (layer, waves)) = Problems::both(keys, tables)?;
        let Keys { name, trim_blocks, .. } = document.decode(FILE)?;
        let trim_blocks = trim_blocks.map(|flag| (document.place_of("trim_blocks").clone(), flag));
        Ok(Self { name, trim_blocks, layer, waves })
    }
}
