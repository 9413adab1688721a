//! Accepting connections, with or without TLS.

use std::time::Duration;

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

use super::{limits::Connections, peer::Peer, tls::Tls};

const HANDSHAKE: Duration = Duration::from_secs(30);
/// Longer than the default heartbeat, so that a device without a stream needs no new handshake for each.
const IDLE: Duration = Duration::from_secs(120);

pub async fn serve(router: Router, listener: TcpListener, tls: Option<Tls>) {
    // Every device keeps a connection.
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    let _ = setrlimit(Resource::Nofile, files);
    let connections = Connections::default();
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
        let Some(permit) = connections.permit(peer.address) else {
            tracing::debug!(from = %peer.address, "a connection is refused: that address has too many");
            continue;
        };
        let _ = stream.set_nodelay(true);
        tokio::spawn(async move {
            let _permit = permit;
            match tls {
                None => serve_connection(stream, router, peer).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = timeout(HANDSHAKE, tls.accept(stream)).await {
                        serve_connection(stream, router, peer).await;
                    }
                }
            }
        });
    }
}

async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    peer: Peer,
) {
    let service = TowerToHyperService::new(tower_layer::Layer::layer(&Extension(peer), router));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
    // A client that goes away is no news.
    let _ = builder.serve_connection(TokioIo::new(stream), service).with_upgrades().await;
}
