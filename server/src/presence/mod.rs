//! What has been heard from each device, in memory.
//!
//! Each device has a lock of its own, so a walk of the fleet and a report meet only when both are at the same device.

mod device;
mod listening;
mod pattern;
mod report;
mod table;
mod versions;

pub use self::{
    device::{Liveness, Message, MessageKind},
    listening::Moment,
    pattern::pattern,
    report::{FULL_DISK_PERCENT, GapKey, ReceivedReport, ReportSummary, ValueHash},
    table::{CachedPresence, PresenceTable},
};
