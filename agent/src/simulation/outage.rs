//! An outage that is not the device's doing.

use std::time::Duration;

use trimtab_fleet::status::Status;

use super::{
    commits::Commit,
    machine::{CONFIG, TAKEN, WEB, WIFI, password},
    world::World,
};
use crate::host::simulated::{self, ENVIRONMENT, Environment};

const HOUR: Duration = Duration::from_secs(3600);

/// Returns the last status.
fn live(world: &mut World, time: Duration) -> Status {
    let (end, mut last) = (world.now + time, Status::default());
    while world.now < end {
        last = world.step(end - world.now).unwrap_or(last);
    }
    last
}

#[test]
fn a_week_without_a_link_restarts_only_what_holds_a_changed_secret_and_ends_on_the_newest_state() {
    ENVIRONMENT.set(Some(Environment::default()));
    let mut world = World::new();
    world.machine.get().accepted.insert(password(1));
    for number in 0..2 {
        let mut commit = Commit::new("interval = \"1h\"\npoll = \"5m\"");
        commit.password = Some(password(number));
        commit.file(WIFI, "content = \"{{ secrets.wifi }}\"");
        commit.restart("wifi", WIFI);
        [CONFIG, TAKEN].iter().for_each(|path| commit.file(path, &format!("content = \"{number}\"")));
        commit.restart(WEB, CONFIG);
        commit.service("worker", &format!("command = [\"/bin/work\", \"{number}\"]"));
        world.push(&commit);
        assert!(live(&mut world, HOUR).is_well());
    }
    let starts = |world: &World, name| world.machine.get().service(name).starts;
    let untouched = |world: &World| {
        let written = world.path(TAKEN).metadata().unwrap().modified().unwrap();
        (starts(world, WEB), starts(world, "worker"), written, simulated::with(|all| all.boots))
    };
    let (before, wifi) = (untouched(&world), starts(&world, "wifi"));

    world.machine.get().is_offline = true;
    live(&mut world, HOUR * 24 * 7);
    world.machine.get().is_offline = false;
    let status = live(&mut world, HOUR * 2);
    assert!(status.is_well() && world.is_newest(&status), "{status:?}");
    assert_eq!((untouched(&world), world.machine.get().read(WIFI)), (before, Some(password(1))));
    assert_eq!(starts(&world, "wifi") - wifi, 2 * 13, "there and back, in each of 13 rounds");
}
