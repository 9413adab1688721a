//! Since when the server has been able to hear devices. Its own absence is held against none of them.

use std::sync::Mutex;

use crate::{clock::now, locks::lock};

/// In seconds. The clock is read twice a second, so after a longer pause the process, or its machine, has stood still.
const FREEZE: i64 = 3;
/// Two absences with less than this between them count as one.
const BRIEF: i64 = 60;

/// One instant, for a whole walk of the fleet.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now: i64,
    /// For how many seconds the server has been able to hear every device.
    pub(super) listening: i64,
    /// When its last absence began.
    pub(super) left: i64,
    /// When the first began, of those that have followed each other too closely for a device to report in between.
    pub(super) first_left: i64,
}

impl Moment {
    /// Whether nothing but time has passed since `earlier`.
    pub fn continues(self, earlier: Self) -> bool {
        let absences = |it: Self| (it.now - it.listening, it.left, it.first_left);
        self.now >= earlier.now && absences(self) == absences(earlier)
    }

    /// For a server that was last away from `left` until `returned`.
    #[cfg(test)]
    pub fn after(left: i64, returned: i64, now: i64) -> Self {
        Self { now, listening: now - returned, left, first_left: left }
    }
}

struct Times {
    first_left: i64,
    left: i64,
    returned: i64,
    last_read: i64,
}

impl Times {
    fn since(left: i64) -> Self {
        Self { first_left: left, left, returned: now(), last_read: now() }
    }

    fn note_absence(&mut self, from: i64, now: i64) {
        if from - self.returned > BRIEF {
            self.first_left = from;
        }
        (self.left, self.returned) = (from, now);
    }
}

pub struct Listening(Mutex<Times>);

impl Default for Listening {
    fn default() -> Self {
        Self(Mutex::new(Times::since(now())))
    }
}

impl Listening {
    /// Whoever asks first after a freeze notices it, so nothing is judged before that.
    pub fn moment(&self) -> Moment {
        let mut times = lock(&self.0);
        let now = now();
        let before = std::mem::replace(&mut times.last_read, now);
        if (now - before).abs() > FREEZE {
            times.note_absence(before.min(now), now);
        }
        Moment { now, listening: now - times.returned, left: times.left, first_left: times.first_left }
    }

    /// For a server that cannot take what devices send just now.
    pub fn interrupt(&self) {
        let now = self.moment().now;
        lock(&self.0).note_absence(now, now);
    }

    /// For a server that knows nothing of the time since `left`.
    pub fn restart(&self, left: i64) {
        *lock(&self.0) = Times::since(left);
    }
}
