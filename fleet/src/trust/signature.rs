//! OpenSSH's detached signatures (SSHSIG), as `git commit -S` and `ssh-keygen -Y sign` make them.

use base64::{Engine, engine::general_purpose::STANDARD};
use ssh_key::{
    Algorithm, Certificate, EcdsaCurve, Signature, SshSig,
    encoding::{Decode, Encode},
    public::KeyData,
};

use super::{
    Key,
    algorithms::{ecdsa, ed25519, rsa},
    webauthn,
};
use crate::Digest;

const BEGIN: &str = "-----BEGIN SSH SIGNATURE-----";
const END: &str = "-----END SSH SIGNATURE-----";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Malformed, made for another purpose, or not over this message.
    Bad,
    /// Perhaps good, but made in a way that this build cannot check. Says which.
    Unsupported(String),
}

/// The key that signed `message`. Whether that key is trusted is the caller's question.
pub fn verify(armored: &[u8], namespace: &str, message: &[u8]) -> Result<Key, Fault> {
    let blob = unarmor(armored)?;
    let Some(signature) = parse(&blob) else {
        return webauthn::verify(&blob, namespace, message).ok_or(Fault::Bad);
    };
    if signature.namespace() != namespace {
        return Err(Fault::Bad);
    }
    let signed = SshSig::signed_data(namespace, signature.hash_alg(), message).map_err(|_| Fault::Bad)?;
    let signing = match signature.public_key() {
        KeyData::Certificate(certificate) => certificate.public_key(),
        plain => plain,
    };
    check(signing, signature.signature(), &signed).map(|()| Key::from_data(signature.public_key().clone()))
}

/// A signature on one line, without its armour.
pub(super) fn to_line(armored: &str) -> String {
    armored.lines().map(str::trim).filter(|line| ![BEGIN, END].contains(line)).collect()
}

pub(super) fn from_line(line: &str) -> String {
    format!("{BEGIN}\n{line}\n{END}\n")
}

/// The authority that signed a certificate. Whether that is trusted is the caller's question.
pub(super) fn issuer(certificate: &Certificate) -> Option<Key> {
    let whole = certificate.to_bytes().ok()?;
    let signed =
        whole.get(..whole.len().checked_sub(certificate.signature().encoded_len_prefixed().ok()?)?)?;
    check(certificate.signature_key(), certificate.signature(), signed).ok()?;
    Some(Key::from_data(certificate.signature_key().clone()))
}

fn check(key: &KeyData, signature: &Signature, signed: &[u8]) -> Result<(), Fault> {
    let (key, bytes) = (Key::from_data(key.clone()), signature.as_bytes());
    key.check_usable().map_err(|_| {
        Fault::Unsupported(format!("an unsupported size or kind of {} key", signature.algorithm()))
    })?;
    let good = match (key.data(), signature.algorithm()) {
        (KeyData::Ed25519(key), Algorithm::Ed25519) => ed25519(&key.0, signed, bytes),
        (KeyData::Ecdsa(key), Algorithm::Ecdsa { curve }) if key.curve() == curve => {
            ecdsa(curve, key.as_sec1_bytes(), signed, bytes)
        }
        (KeyData::Rsa(key), Algorithm::Rsa { hash: Some(hash) }) => rsa(key, hash, signed, bytes),
        (KeyData::SkEd25519(key), Algorithm::SkEd25519) => from_token(key.application(), signed, bytes)
            .and_then(|(signed, bytes)| ed25519(&key.public_key().0, &signed, bytes)),
        (KeyData::SkEcdsaSha2NistP256(key), Algorithm::SkEcdsaSha2NistP256) => {
            from_token(key.application(), signed, bytes).and_then(|(signed, bytes)| {
                ecdsa(EcdsaCurve::NistP256, key.ec_point().as_bytes(), &signed, bytes)
            })
        }
        _ => None,
    };
    good.ok_or(Fault::Bad)
}

fn unarmor(armored: &[u8]) -> Result<Vec<u8>, Fault> {
    let text = str::from_utf8(armored).map_err(|_| Fault::Bad)?.trim();
    if text.starts_with("-----BEGIN PGP") {
        return Err(Fault::Unsupported("OpenPGP".into()));
    }
    if text.starts_with("-----BEGIN SIGNED MESSAGE") {
        return Err(Fault::Unsupported("X.509".into()));
    }
    // Signers other than OpenSSH wrap their lines at other widths, which OpenSSH accepts.
    let body = text.strip_prefix(BEGIN).and_then(|rest| rest.strip_suffix(END)).ok_or(Fault::Bad)?;
    STANDARD.decode(body.split_whitespace().collect::<String>()).map_err(|_| Fault::Bad)
}

fn parse(blob: &[u8]) -> Option<SshSig> {
    let mut reader = ssh_key::encoding::Decoder::from_bytes(blob).ok()?;
    let signature = SshSig::decode(&mut reader).ok()?;
    reader.finish(signature).ok()
}

/// A hardware token signs its application, flags and counter along with the message.
fn from_token<'a>(application: &str, signed: &[u8], bytes: &'a [u8]) -> Option<(Vec<u8>, &'a [u8])> {
    let (signature, flags_and_counter) = bytes.split_last_chunk::<5>()?;
    let (application, signed) = (Digest::of(application.as_bytes()), Digest::of(signed));
    Some(([application.as_bytes(), &flags_and_counter[..], signed.as_bytes()].concat(), signature))
}
