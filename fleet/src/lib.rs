//! Trimtab's fleet format and the rules that go with it.
//!
//! Everything here is pure: it reads no network, clock or device. A [`Tree`] of files becomes a
//! [`Fleet`], and a fleet renders one device's [`Desired`] state.

mod content;
pub mod data;
pub mod document;
pub mod duration;
mod excerpt;
pub mod facts;
mod fleet;
mod fleet_file;
mod group;
pub mod inventory;
mod json_schema;
mod keyring;
mod layers;
pub mod limits;
mod lint;
pub mod matching;
pub mod means;
mod path;
mod problem;
mod render;
pub mod resource;
mod risky_settings;
mod role;
pub mod rollout;
pub mod schema;
pub mod secrets;
pub mod settings;
pub mod share;
pub mod spec;
mod template;
pub mod tree;
pub mod trust;
pub mod update;
mod vars;
pub mod version;
pub mod wave;
pub mod window;

pub use fleet::Fleet;
pub use problem::{Place, Problem, Problems};
pub use render::{Desired, Origins, Renderer};
pub use tree::Tree;
pub use trimtab_protocol::{Digest, digest, gap, status, text, vitals};

/// [`trimtab_protocol::report`], with the names that its types have in version 0.1.0.
pub mod report {
    pub use trimtab_protocol::report::{
        EventKind as Happening, RemedyRequest as Order, RemedyStep as Step, *,
    };
}
