//! Measuring the machine's vitals. Nothing is written, and only the count of pending updates starts a program.

mod disks;
mod sensors;

use std::{
    cell::RefCell,
    sync::Arc,
    time::{Duration, SystemTime},
};

use trimtab_fleet::vitals::{MOST_ADDRESSES, Updates, Vitals};

use self::sensors::Sensors;
use super::{
    addresses,
    clock::uptime,
    packages::Manager,
    root::Root,
    task::{Executor, Progress, Task},
};

/// After apt has failed to say what is pending.
const RETRY: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Sampler(RefCell<State>);

#[derive(Default)]
struct State {
    /// With the uptime at which they were read.
    last: Option<(Duration, Arc<Vitals>)>,
    updates: Option<Updates>,
    /// How the package manager's files were at the last count, and when that began.
    counted: Option<([Option<SystemTime>; 2], Duration)>,
    counting: Option<Task<Result<Option<Updates>, String>>>,
    has_failed: bool,
}

impl Sampler {
    /// No older than `age`. It also gives the uptime at which they were read.
    pub fn read(&self, root: &Root, age: Duration) -> (Duration, Arc<Vitals>) {
        let state = &mut *self.0.borrow_mut();
        state.last.take_if(|(at, _)| uptime() >= *at + age);
        state.last.get_or_insert_with(|| (uptime(), Arc::new(measure(root, state.updates.clone())))).clone()
    }

    /// Counts the pending updates in the background, whenever the packages or their lists have changed.
    pub fn count_updates(&self, manager: &Manager, executor: &Executor) {
        let state = &mut *self.0.borrow_mut();
        match state.counting.as_mut().map(Task::progress) {
            Some(Progress::Running) => return,
            Some(Progress::Ended(result)) => {
                let result =
                    result.inspect_err(|error| tracing::warn!("cannot count the pending updates: {error}"));
                (state.has_failed, state.counting, state.last) = (result.is_err(), None, None);
                state.updates = result.unwrap_or_default();
            }
            Some(Progress::Lost) => (state.has_failed, state.counting) = (true, None),
            None => {}
        }
        let stamps = manager.stamps();
        let holds = |(old, at): (_, Duration)| old == stamps && !(state.has_failed && uptime() > at + RETRY);
        if !state.counted.is_some_and(holds) && manager.occupant().is_none() {
            state.counted = Some((stamps, uptime()));
            state.counting = Some(executor.spawn(manager.count_updates()));
        }
    }
}

fn measure(root: &Root, updates: Option<Updates>) -> Vitals {
    let (sensors, (undervoltage, throttled)) = (Sensors(root), Sensors(root).power());
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    let addresses = addresses::by_interface().into_values().flatten().take(MOST_ADDRESSES);
    Vitals {
        disks: disks::read(root),
        memory: sensors.memory(),
        uptime_seconds: uptime().as_secs(),
        load: sensors.load(),
        temperature_celsius: sensors.temperature(),
        undervoltage,
        throttled,
        wifi_dbm: sensors.wifi(),
        wear_percent: sensors.wear(),
        addresses: addresses.map(|address| address.to_string()).collect(),
        reboot_due: sensors.is_reboot_due(&kernel),
        kernel,
        updates,
        ..Vitals::default()
    }
}
