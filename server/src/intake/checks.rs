//! What a message must be before anything is done with it.

use serde::de::DeserializeOwned;
use trimtab_fleet::resource::ResourceId;
use trimtab_git::wire::is_commit_id;
use trimtab_protocol::{
    Digest,
    gap::{Gap, MOST_GAPS, MOST_REMEDIES},
    report::{self, Purpose, Report},
    text::{clipped, is_plain_name},
};

use crate::{
    error::{Error, REPO_UNREAD, Result},
    inventory::Inventory,
};

const MOST_EVENTS: usize = 1000;
const LONGEST_EVENT: usize = 64 << 10;
/// No device has used more since its last report.
const MOST_BYTES: u64 = 1 << 40;

pub fn parse<T: DeserializeOwned>(body: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|error| Error::Invalid(format!("this is not {what}: {}", clipped(&error.to_string(), 200))))
}

/// Whether it is for this fleet, and names a possible device.
pub fn check_sender(own: Digest, fleet: Digest, id: &str) -> Result<()> {
    if !is_plain_name(id) {
        return Err(Error::Invalid("the device's id is malformed".into()));
    }
    check_fleet(own, fleet)
}

pub fn check_fleet(own: Digest, fleet: Digest) -> Result<()> {
    match fleet == own {
        true => Ok(()),
        false => Err(Error::Forbidden("this server is for another fleet: check `server` and `fleet`".into())),
    }
}

pub fn check_signature(
    inventory: &Inventory,
    id: &str,
    purpose: Purpose,
    body: &[u8],
    signature: &[u8],
) -> Result<()> {
    const FIX: &str = "put the lines from `trimtab-agent identity` into its inventory entry, and push";
    Err(Error::Forbidden(match inventory.devices.get(id).map(|entry| &entry.key) {
        Some(Some(key)) if key.has_signed(purpose, body, signature) => return Ok(()),
        None if inventory.commit.is_none() => return Err(Error::Unavailable(REPO_UNREAD.into())),
        None => format!("the server's inventory has no device {id}: add it, and push"),
        Some(None) => format!("device {id} has no `key` in the inventory: {FIX}"),
        Some(Some(_)) => format!("the report is not signed by the `key` of device {id}: {FIX}"),
    }))
}

pub fn check_shape(report: &Report) -> Result<()> {
    let too_long = |event| serde_json::to_vec(event).is_ok_and(|json| json.len() > LONGEST_EVENT);
    let mut commits =
        report.status.commit.iter().chain(report.progress.iter().flat_map(|progress| &progress.opened));
    let message = if report.format > report::FORMAT {
        format!("this server reads reports of format {}, not {}: upgrade it", report::FORMAT, report.format)
    } else if !commits.all(|commit| is_commit_id(commit))
        || report.bytes > MOST_BYTES
        || report.events.len() > MOST_EVENTS
        || report.events.iter().any(too_long)
    {
        "the report's commits, bytes or events are malformed".into()
    } else {
        return Ok(());
    };
    Err(Error::Invalid(message))
}

/// Bounds what a device says, before it reaches a page, a terminal or a model.
pub fn bound_gaps(gaps: &mut Vec<Gap>) {
    gaps.truncate(MOST_GAPS);
    for gap in gaps {
        (gap.resource, gap.reason) = (clipped(&gap.resource, 300), clipped(&gap.reason, 600));
        gap.remedies.retain(|remedy| {
            remedy
                .id
                .as_str()
                .parse::<ResourceId>()
                .is_ok_and(|id| id.kind().can_mend() && id.name().len() <= 256)
        });
        gap.remedies.truncate(MOST_REMEDIES);
        gap.remedies.iter_mut().for_each(|remedy| remedy.does = clipped(&remedy.does, 200));
    }
}
