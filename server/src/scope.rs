//! The part of the fleet that one person may see and touch.

use std::{collections::BTreeMap, fmt, sync::Arc};

use roaring::{MultiOps, RoaringBitmap};
use serde::{Deserialize, Serialize};
use trimtab_fleet::matching::{Labels, check_label_name};
use trimtab_protocol::text::clipped;

use crate::inventory::DeviceList;

const MOST_TERMS: usize = 32;
const LONGEST_VALUE: usize = 200;

/// Each label must have one of its values. The default is the whole fleet.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Scope(pub Arc<BTreeMap<String, Vec<String>>>);

impl Scope {
    /// Each term is `LABEL=VALUE`.
    pub fn parse(terms: &[impl AsRef<str>]) -> Result<Self, String> {
        if terms.len() > MOST_TERMS {
            return Err(format!(
                "a match has {MOST_TERMS} terms at most: give the devices a label in common"
            ));
        }
        let mut labels = BTreeMap::<_, Vec<_>>::new();
        for term in terms.iter().map(AsRef::as_ref) {
            let parts =
                term.split_once('=').map(|(label, value)| (label.trim().to_lowercase(), value.trim()));
            let (label, value) = parts
                .filter(|(_, value)| {
                    (1..=LONGEST_VALUE).contains(&value.len()) && !value.contains(char::is_control)
                })
                .ok_or_else(|| format!("`{}` is no match: write LABEL=VALUE", clipped(term, 80)))?;
            check_label_name(&label).map_err(|message| clipped(&message, 200))?;
            labels.entry(label).or_default().push(value.into());
        }
        Ok(Self(Arc::new(labels)))
    }

    pub fn is_whole_fleet(&self) -> bool {
        self.0.is_empty()
    }

    /// The positions of the devices that it covers. `None` for the whole fleet.
    pub fn members(&self, list: &DeviceList) -> Option<RoaringBitmap> {
        let having = |(label, values): (&String, &Vec<String>)| {
            values.iter().filter_map(|value| list.with_label(label, value)).union()
        };
        self.0.iter().map(having).reduce(|a, b| a & b)
    }

    pub fn covers(&self, labels: &Labels) -> bool {
        self.0.iter().all(|(label, values)| labels.get(label).is_some_and(|value| values.contains(value)))
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let terms: Vec<_> =
            self.0.iter().map(|(label, values)| format!("{label}={}", values.join(" or "))).collect();
        f.write_str(&terms.join(", "))
    }
}
