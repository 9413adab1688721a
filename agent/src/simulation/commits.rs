//! The commits of the simulated fleet.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_fleet::{
    Digest, Fleet, Tree,
    secrets::{Concealed, Identity},
};

use crate::state::in_force::InForce;

pub const DEVICE: &str = "device";

#[derive(Clone, Debug)]
pub struct Commit {
    /// The lines of `[agent]`.
    pub settings: String,
    /// The keys of each resource, by its name in the role.
    resources: BTreeMap<String, String>,
    /// The value of the secret `wifi`.
    pub password: Option<String>,
}

impl Commit {
    pub fn new(settings: &str) -> Self {
        Self { settings: settings.into(), resources: BTreeMap::new(), password: None }
    }

    /// Takes the place of what the commit had under that name. One path has one resource, of whatever kind.
    pub fn declare(&mut self, kind: &str, name: &str, keys: &str) {
        self.resources.insert(name.into(), format!("{kind}.\"{name}\" = {{ {keys} }}\n"));
    }

    pub fn file(&mut self, path: &str, keys: &str) {
        self.declare("file", &format!("/{path}"), keys);
    }

    pub fn service(&mut self, name: &str, keys: &str) {
        self.declare("service", name, keys);
    }

    pub fn restart(&mut self, service: &str, on: &str) {
        self.service(service, &format!("restart_on = [\"file:/{on}\"]"));
    }
}

/// Turns commits into what the device would pull.
pub struct Repo {
    pub device: Identity,
    /// The files of `secrets/` for each password, since a value is encrypted anew only when it is set.
    secrets: BTreeMap<String, Vec<(String, String)>>,
    pub tip: Option<Arc<InForce>>,
    commits: usize,
}

impl Repo {
    pub fn new() -> Self {
        Self { device: Identity::generate(), secrets: BTreeMap::new(), tip: None, commits: 0 }
    }

    /// A commit's id is its number.
    pub fn push(&mut self, commit: &Commit) {
        let recipient = self.device.recipient();
        let role: String = commit.resources.values().cloned().collect();
        let mut files = vec![
            (
                "fleet.toml".to_owned(),
                format!("format = 1\nname = \"simulated\"\n[agent]\n{}", commit.settings),
            ),
            (format!("devices/{DEVICE}.toml"), format!("recipient = \"{recipient}\"")),
            ("roles/all/role.toml".into(), format!("match = {{}}\n{role}")),
        ];
        if let Some(password) = &commit.password {
            // The device's own key serves as the scope's.
            let key_id = Digest::of(recipient.as_str().as_bytes()).short();
            let encrypt = |value: &Concealed<String>| recipient.encrypt(value).unwrap();
            let scope = || {
                vec![
                    ("secrets/all/scope.toml".into(), format!("match = {{}}\nrecipient = \"{recipient}\"")),
                    (format!("secrets/all/keys/{recipient}.{key_id}.age"), encrypt(&self.device.to_file())),
                    ("secrets/all/wifi.age".into(), encrypt(&Concealed::new(password.clone()))),
                ]
            };
            files.extend_from_slice(self.secrets.entry(password.clone()).or_insert_with(scope));
        }
        let excerpt =
            Arc::new(Tree::from_iter(files.into_iter().map(|(path, text)| (path, text.into_bytes()))));
        let desired =
            Fleet::read(excerpt.clone()).and_then(|fleet| fleet.render_on_device(DEVICE, &self.device));
        let desired = desired.unwrap_or_else(|problems| panic!("{}\n{role}", problems.summary()));
        self.tip = Some(Arc::new(InForce {
            commit: format!("{:010}", self.commits),
            desired,
            excerpt,
            bundled: false,
        }));
        self.commits += 1;
    }
}
