//! Leaving a host alone for as long as it asks.

use std::time::{Duration, Instant, SystemTime};

use reqwest::{
    StatusCode,
    header::{DATE, HeaderMap, RETRY_AFTER},
};

const SHORTEST: Duration = Duration::from_secs(1);
/// One wrong header must not keep a device from its repo for days.
const LONGEST: Duration = Duration::from_secs(3600);

/// An answer that means "not now". The host can be reached, and has nothing against the request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Busy {
    /// `None` if the host does not say for how long.
    pub wait: Option<Duration>,
}

impl Busy {
    /// A 503 without `Retry-After` is an ordinary failure: a proxy says that when it cannot get through.
    pub fn of(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        let is_asked = status == StatusCode::TOO_MANY_REQUESTS
            || (status == StatusCode::SERVICE_UNAVAILABLE && headers.contains_key(RETRY_AFTER));
        is_asked.then(|| Self { wait: retry_after(headers) })
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok().map(str::trim);
    let date = |text| httpdate::parse_http_date(text).ok();
    let asked = text(RETRY_AFTER).filter(|text| !text.is_empty())?;
    if asked.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(asked.parse().map_or(LONGEST, Duration::from_secs));
    }
    // By the host's own clock, since the device's may be wrong.
    let now = text(DATE).and_then(date).unwrap_or_else(SystemTime::now);
    Some(date(asked)?.duration_since(now).unwrap_or_default())
}

/// The wait that one host has asked for.
#[derive(Clone, Debug, Default)]
pub struct Patience {
    /// When it ends, and what to say until then.
    until: Option<(Instant, String)>,
    /// How often in a row the host has been busy.
    times: u32,
}

impl Patience {
    /// If the host names no time, the wait starts at `first` and doubles.
    pub fn begin(&mut self, busy: Busy, first: Duration, reason: String) {
        let wait = busy.wait.unwrap_or(first * (1 << self.times.min(12)));
        self.until = Some((Instant::now() + wait.clamp(SHORTEST, LONGEST), reason));
        self.times = self.times.saturating_add(1);
    }

    /// What is left of it.
    pub fn left(&self) -> Option<Duration> {
        self.until.as_ref()?.0.checked_duration_since(Instant::now())
    }

    /// Fails for as long as it lasts.
    pub fn check(&self) -> Result<(), String> {
        self.left().and(self.until.as_ref()).map_or(Ok(()), |(_, reason)| Err(reason.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_is_what_the_host_says_within_the_limits() {
        for (status, asked, seconds) in [
            (429, Some("120"), Some(120)),
            (503, Some(" 7 "), Some(7)),
            (429, Some("Sun, 06 Nov 1994 08:51:07 GMT"), Some(90)),
            (429, Some("Sun, 06 Nov 1994 08:00:00 GMT"), Some(1)),
            (429, Some("0"), Some(1)),
            (429, Some("86400"), Some(3600)),
            (429, Some("99999999999999999999999"), Some(3600)),
            (429, Some("soon"), Some(60)),
            (429, None, Some(60)),
            (503, None, None),
            (403, Some("5"), None),
        ] {
            let mut headers =
                HeaderMap::from_iter([(DATE, "Sun, 06 Nov 1994 08:49:37 GMT".parse().unwrap())]);
            headers.extend(asked.map(|asked| (RETRY_AFTER, asked.parse().unwrap())));
            let (mut patience, before) = (Patience::default(), Instant::now());
            if let Some(busy) = Busy::of(StatusCode::from_u16(status).unwrap(), &headers) {
                patience.begin(busy, Duration::from_secs(60), String::new());
            }
            assert_eq!(
                patience.until.map(|(until, _)| (until - before).as_secs()),
                seconds,
                "{status} {asked:?}"
            );
        }
    }
}
