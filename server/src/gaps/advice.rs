//! What the adviser has proposed, as any server reads it from the database.

use std::collections::BTreeMap;

use trimtab_protocol::api::{Advice, AdviserStatus};

use crate::{
    clock::now,
    store::{AdviserUsage, Result, Store},
};

#[derive(Clone)]
pub struct AdviserSettings {
    pub model: String,
    /// The least score to ask about.
    pub threshold: u32,
    /// The most requests in any 24 h.
    pub budget: u32,
}

/// Empty on a server without an adviser.
#[derive(Default)]
pub struct Advised {
    pub status: Option<AdviserStatus>,
    pub by_gap: BTreeMap<String, Advice>,
}

impl Advised {
    pub fn read(store: &Store, settings: Option<&AdviserSettings>) -> Result<Self> {
        let Some(AdviserSettings { model, threshold, budget }) = settings.cloned() else {
            return Ok(Self::default());
        };
        let (AdviserUsage { requests, problem }, rows) =
            store.read(|reader| Ok((reader.adviser_usage(now())?, reader.advice()?)))?;
        Ok(Self {
            status: Some(AdviserStatus { model, threshold, budget, requests: requests.len(), problem }),
            by_gap: rows.into_iter().map(|(gap, row)| (gap, row.advice)).collect(),
        })
    }
}
