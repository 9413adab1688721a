//! `[agent.data]`: how much a device may download, and over which links.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text;

/// A number of bytes as people write it: "500MB", "1.5 GB", "64 KiB".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Size(pub u64);

const UNITS: [(&str, u64); 9] = [
    ("TB", 1_000_000_000_000),
    ("GB", 1_000_000_000),
    ("MB", 1_000_000),
    ("kB", 1000),
    ("B", 1),
    ("TiB", 1 << 40),
    ("GiB", 1 << 30),
    ("MiB", 1 << 20),
    ("KiB", 1 << 10),
];

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(0));
        let unit = UNITS.iter().find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()));
        let bytes = number.parse::<f64>().ok().zip(unit).map(|(number, (_, unit))| number * *unit as f64);
        bytes.filter(|bytes| *bytes <= 1e15).map(|bytes| Self(bytes.round() as u64)).ok_or_else(|| {
            format!("`{text}` is not a size of up to 1000 TB: write a number and a unit, as in \"500MB\" or \"1.5GB\"")
        })
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Size> for String {
    fn from(Size(bytes): Size) -> Self {
        let (name, unit) =
            UNITS.into_iter().find(|(_, unit)| bytes % unit == 0 && bytes > 0).unwrap_or(("B", 1));
        format!("{}{name}", bytes / unit)
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::size(self.0))
    }
}

/// A day that every month has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "i64")]
pub struct Day(pub i8);

impl TryFrom<i64> for Day {
    type Error = &'static str;

    fn try_from(day: i64) -> Result<Self, Self::Error> {
        if (1..=28).contains(&day) { Ok(Self(day as i8)) } else { Err("is not in every month: use 1 to 28") }
    }
}

/// How much a device may download.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct DataBudget {
    /// A download that does not fit into what is left of this waits.
    pub per_month: Option<Size>,
    /// The day of the month on which the count starts again, in UTC. The default is 1.
    pub first_day: Option<Day>,
    /// A larger download waits for a link that is not metered.
    pub largest_metered: Option<Size>,
    /// Interfaces that are metered, whatever the device finds. A name may end in `*`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metered: Vec<String>,
    /// Interfaces that are not. This comes before `metered`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmetered: Vec<String>,
}

/// What a download asks of the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// A file of at least `size` bytes, of which `missing` have not arrived. `is_fallback` if its patch could not be used.
    File { size: u64, missing: u64, is_fallback: bool },
    /// Another program fetches it, and does not say how much that is.
    Unknown { is_large: bool },
}

impl Need {
    /// What to do about its waiting. `otherwise` would let it go as it is.
    fn advice(self, otherwise: &str) -> String {
        match self {
            Self::File { is_fallback: true, .. } => format!(
                "its patch is missing or cannot be used, as the action `patch` says. Mend that and push any commit, or {otherwise}"
            ),
            Self::File { .. } | Self::Unknown { .. } => otherwise.into(),
        }
    }
}

impl DataBudget {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the commit calls `interface` metered, if it says anything about it.
    pub fn declares_metered(&self, interface: &str) -> Option<bool> {
        let matches = |name: &String| {
            name.strip_suffix('*').map_or(name == interface, |start| interface.starts_with(start))
        };
        let lists = [(&self.unmetered, false), (&self.metered, true)];
        lists.into_iter().find(|(names, _)| names.iter().any(matches)).map(|(_, is_metered)| is_metered)
    }

    /// Why `need` must wait once `used` bytes of the month are gone, as the rest of a sentence.
    ///
    /// It does not name `used`, since a reason that changes with every poll would cost a report each time.
    pub fn shortfall(&self, need: Need, used: u64) -> Option<String> {
        let budget = self.per_month?;
        let why = match need {
            Need::File { size, .. } if size > budget.0 => {
                return Some(format!(
                    "waits for the data budget, since {} is more than a month's {budget}: {}",
                    Size(size),
                    need.advice("raise `per_month`")
                ));
            }
            Need::File { missing, .. } if missing > budget.0.saturating_sub(used) => {
                format!("less than {} is left of this month's {budget}", Size(missing))
            }
            Need::Unknown { .. } if used >= budget.0 => format!("this month's {budget} are used up"),
            Need::File { .. } | Need::Unknown { .. } => return None,
        };
        Some(format!(
            "waits for the data budget, since {why}: {}",
            need.advice("raise `per_month`, or wait for the next month")
        ))
    }

    /// Why `need` must wait if the link is metered, as the rest of a sentence.
    pub fn when_metered(&self, need: Need) -> Option<String> {
        let largest = self.largest_metered?;
        let why = match need {
            Need::File { size, .. } if size > largest.0 => {
                format!("{} is more than {largest}: {}", Size(size), need.advice("raise `largest_metered`"))
            }
            Need::Unknown { is_large: true } => "its size is unknown: remove `largest_metered`".into(),
            Need::File { .. } | Need::Unknown { .. } => return None,
        };
        Some(format!("waits for a link that is not metered, since {why} to let it go"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_write_them() {
        for (text, bytes) in
            [("500MB", 500_000_000), (" 1.5 gb", 1_500_000_000), ("64KiB", 65_536), ("0B", 0)]
        {
            assert_eq!(text.parse(), Ok(Size(bytes)));
            assert_eq!(String::from(Size(bytes)).parse(), Ok(Size(bytes)));
        }
        for text in ["", "500", "MB", "-1MB", "1,5GB", "5 Mbit", "1e99GB", "9999TB", "٣MB"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_has_no_known_size_waits_once_the_month_is_used_up_and_on_a_metered_link_if_it_is_large() {
        let budget = DataBudget {
            per_month: Some(Size(100)),
            largest_metered: Some(Size(10)),
            ..DataBudget::default()
        };
        let [package, image] = [false, true].map(|is_large| Need::Unknown { is_large });
        assert_eq!([99, 100].map(|used| budget.shortfall(package, used).is_some()), [false, true]);
        assert_eq!([package, image].map(|need| budget.when_metered(need).is_some()), [false, true]);
    }
}
