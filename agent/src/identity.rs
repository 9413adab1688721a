//! The device's two private keys, made once.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use trimtab_fleet::{report::ReportSigner, secrets};
use trimtab_sys::record;

use crate::host::random;

const FILE: &str = "identity.json";

#[derive(Clone)]
pub struct Identity {
    pub signer: ReportSigner,
    pub age: secrets::Identity,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    report_seed: String,
    age: String,
}

impl Stored {
    fn generate() -> Self {
        Self {
            report_seed: hex::encode(random::bytes::<32>()),
            age: secrets::Identity::generate().to_file().expose().clone(),
        }
    }

    fn keys(&self) -> Result<Identity> {
        let seed = hex::decode(&self.report_seed).ok().and_then(|seed| seed.try_into().ok());
        let keys = seed.zip(secrets::Identity::parse(&self.age));
        keys.map(|(seed, age)| Identity { signer: ReportSigner::from_seed(&seed), age })
            .context("identity.json holds no valid keys: delete it")
    }
}

impl Identity {
    pub fn load_or_create(state_dir: &Path) -> Result<Self> {
        let path = state_dir.join(FILE);
        let load_or_create = || -> io::Result<Stored> {
            record::make_folder(state_dir)?;
            // `identity` may run beside a starting agent, and both must end up with the same keys.
            let folder = File::open(state_dir)?;
            folder.lock()?;
            match record::read_twice(&path) {
                Ok(Some(stored)) => return Ok(stored),
                Ok(None) => {}
                Err(error @ record::ReadError::Damaged(_)) => {
                    tracing::warn!(
                        "{error}, so the device gets new keys: put `trimtab-agent identity` into the inventory again"
                    );
                }
                Err(error) => return Err(error.into()),
            }
            let stored = Stored::generate();
            record::write_twice(&path, &stored).map(|()| stored)
        };
        load_or_create()
            .with_context(|| {
                format!(
                    "cannot keep the device's keys in {} (run as root, or set `state_dir`)",
                    state_dir.display()
                )
            })?
            .keys()
    }

    /// Replaces the keys, for a card that was cloned with them.
    pub fn reset(state_dir: &Path) -> Result<Self> {
        Self::load_or_create(state_dir)?;
        let stored = Stored::generate();
        let replace = || {
            let folder = File::open(state_dir)?;
            folder.lock()?;
            record::write_twice(&Self::file(state_dir), &stored)
        };
        replace().with_context(|| format!("cannot write the new keys to {}", state_dir.display()))?;
        stored.keys()
    }

    pub fn file(state_dir: &Path) -> PathBuf {
        state_dir.join(FILE)
    }

    /// Whether [`Identity::reset`] has put other keys in the place of these.
    pub fn is_replaced(&self, state_dir: &Path) -> bool {
        let stored = record::read::<Stored>(&Self::file(state_dir)).ok().flatten();
        stored.is_some_and(|stored| stored.age != *self.age.to_file().expose())
    }

    /// For commands that write nothing: a device without keys gets ones that open no secret.
    pub fn load_or_pretend(state_dir: &Path) -> Result<Self> {
        let stored = record::read_twice(&state_dir.join(FILE));
        let stored = stored
            .with_context(|| format!("cannot read {} (run as the agent's user)", state_dir.display()))?;
        stored.unwrap_or_else(Stored::generate).keys()
    }
}
