//! The Trimtab status server. It follows the repo as a device does, takes signed reports, shows
//! them, and says which commit is open to which wave. It can author no state.
//!
//! The modules are listed in layers, and none uses a layer that is listed after its own.

// Building blocks.
mod clock;
mod counters;
mod locks;
mod rate;

// What the server knows: in memory, in the database, and both kept in step.
mod auth;
mod error;
mod inventory;
mod presence;
mod scope;
mod state;
mod store;

// The rules of each subject.
mod approvals;
mod channels;
mod devices;
mod enrolment;
mod gaps;
mod order;
pub mod rollout;
mod sessions;
mod sso;
mod tasks;
mod team;

// What sets those to work: operators, devices, the repo and timers.
mod command;
mod intake;
mod jobs;
mod query;
mod repo;

// The outside.
mod cli;
mod http;

pub use cli::{command_line, main};

/// The JSON of an approved remedy.
pub mod approval {
    pub use trimtab_protocol::api::Approval;
}

/// The JSON of `/api/v1/devices`.
pub mod device {
    pub use trimtab_protocol::api::{Cause, Device, Duplicate, Standing, span};
}

/// The JSON of `/api/v1/gaps`.
pub mod gap {
    pub use trimtab_protocol::api::{
        Advice, AdviserStatus as Adviser, ApprovalTally as Tally, DeviceGap as Own, GapListing as Listing,
        GapSummary as Summary,
    };
}

/// The JSON of `/api/v1/enrolments`.
pub mod pending {
    pub use trimtab_protocol::api::{Pending, PendingList as List};
}
