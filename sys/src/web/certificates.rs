//! Checking a host's certificate on a device whose clock may say 1970.

use std::sync::{Arc, OnceLock};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

pub fn tls_config(ca: &[u8]) -> Result<ClientConfig, String> {
    let extra = CertificateDer::pem_slice_iter(ca).collect::<Result<Vec<_>, _>>().unwrap_or_default();
    if extra.is_empty() && !ca.is_empty() {
        return Err("the CA given holds no certificate: it must be PEM text, starting with -----BEGIN CERTIFICATE-----".into());
    }
    let provider = Arc::new(aws_lc_rs::default_provider());
    let verifier =
        Verifier { extra, roots: OnceLock::new(), algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| error.to_string())?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

#[derive(Debug)]
struct Verifier {
    extra: Vec<CertificateDer<'static>>,
    /// Loaded at the first handshake: plain HTTP needs none.
    roots: OnceLock<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    fn roots(&self) -> &RootCertStore {
        self.roots.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            if roots.is_empty() {
                roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
            }
            roots.add_parsable_certificates(self.extra.iter().cloned());
            roots
        })
    }
}

impl ServerCertVerifier for Verifier {
    /// A certificate that is "not yet valid" shows that the clock is behind, so the chain is checked
    /// again as of that certificate's first second. Time only moves forward here: what has expired
    /// by the device's clock stays expired.
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        mut now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        let mut steps = intermediates.len().min(8) + 1;
        loop {
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                self.roots(),
                intermediates,
                now,
                self.algorithms.all,
            ) {
                Err(Error::InvalidCertificate(CertificateError::NotValidYetContext {
                    not_before, ..
                })) if steps > 0 => {
                    (now, steps) = (not_before, steps - 1);
                }
                // `openssl req -x509` marks a self-signed certificate as a CA, which a leaf must not be.
                Err(Error::InvalidCertificate(CertificateError::Other(_))) if self.extra.contains(leaf) => {
                    break;
                }
                result => break result?,
            }
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
