//! Sending and hearing the notices that carry logs and tunnels between the servers of a shared database.

use std::time::Duration;

use tokio::runtime::Handle;

use super::failure_log::FailureLog;
use crate::{locks::lock, state::State};

/// In one statement.
const BATCH: usize = 128;
const RETRY: Duration = Duration::from_secs(1);

pub fn send(state: &State) {
    let (bridge, mut failures) = (&state.channels.bridge, FailureLog::default());
    let (mut unsent, mut batch) = (lock(&bridge.unsent), Vec::new());
    while unsent.blocking_recv_many(&mut batch, BATCH) > 0 {
        let notices: Vec<_> =
            batch.drain(..).filter_map(|notice| serde_json::to_string(&notice).ok()).collect();
        failures.note(
            "cannot pass a channel to the other servers",
            state.store.notify(&notices).inspect_err(|_| bridge.reset()),
        );
    }
}

pub fn listen(state: &State, runtime: &Handle) {
    let mut failures = FailureLog::default();
    loop {
        let heard = state.store.listen(|notice| {
            let _context = runtime.enter();
            serde_json::from_str(notice)
                .into_iter()
                .for_each(|notice| state.channels.hear(notice, &state.presence));
        });
        state.channels.bridge.reset();
        failures.note("cannot hear the channels of the other servers", heard);
        std::thread::sleep(RETRY);
    }
}
