//! How a device's machine is doing: disks, memory, heat, power, signal, pending updates and the fleet's own numbers.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{clipped, is_plain_name, size, span};

pub const MOST_DISKS: usize = 12;
pub const MOST_ADDRESSES: usize = 8;
pub const MOST_CUSTOM: usize = 32;
/// Of the packages that have a security update, how many are named.
pub const MOST_PACKAGES: usize = 10;

/// A vital that every agent knows, as filters, limits and plots name it.
pub struct Builtin {
    pub name: &'static str,
    pub unit: &'static str,
    /// The least change that is worth a report.
    dead_band: f64,
}

const fn builtin(name: &'static str, unit: &'static str, dead_band: f64) -> Builtin {
    Builtin { name, unit, dead_band }
}

pub const BUILTIN: [Builtin; 14] = [
    builtin("disk", "%", 2.0),
    builtin("inodes", "%", 5.0),
    builtin("memory", "%", 10.0),
    builtin("load", "", 1.0),
    builtin("temperature", " °C", 5.0),
    builtin("wifi", " dBm", 8.0),
    builtin("wear", "%", 1.0),
    builtin("undervoltage", "", 1.0),
    builtin("throttled", "", 1.0),
    builtin("updates", "", 1.0),
    builtin("security", "", 1.0),
    builtin("reboot", "", 1.0),
    builtin("data", "%", 5.0),
    builtin("uptime", " s", f64::INFINITY),
];

impl Builtin {
    /// `disk:/data` is the vital `disk`, for that one disk.
    pub fn named(name: &str) -> Option<&'static Self> {
        let name = if name.starts_with("disk:/") { "disk" } else { name };
        BUILTIN.iter().find(|builtin| builtin.name == name)
    }
}

/// A finite number.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
pub struct Number(f64);

impl Eq for Number {}

impl Number {
    pub fn new(value: f64) -> Option<Self> {
        (value.abs() <= 1e18).then_some(Self(value))
    }

    pub fn get(self) -> f64 {
        self.0
    }
}

impl TryFrom<f64> for Number {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        Self::new(value).ok_or("is out of range: use a number between -1e18 and 1e18")
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What a device cannot measure is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Vitals {
    /// When the server received them, in Unix seconds. A device leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<i64>,
    pub disks: Vec<Disk>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    pub uptime_seconds: u64,
    /// The average of five minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Number>,
    /// Of the hottest sensor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub temperature_celsius: Option<i16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undervoltage: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throttled: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wifi_dbm: Option<i16>,
    /// How much of the card's life is used, by its own estimate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wear_percent: Option<u8>,
    pub addresses: Vec<String>,
    pub kernel: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updates: Option<Updates>,
    pub reboot_due: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<DataUse>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub custom: BTreeMap<String, Number>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Disk {
    pub mount: String,
    pub total_bytes: u64,
    /// What a program without root's rights can still write.
    pub available_bytes: u64,
    /// As `df` gives it.
    pub used_percent: u8,
    pub inodes_percent: u8,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Memory {
    pub total_bytes: u64,
    pub available_bytes: u64,
    pub used_percent: u8,
}

/// This month's use of the data budget, by the device's own count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DataUse {
    pub used_bytes: u64,
    pub budget_bytes: u64,
}

impl DataUse {
    /// It may pass 100, since commits and rollbacks do not wait. A budget of nothing is used up.
    pub fn percent(self) -> u64 {
        self.used_bytes
            .saturating_mul(100)
            .checked_div(self.budget_bytes)
            .map_or(100, |percent| percent.min(999))
    }
}

impl fmt::Display for DataUse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{} of this month's {} ({}%)",
            size(self.used_bytes),
            size(self.budget_bytes),
            self.percent()
        )
    }
}

/// The packages that have a newer version in the device's own package lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Updates {
    pub pending: u32,
    /// The part of those that comes from a security source.
    pub security: u32,
    /// The first of those.
    pub security_packages: Vec<String>,
    /// When the newest of the lists was published, in Unix seconds. Later updates are not counted.
    pub lists_time: i64,
}

impl Vitals {
    /// The value of a vital. `disk` and `inodes` are those of the fullest disk, and a flag is 0 or 1.
    pub fn value(&self, name: &str) -> Option<f64> {
        let flag = |flag: bool| f64::from(u8::from(flag));
        match name {
            "disk" => self.disks.iter().map(|disk| disk.used_percent).max().map(f64::from),
            "inodes" => self.disks.iter().map(|disk| disk.inodes_percent).max().map(f64::from),
            "memory" => self.memory.map(|memory| memory.used_percent.into()),
            "load" => self.load.map(Number::get),
            "temperature" => self.temperature_celsius.map(f64::from),
            "wifi" => self.wifi_dbm.map(f64::from),
            "wear" => self.wear_percent.map(f64::from),
            "undervoltage" => self.undervoltage.map(flag),
            "throttled" => self.throttled.map(flag),
            "updates" => self.updates.as_ref().map(|updates| updates.pending.into()),
            "security" => self.updates.as_ref().map(|updates| updates.security.into()),
            "reboot" => Some(flag(self.reboot_due)),
            "data" => self.data.map(|data| data.percent() as f64),
            "uptime" => Some(self.uptime_seconds as f64),
            _ => match name.strip_prefix("disk:") {
                Some(mount) => Some(self.disks.iter().find(|disk| disk.mount == mount)?.used_percent.into()),
                None => self.custom.get(name).copied().map(Number::get),
            },
        }
    }

    /// Every vital that has a value, by its name.
    pub fn values(&self) -> Vec<(String, f64)> {
        let of_disks = self.disks.iter().map(|disk| format!("disk:{}", disk.mount));
        let names = BUILTIN.iter().map(|builtin| builtin.name.into());
        let names = names.chain(of_disks).chain(self.custom.keys().cloned());
        names.filter_map(|name| self.value(&name).map(|value| (name, value))).collect()
    }

    /// Whether anything has left its dead band around what was `sent`. For the fleet's own numbers that is 5%.
    pub fn has_moved_from(&self, sent: &Self) -> bool {
        let (values, before) = (self.values(), sent.values());
        let has_moved = |((name, value), (other, old)): (&(String, f64), &(String, f64))| {
            let band = Builtin::named(name).map_or(old.abs() / 20.0, |builtin| builtin.dead_band);
            name != other || (value != old && (value - old).abs() >= band)
        };
        values.len() != before.len()
            || values.iter().zip(&before).any(has_moved)
            || self.disks.iter().zip(&sent.disks).any(|(disk, old)| disk.read_only != old.read_only)
            || self.data.map(|data| data.budget_bytes) != sent.data.map(|data| data.budget_bytes)
            || (&self.addresses, &self.kernel, &self.updates)
                != (&sent.addresses, &sent.kernel, &sent.updates)
    }

    /// For people: each with a label.
    pub fn summary(&self, now: i64) -> Vec<(String, String)> {
        let of_disk = |disk: &Disk| {
            let (percent, free, total) =
                (disk.used_percent, size(disk.available_bytes), size(disk.total_bytes));
            let inodes = (disk.inodes_percent > percent)
                .then(|| format!(", {}% of its inodes used", disk.inodes_percent));
            let mode = if disk.read_only { ", read-only" } else { "" };
            (
                format!("disk {}", disk.mount),
                format!("{percent}% used, {free} free of {total}{}{mode}", inodes.unwrap_or_default()),
            )
        };
        let of_updates = |Updates { pending, security, security_packages: named, lists_time }: &Updates| {
            let more = if *security as usize > named.len() { ", …" } else { "" };
            let names =
                if named.is_empty() { String::new() } else { format!(" ({}{more})", named.join(", ")) };
            format!(
                "{pending} pending, {security} for security{names}, by lists that are {} old",
                span(now - lists_time)
            )
        };
        let number = |name: &'static str| (name, self.value(name).map(|value| with_unit(name, value)));
        let flag = |flag: bool| if flag { "yes" } else { "no" }.to_owned();
        let others = [
            (
                "memory",
                self.memory.map(|own| format!("{}% used of {}", own.used_percent, size(own.total_bytes))),
            ),
            number("load"),
            number("temperature"),
            ("undervoltage", self.undervoltage.map(flag)),
            ("throttled", self.throttled.map(flag)),
            number("wifi"),
            number("wear"),
            ("data budget", self.data.map(|data| data.to_string())),
            ("uptime", Some(span(self.uptime_seconds.cast_signed()))),
            ("addresses", Some(self.addresses.join(", ")).filter(|all| !all.is_empty())),
            ("kernel", Some(self.kernel.clone())),
            ("updates", Some(self.updates.as_ref().map_or("unknown".into(), of_updates))),
            ("reboot due", Some(flag(self.reboot_due))),
        ];
        let others = others.into_iter().filter_map(|(label, text)| Some((label.into(), text?)));
        let custom = self.custom.iter().map(|(name, value)| (name.clone(), value.to_string()));
        self.disks.iter().map(of_disk).chain(others).chain(custom).collect()
    }

    /// Bounds what a device says, before it reaches a page, a terminal or a model.
    pub fn bound(&mut self) {
        self.disks.truncate(MOST_DISKS);
        self.addresses.truncate(MOST_ADDRESSES);
        self.updates.iter_mut().for_each(|updates| updates.security_packages.truncate(MOST_PACKAGES));
        let packages = self.updates.iter_mut().flat_map(|updates| &mut updates.security_packages);
        let mounts = self.disks.iter_mut().map(|disk| &mut disk.mount);
        for text in mounts.chain(packages).chain(&mut self.addresses).chain([&mut self.kernel]) {
            *text = clipped(text, 100);
        }
        self.uptime_seconds = self.uptime_seconds.min(u32::MAX.into());
        self.updates.iter_mut().for_each(|own| own.lists_time = own.lists_time.clamp(0, u32::MAX.into()));
        let custom = std::mem::take(&mut self.custom).into_iter();
        let is_custom = |name: &str| is_plain_name(name) && Builtin::named(name).is_none();
        self.custom.extend(custom.filter(|(name, _)| is_custom(name)).take(MOST_CUSTOM));
    }
}

/// A vital that the agent knows may be written in any case.
pub fn folded(name: &str) -> &str {
    BUILTIN
        .iter()
        .find(|builtin| builtin.name.eq_ignore_ascii_case(name))
        .map_or(name, |builtin| builtin.name)
}

/// "93%", "61 °C"
pub fn with_unit(name: &str, value: f64) -> String {
    format!("{value}{}", Builtin::named(name).map_or("", |builtin| builtin.unit))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vitals(used_percent: u8, queue: f64) -> Vitals {
        Vitals {
            disks: vec![Disk { mount: "/".into(), used_percent, ..Disk::default() }],
            custom: [("queue".into(), Number(queue))].into(),
            ..Vitals::default()
        }
    }

    #[test]
    fn only_a_change_past_the_dead_band_is_news() {
        let sent = vitals(50, 100.0);
        assert!(!Vitals { uptime_seconds: 9999, ..vitals(51, 104.0) }.has_moved_from(&sent));
        assert!(vitals(52, 100.0).has_moved_from(&sent));
        assert!(vitals(50, 95.0).has_moved_from(&sent));
        assert!(Vitals { undervoltage: Some(true), ..sent.clone() }.has_moved_from(&sent));
        assert!(!vitals(50, 0.0).has_moved_from(&vitals(50, 0.0)));
        assert!(vitals(50, 1.0).has_moved_from(&vitals(50, 0.0)));
    }
}
