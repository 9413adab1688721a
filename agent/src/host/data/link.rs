//! The link that downloads go over, and whether it is metered.

use std::{fs, path::Path, time::Duration};

use crate::host::child;

/// How the interfaces of modems begin.
const MOBILE: [&str; 3] = ["ww", "ppp", "rmnet"];

/// A file of the kernel's. A `root` need not have them.
fn read(root: &Path, path: &str) -> String {
    let own = || fs::read_to_string(Path::new("/").join(path));
    fs::read_to_string(root.join(path)).or_else(|_| own()).unwrap_or_default()
}

/// The interface of the best default route, for IPv4 if there is one. Empty if there is none.
pub fn interface(root: &Path) -> String {
    let best = |table: &str| {
        let table = read(root, table);
        let defaults = table.lines().filter_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "00000000", _, _, _, _, metric, "00000000", ..] => Some((metric.parse().ok()?, name)),
            [_, "00", _, _, _, metric, _, _, _, name] if name != "lo" => {
                Some((u32::from_str_radix(metric, 16).ok()?, name))
            }
            _ => None,
        });
        defaults.min().map(|(_, name)| name.to_owned())
    };
    best("proc/net/route").or_else(|| best("proc/net/ipv6_route")).unwrap_or_default()
}

/// By all programs, since the interface came up.
pub fn received(root: &Path, interface: &str) -> u64 {
    read(root, &format!("sys/class/net/{interface}/statistics/rx_bytes")).trim().parse().unwrap_or(0)
}

pub fn is_mobile(root: &Path, interface: &str) -> bool {
    let kind = read(root, &format!("sys/class/net/{interface}/uevent"));
    MOBILE.iter().any(|start| interface.starts_with(start))
        || kind.lines().any(|line| matches!(line, "DEVTYPE=wwan" | "DEVTYPE=ppp"))
}

pub fn has_network_manager() -> bool {
    child::is_installed("nmcli")
}

/// `None` if NetworkManager does not run, does not know, or only guesses that the link is not metered.
pub async fn ask_network_manager(interface: &str) -> Option<bool> {
    let arguments = ["--get-values", "GENERAL.METERED", "device", "show", interface];
    match child::tool("nmcli", &arguments, Duration::from_secs(10)).await.ok()?.trim() {
        "yes" | "yes (guessed)" => Some(true),
        "no" => Some(false),
        _ => None,
    }
}
