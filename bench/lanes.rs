//! Simulated devices that speak to a server at their heartbeat, over a few shared connections.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use trimtab_tests::{Door, Impostor, Lab, Member, Wire};

const LANES: usize = 50;

pub struct Fleet {
    pub members: Vec<Member>,
    pub news: News,
}

/// What the devices report.
pub struct News {
    commit: String,
    pub heartbeat: Duration,
}

impl Fleet {
    /// Pushes a fleet with a wave. Up to 100,000 devices speak every minute, and more at the default heartbeat.
    pub fn push(lab: &Lab, count: usize) -> Self {
        let members = Member::enrol_all(lab, count);
        let heartbeat = Duration::from_secs(if count > 100_000 { 120 } else { 60 });
        lab.waves(&[("canary", "10m")]);
        lab.setting("heartbeat", &format!("\"{}s\"", heartbeat.as_secs()));
        lab.sh("trimtab -C fleet shard 2>&1");
        Self { members, news: News { commit: lab.greet("hello"), heartbeat } }
    }
}

impl News {
    /// A tenth of the devices have some trouble. With `event`, something has happened on it.
    pub fn report(&self, member: &mut Member, wire: &mut Wire, event: Option<usize>) -> io::Result<()> {
        let (number, commit) = (member.id[3..].parse::<usize>().unwrap(), &self.commit);
        let health = match number % 10 {
            7 => {
                let gap = Impostor::gap(&format!("service:s{}", number % 3), "normal", 60);
                format!(r#""degraded","reasons":{{"health":{}}},"gaps":[{gap}]"#, gap["reason"])
            }
            _ => r#""healthy""#.into(),
        };
        let versions = format!(
            r#"{{"app:player":"1.{}","probe:python":"3.11.2","package:chromium":"120.0"}}"#,
            number % 4
        );
        let status = format!(
            r#""commit":"{commit}","source":"current","sync":"synced","health":{health},"versions":{versions}"#
        );
        let drift = r#""type":"drift","resource":"file:/etc/motd","want":"mode 0644","have":"mode 0600","repaired":true,"cause":"local""#;
        let event = event
            .map(|round| format!(r#"{{"id":"load-{round}","age_seconds":0,{drift}}}"#))
            .unwrap_or_default();
        // In a large fleet the first reports take so long that the earliest devices would count as offline.
        let seconds = if self.heartbeat.as_secs() > 60 { 600 } else { 60 };
        member.report(wire, &status, &format!(r#""heartbeat_seconds":{seconds},"events":[{event}]"#))
    }

    /// As an agent does, it sends a whole report if its heartbeat is refused, and connects to `other` if that fails too.
    pub fn speak(&self, member: &mut Member, wire: &mut Wire, event: Option<usize>, other: &Door) {
        let once = |member: &mut Member, wire: &mut Wire| {
            if event.is_none() && member.beat(wire).is_ok() {
                Ok(())
            } else {
                self.report(member, wire, event)
            }
        };
        if once(member, wire).is_err() {
            member.close_line();
            *wire = other.connect().unwrap();
            once(member, wire).unwrap();
        }
    }
}

/// Each lane has a connection to one of the doors, and its share of the devices.
pub fn in_lanes<M: Send, T: Send>(
    doors: &[Door],
    members: &mut [M],
    work: impl Fn(usize, &mut [M], &mut Wire) -> T + Sync,
) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let lanes = members.chunks_mut(members.len().div_ceil(LANES)).enumerate();
        let lanes: Vec<_> = lanes
            .map(|(lane, members)| {
                scope.spawn(move || work(lane, members, &mut doors[lane % doors.len()].connect().unwrap()))
            })
            .collect();
        lanes.into_iter().map(|lane| lane.join().unwrap()).collect()
    })
}

/// Has each speak once in `period`. Returns how long each waited for its answer, from when it was due.
fn spread(
    doors: &[Door],
    members: &mut [&mut Member],
    period: Duration,
    speak: impl Fn(&mut Member, &mut Wire) + Sync,
) -> Vec<Duration> {
    let began = Instant::now() + Duration::from_secs(1);
    let lanes = in_lanes(doors, members, |lane, members, wire| {
        let gap = period / members.len() as u32;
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
pub type Round = [Vec<Duration>; 2];

/// `speak` is given the round's `number` for a device with news.
pub fn round(
    doors: &[Door],
    members: &mut [Member],
    period: Duration,
    number: usize,
    speak: impl Fn(&mut Member, &mut Wire, Option<usize>) + Sync,
) -> Round {
    let mut sorts = [Vec::new(), Vec::new()];
    members
        .iter_mut()
        .enumerate()
        .for_each(|(index, member)| sorts[usize::from(index % 100 == number)].push(member));
    let [calm, changing] = &mut sorts;
    thread::scope(|scope| {
        let reports =
            scope.spawn(|| spread(doors, changing, period, |member, wire| speak(member, wire, Some(number))));
        [spread(doors, calm, period, |member, wire| speak(member, wire, None)), reports.join().unwrap()]
    })
}

pub fn show_rounds(title: &str, rounds: &[Round]) {
    show_waits(title, rounds.concat().concat());
    show_waits("  the reports among them", rounds.iter().flat_map(|[_, reports]| reports.clone()).collect());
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
