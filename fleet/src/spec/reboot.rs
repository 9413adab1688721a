//! `[reboot.NAME]`, which says nothing but what it follows.

use serde::Serialize;
use serde_json::Value;

use super::{
    Spec,
    effect::{Change, Effect},
    format::{Format, Input, Properties},
    graph::Graph,
};
use crate::Problem;

#[derive(Serialize)]
pub(super) struct Reboot;

impl Format for Reboot {
    const PROPERTIES: Properties =
        Properties { keys: &["on"], can_mend: true, can_be_watched: false, ..Properties::PLAIN };

    fn read(_: &Input) -> Result<Spec, Problem> {
        Ok(Spec::Reboot)
    }

    fn schema() -> Vec<Value> {
        Vec::new()
    }

    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        graph.check_is_called_on(index, "`on`")
    }

    fn is_pruned(&self) -> bool {
        false
    }

    fn effect(&self, change: &Change) -> Effect {
        change.refresh.map_or(Effect::Nothing, |_| Effect::Reboot)
    }
}
