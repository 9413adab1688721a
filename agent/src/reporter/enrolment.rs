//! Asking to join a fleet whose inventory does not have this device's key.

use reqwest::{Client, RequestBuilder};
use trimtab_fleet::report::{self, Enrolment, Purpose};

use crate::{config::Config, host::facts::facts, identity::Identity};

/// `None` without a join token.
pub fn request(
    client: &Client,
    config: &Config,
    identity: &Identity,
) -> Result<Option<RequestBuilder>, String> {
    let (Some(file), Some(server)) = (&config.join_token_file, &config.server) else { return Ok(None) };
    let token = std::fs::read_to_string(file)
        .map_err(|error| format!("cannot read `join_token_file` {}: {error}", file.display()))?;
    let enrolment = Enrolment {
        fleet: config.anchor.fleet,
        device: config.device.clone(),
        key: identity.signer.public(),
        recipient: identity.age.recipient(),
        facts: facts(&config.root),
    };
    let body = serde_json::to_vec(&enrolment).map_err(|error| error.to_string())?;
    let (signature, proof) = (
        identity.signer.sign(Purpose::Enrolment, &body),
        report::join_proof(token.trim_start_matches('\u{feff}'), &body),
    );
    let request = client
        .post(format!("{server}{}", report::ENROLMENT_PATH))
        .header(report::SIGNATURE_HEADER, report::to_header(&signature))
        .header(report::JOIN_HEADER, report::to_header(&proof));
    Ok(Some(request.body(body)))
}
