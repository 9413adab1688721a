//! Asking a device for a log or a tunnel. The device has the last word: these checks only give a clear answer early.

use std::sync::Arc;

use tokio::{sync::oneshot, time::timeout};
use trimtab_protocol::{
    api::span,
    channel::{ChannelRequest, Subject},
    report::{Event, EventKind, Offers},
    status::Link,
    text::{clipped, suggestion},
};

use crate::{
    auth::random_id,
    clock::now,
    devices::find,
    error::{Error, Result},
    order::Order,
    state::{End, State, channels::PATIENCE},
};

/// For one device at one time.
const MOST_WAITING: usize = 32;

/// A request that waits for its device. Dropping it withdraws the request.
pub struct Ticket {
    state: Arc<State>,
    device: String,
    id: String,
    end: oneshot::Receiver<End>,
}

fn check_listed(device: &str, offers: &Offers, subject: &Subject) -> Result<(), String> {
    let (what, name, listed, fix): (_, _, Vec<_>, _) = match subject {
        Subject::Tunnel { .. } if offers.refuses_tunnels => {
            return Err(format!(
                "{device} has `tunnels = false` in its agent.toml, which no commit overrides"
            ));
        }
        Subject::Tunnel { name, .. } => {
            let fix = "give one of its roles [tunnel.NAME] with a `port`, and push";
            ("tunnel", name, offers.tunnels.keys().map(String::as_str).collect(), fix)
        }
        Subject::Log(request) => {
            let fix = "set `logs = \"on-request\"` under [agent], and push";
            ("log", &request.source, offers.logs.iter().map(String::as_str).collect(), fix)
        }
        Subject::Unknown => return Err("this server knows no such request".into()),
    };
    let with_kind = listed.iter().find(|own| own.split_once(':').is_some_and(|(_, own)| own == name));
    let fix = match with_kind {
        _ if listed.contains(&name.as_str()) => return Ok(()),
        _ if listed.is_empty() => fix.into(),
        Some(own) => format!("did you mean `{own}`?"),
        None => suggestion(name, &listed),
    };
    Err(format!("the commit of {device} lists no {what} `{}`: {fix}", clipped(name, 80)))
}

pub fn open(state: &Arc<State>, order: &Order, device: &str, subject: Subject) -> Result<Ticket> {
    state.catch_up()?;
    let snapshot = state.snapshots.get().within(&order.operator.person.scope);
    let view = find(&state.presence, &snapshot, device)?;
    check_listed(device, view.offers().map_err(Error::Conflict)?, &subject).map_err(Error::NotFound)?;
    if let Some(last) = view.liveness.last.as_ref().filter(|_| view.link != Link::Online) {
        let silent = span(now() - last.received);
        return Err(Error::Conflict(format!(
            "{device} is {}, and has not reported for {silent}: try again once it is online",
            view.link
        )));
    }
    if state.channels.requests(device).len() >= MOST_WAITING {
        return Err(Error::OverLimit(format!(
            "{MOST_WAITING} requests wait for {device} already: try again soon"
        )));
    }
    let id = random_id()?;
    let happening = EventKind::Request { what: order.what.clone(), by: order.operator.to_string() };
    state.write(|transaction| {
        transaction.add_events(device, &[Event { id: id.clone(), age_seconds: 0, happening }], now())?;
        order.record(transaction, vec![device.into()])
    })?;
    let end = state.channels.offer(device, ChannelRequest { id: id.clone(), subject });
    state.presence.wake(device);
    Ok(Ticket { state: state.clone(), device: device.into(), id, end })
}

impl Ticket {
    pub async fn end(mut self) -> Result<End> {
        timeout(PATIENCE, &mut self.end).await.ok().and_then(Result::ok).ok_or_else(|| {
            Error::Unavailable(format!(
                "{} has not answered in {} s: it may have just gone offline, have had too many requests, or be behind a proxy that passes no WebSockets",
                self.device,
                PATIENCE.as_secs()
            ))
        })
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.state.channels.withdraw(&self.device, &self.id);
    }
}
