//! What each kind of resource may say, and what that means once it is checked.
//!
//! To add a kind, give it a file that implements `Format`, a `mod` line here, and a row in the table below.

pub mod app;
pub mod apt_source;
pub mod compose;
pub mod container;
pub mod custom;
pub mod dir;
pub mod file;
pub mod group;
pub mod link;
pub mod log;
pub mod module;
pub mod mount;
pub mod os;
pub mod package;
pub mod probe;
pub mod reboot;
pub mod run;
pub mod runbook;
pub mod service;
pub mod sysctl;
pub mod system;
pub mod task;
pub mod tunnel;
pub mod upgrade;
pub mod user;
pub mod vital;
pub mod wifi;

// What the kinds are made of.
mod absent;
pub mod access;
pub mod artifact;
mod calendar;
pub mod command;
pub mod download;
mod edit;
pub(crate) mod effect;
pub(crate) mod format;
pub(crate) mod graph;
mod id;
pub mod keys;
pub(crate) mod kind_file;
pub(crate) mod merge;
mod providers;
pub(crate) mod reference;
mod table;

/// Paths on a device and in the repo, as text.
pub mod path {
    pub use crate::path::*;
}

pub use self::{command::Argv, id::ResourceId};

// The order of the rows is the order of `Kind`, and so of ids. Digests depend on it: add a row only at the end.
table::kinds! {
    "dir" => Dir(dir::Dir),
    "file" => File(file::File),
    "link" => Link(link::Link),
    "service" => Service(service::Service),
    "probe" => Probe(probe::Probe),
    "package" => Package(package::Package),
    "user" => User(Option<user::User>),
    "app" => App(app::App),
    "container" => Container(container::Container),
    "compose" => Compose(compose::Compose),
    "run" => Run(run::Run),
    "runbook" => Runbook(runbook::Runbook),
    "reboot" => Reboot by reboot::Reboot,
    "custom" => Custom(custom::Custom),
    "sysctl" => Sysctl(sysctl::Sysctl),
    "system" => System(system::System),
    "mount" => Mount(mount::Mount),
    "module" => Module(module::Module),
    "group" => Group(group::Group),
    "apt_source" => AptSource(apt_source::AptSource),
    "wifi" => Wifi(wifi::Wifi),
    "task" => Task(task::Task),
    "log" => Log(log::Log),
    "tunnel" => Tunnel(tunnel::Tunnel),
    "vital" => Vital(vital::Vital),
    "upgrade" => Upgrade(upgrade::Upgrade),
    "os" => Os(os::Os),
}
