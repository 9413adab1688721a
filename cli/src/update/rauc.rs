//! What RAUC says of a bundle, where the operator's computer has RAUC.

use std::{fs::File, io::Read, path::Path, process::Command};

use anyhow::{Result, ensure};
use serde_json::Value;
use trimtab_fleet::{Digest, text::clipped};

const SQUASHFS: [u8; 4] = *b"hsqs";

/// `None` unless streaming `bundle` would save data. A plain download can resume, which a stream cannot.
pub fn manifest_hash(bundle: &Path, version: &str) -> Result<Option<Digest>> {
    let mut start = [0; 4];
    if File::open(bundle)?.read_exact(&mut start).is_err() || start != SQUASHFS {
        return Ok(None);
    }
    // Each device checks the signature against its own keyring.
    let output =
        Command::new("rauc").args(["info", "--no-verify", "--output-format=json"]).arg(bundle).output();
    let Some(info) = output.ok().and_then(|output| serde_json::from_slice::<Value>(&output.stdout).ok())
    else {
        remark!(
            "note: `rauc info` cannot read the image here, so devices will download it whole, and not stream it"
        );
        return Ok(None);
    };
    let own = info["version"].as_str().unwrap_or(version);
    ensure!(
        own == version,
        "the bundle has the version {}: give that as --version, or check the URL",
        clipped(own, 60)
    );
    let images = info["images"].as_array().into_iter().flatten().filter_map(Value::as_object);
    let is_adaptive = images.flat_map(|image| image.values()).any(|image| !image["adaptive"][0].is_null());
    let hash = info["hash"].as_str().and_then(|hash| hash.parse().ok());
    Ok(hash.filter(|_| is_adaptive && info["format"] == "verity"))
}
