//! Whether systemd takes a text for a calendar time, as systemd.time(7) defines it. A test holds this against
//! `systemd-analyze calendar`.

const WORDS: [&str; 13] = [
    "minutely",
    "hourly",
    "daily",
    "weekly",
    "monthly",
    "quarterly",
    "yearly",
    "annually",
    "anually",
    "biannually",
    "bi-annually",
    "semiannually",
    "semi-annually",
];
const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MOST_IN_A_LIST: usize = 241;
/// 2200-01-01, in seconds since 1970.
const END_OF_TIME: u64 = 7_258_118_400;

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Year,
    Month,
    Day,
    /// Counted from the month's end.
    LastDay,
    Hour,
    Minute,
    /// Counted in microseconds.
    Second,
}

/// Returns its time zone, which only a list of zones can judge. The error names the part that is wrong.
pub fn check(text: &str) -> Result<Option<&str>, String> {
    let text = text.trim_matches(' ');
    let (event, zone) = match text.rsplit_once(' ') {
        Some((event, zone)) if may_be_zone(zone) => (event, Some(zone)),
        _ => (text, None),
    };
    if !WORDS.iter().any(|word| word.eq_ignore_ascii_case(event)) {
        check_event(event)?;
    }
    Ok(zone.filter(|zone| !zone.eq_ignore_ascii_case("UTC")))
}

fn may_be_zone(word: &str) -> bool {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_+/".contains(c));
    word.eq_ignore_ascii_case("UTC") || (is_plain && word.starts_with(|c: char| c.is_ascii_uppercase()))
}

fn check_event(event: &str) -> Result<(), String> {
    let mut words = event.split(' ').filter(|word| !word.is_empty()).peekable();
    if let Some(days) = words.next_if(|word| word.starts_with(|c: char| c.is_ascii_alphabetic())) {
        check_days(days).ok_or_else(|| format!("`{days}` is no list of weekdays, from Monday to Sunday"))?;
    } else if words.peek().is_none() {
        return Err("it is empty".into());
    }
    let is_complete = match words.next_if(|word| !word.contains(':')) {
        Some(stamp) if stamp.starts_with('@') => {
            let seconds = stamp[1..].parse::<u64>().ok().filter(|seconds| *seconds < END_OF_TIME);
            seconds.map(|_| true).ok_or_else(|| format!("`{stamp}` is no number of seconds since 1970"))?
        }
        Some(date) => check_date(date)
            .map(|()| false)
            .ok_or_else(|| format!("`{date}` is no date, nor a time such as 03:00"))?,
        None => false,
    };
    let time = words.next_if(|_| !is_complete);
    if let Some(time) = time {
        check_time(time).ok_or_else(|| format!("`{time}` is no time of day"))?;
    }
    match words.next() {
        Some(more) => Err(format!("`{more}` is out of place")),
        None if event.ends_with(' ') && (time.is_some() || is_complete) => {
            Err("it has two spaces before its zone".into())
        }
        None => Ok(()),
    }
}

fn check_days(days: &str) -> Option<()> {
    let number = |name: &str| {
        DAYS.iter().position(|day| day.eq_ignore_ascii_case(name) || day[..3].eq_ignore_ascii_case(name))
    };
    days.strip_suffix(',').unwrap_or(days).split(',').try_for_each(|range| {
        let (first, last) = range.split_once("..").or(range.split_once('-')).unwrap_or((range, range));
        (number(first)? <= number(last)?).then_some(())
    })
}

fn check_date(date: &str) -> Option<()> {
    let (front, day) = date.rsplit_once(['-', '~'])?;
    let (year, month) = front.split_once('-').unwrap_or(("*", front));
    check_list(year, Field::Year)?;
    check_list(month, Field::Month)?;
    check_list(day, if date.contains('~') { Field::LastDay } else { Field::Day })
}

fn check_time(time: &str) -> Option<()> {
    let (hour, rest) = time.split_once(':')?;
    let (minute, second) = rest.split_once(':').unwrap_or((rest, "0"));
    check_list(hour, Field::Hour)?;
    check_list(minute, Field::Minute)?;
    check_list(second, Field::Second)
}

fn check_list(list: &str, field: Field) -> Option<()> {
    if list == "*" {
        return Some(());
    }
    let ranges = Some(list.split(',')).filter(|ranges| ranges.clone().count() <= MOST_IN_A_LIST);
    ranges?.try_for_each(|range| check_range(range, field))
}

/// `START[..STOP][/STEP]`
fn check_range(range: &str, field: Field) -> Option<()> {
    let (bounds, step) = range.split_once('/').map_or((range, None), |(bounds, step)| (bounds, Some(step)));
    let (start, stop) = bounds.split_once("..").map_or((bounds, None), |(start, stop)| (start, Some(stop)));
    let unit = if field == Field::Second { 1_000_000 } else { 1 };
    let value = |text: &str| {
        number(text, unit).map(|value| match value {
            0..70 if field == Field::Year => value + 2000,
            70..100 if field == Field::Year => value + 1900,
            _ => value,
        })
    };
    let (low, high) = match field {
        Field::Year => (1970, 2199),
        Field::Month => (1, 12),
        Field::Day => (1, 31),
        Field::LastDay => (1, 28),
        Field::Hour => (0, 23),
        Field::Minute => (0, 59),
        Field::Second => (0, 60 * unit - 1),
    };
    let stride = step.map_or(Some(unit), |step| number(step, unit)).filter(|stride| *stride > 0)?;
    let start = value(start).filter(|start| (low..=high).contains(start))?;
    let fits = match (stop, step) {
        (None, None) => true,
        (None, Some(_)) if field == Field::LastDay => start - stride >= low,
        (None, Some(_)) => start + stride <= high,
        (Some(stop), _) => {
            let length = value(stop)? - start;
            // Only the last step that is reached has to be in range.
            let is_too_short = field == Field::Second && step.is_none() && length < stride;
            length >= 0 && start + length - length % stride <= high && !is_too_short
        }
    };
    fits.then_some(())
}

/// In parts of which `unit` make one. Only seconds have a fraction.
fn number(text: &str, unit: i64) -> Option<i64> {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (whole, fraction) = text.split_once('.').filter(|_| unit > 1).unwrap_or((text, "0"));
    let whole = whole.parse::<i32>().ok().filter(|_| digits(whole) && digits(fraction))?;
    let tenths = format!("{fraction:0<7}")[..7].parse::<i64>().ok()?;
    Some(i64::from(whole) * unit + (tenths + 5) / 10).filter(|value| i32::try_from(*value).is_ok())
}
