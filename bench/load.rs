//! The server with TLS: the memory of a held connection, and then 100,000 devices on one processor.
//! `DEVICES` sets another number, and above 100,000 the server may use every processor.
//! Under `tests/tools/with-postgres`, it is on PostgreSQL. It needs Chromium, and 16,000 open files.

mod lanes;

use std::{
    thread,
    time::{Duration, Instant},
};

use lanes::{Fleet, in_lanes, round, show_rounds};
use rustix::process::{Resource, getrlimit, setrlimit};
use trimtab_tests::{Browser, Door, Lab, Member, Meter, Server, median};

const LINES: usize = 15_000;
/// They last about two minutes, in which the server stores every device's heartbeats once.
const PAGE_ROUNDS: usize = 7;

fn start(lab: &Lab, count: usize) -> (Server<'_>, Fleet, [Door; 1]) {
    let mut fleet = Fleet::push(lab, count);
    let server = Server::start_with(lab, "127.0.0.1:0", &format!("--repo origin.git {}", Server::tls(lab)));
    if count <= 100_000 {
        lab.sh(&format!("taskset -apc 0 {}", server.process.id()));
    }
    let (doors, began) = ([Door::of(lab, &server)], Instant::now());
    in_lanes(&doors, &mut fleet.members, |_, members, wire| {
        members.iter_mut().for_each(|member| fleet.news.report(member, wire, None).unwrap())
    });
    println!("{count} first reports, as fast as they are taken: {:.0} s", began.elapsed().as_secs_f64());
    (server, fleet, doors)
}

fn open_lines(doors: &[Door], members: &mut [Member]) {
    in_lanes(doors, members, |_, members, _| {
        members.iter_mut().for_each(|member| member.open_line(doors[0].connect().unwrap()))
    });
}

fn held_connections() {
    let lab = Lab::local();
    let (server, Fleet { mut members, .. }, doors) = start(&lab, LINES);
    let meter = Meter::of(&server.process);
    let before = meter.mebibytes("VmRSS");
    open_lines(&doors, &mut members);
    in_lanes(&doors, &mut members, |_, members, wire| {
        members.iter_mut().for_each(|member| member.beat(wire).unwrap())
    });
    let (after, lines) = (meter.mebibytes("VmRSS"), server.metric("lines"));
    let each = |mebibytes: f64| mebibytes * 1048.576 / lines as f64;
    println!(
        "{lines} held connections: {:.1} kB each; {:.1} kB with all else that the server holds",
        each(after - before),
        each(after)
    );
}

/// Each in turn, so that a burst of the server's other work does not fall on one page alone.
fn pages(door: &Door, server: &Server) {
    let mut wire = door.connect().unwrap();
    let mut pages = [
        "/",
        "/?q=site-7+fails",
        "/devices?sort=last_seen",
        "/rollouts",
        "/devices/pi-000007",
        "/api/v1/devices",
        "/api/v1/devices?status=drifted",
        "/api/v1/gaps",
        "/metrics",
    ]
    .map(|path| (path, Vec::new()));
    for _ in 0..PAGE_ROUNDS {
        for (path, times) in &mut pages {
            // As often as an open page refreshes itself.
            thread::sleep(Duration::from_secs(2));
            let (began, token) = (Instant::now(), format!("Authorization: Bearer {}", server.token));
            assert_eq!(wire.ask(&format!("GET {path}"), &token, b"").unwrap().0, 200);
            times.push(began.elapsed().as_secs_f64() * 1000.0);
        }
    }
    for (path, times) in pages {
        println!("{path}: median {:.0} ms, of {times:.0?}", median(times.iter().copied()));
    }
}

fn main() {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    if std::env::var_os("DEVICES").is_none() {
        held_connections();
    }

    let (lab, count) =
        (Lab::local(), std::env::var("DEVICES").map_or(100_000, |count| count.parse().unwrap()));
    let (server, Fleet { mut members, news }, doors) = start(&lab, count);
    let meter = Meter::of(&server.process);
    open_lines(&doors, &mut members[..LINES.min(count)]);

    let rounds = (120 / news.heartbeat.as_secs()) as usize;
    let mut two_minutes = |first: usize| {
        let speak = |member: &mut Member, wire: &mut _, event| news.speak(member, wire, event, &doors[0]);
        let each =
            (first..first + rounds).map(|number| round(&doors, &mut members, news.heartbeat, number, speak));
        each.collect::<Vec<_>>()
    };
    let own = Meter::of_this_process();
    let (before, began) = ([&meter, &own].map(Meter::cpu), Instant::now());
    show_rounds("two minutes", &two_minutes(1));
    let percent = |meter: &Meter, before: f64| (meter.cpu() - before) * 100.0 / began.elapsed().as_secs_f64();
    println!(
        "{:.0}% of one processor, and {:.0}% for the devices",
        percent(&meter, before[0]),
        percent(&own, before[1])
    );
    println!("they took {:.0} s; {}", began.elapsed().as_secs_f64(), meter.memory());
    let waits = thread::scope(|scope| {
        let waits = scope.spawn(|| two_minutes(3));
        pages(&doors[0], &server);
        waits.join().unwrap()
    });
    show_rounds("two minutes with pages", &waits);
    let stored = lab.sql("SELECT count(*) FROM events WHERE id LIKE 'load-%'");
    println!("{stored} of {} events are stored", count / 100 * 2 * rounds);
    for text in
        ["again", "once more", "{{ device.id }}"].into_iter().take(if count > 100_000 { 2 } else { 3 })
    {
        let (pushed, began) = (lab.greet(text), Instant::now());
        server.hook();
        server.wait_for_tip(&pushed);
        println!(
            "a push of `{text}` is taken up in {:.1} s; {}",
            began.elapsed().as_secs_f64(),
            meter.memory()
        );
    }
    if count > 100_000 {
        return;
    }

    // Without TLS, since Chromium does not know the lab's CA.
    let server = Server::start_with(&lab, &server.kill(), "--repo origin.git");
    let mut browser = Browser::start();
    let loads = (0..11).map(|round| {
        browser.visit(&format!("{}/?token={}&round={round}", server.url, server.token));
        browser.wait_until(&format!("location.search == '?round={round}' && performance.getEntriesByType('navigation')[0].duration > 0"));
        browser.value("performance.getEntriesByType('navigation')[0].duration").as_f64().unwrap()
    });
    println!("/ loaded in Chromium, with no other load: median {:.0} ms", median(loads));
}
