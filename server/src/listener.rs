//! Accepting connections, with or without TLS.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use crate::{app::App, routes};

const HANDSHAKE: Duration = Duration::from_secs(30);
/// Longer than the default heartbeat, so that a device without a line needs no new handshake for each.
const IDLE: Duration = Duration::from_secs(120);

/// The other end of a request.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub tls: bool,
}

pub async fn serve(app: Arc<App>, listener: TcpListener, tls: Option<TlsAcceptor>) {
    // Every device keeps a connection.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _ = setrlimit(Resource::Nofile, files);
    let router = routes::router(app.clone());
    loop {
        let (stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection ({error}): raise the limit on open files");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let (peer, router, tls) =
            (Peer { address: address.ip(), tls: tls.is_some() }, router.clone(), tls.clone());
        let Some(seat) = app.limits.seat(peer) else { continue };
        let _ = stream.set_nodelay(true);
        tokio::spawn(async move {
            let _seat = seat;
            match tls {
                None => converse(stream, router, peer).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(HANDSHAKE, tls.accept(stream)).await {
                        converse(stream, router, peer).await;
                    }
                }
            }
        });
    }
}

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, router: Router, peer: Peer) {
    let service = TowerToHyperService::new(tower_layer::Layer::layer(&Extension(peer), router));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
    // A client that goes away is no news.
    let _ = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}
