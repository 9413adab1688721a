//! `devices/`: which devices exist, one to a TOML file or many to a CSV file.

pub mod reshard;
mod rows;
pub mod shard;
mod sheet;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_protocol::secrets::Recipient;

pub use self::sheet::with_cells;

use crate::{
    Place, Problem, Problems, Tree,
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

/// A file of the inventory.
enum Listing<'a> {
    /// With the id of its device.
    Toml(&'a str),
    Sheet,
}

impl<'a> Listing<'a> {
    fn of(path: &'a str) -> Result<Self, Problem> {
        let name = match shard::inside(path) {
            Some(inside) => inside.split_once('/').map_or(inside, |(_, name)| name),
            None => path.strip_prefix("devices/").unwrap_or(path),
        };
        match name.rsplit_once('.').filter(|_| !name.contains('/')) {
            Some((id, "toml")) => Ok(Self::Toml(id)),
            Some((_, ending)) if ending.eq_ignore_ascii_case("csv") => Ok(Self::Sheet),
            _ => Err(Place::file(path).problem(
                "this is not an inventory file: name it devices/ID.toml or devices/NAME.csv, or move it",
            )),
        }
    }
}

fn files(tree: &Tree) -> impl Iterator<Item = (&str, &File)> {
    tree.under("devices").filter(|(path, ..)| !is_aside(path)).map(|(path, _, file)| (path, file))
}

/// The TOML file of a device, whatever is in it.
pub(crate) fn own_file<'a>(tree: &'a Tree, id: &str) -> Option<&'a str> {
    files(tree)
        .map(|(path, _)| path)
        .find(|path| matches!(Listing::of(path), Ok(Listing::Toml(own)) if own == id))
}

fn read_toml(id: &str, path: &str, file: &File) -> Result<Device, Problems> {
    Device::new(id, document::parse_all(path, file.bytes())?, file.clone())
}

fn repeated(id: &str, here: &Place, there: &Place) -> Problem {
    let is_sharded = [here, there].iter().any(|at| shard::inside(&at.file).is_some());
    let or_shard = if is_sharded { ", or run `trimtab shard` if they are the same" } else { "" };
    here.problem(format!("device {id} is also at {there}: remove one of the two{or_shard}"))
}

/// One device, whatever is wrong with the others.
pub(crate) fn find(tree: &Tree, id: &str) -> Option<Arc<Device>> {
    read_all(tree, None, &mut Problems::default()).into_iter().find(|device| device.id == id)
}

/// By id. `earlier` is a valid tree with its devices, of which those are taken over whose files are the same.
pub(crate) fn read_all(
    tree: &Tree,
    earlier: Option<(&Tree, &[Arc<Device>])>,
    problems: &mut Problems,
) -> Vec<Arc<Device>> {
    let is_known =
        |(path, file): &(&str, &File)| earlier.is_some_and(|(tree, _)| tree.get(path) == Some(file));
    let (known, new): (Vec<_>, Vec<_>) = files(tree).partition(is_known);
    let known: HashSet<_> = known.into_iter().map(|(path, _)| path).collect();
    let kept = earlier.into_iter().flat_map(|(_, devices)| devices);
    let mut devices: Vec<_> = kept.filter(|device| known.contains(&*device.at.file)).cloned().collect();
    let mut labels = BTreeSet::<Arc<Labels>>::new();
    for (path, file) in new {
        let mut add = |device: Result<Device, Problems>| {
            let Some(mut device) = problems.keep(device) else { return };
            match labels.get(&device.labels) {
                Some(same) => device.labels = same.clone(),
                None => drop(labels.insert(device.labels.clone())),
            }
            devices.push(device.into());
        };
        match Listing::of(path) {
            Ok(Listing::Toml(id)) => add(read_toml(id, path, file)),
            Ok(Listing::Sheet) => sheet::read(path, file.bytes(), tree.device(), &mut add)
                .unwrap_or_else(|problem| add(Err(problem.into()))),
            Err(problem) => add(Err(problem.into())),
        }
    }
    let ranges = shard::Ranges::of(tree.under(shard::FOLDER).map(|(path, ..)| path));
    for device in &devices {
        if let Some(right) = ranges.correction(&device.id, &device.at.file) {
            problems.push(device.at.problem(format!(
                "device {} looks for its entry in {right}: move it there, or run `trimtab shard`",
                device.id
            )));
        }
    }
    devices.sort_by(|a, b| a.id.cmp(&b.id));
    devices.dedup_by(|later, first| {
        let is_repeated = later.id == first.id;
        if is_repeated {
            problems.push(repeated(&later.id, &later.at, &first.at));
        }
        is_repeated
    });
    devices
}
