//! Checking one signature as SSH encodes it.
//!
//! The mathematics is ed25519-dalek's strict check and the TLS stack's ECDSA and RSA, which the agent carries anyway.

use aws_lc_rs::signature as lc;
use ssh_key::{EcdsaCurve, HashAlg, public::RsaPublicKey};

/// Takes one length-prefixed field from the front of `bytes`.
pub fn take_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let (length, rest) = bytes.split_first_chunk()?;
    let (field, rest) = rest.split_at_checked(usize::try_from(u32::from_be_bytes(*length)).ok()?)?;
    *bytes = rest;
    Some(field)
}

pub fn ed25519(key: &[u8; 32], signed: &[u8], signature: &[u8]) -> Option<()> {
    let signature = ed25519_dalek::Signature::from_slice(signature).ok()?;
    ed25519_dalek::VerifyingKey::from_bytes(key).ok()?.verify_strict(signed, &signature).ok()
}

pub fn ecdsa(curve: EcdsaCurve, point: &[u8], signed: &[u8], mut signature: &[u8]) -> Option<()> {
    let (algorithm, width) = match curve {
        EcdsaCurve::NistP256 => (&lc::ECDSA_P256_SHA256_FIXED, 32),
        EcdsaCurve::NistP384 => (&lc::ECDSA_P384_SHA384_FIXED, 48),
        EcdsaCurve::NistP521 => (&lc::ECDSA_P521_SHA512_FIXED, 66),
    };
    let mut fixed = Vec::new();
    for _r_then_s in 0..2 {
        fixed.extend(padded(unsigned(take_field(&mut signature)?), width)?);
    }
    lc::UnparsedPublicKey::new(algorithm, point).verify(signed, &fixed).ok()
}

pub fn rsa(key: &RsaPublicKey, hash: HashAlg, signed: &[u8], signature: &[u8]) -> Option<()> {
    let parameters = match hash {
        HashAlg::Sha256 => &lc::RSA_PKCS1_2048_8192_SHA256,
        HashAlg::Sha512 => &lc::RSA_PKCS1_2048_8192_SHA512,
        _ => return None,
    };
    let (n, e) = (unsigned(key.n().as_bytes()), unsigned(key.e().as_bytes()));
    lc::RsaPublicKeyComponents { n, e }.verify(parameters, signed, &padded(signature, n.len())?).ok()
}

/// SSH puts a zero before a number whose top bit is set.
fn unsigned(number: &[u8]) -> &[u8] {
    number.strip_prefix(&[0]).unwrap_or(number)
}

fn padded(number: &[u8], width: usize) -> Option<Vec<u8>> {
    Some([&vec![0; width.checked_sub(number.len())?], number].concat())
}
