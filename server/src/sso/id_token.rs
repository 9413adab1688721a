//! Checking an ID token.

use jsonwebtoken::{
    AlgorithmFamily, DecodingKey, Validation, decode, decode_header,
    errors::ErrorKind,
    jwk::{Jwk, PublicKeyUse},
};
use serde_json::Value;
use trimtab_protocol::text::clipped;

use crate::{
    auth::is_same,
    error::{Error, Result},
};

/// How far the provider's clock may be from the server's, in seconds.
const LEEWAY: u64 = 60;
/// A token that names no key is tried with this many at most.
const MOST_KEYS: usize = 16;
const OTHER_CLIENT: &str = "it is for another client: check --oidc-client-id";

pub struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

fn refusal(why: &str) -> Error {
    Error::Unauthenticated(format!("the provider's ID token is refused, since {why}"))
}

fn explain(error: &jsonwebtoken::errors::Error) -> Error {
    match error.kind() {
        ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => {
            refusal("it has expired or is not valid yet: check the clocks of the server and the provider")
        }
        ErrorKind::InvalidIssuer => refusal("it is from another issuer: check --oidc-issuer"),
        ErrorKind::InvalidAudience => refusal(OTHER_CLIENT),
        _ => refusal(&format!(
            "it cannot be read ({}): have the provider sign it with RS256, and not encrypt it",
            clipped(&error.to_string(), 100)
        )),
    }
}

/// Returns its claims.
pub fn verify(token: &str, keys: &[Jwk], expected: &Expected) -> Result<Value> {
    let header = decode_header(token).map_err(|error| explain(&error))?;
    let family = header.alg.family();
    if family == AlgorithmFamily::Hmac {
        return Err(refusal("it is signed with a shared secret: have the provider sign it with RS256"));
    }
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["iss", "sub", "aud", "exp"]);
    validation.set_issuer(&[expected.issuer]);
    validation.set_audience(&[expected.client_id]);
    (validation.leeway, validation.validate_nbf) = (LEEWAY, true);

    let candidates = keys
        .iter()
        .filter(|key| matches!(key.common.public_key_use, None | Some(PublicKeyUse::Signature)))
        .filter(|key| key.common.key_algorithm.is_none_or(|own| own == header.alg.into()))
        .filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
        .filter_map(|key| DecodingKey::from_jwk(key).ok())
        .filter(|key| key.family() == family);
    let claims = candidates
        .take(MOST_KEYS)
        .map(|key| decode::<Value>(token, &key, &validation))
        .find(|result| !matches!(result, Err(error) if matches!(error.kind(), ErrorKind::InvalidSignature)))
        .ok_or_else(|| refusal("none of the provider's published keys has signed it: try again"))?
        .map_err(|error| explain(&error))?
        .claims;

    let has_other_audiences = claims["aud"].as_array().is_some_and(|audiences| audiences.len() > 1);
    if (has_other_audiences || !claims["azp"].is_null()) && claims["azp"] != expected.client_id {
        Err(refusal(OTHER_CLIENT))
    } else if !claims["nonce"].as_str().is_some_and(|nonce| is_same(nonce, expected.nonce)) {
        Err(refusal("it belongs to another sign-in: try again"))
    } else {
        Ok(claims)
    }
}

#[cfg(test)]
mod tests {
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
    use jsonwebtoken::{Algorithm, EncodingKey, Header, encode};
    use serde_json::json;

    use super::*;
    use crate::clock::now;

    const EXPECTED: Expected = Expected { issuer: "https://id.example", client_id: "trimtab", nonce: "n" };

    fn claims() -> Value {
        json!({"iss": EXPECTED.issuer, "sub": "7", "aud": "trimtab", "exp": now() + 300, "nonce": "n"})
    }

    fn key() -> anyhow::Result<(EncodingKey, Jwk)> {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?;
        let private = EncodingKey::from_ec_der(pair.to_pkcs8v1()?.as_ref());
        let public = Jwk::from_encoding_key(&private, Algorithm::ES256)?;
        Ok((private, public))
    }

    #[test]
    fn a_token_with_one_wrong_or_missing_claim_is_refused() -> anyhow::Result<()> {
        let (private, public) = key()?;
        let keys = [key()?.1, public];
        let passes = |claims: &Value| {
            encode(&Header::new(Algorithm::ES256), claims, &private)
                .map(|token| verify(&token, &keys, &EXPECTED).is_ok())
        };
        assert!(passes(&claims())?);
        for (claim, value) in [
            ("iss", json!("https://other.example")),
            ("aud", json!("other")),
            ("aud", json!(["trimtab", "other"])),
            ("azp", json!("other")),
            ("exp", json!(now() - 120)),
            ("nbf", json!(now() + 3600)),
            ("nonce", json!("other")),
        ] {
            let mut claims = claims();
            claims[claim] = value;
            assert!(!passes(&claims)?, "{claims}");
        }
        for claim in ["iss", "sub", "aud", "exp", "nonce"] {
            let mut claims = claims();
            claims.as_object_mut().map(|claims| claims.remove(claim));
            assert!(!passes(&claims)?, "{claims}");
        }
        Ok(())
    }

    #[test]
    fn only_a_published_public_key_vouches_for_a_token() -> anyhow::Result<()> {
        let shared = EncodingKey::from_secret(&[7; 32])?;
        let keys = [key()?.1, Jwk::from_encoding_key(&shared, Algorithm::HS256)?];
        let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
        for token in [
            encode(&Header::new(Algorithm::ES256), &claims(), &key()?.0)?,
            encode(&Header::new(Algorithm::HS256), &claims(), &shared)?,
            format!("{}.{}.", part(json!({"alg": "none"})), part(claims())),
            String::new(),
        ] {
            assert!(verify(&token, &keys, &EXPECTED).is_err(), "{token}");
        }
        Ok(())
    }
}
