//! Storing what heartbeats have changed, and dropping what is too old.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    app::{App, now},
    approval,
};

const FLUSH: Duration = Duration::from_secs(5);
/// A flush may rewrite all of a table, so a large fleet gets one less often.
const FLUSH_PER_DEVICE: Duration = Duration::from_millis(1);
/// Between two transactions of a flush, so that reports get their turn.
const REST: Duration = Duration::from_millis(50);
const EXPIRY: Duration = Duration::from_secs(3600);

pub fn keep_up(app: &App) {
    let (mut expired, mut has_complained) = (None::<Instant>, false);
    loop {
        let repo = app.board().repo;
        let mut work = || {
            app.flush(|| sleep(REST))?;
            if expired.is_none_or(|expired| expired.elapsed() >= EXPIRY) && app.database().term().is_some() {
                expired = Some(Instant::now());
                app.write(|database| database.expire(now(), |id| repo.inventory.devices.contains_key(id)))?;
            }
            approval::expire(app)
        };
        let error = work().err();
        error
            .iter()
            .filter(|_| !has_complained)
            .for_each(|error| tracing::error!("cannot store heartbeats: {error:#}"));
        has_complained = error.is_some();
        app.limits.forget_old_guesses();
        let devices = u32::try_from(repo.inventory.devices.len()).unwrap_or(u32::MAX);
        drop(repo);
        sleep(FLUSH.max(FLUSH_PER_DEVICE * devices));
    }
}
