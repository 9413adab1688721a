//! The JSON of the server's HTTP API. docs/reference/server.md and docs/reference/gaps.md describe each field.

mod device;
mod enrolment;
mod gap;
mod rollout;

pub use self::{
    device::{
        Cause, DailyUsage, Device, DeviceDetail, DevicePage, Duplicate, Standing, TimelineEntry, axes, span,
    },
    enrolment::{Pending, PendingList},
    gap::{
        Advice, AdviserStatus, Approval, ApprovalResult, ApprovalTally, DeviceGap, GapListing, GapSummary,
    },
    rollout::{Note, RolloutStatus, Wave},
};
