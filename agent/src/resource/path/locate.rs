//! Where a path really is, and what is there.
//!
//! Records go by that place, with the links above it followed: /lib/x and /usr/lib/x are one file, and
//! /opt/current/x is another file after every switch of that link.

use std::{
    collections::{BTreeSet, HashMap},
    io,
};

use trimtab_fleet::{Digest, resource::ResourceId, spec::path::ancestors, tree::Content};

use super::record::{Made, PathRecord};
use crate::{
    engine::Pass,
    host::{entry::Node, explain},
};

/// What the paths of one pass know of each other.
#[derive(Default)]
pub struct Paths {
    /// The places that a resource has taken, with its digest.
    pub claimed: HashMap<String, (ResourceId, Digest)>,
    /// In a prediction, the places that would have been emptied by now.
    pub removed: BTreeSet<String>,
    /// In a prediction, the declared paths that would have been written by now.
    pub written: BTreeSet<String>,
    /// Whether a package is being installed, once that has been asked.
    pub is_installing: Option<bool>,
    /// The last folder that was found to have no link on its way, and the number of actions by then.
    plain_folder: (String, usize),
}

/// A directory may itself be a link to one, as /lib is, unless we made that link.
pub fn locate(pass: &Pass, path: &str, is_dir: bool) -> Result<String, String> {
    let (root, failed, paths) = (&pass.host.root, |error| explain(path, &error), pass.scratch::<Paths>());
    let (folder, actions) = (ancestors(path).next().unwrap_or("/"), pass.findings.actions.len());
    let is_plain =
        matches!(&paths.borrow().plain_folder, (known, then) if known == folder && *then == actions);
    let location = if is_plain { path.into() } else { root.locate(path, false).map_err(failed)? };
    if !is_plain && location == path {
        paths.borrow_mut().plain_folder = (folder.into(), actions);
    }
    let is_foreign_link = is_dir
        && pass.records.get::<PathRecord>(&location).is_none_or(|record| record.made != Made::Link)
        && matches!(root.observe(&location).map_err(failed)?, Node::Link { .. });
    if !is_foreign_link {
        return Ok(location);
    }
    let target = root.locate(path, true).map_err(failed)?;
    match root.observe(&target).map_err(failed)? {
        Node::Dir { .. } => Ok(target),
        _ => Err(format!(
            "it is a link to {target}, which is no directory: create or mount that, or remove the link"
        )),
    }
}

/// What a prediction would have removed by now counts as gone.
pub fn observe(pass: &Pass, path: &str) -> io::Result<Node> {
    let paths = pass.scratch::<Paths>();
    let removed = &paths.borrow().removed;
    let is_gone = |entry: io::Result<std::fs::DirEntry>| {
        entry.is_ok_and(|entry| removed.contains(&format!("{path}/{}", entry.file_name().display())))
    };
    Ok(match pass.observe_path(path)? {
        _ if removed.contains(path) => Node::Absent,
        Node::Dir { empty: false, meta } if !removed.is_empty() => {
            Node::Dir { empty: std::fs::read_dir(pass.host.root.outside(path))?.all(is_gone), meta }
        }
        node => node,
    })
}

pub fn read(pass: &Pass, path: &str) -> Result<Content, String> {
    pass.host.root.entry(path).and_then(|entry| entry.content()).map_err(|error| explain(path, &error))
}
