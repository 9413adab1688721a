//! HTTP, and the only user of axum. A handler parses the request, calls the layers below, and formats their answer.

mod access;
mod api;
mod blocking;
mod dashboard;
mod device;
mod failure;
mod limits;
mod listener;
mod logs;
mod operator;
mod parameters;
mod peer;
mod proxies;
mod routes;
mod tls;
mod websocket;

pub use self::{
    device::DeviceService, listener::serve, operator::OperatorService, proxies::TrustedProxy, routes::router,
    tls::Tls,
};
