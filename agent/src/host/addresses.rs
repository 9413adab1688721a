//! The device's own network addresses.

use std::{
    collections::BTreeMap,
    fs,
    net::{IpAddr, Ipv6Addr},
};

/// Interfaces that come and go with containers.
const PASSING: [&str; 6] = ["veth", "docker", "podman", "br-", "cni", "virbr"];

/// By interface, IPv4 first. Without those that no other machine can use, and without IPv6's daily private ones.
pub fn by_interface() -> BTreeMap<String, Vec<IpAddr>> {
    const TEMPORARY: u32 = 1;
    let table = fs::read_to_string("/proc/net/if_inet6").unwrap_or_default();
    let temporary = table.lines().filter_map(|row| {
        let row: Vec<_> = row.split_whitespace().collect();
        let address = Ipv6Addr::from_bits(u128::from_str_radix(row.first()?, 16).ok()?);
        (u32::from_str_radix(row.get(4)?, 16).ok()? & TEMPORARY != 0).then_some(IpAddr::from(address))
    });
    let (temporary, mut all) = (temporary.collect::<Vec<_>>(), BTreeMap::<_, Vec<_>>::new());
    for own in if_addrs::get_if_addrs().unwrap_or_default() {
        let is_passing =
            PASSING.iter().any(|start| own.name.starts_with(start)) || temporary.contains(&own.ip());
        if !own.is_loopback() && !own.is_link_local() && !is_passing {
            all.entry(own.name.clone()).or_default().push(own.ip());
        }
    }
    all.values_mut().for_each(|addresses| addresses.sort());
    all
}

/// The interface of the best default route for IPv4.
pub fn default_interface() -> Option<String> {
    let table = fs::read_to_string("/proc/net/route").ok()?;
    let defaults = table.lines().filter_map(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "00000000", _, _, _, _, metric, "00000000", ..] => Some((metric.parse::<u32>().ok()?, name)),
        _ => None,
    });
    defaults.min().map(|(_, name)| name.into())
}
