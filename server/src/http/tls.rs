//! The server's certificate, which is read again when it is renewed.

use std::{
    fs, io,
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
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::blocking::Pool;
use crate::locks::lock;

type Modified = [Option<SystemTime>; 2];

#[derive(Clone)]
pub struct Tls {
    acceptor: TlsAcceptor,
    certificate: Arc<Certificate>,
}

#[derive(Debug)]
struct Certificate {
    /// The chain and the key.
    files: [PathBuf; 2],
    /// When the files were modified, as of the last try to read them.
    modified: Mutex<Modified>,
    /// Async workers take this lock, so it is never held over a read.
    current: Mutex<Arc<CertifiedKey>>,
}

/// A file that cannot be looked at counts as changed once, and reading it then says what is wrong.
fn modified(files: &[PathBuf; 2]) -> Modified {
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

impl Certificate {
    fn reload_if_changed(&self) {
        let (mut known, now) = (lock(&self.modified), modified(&self.files));
        if std::mem::replace(&mut *known, now) != now {
            match load(&self.files) {
                Ok(renewed) => *lock(&self.current) = renewed,
                Err(error) => tracing::warn!("the old certificate stays in use: {error:#}"),
            }
        }
    }
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        Some(lock(&self.current).clone())
    }
}

impl Tls {
    pub fn new(chain: &Path, key: &Path) -> Result<Self> {
        if std::env::var_os("CREDENTIALS_DIRECTORY").is_some_and(|folder| chain.starts_with(folder)) {
            tracing::warn!(
                "systemd copies a credential only once, so a renewed certificate needs a restart: name a file that the group trimtab-server may read"
            );
        }
        let files = [chain.into(), key.into()];
        let certificate =
            Arc::new(Certificate { modified: modified(&files).into(), current: load(&files)?.into(), files });
        let builder = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?;
        let config = builder.with_no_client_auth().with_cert_resolver(certificate.clone());
        Ok(Self { acceptor: Arc::new(config).into(), certificate })
    }

    pub(super) async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        let certificate = self.certificate.clone();
        Pool::System.run(move || certificate.reload_if_changed()).await;
        self.acceptor.accept(stream).await
    }
}
