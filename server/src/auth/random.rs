//! Random words.

use crate::error::{Error, Result};

fn random_hex<const BYTES: usize>() -> Result<String> {
    let mut bytes = [0; BYTES];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| Error::Unavailable("the server has no random numbers: try again".into()))?;
    Ok(hex::encode(bytes))
}

/// For an approval, or for another request to a device.
pub fn random_id() -> Result<String> {
    random_hex::<8>()
}

/// For a token or a cookie.
pub fn random_secret() -> Result<String> {
    random_hex::<20>()
}
