//! Which paths are left over, and what each goes back to.

use std::collections::{BTreeSet, HashSet};

use trimtab_fleet::{
    resource::Resource,
    spec::{
        Spec,
        path::{ancestors, is_below},
    },
};

use super::{
    access::Wanted,
    locate::locate,
    plan::Want,
    record::{self, Made, Original, PathRecord, Share},
};
use crate::{
    engine::{Leftover, Pass, Selection},
    host::{
        entry::{Body, Node},
        explain,
    },
};

/// What is inside a directory comes before it.
pub fn leftovers(pass: &mut Pass) -> Vec<Leftover> {
    // Where a declared resource cannot be located, whatever is recorded for it stays.
    let (mut in_place, mut unlocated) =
        (HashSet::with_capacity(pass.desired.resources.len()), BTreeSet::new());
    for resource in &pass.desired.resources {
        // Any record might be one of its paths. Its own job says what is wrong.
        let Ok(paths) = pass.paths_of(resource) else { return Vec::new() };
        for (path, is_dir) in paths {
            match locate(pass, &path, is_dir) {
                Ok(location) => drop(in_place.insert(location)),
                Err(_) => drop(unlocated.insert(&resource.id)),
            }
        }
    }
    follow_moved_files(pass, &in_place);
    let mut parents = HashSet::new();
    for path in &in_place {
        // What is above a known one is known too.
        ancestors(path).all(|parent| parents.insert(parent));
    }
    let in_use = |path: &str, record: &PathRecord| {
        in_place.contains(path)
            || unlocated.contains(&record.resource)
            || (record.is_own_dir() && parents.contains(path))
    };
    let leftover = |(path, record): (&str, &PathRecord)| Leftover {
        id: record.resource.clone(),
        key: path.into(),
        was_declared: record.spec.is_some(),
        is_watched: record.watchers.iter().any(|watcher| pass.declared.contains_key(&watcher.id)),
    };
    pass.records.all().rev().filter(|(path, record)| !in_use(path, record)).map(leftover).collect()
}

/// When someone moves a directory and leaves a link in its place, our files' records go along.
fn follow_moved_files(pass: &mut Pass, in_place: &HashSet<String>) {
    let moves = pass.records.all::<PathRecord>().filter(|(path, _)| !in_place.contains(*path)).filter_map(
        |(path, record)| {
            let location = locate(pass, path, false).ok()?;
            (pass.records.get::<PathRecord>(&location).is_none() && is_as_made(pass, &location, record))
                .then(|| (path.to_owned(), location))
        },
    );
    for (from, to) in moves.collect::<Vec<_>>() {
        if let Err(error) = record::rename(pass.records, &from, &to) {
            tracing::warn!("cannot record that {from} has moved to {to}: {error}");
        }
    }
}

/// Whether the file is just as the agent wrote it. In doubt it is not.
fn is_as_made(pass: &Pass, path: &str, record: &PathRecord) -> bool {
    matches!(pass.host.root.observe(path), Ok(Node::File { body: Body::Hashed(digest), .. }) if record.made == Made::File(digest))
}

/// What is in the way of a path, and what a watcher must not find when it starts again.
pub fn in_the_way(pass: &Pass, resource: &Resource) -> Selection {
    let Some(written) = resource.id.path() else {
        let is_watched = |leftover: &&Leftover| {
            let record = pass.records.get::<PathRecord>(&leftover.key);
            record.is_some_and(|record| record.watchers.iter().any(|watcher| watcher.id == resource.id))
        };
        let watched: BTreeSet<_> =
            pass.leftovers().filter(is_watched).map(|leftover| leftover.key.clone()).collect();
        return Box::new(move |leftover| watched.contains(&leftover.key));
    };
    let own = [written.into(), locate(pass, written, false).unwrap_or_else(|_| written.into())];
    let is_dir = matches!(resource.spec, Spec::Dir(_));
    Box::new(move |Leftover { key, .. }| {
        own.iter().any(|own| is_below(own, key) || (!is_dir && is_below(key, own)))
    })
}

/// `None` if it stays as it is.
pub fn undoing(pass: &Pass, path: &str, record: &PathRecord) -> Result<Option<Want>, String> {
    // A rollback gives the agent back what it ran on before, since the change to that may be what cut the link.
    let goes_back = (pass.conditions.undoing || pass.conditions.suspects.contains(&record.resource))
        && record.original != Original::Nothing;
    Ok(match &record.original {
        _ if record.keep => None,
        // A text that the agent has never run on must not be left behind, with no record of how to take it back.
        _ if pass.host.is_lifeline(path) && !goes_back => {
            let content = pass
                .host
                .last_working(path)
                .filter(|_| record.trace().is_some() || is_as_made(pass, path, record));
            content.map(|content| Want::File { content, access: Wanted::default(), secret: record.secret })
        }
        // If a link has taken the place of a directory above it, the record is about something else.
        _ if locate(pass, path, false).is_ok_and(|location| location != path) => None,
        _ if record.trace().is_some() => {
            Some(Want::Edited { parts: Vec::new(), access: record.former_access(), secret: record.secret })
        }
        // A seeded file that is anything but its seed is data.
        original
            if record.share == Share::Seed
                && (*original == Original::Untouched || !is_as_made(pass, path, record)) =>
        {
            let seeded =
                Want::Seeded { content: String::new().into(), access: record.former_access(), secret: false };
            matches!(pass.host.root.observe(path), Ok(Node::File { .. })).then_some(seeded)
        }
        Original::Untouched => None,
        Original::Nothing => Some(Want::Absent { dir: record.made == Made::Dir }),
        Original::Dir { meta } => Some(Want::Dir(Wanted::exactly(*meta))),
        Original::Link { target } => Some(Want::Link(target.clone())),
        Original::File { sha256, meta } => {
            let content =
                pass.records.original(path, *sha256).map_err(|error| explain("its original", &error))?;
            content.map(|content| Want::File { content, access: Wanted::exactly(*meta), secret: false })
        }
    })
}

pub fn forget(pass: &mut Pass, path: &str) {
    let Some(record) = pass.records.get::<PathRecord>(path) else { return };
    if let (Original::File { sha256, .. }, false) = (&record.original, record.keep)
        && matches!(pass.records.original(path, *sha256), Ok(None))
    {
        tracing::warn!("the original of {path} is lost, so the file stays as it is");
    }
    pass.host.root.entry(path).iter().for_each(|entry| entry.discard_draft());
    // While something of ours is still inside a directory, its record must stay too.
    if !(record.is_own_dir() && pass.records.all::<PathRecord>().any(|(other, _)| is_below(other, path))) {
        record::forget(pass.records, path);
    }
}
