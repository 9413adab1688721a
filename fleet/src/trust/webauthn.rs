//! Signatures that a token made through a browser's WebAuthn interface (OpenSSH's PROTOCOL.u2f).
//! ssh-key does not parse them.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ssh_key::{EcdsaCurve, PublicKey, SshSig, public::KeyData};

use super::{
    Key,
    algorithms::{ecdsa, take_field},
};
use crate::Digest;

const ALGORITHM: &[u8] = b"webauthn-sk-ecdsa-sha2-nistp256@openssh.com";
const HAS_ATTESTATION: u8 = 0x40;
const HAS_EXTENSIONS: u8 = 0x80;

/// `None` unless `blob` is such a signature, and a good one.
pub fn verify(blob: &[u8], namespace: &str, message: &[u8]) -> Option<Key> {
    let mut outer = blob.strip_prefix(b"SSHSIG\0\0\0\x01")?;
    let [key, signed_namespace, _reserved, hash, mut inner] = fields(&mut outer)?;
    let [algorithm, signature] = fields(&mut inner)?;
    let (flags_and_counter, mut inner) = inner.split_first_chunk::<5>()?;
    let [origin, client_data, extensions] = fields(&mut inner)?;
    let key = PublicKey::from_bytes(key).ok()?;
    let KeyData::SkEcdsaSha2NistP256(token) = key.key_data() else { return None };

    // The browser signs a JSON text, whose fixed opening holds what was to be signed.
    let challenge = SshSig::signed_data(namespace, str::from_utf8(hash).ok()?.parse().ok()?, message).ok()?;
    let opening =
        format!(r#"{{"type":"webauthn.get","challenge":"{}","origin":""#, URL_SAFE_NO_PAD.encode(challenge));
    let flags = flags_and_counter[0];
    let well_formed = algorithm == ALGORITHM
        && signed_namespace == namespace.as_bytes()
        && outer.is_empty()
        && inner.is_empty()
        && !origin.contains(&b'"')
        && flags & HAS_ATTESTATION == 0
        && (flags & HAS_EXTENSIONS == 0) == extensions.is_empty()
        && client_data.starts_with(&[opening.as_bytes(), origin, b"\""].concat());
    well_formed.then_some(())?;

    let (application, client_data) = (Digest::of(token.application().as_bytes()), Digest::of(client_data));
    let signed =
        [application.as_bytes(), &flags_and_counter[..], extensions, client_data.as_bytes()].concat();
    ecdsa(EcdsaCurve::NistP256, token.ec_point().as_bytes(), &signed, signature)?;
    Some(Key::from_data(key.key_data().clone()))
}

fn fields<'a, const N: usize>(bytes: &mut &'a [u8]) -> Option<[&'a [u8]; N]> {
    (0..N).map(|_| take_field(bytes)).collect::<Option<Vec<_>>>()?.try_into().ok()
}
