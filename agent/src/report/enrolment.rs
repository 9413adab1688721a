//! Asking to join a fleet whose inventory does not have this device's key.

use reqwest::{Client, RequestBuilder};
use trimtab_fleet::report::{self, Answer, Enrolment, Inquiry, Introduction, Purpose};
use trimtab_sys::web;

use super::request::{complaint, read, send};
use crate::{config::Config, host::facts::facts, identity::Identity};

/// `None` without a join token.
pub fn request(
    client: &Client,
    config: &Config,
    identity: &Identity,
) -> Result<Option<RequestBuilder>, String> {
    let (Some(file), Some(server)) = (&config.join_token_file, &config.server) else { return Ok(None) };

    let enrolment = Enrolment {
        fleet: config.anchor.fleet,
        device: config.device.clone(),
        key: identity.signer.public(),
        recipient: identity.age.recipient(),
        facts: facts(&config.root),
    };
    let body = serde_json::to_vec(&enrolment).map_err(|error| error.to_string())?;
    let signature = identity.signer.sign(Purpose::Enrolment, &body);
    let request = client
        .post(format!("{server}{}", report::ENROLMENT_PATH))
        .header(report::SIGNATURE_HEADER, report::to_header(&signature))
        .header(report::JOIN_HEADER, proof(file, &body)?);
    Ok(Some(request.body(body)))
}

fn proof(token_file: &std::path::Path, body: &[u8]) -> Result<String, String> {
    let token = std::fs::read_to_string(token_file)
        .map_err(|error| format!("cannot read `join_token_file` {}: {error}", token_file.display()))?;
    Ok(report::to_header(&report::join_proof(token.trim_start_matches('\u{feff}'), body)))
}

/// Has `server` check the fleet and the join token. It leaves no trace there.
pub async fn inquire(config: &Config, server: &str) -> Result<Introduction, String> {
    let body =
        serde_json::to_vec(&Inquiry { fleet: config.anchor.fleet }).map_err(|error| error.to_string())?;
    let mut request =
        web::client(&config.network.options()?)?.post(format!("{server}{}", report::INQUIRY_PATH));
    if let Some(file) = &config.join_token_file {
        request = request.header(report::JOIN_HEADER, proof(file, &body)?);
    }
    let (code, body) = read(send(request.body(body)).await?).await?;
    let refusal = |_| complaint(code, serde_json::from_slice::<Answer>(&body).unwrap_or_default());
    serde_json::from_slice(&body).map_err(refusal)
}
