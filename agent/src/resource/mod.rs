//! The kinds of resource. Each is a folder with one implementation of [`crate::engine::Kind`], and a row in the table here.

mod app;
mod apt_source;
mod compose;
mod container;
mod custom;
mod group;
mod module;
mod mount;
mod on_request;
mod os;
mod package;
pub mod path;
mod probe;
mod reboot;
mod run;
mod runbook;
mod service;
mod sysctl;
mod system;
mod user;
mod vital;
mod wifi;

use trimtab_fleet::spec::Kind;

use crate::engine::{Driver, Kinds};

/// A row gives the kinds of the fleet format, and the type that converges them. The compiler asks for a missing one.
macro_rules! table {
    ($($($kind:ident)|+ => $driver:ty,)*) => {
        pub static KINDS: Kinds = Kinds {
            all: &[$(&Driver::of::<$driver>()),*],
            driver: |kind| {
                let rows = [$(matches!(kind, $(Kind::$kind)|+)),*];
                match kind {
                    $($(Kind::$kind)|+)|* => KINDS.all[rows.iter().take_while(|is_own| !**is_own).count()],
                }
            },
        };
    };
}

// A reboot comes last, so that at the end of a pass it sees all the work that the others have begun.
table! {
    Dir | File | Link => path::Path,
    Service => service::Service,
    Probe => probe::Probe,
    Package => package::Package,
    User => user::User,
    App => app::App,
    Container => container::Container,
    Compose => compose::Compose,
    Run => run::Run,
    Runbook => runbook::Runbook,
    Custom => custom::Custom,
    Sysctl => sysctl::Sysctl,
    System => system::System,
    Mount => mount::Mount,
    Module => module::Module,
    Group => group::Group,
    AptSource => apt_source::AptSource,
    Wifi => wifi::Wifi,
    Task | Log | Tunnel => on_request::OnRequest,
    Vital => vital::Vital,
    Upgrade => package::upgrade::Upgrade,
    Os => os::Os,
    Reboot => reboot::Reboot,
}
