//! What has been heard from each device, in memory.
//!
//! Each device has a lock of its own, so a walk of the fleet and a report meet only when both are at the same device.

mod device;
mod listening;
mod pattern;
mod report;
mod table;

pub use self::{
    device::{Liveness, Message, MessageKind},
    listening::Moment,
    pattern::pattern,
    report::{GapKey, ReceivedReport, ReportSummary, ValueHash},
    table::{CachedPresence, PresenceTable},
};
