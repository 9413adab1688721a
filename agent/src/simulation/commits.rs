//! The commits of the simulated fleet.

use std::sync::Arc;

use trimtab_fleet::{Fleet, Tree};

use super::init::CONFIG;
use crate::state::in_force::InForce;

pub const DEVICE: &str = "device";
pub const WORKER: &str = "worker";
/// A file that the device has before the fleet takes it over.
pub const TAKEN: &str = "etc/taken";
pub const ORIGINAL: &str = "the device's own";
/// While the web service runs on a configuration with this in it, the repo is out of reach.
pub const FIREWALL: &str = "firewall";

#[derive(Clone)]
pub struct Commit {
    pub id: String,
    pub config: String,
    /// The argument of a service that the fleet defines, if it has one.
    pub worker: Option<u64>,
    /// The content of [`TAKEN`], if the fleet declares it.
    pub taken: Option<u64>,
}

impl Commit {
    pub fn render(&self, settings: &str) -> Arc<InForce> {
        let mut role = format!(
            "match = {{}}\n[file.\"/{CONFIG}\"]\ncontent = \"{}\"\nmode = \"0640\"\n[service.web]\nrestart_on = [\"file:/{CONFIG}\"]\n",
            self.config
        );
        role.extend(
            self.worker
                .map(|number| format!("[service.{WORKER}]\ncommand = [\"/bin/work\", \"job-{number}\"]\n")),
        );
        role.extend(self.taken.map(|number| format!("[file.\"/{TAKEN}\"]\ncontent = \"{number}\"\n")));
        let files = [
            ("fleet.toml".to_owned(), format!("format = 1\nname = \"simulated\"\n[agent]\n{settings}")),
            (format!("devices/{DEVICE}.toml"), String::new()),
            ("roles/all/role.toml".into(), role),
        ];
        let excerpt = Arc::new(Tree::from_iter(files.map(|(path, text)| (path, text.into_bytes()))));
        let desired = Fleet::read(excerpt.clone()).and_then(|fleet| fleet.render(DEVICE)).unwrap();
        Arc::new(InForce { commit: self.id.clone(), desired, excerpt, bundled: false })
    }
}
