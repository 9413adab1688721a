//! All that planning needs to know about one path.

use trimtab_fleet::{Digest, spec::file::Edit, tree::Content};

use super::{
    access::Names,
    edit,
    locate::{self, read},
    plan::Want,
    record::{Made, Original, PathRecord, Share},
};
use crate::{
    engine::Pass,
    host::{
        entry::{Body, Node},
        explain,
    },
    state::records::unrecorded,
};

pub struct Observed {
    pub found: Node,
    /// With an edit worked out as the whole file that it comes to. The error says why it cannot be.
    pub want: Result<Want, String>,
    /// With the trace of that edit.
    pub claim: Option<PathRecord>,
    pub names: Names,
    /// It is or was a secret.
    pub discreet: bool,
    /// Content that needs no validation.
    pub accepted: Vec<Digest>,
}

pub fn observe(
    pass: &Pass,
    path: &str,
    want: &Want,
    mut claim: Option<PathRecord>,
) -> Result<Observed, String> {
    let found = locate::observe(pass, path).map_err(|error| explain(path, &error))?;
    let (record, spec) = (pass.records.get::<PathRecord>(path), claim.as_ref().and_then(|claim| claim.spec));
    let names = match found {
        Node::File { meta, .. } | Node::Dir { meta, .. } => want.access().names(meta, &pass.host.root),
        _ => Names::new(),
    };
    let accepted = match record {
        Some(record @ PathRecord { share: Share::Whole, made: Made::File(digest), .. })
            if record.spec == spec =>
        {
            vec![*digest]
        }
        _ => Vec::new(),
    };
    let discreet = record.into_iter().chain(&claim).any(|record| record.secret);
    let want = edited(pass, path, want, &found, claim.as_mut());
    Ok(Observed { found, want, claim, names, discreet, accepted })
}

/// The whole file that an edit, or taking one back, comes to. Any other wish stays as it is.
fn edited(
    pass: &Pass,
    path: &str,
    want: &Want,
    found: &Node,
    claim: Option<&mut PathRecord>,
) -> Result<Want, String> {
    let Want::Edited { edit, content, access, secret } = want else { return Ok(want.clone()) };
    let (record, is_pruned) = (pass.records.get::<PathRecord>(path), claim.is_none());
    let original = || match record.map(|record| &record.original) {
        Some(&Original::File { sha256, .. }) => {
            pass.records.original(path, sha256).map_err(|error| unrecorded(&error))
        }
        _ => Ok(None),
    };
    let base = match (found, record) {
        // An earlier commit may have removed it.
        (Node::Absent, _) if let Some(original) = original()? => original,
        (Node::Absent, _) if !is_pruned && matches!(edit, Edit::Words { .. }) => {
            return Err(
                "there is no such file, and a few words alone would not make one: check its path".into()
            );
        }
        (Node::Absent, _) => Content::new([]),
        // While all of it was the agent's, none of the device's own was in it.
        (
            Node::File { body: Body::Hashed(digest), .. },
            Some(record @ PathRecord { share: Share::Whole, .. }),
        ) if record.made == Made::File(*digest) => match record.original {
            Original::File { .. } => original()?.map_or_else(|| read(pass, path), Ok)?,
            _ => Content::new([]),
        },
        (Node::File { .. }, _) => read(pass, path)?,
        _ => return Ok(want.clone()),
    };
    let unreadable = |error| explain(path, &error);
    let base = base.load().map_err(unreadable)?;
    let bytes = match (claim, record.and_then(PathRecord::trace)) {
        (None, Some(trace)) => trace.undo(&base)?,
        (claim, earlier) => {
            let (bytes, trace) = edit::apply(&base, edit, &content.load().map_err(unreadable)?, earlier)?;
            if let Some(claim) = claim {
                claim.share = Share::Edit(trace);
            }
            bytes
        }
    };
    let is_ours = *found == Node::Absent
        || (is_pruned && record.is_some_and(|record| record.original == Original::Nothing));
    Ok(match bytes.is_empty() && is_ours {
        true => Want::Absent { dir: false },
        false => Want::File { content: Content::new(bytes), access: *access, secret: *secret },
    })
}
