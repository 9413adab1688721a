//! All that planning needs to know about one path.

use trimtab_fleet::{Digest, spec::file::Edit, tree::Content};

use super::{
    access::{Names, Wanted},
    locate::{self, read},
    plan::Want,
    record::{Made, Original, PathRecord, Share},
};
use crate::{
    engine::Pass,
    host::{
        entry::{Body, Extras, Node},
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
    /// Those of the original, if it is to be given back and has others now.
    pub lost_extras: Option<Extras>,
    /// Why it must not be touched just now, as the rest of a sentence.
    pub wait: Option<String>,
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
    let lost_extras =
        record.filter(|_| claim.is_none()).and_then(|record| lost_extras(pass, path, want, record));
    let want = edited(pass, path, want, &found, claim.as_mut());
    Ok(Observed { found, want, claim, names, discreet, accepted, lost_extras, wait: None })
}

fn lost_extras(pass: &Pass, path: &str, want: &Want, record: &PathRecord) -> Option<Extras> {
    let is_original = match (want, &record.original) {
        (Want::File { content, .. }, Original::File { sha256, .. }) => content.digest() == *sha256,
        (Want::Dir(_) | Want::Link(_), _) => true,
        _ => false,
    };
    let former = record.extras.as_ref().filter(|_| is_original)?;
    (pass.host.root.entry(path).ok()?.extras().ok()?.as_ref()? != former).then(|| former.clone())
}

/// The whole file that an edit, or taking one back, comes to. Any other wish stays as it is.
fn edited(
    pass: &Pass,
    path: &str,
    want: &Want,
    found: &Node,
    claim: Option<&mut PathRecord>,
) -> Result<Want, String> {
    let Want::Edited { parts, access, secret } = want else { return Ok(want.clone()) };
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
        (Node::Absent, _) if parts.iter().any(|part| matches!(part.edit, Edit::Words { .. })) => {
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
        (Node::File { .. }, None) if is_shared_by_name(pass, path, claim.as_deref()) => {
            return Err(
                "it is a hard link, which an edit would part from its other names: replace it with a copy"
                    .into(),
            );
        }
        (Node::File { .. }, _) => read(pass, path)?,
        _ => return Ok(want.clone()),
    };
    let unreadable = |error| explain(path, &error);
    let base = base.load().map_err(unreadable)?;
    let earlier = record.and_then(PathRecord::trace).cloned().unwrap_or_default();
    // Keys that an earlier agent has put there must not come back.
    let first =
        if earlier.needs_original(parts) && !path.ends_with("/authorized_keys") { original()? } else { None };
    let first = first.as_ref().map(Content::load).transpose().map_err(unreadable)?;
    let (bytes, traces) = earlier.lead_to(&base, parts, first.as_deref())?;
    claim.into_iter().for_each(|claim| claim.share = Share::Edit(traces.clone()));
    // The original is nobody's trick, so its set-ID bits may go back to their owner.
    let mode = match found {
        Node::File { meta, .. } if is_pruned && first.as_deref() == Some(&bytes[..]) => Some(meta.mode),
        _ => None,
    };
    let access = access.or(Wanted { mode, ..Wanted::default() });
    let is_ours = *found == Node::Absent
        || (is_pruned && record.is_some_and(|record| record.original == Original::Nothing));
    Ok(match bytes.is_empty() && is_ours {
        true => Want::Absent { dir: false },
        false => Want::File { content: Content::new(bytes), access, secret: *secret },
    })
}

/// A user's keys are edited all the same, or a link of their own making would keep a revoked key in place.
fn is_shared_by_name(pass: &Pass, path: &str, claim: Option<&PathRecord>) -> bool {
    claim.is_some_and(|claim| pass.declared.contains_key(&claim.resource))
        && pass.host.root.entry(path).and_then(|entry| entry.is_hard_linked()).unwrap_or(false)
}
