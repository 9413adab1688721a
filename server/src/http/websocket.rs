//! Accepting a WebSocket, and passing a channel's frames between it and the channel's other end.

use axum::{
    extract::Request,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper_util::rt::TokioIo;
use trimtab_protocol::{
    channel,
    frame::{self, Role},
};

use super::failure::Failure;
use crate::state::End;

pub fn asks_for(headers: &HeaderMap, protocol: &str) -> bool {
    headers.get(header::UPGRADE).is_some_and(|own| own.as_bytes().eq_ignore_ascii_case(protocol.as_bytes()))
}

/// The answer that accepts the WebSocket, if the request asks for one.
pub fn acceptance(headers: &HeaderMap) -> Option<Response> {
    let key = headers.get(header::SEC_WEBSOCKET_KEY).filter(|_| asks_for(headers, frame::WEBSOCKET))?;
    let headers = [
        (header::CONNECTION, "upgrade".into()),
        (header::UPGRADE, frame::WEBSOCKET.into()),
        (header::SEC_WEBSOCKET_ACCEPT, frame::websocket_accept(key.as_bytes())),
    ];
    Some((StatusCode::SWITCHING_PROTOCOLS, headers).into_response())
}

pub fn required() -> Failure {
    Failure(
        StatusCode::UPGRADE_REQUIRED,
        "this route needs a WebSocket: have any proxy pass upgrades on".into(),
    )
}

/// Call it before answering with the [`acceptance`]. `count` is told the size of each frame, and `until` ends it early.
pub fn relay(
    request: Request,
    End { outgoing, mut incoming }: End,
    count: impl Fn(usize) + Send + Sync + 'static,
    until: impl Future<Output = ()> + Send + 'static,
) {
    tokio::spawn(async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
        let (mut sender, mut receiver) = channel::over_websocket(TokioIo::new(upgraded), Role::Server).await;
        // Only what the other end has sent is worth waiting for. So neither half ends because it cannot deliver.
        let up = async {
            while let Ok(frame) = receiver.frame().await {
                count(frame.1.len());
                let _ = outgoing.send(frame).await;
            }
        };
        let down = async {
            while let Some((kind, body)) = incoming.recv().await {
                count(body.len());
                let _ = sender.send(kind, &body).await;
            }
        };
        tokio::select! {
            () = up => {}
            () = down => {}
            () = until => {}
        }
        drop((outgoing, incoming));
        sender.close(receiver, None).await;
    });
}
