//! What a device knows about itself, and a template can use as `facts`.

use std::collections::BTreeMap;

use serde::Serialize;

/// What the device does not have is left out, and so is undefined in a template.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Facts {
    /// The IPv4 address of the interface that has the default route.
    pub address: Option<String>,
    pub addresses: Vec<String>,
    pub interfaces: BTreeMap<String, Interface>,
    pub mac: Option<String>,
    pub serial: Option<String>,
    pub model: Option<String>,
    pub memory_mb: Option<u64>,
    pub cpus: Option<u64>,
    pub arch: Option<String>,
    pub kernel: Option<String>,
    pub os: Option<String>,
    pub os_version: Option<String>,
    pub os_codename: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Interface {
    pub address: Option<String>,
    pub addresses: Vec<String>,
    pub mac: Option<String>,
}

impl Facts {
    pub const NAMES: [&str; 13] = [
        "address",
        "addresses",
        "interfaces",
        "mac",
        "serial",
        "model",
        "memory_mb",
        "cpus",
        "arch",
        "kernel",
        "os",
        "os_version",
        "os_codename",
    ];

    /// Values of the right types, with which a template is checked away from the device.
    pub(crate) fn sample() -> Self {
        let text = |text: &str| Some(text.to_owned());
        Self {
            address: text("192.0.2.10"),
            addresses: vec!["192.0.2.10".into(), "2001:db8::10".into()],
            interfaces: BTreeMap::new(),
            mac: text("00:00:5e:00:53:01"),
            serial: text("10000000a1b2c3d4"),
            model: text("Raspberry Pi 4 Model B Rev 1.4"),
            memory_mb: Some(3792),
            cpus: Some(4),
            arch: text("aarch64"),
            kernel: text("6.12.25"),
            os: text("debian"),
            os_version: text("13"),
            os_codename: text("trixie"),
        }
    }

    /// The same names as a template sees them.
    pub(crate) fn table(&self) -> serde_json::Value {
        fn drop_unknown(value: &mut serde_json::Value) {
            if let Some(table) = value.as_object_mut() {
                table.retain(|_, inner| !inner.is_null());
                table.values_mut().for_each(drop_unknown);
            }
        }
        let mut table = serde_json::json!(self);
        drop_unknown(&mut table);
        table
    }
}
