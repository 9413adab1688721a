//! Units that a generator, such as Quadlet, makes from other files.

use std::path::Path;

use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::service::{is_generator_input, unit_name},
};

use crate::{
    engine::{Blocker, Pass, Readiness},
    host::list,
    resource::path::PathRecord,
};

pub const FOLDERS: [&str; 3] =
    ["/run/systemd/generator", "/run/systemd/generator.early", "/run/systemd/generator.late"];

/// Only its generator knows which of these a unit comes from.
fn inputs<'p>(pass: &'p Pass) -> impl Iterator<Item = &'p Resource> {
    pass.desired.resources.iter().filter(|resource| resource.id.path().is_some_and(is_generator_input))
}

/// An input that is yet to be written, and may bring the missing unit `id`.
pub fn awaited_input(pass: &Pass, id: &ResourceId) -> Option<Blocker> {
    inputs(pass).filter(|input| !input.needs.contains(id)).find_map(|input| {
        let is_written = || {
            let mut records = pass.records.all::<PathRecord>();
            records.any(|(_, record)| record.resource == input.id && record.spec == Some(input.digest))
        };
        let readiness = match pass.readiness(&input.id) {
            _ if pass.forecast.unapplied.contains(&input.id) => Readiness::Underway,
            Some(readiness) => readiness,
            None if is_written() => Readiness::Ready,
            None => pass.last_readiness(&input.id).unwrap_or(Readiness::Ready).max(Readiness::Underway),
        };
        (readiness != Readiness::Ready).then(|| Blocker { id: input.id.clone(), readiness })
    })
}

/// The file that the unit file at `path` was generated from, or else that file itself.
pub fn source(pass: &Pass, path: String) -> String {
    let is_generated = FOLDERS.iter().any(|folder| path.starts_with(folder));
    let text = is_generated.then(|| std::fs::read_to_string(pass.host.root.outside(&path)).ok()).flatten();
    text.and_then(|text| text.lines().find_map(|line| line.strip_prefix("SourcePath=").map(String::from)))
        .unwrap_or(path)
}

/// Whether the mount `service` has its line in the managed file `source` only because of the fleet.
pub fn is_added_mount(pass: &Pass, service: &str, source: &str, original: Digest) -> bool {
    let unit = std::fs::read_to_string(pass.host.root.outside(&format!("{}/{service}", FOLDERS[0])))
        .unwrap_or_default();
    let place =
        unit.lines().find_map(|line| line.strip_prefix("Where=")).filter(|place| !place.contains(' '));
    let Some((place, Ok(Some(original)))) =
        place.map(|place| (place, pass.records.original(source, original)))
    else {
        return false;
    };
    let names_it = |line: &str| {
        !line.starts_with('#')
            && line.split_whitespace().nth(1).is_some_and(|own| Path::new(own) == Path::new(place))
    };
    source == "/etc/fstab"
        && original.load().is_ok_and(|bytes| !String::from_utf8_lossy(&bytes).lines().any(names_it))
}

/// Whether its generator has it started at boot, which `systemctl disable` cannot change.
pub fn starts_at_boot(pass: &Pass, service: &str) -> bool {
    let folders = FOLDERS.iter().filter_map(|folder| list(&pass.host.root.outside(folder)).ok()).flatten();
    let mut wants = folders
        .map(|entry| entry.path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "wants" || ending == "requires"));
    wants.any(|folder| folder.join(unit_name(service)).is_symlink())
}
