//! The operator's own age key, which lives outside any repo.

use std::{env, fs, io, path::PathBuf};

use anyhow::{Context, Result};
use trimtab_fleet::secrets::Identity;
use trimtab_sys::record;

/// Made on first use.
pub fn identity() -> Result<Identity> {
    let path = env::var_os("TRIMTAB_AGE_KEY").filter(|value| !value.is_empty()).map(PathBuf::from);
    let path = path.or_else(|| Some(crate::keys::folder()?.join("age.key")));
    let path = path.context("there is no home folder for your age key: set TRIMTAB_AGE_KEY to a file")?;
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let identity = Identity::generate();
            record::write_bytes(&path, identity.to_file().expose().as_bytes())
                .with_context(|| format!("cannot write {}", path.display()))?;
            remark!(
                "Made your age key in {}. Back it up: adding a device to a secret takes an operator's key.",
                path.display()
            );
            Ok(identity)
        }
        text => {
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            Identity::parse(&text).with_context(|| {
                format!("{} holds no AGE-SECRET-KEY-1 line: restore it, or move it away", path.display())
            })
        }
    }
}
