//! The data that a change costs each device and the fleet, as far as the repo tells.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use trimtab_fleet::{
    Desired, Tree,
    data::Need,
    resource::{Resource, ResourceId},
    spec::{Kind, Spec, artifact::Artifacts, package::Package},
    text::{counted, size},
};

const NAMES_SHOWN: usize = 5;
const LINES_SHOWN: usize = 10;
/// The text says nothing about a commit that is smaller than this, and brings no download.
const NOTABLE_BYTES: u64 = 100_000;

/// What one device downloads. Its architecture is unknown, so each file is the largest of its kind.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cost {
    bytes: u64,
    bytes_without_patches: u64,
    /// The resources that download something of unknown size.
    unknown: BTreeSet<String>,
    /// It is more than the device's whole budget for a month.
    over_budget: bool,
    waits_if_metered: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Costs {
    /// Each with its devices, the highest first.
    downloads: Vec<(Cost, Vec<String>)>,
    /// Of the files that are new or have changed.
    commit_bytes: u64,
    /// How many devices pull the commit.
    pullers: usize,
}

impl Cost {
    /// `None` if it downloads nothing.
    pub fn of(before: Option<&Desired>, after: &Desired) -> Option<Self> {
        if before.is_some_and(|before| before.digest == after.digest) {
            return None;
        }
        let bytes = new_files(before, after);
        let (mut cost, mut needs) =
            (Self { bytes, bytes_without_patches: bytes, ..Self::default() }, Vec::new());
        let downloads = |resource: &&Resource| {
            [Kind::App, Kind::Os, Kind::Container, Kind::Compose, Kind::Package, Kind::Upgrade]
                .contains(&resource.id.kind())
        };
        let olds = before.iter().flat_map(|before| &before.resources).filter(downloads);
        let olds: BTreeMap<_, _> = olds.map(|old| (&old.id, old)).collect();
        for new in after.resources.iter().filter(downloads) {
            let (old, id) = (olds.get(&new.id), new.id.to_string());
            let is_large = match (old.map(|old| &old.spec), &new.spec) {
                _ if old.is_some_and(|old| old.digest == new.digest) => continue,
                (old, new) if let Some(artifacts) = new.artifacts() => {
                    let is_built = matches!(new, Spec::App(app) if app.build.is_some());
                    cost.unknown.extend(is_built.then(|| format!("the build of {id}")));
                    needs.extend(cost.add(id, old.and_then(Spec::artifacts), artifacts));
                    continue;
                }
                (Some(Spec::Container(old)), Spec::Container(new))
                    if old.definition.image == new.definition.image =>
                {
                    continue;
                }
                (_, Spec::Package(Package::Absent)) => continue,
                (_, spec) => !matches!(spec, Spec::Package(_)),
            };
            needs.push(Need::Unknown { is_large });
            cost.unknown.insert(id);
        }
        if let Some(update) = &after.settings.update {
            let old = before.and_then(|before| before.settings.update.as_ref());
            needs.extend(cost.add("the agent".into(), old.map(|old| &old.artifacts), &update.artifacts));
        }
        let budget = &after.settings.data;
        cost.over_budget = budget.per_month.is_some_and(|month| cost.bytes > month.0);
        cost.waits_if_metered = needs.into_iter().any(|need| budget.when_metered(need).is_some());
        (cost != Self::default()).then_some(cost)
    }

    fn add(&mut self, name: String, old: Option<&Artifacts>, new: &Artifacts) -> Option<Need> {
        let (mut most, mut whole) = (0, 0);
        for (arch, new) in new.by_arch() {
            let old = old.and_then(|old| old.for_arch(arch).ok());
            match &new.download {
                _ if old.is_some_and(|old| old.sha256 == new.sha256) => {}
                Some(download) => {
                    let bases =
                        old.map(|old| [old.sha256, old.unpacked().map_or(old.sha256, |own| own.sha256)]);
                    let patches = download
                        .patches
                        .iter()
                        .filter(|patch| bases.is_some_and(|bases| bases.contains(&patch.from)));
                    most = patches.map(|patch| patch.size).fold(download.size, u64::min).max(most);
                    whole = download.size.max(whole);
                }
                None => drop(self.unknown.insert(name.clone())),
            }
        }
        self.bytes = self.bytes.saturating_add(most);
        self.bytes_without_patches = self.bytes_without_patches.saturating_add(whole);
        (most > 0).then_some(Need::File { size: most, missing: most, is_fallback: false })
    }
}

/// Each file that comes from the repo, by its resource and its path inside that.
fn files(desired: &Desired) -> impl Iterator<Item = ((&ResourceId, &str), u64)> {
    desired.resources.iter().flat_map(|Resource { id, spec, .. }| {
        let (own, of_app) = match spec {
            Spec::File(file) => (Some(("", &file.content)), None),
            Spec::App(app) => {
                (None, Some(app.files.iter().map(|(path, (content, _))| (path.as_str(), content))))
            }
            _ => (None, None),
        };
        own.into_iter()
            .chain(of_app.into_iter().flatten())
            .map(move |(path, content)| ((id, path), content.size()))
    })
}

/// The size of the files that a device has not had before, as when it gets another role. Zero unless that is notable.
fn new_files(before: Option<&Desired>, after: &Desired) -> u64 {
    let notable = |bytes: u64| Some(bytes).filter(|bytes| *bytes >= NOTABLE_BYTES);
    let gained = notable(files(after).map(|(_, size)| size).sum()).and_then(|_| {
        let olds: BTreeSet<_> = before.into_iter().flat_map(files).map(|(name, _)| name).collect();
        notable(files(after).filter(|(name, _)| !olds.contains(name)).map(|(_, size)| size).sum())
    });
    gained.unwrap_or(0)
}

fn amount(bytes: u64, without_patches: u64) -> String {
    match bytes == without_patches {
        true => size(bytes),
        false => format!("{} ({} without patches)", size(bytes), size(without_patches)),
    }
}

fn some<'a>(names: impl ExactSizeIterator<Item = &'a String>) -> String {
    let more = if names.len() > NAMES_SHOWN { ", …" } else { "" };
    // These go into comments on pull requests, so text from the repo stands inside code that it cannot end.
    let shown: Vec<_> = names.take(NAMES_SHOWN).map(|name| format!("`{}`", name.replace('`', "'"))).collect();
    shown.join(", ") + more
}

impl Costs {
    pub fn new(
        downloads: BTreeMap<Cost, Vec<String>>,
        before: Option<&Tree>,
        after: &Tree,
        pullers: usize,
    ) -> Self {
        let changed = after.iter().filter(|(path, new)| {
            before.and_then(|before| before.get(path)).is_none_or(|old| old.bytes() != new.bytes())
        });
        let commit_bytes = changed.map(|(_, file)| file.content.size()).sum();
        Self { downloads: downloads.into_iter().rev().collect(), commit_bytes, pullers }
    }

    fn total(&self, bytes: fn(&Cost) -> u64) -> u64 {
        let each =
            self.downloads.iter().map(|(cost, devices)| bytes(cost).saturating_mul(devices.len() as u64));
        each.fold(0, u64::saturating_add)
    }

    pub fn sentences(&self) -> Vec<String> {
        let sentence = |(cost, devices): &(Cost, Vec<String>)| {
            let known = (cost.bytes > 0).then(|| amount(cost.bytes, cost.bytes_without_patches));
            let unknown = (!cost.unknown.is_empty())
                .then(|| format!("an unknown amount for {}", some(cost.unknown.iter())));
            let wait = match (cost.over_budget, cost.waits_if_metered) {
                (true, _) => " That is more than a month's data budget, so downloads will wait.",
                (false, true) => " On a metered link, a download will wait.",
                (false, false) => "",
            };
            let what = known.into_iter().chain(unknown).collect::<Vec<_>>().join(", and ");
            format!(
                "Downloads for {} ({}): {what}, each.{wait}",
                counted(devices.len(), "device"),
                some(devices.iter())
            )
        };
        let mut lines: Vec<_> = self.downloads.iter().take(LINES_SHOWN).map(sentence).collect();
        let rest: usize = self.downloads.iter().skip(LINES_SHOWN).map(|(_, devices)| devices.len()).sum();
        lines.extend(
            (rest > 0).then(|| format!("`--json` has the downloads of {}.", counted(rest, "more device"))),
        );
        if let bytes @ 1.. = self.total(|cost| cost.bytes) {
            let has_unknown = self.downloads.iter().any(|(cost, _)| !cost.unknown.is_empty());
            lines.push(format!(
                "Downloads for the fleet: {}{}. The plan cannot know what is left of a device's budget.",
                amount(bytes, self.total(|cost| cost.bytes_without_patches)),
                if has_unknown { ", and the unknown amounts" } else { "" }
            ));
        }
        if !lines.is_empty() || self.commit_bytes >= NOTABLE_BYTES {
            lines.push(format!(
                "The commit's changed files are up to {} for each device and {} for the fleet, before compression.",
                size(self.commit_bytes),
                size(self.commit_bytes.saturating_mul(self.pullers as u64))
            ));
        }
        lines
    }

    pub fn json(&self) -> Value {
        let entry = |(cost, devices): &(Cost, Vec<String>)| {
            let mut entry = json!(cost);
            entry["devices"] = json!(devices);
            entry
        };
        json!({
            "downloads": self.downloads.iter().map(entry).collect::<Vec<_>>(),
            "bytes": self.total(|cost| cost.bytes),
            "bytes_without_patches": self.total(|cost| cost.bytes_without_patches),
            "commit_bytes": self.commit_bytes,
        })
    }
}
