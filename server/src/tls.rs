//! The server's certificate, which is read again when it is renewed.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use anyhow::{Context, Result};
use rustls::{
    ServerConfig,
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::app::lock;

type Stamps = [Option<SystemTime>; 2];

#[derive(Debug)]
struct Renewing {
    /// The chain and the key.
    files: [PathBuf; 2],
    loaded: Mutex<(Stamps, Arc<CertifiedKey>)>,
}

fn stamps(files: &[PathBuf; 2]) -> Stamps {
    files.each_ref().map(|file| fs::metadata(file).and_then(|file| file.modified()).ok())
}

fn load([chain, key]: &[PathBuf; 2]) -> Result<Arc<CertifiedKey>> {
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates =
        certificates.with_context(|| format!("cannot read --tls-cert {} as PEM", chain.display()))?;
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read --tls-key {} as PEM", key.display()))?;
    let certified = CertifiedKey::from_der(certificates, private, &default_provider());
    certified.map(Arc::new).with_context(|| {
        format!("{} does not start with the certificate of {}", chain.display(), key.display())
    })
}

impl ResolvesServerCert for Renewing {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        let (mut loaded, stamps) = (lock(&self.loaded), stamps(&self.files));
        if std::mem::replace(&mut loaded.0, stamps) != stamps {
            match load(&self.files) {
                Ok(renewed) => loaded.1 = renewed,
                Err(error) => tracing::warn!("the old certificate stays in use: {error:#}"),
            }
        }
        Some(loaded.1.clone())
    }
}

pub fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let files = [chain.into(), key.into()];
    let resolver = Renewing { loaded: Mutex::new((stamps(&files), load(&files)?)), files };
    let builder = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(builder.with_no_client_auth().with_cert_resolver(Arc::new(resolver))).into())
}
