//! One copy of each list of versions. It is the largest part of most reports, and most devices have the same.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use crate::locks::lock;

pub type Versions = BTreeMap<String, String>;

/// With the number of lists at which those that no device has any longer are dropped.
static KNOWN: Mutex<(BTreeSet<Arc<Versions>>, usize)> = Mutex::new((BTreeSet::new(), 0));

pub fn shared(versions: Versions) -> Arc<Versions> {
    let (known, most) = &mut *lock(&KNOWN);
    if let Some(same) = known.get(&versions) {
        return same.clone();
    }
    if known.len() >= *most {
        known.retain(|list| Arc::strong_count(list) > 1);
        *most = known.len() + known.len() / 8 + 8;
    }
    let versions = Arc::new(versions);
    known.insert(versions.clone());
    versions
}
