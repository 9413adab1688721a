//! 100,000 devices on two servers with one PostgreSQL database. The leader is killed while they speak.
//! Run it under `tests/tools/with-postgres`.

mod lanes;

use std::{thread, time::Instant};

use lanes::{Fleet, in_lanes, round, show_rounds};
use trimtab_tests::{Door, Lab, Member, Meter, Server, Wire};

const DEVICES: usize = 100_000;

fn main() {
    let lab = Lab::local();
    lab.postgres().expect("TRIMTAB_POSTGRES is not set: run this under tests/tools/with-postgres");
    let Fleet { mut members, news } = Fleet::push(&lab, DEVICES);
    let flags = format!("--repo origin.git {}", Server::tls(&lab));
    let [leader, second] = ["data", "second"].map(|data| Server::start_in(&lab, data, "127.0.0.1:0", &flags));
    let (doors, began) = ([&leader, &second].map(|server| Door::of(&lab, server)), Instant::now());
    in_lanes(&doors, &mut members, |_, members, wire| {
        members.iter_mut().for_each(|member| news.report(member, wire, None).unwrap())
    });
    println!("{DEVICES} first reports, as fast as they are taken: {:.0} s", began.elapsed().as_secs_f64());

    let speak = |member: &mut Member, wire: &mut Wire, event| news.speak(member, wire, event, &doors[1]);
    let meters = [&leader, &second].map(|server| Meter::of(&server.process));
    let (before, began) = (meters.each_ref().map(Meter::cpu), Instant::now());
    show_rounds("a minute on both", &[round(&doors, &mut members, news.heartbeat, 1, speak)]);
    for (meter, before) in meters.iter().zip(before) {
        println!(
            "  {:.0}% of one processor; {}",
            (meter.cpu() - before) * 100.0 / began.elapsed().as_secs_f64(),
            meter.memory()
        );
    }
    let waits = thread::scope(|scope| {
        let waits = scope.spawn(|| round(&doors, &mut members, news.heartbeat, 2, speak));
        thread::sleep(news.heartbeat / 2);
        leader.kill();
        waits.join().unwrap()
    });
    show_rounds("the minute of the kill", &[waits]);
    show_rounds("a minute on the other", &[round(&doors[1..], &mut members, news.heartbeat, 3, speak)]);
    let stored = lab.sql("SELECT count(*) FROM events WHERE id LIKE 'load-%'");
    println!("{stored} of {} acknowledged events are stored", DEVICES / 100 * 3);
    println!(
        "{}",
        second
            .get("/metrics")
            .lines()
            .filter(|line| line.starts_with("trimtab_devices{"))
            .collect::<Vec<_>>()
            .join("\n")
    );
}
