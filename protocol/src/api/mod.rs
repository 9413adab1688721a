//! The JSON of the server's HTTP API. docs/reference/server.md and docs/reference/gaps.md describe each field.

mod device;
mod enrolment;
mod gap;
mod rollout;
mod task;
mod team;

pub use self::{
    device::{
        Cause, DailyUsage, Device, DeviceDetail, DevicePage, Duplicate, Standing, TimelineEntry,
        VitalHistory, VitalSample, axes,
    },
    enrolment::{Pending, PendingList},
    gap::{
        Advice, AdviserStatus, Approval, ApprovalResult, ApprovalTally, DeviceGap, GapListing, GapSummary,
        TrackRecord,
    },
    rollout::{Note, RolloutStatus, Wave},
    task::{LogLines, Skipped, TaskListing, TaskRun, TaskRunPage, TaskSummary},
    team::{AuditEntry, AuditOutcome, AuditPage, NamedOperator, NewOperator, OperatorList, Role},
};
pub use crate::text::span;

/// An answer has this header for each problem of the server itself. Its value is a sentence, escaped as in a URL.
pub const WARNING_HEADER: &str = "trimtab-warning";
