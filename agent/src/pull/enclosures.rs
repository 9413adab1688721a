//! Taking the files that resources need out of a bundle.

use std::{
    fs::File,
    io::{BufReader, Seek, SeekFrom},
    path::Path,
};

use trimtab_fleet::Desired;
use trimtab_git::bundle::read_enclosures;

use crate::{host::Machine, resource::KINDS};

/// Takes only what the verified `desired` names by its hash. Returns what went wrong.
pub fn import(bundle: &Path, desired: &Desired, machine: &Machine) -> Vec<String> {
    let Ok(mut reader) = File::open(bundle).map(BufReader::new) else { return Vec::new() };
    let enclosures = read_enclosures(&mut reader).unwrap_or_default();
    let mut warnings = Vec::new();
    for (id, wanted) in KINDS.downloads(desired) {
        let Some(enclosure) = enclosures.iter().find(|enclosure| enclosure.sha256 == wanted) else {
            continue;
        };
        let placed = reader.seek(SeekFrom::Start(enclosure.offset)).map_err(|error| error.to_string());
        if let Err(error) =
            placed.and_then(|_| machine.downloads.import(enclosure.sha256, enclosure.size, &mut reader))
        {
            warnings.push(format!("the bundle's file for {id} cannot be used: {error}"));
        }
    }
    warnings
}
