//! The server on one processor, with TLS: the memory of a held connection, and then 100,000 devices that speak once a minute.
//! Under `tests/tools/with-postgres`, it is on PostgreSQL. It needs Chromium, and 16,000 open files.

use std::{
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Resource, getrlimit, setrlimit};
use trimtab_tests::{Browser, Door, Impostor, Lab, Member, Meter, Server, Wire, median};

const LINES: usize = 15_000;
const LANES: usize = 50;
/// They last about two minutes, in which the server stores every device's heartbeats once.
const PAGE_ROUNDS: usize = 7;
const PERIOD: Duration = Duration::from_secs(60);

fn start<'a>(lab: &'a Lab, count: usize) -> (Server<'a>, Vec<Member>, String) {
    let members = Member::enrol_all(lab, count);
    lab.waves(&[("canary", "10m")]);
    lab.setting("heartbeat", "\"60s\"");
    let commit = lab.greet("hello");
    let server = Server::start_with(lab, "127.0.0.1:0", &format!("--repo origin.git {}", Server::tls(lab)));
    lab.sh(&format!("taskset -apc 0 {}", server.process.id()));
    (server, members, commit)
}

/// A tenth of the devices have some trouble. With `event`, something has happened on it.
fn report(member: &mut Member, wire: &mut Wire, commit: &str, event: Option<usize>) {
    let number: usize = member.id[3..].parse().unwrap();
    let health = match number % 10 {
        7 => {
            let gap = Impostor::gap(&format!("service:s{}", number % 3), "normal", 60);
            format!(r#""degraded","reasons":{{"health":{}}},"gaps":[{gap}]"#, gap["reason"])
        }
        _ => r#""healthy""#.into(),
    };
    let versions =
        format!(r#"{{"app:player":"1.{}","probe:python":"3.11.2","package:chromium":"120.0"}}"#, number % 4);
    let status = format!(
        r#""commit":"{commit}","source":"current","sync":"synced","health":{health},"versions":{versions}"#
    );
    let drift = r#""type":"drift","resource":"file:/etc/motd","want":"mode 0644","have":"mode 0600","repaired":true,"cause":"local""#;
    let event =
        event.map(|round| format!(r#"{{"id":"load-{round}","age_seconds":0,{drift}}}"#)).unwrap_or_default();
    member.report(wire, &status, &format!(r#""heartbeat_seconds":60,"events":[{event}]"#)).unwrap();
}

/// Each lane has a connection, and its share of the devices.
fn in_lanes<M: Send, T: Send>(
    door: &Door,
    members: &mut [M],
    work: impl Fn(usize, &mut [M], &mut Wire) -> T + Sync,
) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let lanes = members.chunks_mut(members.len().div_ceil(LANES)).enumerate();
        let lanes: Vec<_> = lanes
            .map(|(lane, members)| scope.spawn(move || work(lane, members, &mut door.connect().unwrap())))
            .collect();
        lanes.into_iter().map(|lane| lane.join().unwrap()).collect()
    })
}

fn open_lines(door: &Door, members: &mut [Member]) {
    in_lanes(door, members, |_, members, _| {
        members.iter_mut().for_each(|member| member.open_line(door.connect().unwrap()))
    });
}

fn held_connections() {
    let lab = Lab::local();
    let (server, mut members, commit) = start(&lab, LINES);
    let (door, meter) = (Door::of(&lab, &server), Meter::of(&server.process));
    in_lanes(&door, &mut members, |_, members, wire| {
        members.iter_mut().for_each(|member| report(member, wire, &commit, None))
    });
    let before = meter.mebibytes("VmRSS");
    open_lines(&door, &mut members);
    in_lanes(&door, &mut members, |_, members, wire| {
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

/// Has each speak once in a minute. Returns how long each waited for its answer, from when it was due.
fn spread(
    door: &Door,
    members: &mut [&mut Member],
    speak: impl Fn(&mut Member, &mut Wire) + Sync,
) -> Vec<Duration> {
    let began = Instant::now() + Duration::from_secs(1);
    let lanes = in_lanes(door, members, |lane, members, wire| {
        let gap = PERIOD / members.len() as u32;
        let turn = |(index, member): (usize, &mut &mut Member)| {
            let due = began + gap * index as u32 + gap * lane as u32 / LANES as u32;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            speak(member, wire);
            due.elapsed()
        };
        members.iter_mut().enumerate().map(turn).collect::<Vec<_>>()
    });
    lanes.concat()
}

/// The waits of the heartbeats, and of the one device in a hundred that has news.
fn minute(door: &Door, members: &mut [Member], commit: &str, round: usize) -> [Vec<Duration>; 2] {
    let mut sorts = [Vec::new(), Vec::new()];
    members
        .iter_mut()
        .enumerate()
        .for_each(|(index, member)| sorts[usize::from(index % 100 == round)].push(member));
    let [calm, changing] = &mut sorts;
    thread::scope(|scope| {
        let reports =
            scope.spawn(|| spread(door, changing, |member, wire| report(member, wire, commit, Some(round))));
        [spread(door, calm, |member, wire| member.beat(wire).unwrap()), reports.join().unwrap()]
    })
}

fn show_minutes(title: &str, minutes: &[[Vec<Duration>; 2]]) {
    show_waits(title, minutes.concat().concat());
    show_waits("  the reports among them", minutes.iter().flat_map(|[_, reports]| reports.clone()).collect());
}

fn show_waits(title: &str, mut waits: Vec<Duration>) {
    waits.sort();
    let [half, most, longest] =
        [50, 99, 100].map(|percent| waits[(waits.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0);
    println!(
        "{title}: {} answered; median {half:.1} ms, 99% within {most:.1} ms, longest {longest:.0} ms",
        waits.len()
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
    let (server, mut members, commit) = start(&lab, count);
    let (door, meter, began) = (Door::of(&lab, &server), Meter::of(&server.process), Instant::now());
    in_lanes(&door, &mut members, |_, members, wire| {
        members.iter_mut().for_each(|member| report(member, wire, &commit, None))
    });
    println!("{count} first reports, as fast as they are taken: {:.0} s", began.elapsed().as_secs_f64());
    open_lines(&door, &mut members[..LINES.min(count)]);

    let (before, began) = (meter.cpu(), Instant::now());
    show_minutes("two minutes", &[1, 2].map(|round| minute(&door, &mut members, &commit, round)));
    println!("{:.0}% of one processor", (meter.cpu() - before) * 100.0 / began.elapsed().as_secs_f64());
    let waits = thread::scope(|scope| {
        let waits = scope.spawn(|| [3, 4].map(|round| minute(&door, &mut members, &commit, round)));
        pages(&door, &server);
        waits.join().unwrap()
    });
    show_minutes("two minutes with pages", &waits);
    let (pushed, began) = (lab.greet("again"), Instant::now());
    server.hook();
    server.wait_for_tip(&pushed);
    println!("a push is taken up in {:.0} s", began.elapsed().as_secs_f64());
    println!("RSS {:.0} MiB, at its peak {:.0} MiB", meter.mebibytes("VmRSS"), meter.mebibytes("VmHWM"));
    println!(
        "{} of {} events are stored",
        lab.sql("SELECT count(*) FROM events WHERE id LIKE 'load-%'"),
        count / 100 * 4
    );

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
