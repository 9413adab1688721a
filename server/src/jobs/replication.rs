//! Keeping in step with the other servers of a shared database, and taking the lead when it is free.

use std::time::Duration;

use crate::state::State;

const TICK: Duration = Duration::from_millis(200);

pub fn run(state: &State) {
    let mut term = None;
    loop {
        let stepped = state.exchange(TICK).and_then(|()| state.store.contend());
        let was_cut_off = state.replica.set_cut_off(stepped.is_err());
        match stepped {
            Err(error) if !was_cut_off => tracing::error!("the database cannot be reached: {error}"),
            Ok(()) if was_cut_off => tracing::info!("the database answers again"),
            _ => {}
        }
        if was_cut_off {
            state.presence.excuse_silence();
        }
        let before = std::mem::replace(&mut term, state.store.term());
        if term.is_some() && term != before {
            tracing::info!("this server leads: it decides the rollout, and sends the alerts");
            state.refresh.request();
        }
        std::thread::sleep(TICK);
    }
}
