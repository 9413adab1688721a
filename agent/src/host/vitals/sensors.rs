//! What the kernel's own files say about the machine.

use std::{
    fs,
    path::{Path, PathBuf},
};

use trimtab_fleet::vitals::{Memory, Number};

use super::disks::percent;
use crate::host::root::Root;

/// The bits of a Raspberry Pi's `get_throttled`: now, and earlier in this boot.
const UNDERVOLTAGE: u32 = 0x1_0001;
const THROTTLED: u32 = 0xe_000e;

pub struct Sensors<'a>(pub &'a Root);

fn text(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

fn hexadecimal(word: &str) -> Option<u32> {
    u32::from_str_radix(word.trim_start_matches("0x"), 16).ok()
}

impl Sensors<'_> {
    /// Under a `root`, that is the machine's own unless the folder has one.
    fn kernel_file(&self, path: &str) -> PathBuf {
        self.0
            .prefix()
            .map(|_| self.0.outside(path))
            .filter(|own| own.exists())
            .unwrap_or_else(|| path.into())
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.kernel_file(folder)).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    pub fn memory(&self) -> Option<Memory> {
        let table = text(self.kernel_file("/proc/meminfo"))?;
        let bytes = |name: &str| {
            let kib = table.lines().find_map(|row| row.strip_prefix(name))?.split_whitespace().next()?;
            kib.parse::<u64>().ok()?.checked_mul(1024)
        };
        let (total_bytes, available_bytes) = (bytes("MemTotal:")?, bytes("MemAvailable:")?);
        let used_percent = percent(total_bytes.saturating_sub(available_bytes), total_bytes);
        Some(Memory { total_bytes, available_bytes, used_percent })
    }

    pub fn load(&self) -> Option<Number> {
        Number::new(text(self.kernel_file("/proc/loadavg"))?.split(' ').nth(1)?.parse().ok()?)
    }

    pub fn temperature(&self) -> Option<i16> {
        let zones = self.entries("/sys/class/thermal");
        let millidegrees = zones.filter_map(|zone| text(zone.join("temp"))?.parse::<i32>().ok());
        // A sensor that is off says absolute zero, or the like.
        let degrees = millidegrees.map(|value| (f64::from(value) / 1000.0).round() as i16);
        degrees.filter(|value| (-100..200).contains(value)).max()
    }

    /// Whether a Raspberry Pi has had too little voltage, and whether it has slowed itself down.
    pub fn power(&self) -> (Option<bool>, Option<bool>) {
        let mut firmware = [self.kernel_file("/sys/devices/platform/soc/soc:firmware")]
            .into_iter()
            .chain(self.entries("/sys/bus/platform/drivers/raspberrypi-firmware"));
        let bits = firmware.find_map(|device| hexadecimal(&text(device.join("get_throttled"))?));
        let monitor = self
            .entries("/sys/class/hwmon")
            .find(|own| text(own.join("name")).is_some_and(|name| name == "rpi_volt"));
        let alarm = monitor.and_then(|monitor| text(monitor.join("in0_lcrit_alarm"))).map(|flag| flag == "1");
        (bits.map(|bits| bits & UNDERVOLTAGE != 0).max(alarm), bits.map(|bits| bits & THROTTLED != 0))
    }

    /// Of the best link. An interface without one has a level of 0, or of -256.
    pub fn wifi(&self) -> Option<i16> {
        let table = text(self.kernel_file("/proc/net/wireless"))?;
        let levels =
            table.lines().filter_map(|row| row.split_whitespace().nth(3)?.trim_end_matches('.').parse().ok());
        levels.filter(|level| (-150..0).contains(level)).max()
    }

    /// An eMMC gives two estimates, in steps of a tenth. This is the upper end of the worst.
    pub fn wear(&self) -> Option<u8> {
        let estimates = self.entries("/sys/block").filter_map(|disk| text(disk.join("device/life_time")));
        let steps = estimates.filter_map(|text| text.split(' ').filter_map(hexadecimal).max());
        steps.filter(|step| (1..=11).contains(step)).max().map(|step| step as u8 * 10)
    }

    /// A package has asked for one, or a newer kernel of the running one's flavour is installed.
    pub fn is_reboot_due(&self, running: &str) -> bool {
        let is_newer = |entry: fs::DirEntry| {
            let name = entry.file_name().to_string_lossy().into_owned();
            name.strip_prefix("vmlinuz-").is_some_and(|release| supersedes(release, running))
        };
        self.0.outside("/run/reboot-required").exists()
            || fs::read_dir(self.0.outside("/boot")).into_iter().flatten().flatten().any(is_newer)
    }
}

/// Releases are like `6.1.0-28-arm64` or `6.6.51+rpt-rpi-v8`.
fn supersedes(installed: &str, running: &str) -> bool {
    let numbers = |release: &str| -> Vec<u32> {
        release.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
    };
    installed.rsplit('-').next() == running.rsplit('-').next() && numbers(installed) > numbers(running)
}

#[cfg(test)]
mod tests {
    use super::supersedes;

    #[test]
    fn only_a_newer_kernel_of_the_same_flavour_calls_for_a_reboot() {
        assert!(supersedes("6.1.0-28-arm64", "6.1.0-9-arm64"));
        assert!(supersedes("6.12.20+rpt-rpi-v8", "6.6.51+rpt-rpi-v8"));
        assert!(!supersedes("6.12.20+rpt-rpi-2712", "6.6.51+rpt-rpi-v8"));
        assert!(!supersedes("6.1.0-9-arm64", "6.1.0-9-arm64"));
    }
}
