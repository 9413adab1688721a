//! `devices/`: which devices exist, one to a TOML file or many to a CSV file.

mod sheet;

use std::{
    collections::{BTreeMap, BTreeSet, btree_map::Entry},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_protocol::secrets::Recipient;

pub use self::sheet::with_cells;

use crate::{
    Place, Problems, Tree,
    document::{self, Node},
    matching::{Labels, check_label_name},
    report::DeviceKey,
    settings::Layer,
    text::{PLAIN_NAME, is_plain_name},
    tree::{File, is_aside},
};

/// A commit's hash, or its first characters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Pin(String);

impl Pin {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn names(&self, commit: &str) -> bool {
        commit.starts_with(&self.0)
    }
}

impl TryFrom<String> for Pin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let hash = text.trim().to_ascii_lowercase();
        if (7..=40).contains(&hash.len()) && hash.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self(hash));
        }
        Err("is not a commit's hash: write its first 7 to 40 characters, and not a branch or a tag")
    }
}

#[derive(Clone, Debug)]
pub struct Device {
    pub id: String,
    pub at: Place,
    /// Shared by all devices that have the same.
    pub labels: Arc<Labels>,
    /// Signs its reports.
    pub key: Option<DeviceKey>,
    /// Receives secrets.
    pub recipient: Option<Recipient>,
    pub retired: bool,
    pub pin: Option<Pin>,
    pub(crate) layer: Layer,
    /// Its file, cut down to this device alone.
    pub(crate) excerpt: File,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Keys {
    #[serde(default)]
    labels: Labels,
    key: Option<DeviceKey>,
    recipient: Option<Recipient>,
    #[serde(default)]
    retired: bool,
    pin: Option<Pin>,
}

impl Device {
    fn new(id: &str, mut document: Node, excerpt: File) -> Result<Self, Problems> {
        if !is_plain_name(id) {
            return Err(document.at.problem(format!("`{id}` cannot be a device id: {PLAIN_NAME}")).into());
        }
        let keys = document.check_keys(&["labels", "key", "recipient", "retired", "pin", "vars", "agent"]);
        let ((), layer) = Problems::both(keys, Layer::take_from(&mut document))?;
        let Keys { labels, key, recipient, retired, pin } = document.decode_rest(id, &["vars", "agent"])?;
        for name in labels.keys() {
            check_label_name(name).map_err(|message| document.place_of("labels").problem(message))?;
        }
        // A pin would keep it from the commit that retires it.
        let pin = pin.filter(|_| !retired);
        Ok(Self {
            id: id.into(),
            at: document.at,
            labels: labels.into(),
            key,
            recipient,
            retired,
            pin,
            layer,
            excerpt,
        })
    }
}

pub(crate) fn read_all(tree: &Tree, problems: &mut Problems) -> BTreeMap<String, Device> {
    let (mut devices, mut labels) = (BTreeMap::<String, Device>::new(), BTreeSet::<Arc<Labels>>::new());
    for (path, name, file) in tree.under("devices").filter(|(path, ..)| !is_aside(path)) {
        let mut add = |device: Result<Device, Problems>| {
            let Some(mut device) = problems.keep(device) else { return };
            match labels.get(&device.labels) {
                Some(same) => device.labels = same.clone(),
                None => drop(labels.insert(device.labels.clone())),
            }
            match devices.entry(device.id.clone()) {
                Entry::Vacant(slot) => drop(slot.insert(device)),
                Entry::Occupied(first) => {
                    let (id, there) = (&device.id, &first.get().at);
                    problems.push(
                        device.at.problem(format!("device {id} is also at {there}: remove one of the two")),
                    );
                }
            }
        };
        match name.rsplit_once('.').filter(|_| !name.contains('/')) {
            Some((id, "toml")) => {
                add(document::parse_all(path, file.bytes())
                    .and_then(|node| Device::new(id, node, file.clone())))
            }
            Some((_, ending)) if ending.eq_ignore_ascii_case("csv") => {
                sheet::read(path, file.bytes(), &mut add).unwrap_or_else(|problem| add(Err(problem.into())))
            }
            _ => add(Err(Place::file(path)
                .problem(
                    "this is not an inventory file: name it devices/ID.toml or devices/NAME.csv, or move it",
                )
                .into())),
        }
    }
    devices
}
