//! Taking the files that apps need out of a bundle.

use std::{
    fs::File,
    io::{BufReader, Seek, SeekFrom},
    path::Path,
};

use trimtab_fleet::{Desired, spec::Spec};
use trimtab_git::bundle::read_enclosures;

use crate::host::Machine;

/// Takes only what the verified `desired` names by its hash. Returns what went wrong.
pub fn import(bundle: &Path, desired: &Desired, machine: &Machine) -> Vec<String> {
    let Ok(mut reader) = File::open(bundle).map(BufReader::new) else { return Vec::new() };
    let enclosures = read_enclosures(&mut reader).unwrap_or_default();
    let mut warnings = Vec::new();
    for resource in &desired.resources {
        let Spec::App(app) = &resource.spec else { continue };
        let wanted = app.artifacts.for_arch(Machine::arch()).ok().map(|artifact| artifact.sha256);
        let Some(enclosure) = enclosures.iter().find(|enclosure| Some(enclosure.sha256) == wanted) else {
            continue;
        };
        let placed = reader.seek(SeekFrom::Start(enclosure.offset)).map_err(|error| error.to_string());
        if let Err(error) =
            placed.and_then(|_| machine.downloads.import(enclosure.sha256, enclosure.size, &mut reader))
        {
            warnings.push(format!("the bundle's file for {} cannot be used: {error}", resource.id));
        }
    }
    warnings
}
