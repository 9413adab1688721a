//! What the machine says about itself. Under a `root`, that is read there.

use std::{collections::BTreeMap, fs, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_fleet::{
    facts::{Facts as TemplateFacts, Interface},
    report::Facts,
};

use super::{addresses, machine::Machine};

/// What gives each device of one image an id of its own.
#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum IdSource {
    Serial,
    Mac,
}

fn read(root: &Path, path: &str) -> Option<String> {
    let text = String::from_utf8_lossy(&fs::read(root.join(path)).ok()?).into_owned();
    Some(text.trim_matches(|c: char| c == '\0' || c.is_whitespace()).to_owned())
        .filter(|text| !text.is_empty())
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// A field of os-release.
pub fn of_system(root: &Path, name: &str) -> Option<String> {
    let release = read(root, "etc/os-release")?;
    Some(
        release
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix('='))?
            .trim_matches(['"', '\''])
            .into(),
    )
}

fn model(root: &Path) -> Option<String> {
    ["sys/firmware/devicetree/base/model", "sys/class/dmi/id/product_name"]
        .iter()
        .find_map(|path| read(root, path))
}

/// Those that reports carry.
pub fn facts(root: &Path) -> Facts {
    let os: Vec<_> = ["ID", "VERSION_ID"].into_iter().filter_map(|name| of_system(root, name)).collect();
    Facts {
        arch: Machine::arch().name().to_owned().into(),
        os: os.join("-").into(),
        model: model(root).unwrap_or_default().into(),
    }
}

/// Those that templates can use.
pub fn for_templates(root: &Path) -> TemplateFacts {
    let (addresses, mut interfaces) = (addresses::by_interface(), BTreeMap::<_, Interface>::new());
    for entry in fs::read_dir(root.join("sys/class/net")).into_iter().flatten().flatten() {
        if entry.path().join("device").exists() {
            interfaces.entry(entry.file_name().to_string_lossy().into()).or_default().mac =
                read(&entry.path(), "address");
        }
    }
    for (name, own) in &addresses {
        let interface = interfaces.entry(name.clone()).or_default();
        interface.mac = read(root, &format!("sys/class/net/{name}/address"));
        interface.address = own.iter().find(|address| address.is_ipv4()).map(ToString::to_string);
        interface.addresses = own.iter().map(ToString::to_string).collect();
    }
    let preferred = addresses::default_interface().and_then(|name| interfaces.get(&name));
    let memory = read(root, "proc/meminfo")
        .and_then(|text| text.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok());
    let with_colons = |digits: String| {
        digits.as_bytes().chunks(2).map(String::from_utf8_lossy).collect::<Vec<_>>().join(":")
    };
    TemplateFacts {
        address: preferred
            .into_iter()
            .chain(interfaces.values())
            .find_map(|interface| interface.address.clone()),
        addresses: interfaces.values().flat_map(|interface| interface.addresses.clone()).collect(),
        mac: mac(root).map(with_colons).or_else(|| preferred?.mac.clone()),
        interfaces,
        serial: serial(root),
        model: model(root),
        memory_mb: memory.map(|kib| kib >> 10),
        cpus: std::thread::available_parallelism().ok().map(|count| count.get() as u64),
        arch: Some(Machine::arch().name().into()),
        kernel: Some(rustix::system::uname().release().to_string_lossy().into()),
        os: of_system(root, "ID"),
        os_version: of_system(root, "VERSION_ID"),
        os_codename: of_system(root, "VERSION_CODENAME"),
    }
}

impl IdSource {
    pub fn find(self, root: &Path) -> Result<String, &'static str> {
        match self {
            Self::Serial => {
                serial(root).ok_or("finds no serial number on this machine: write \"mac\", or set `device`")
            }
            Self::Mac => {
                mac(root).ok_or("finds no built-in network interface: write \"serial\", or set `device`")
            }
        }
    }
}

fn serial(root: &Path) -> Option<String> {
    let cpuinfo = read(root, "proc/cpuinfo").unwrap_or_default();
    let of_cpu = cpuinfo
        .lines()
        .find_map(|line| Some(line.strip_prefix("Serial")?.split_once(':')?.1.trim().to_owned()));
    let found = [
        read(root, "sys/firmware/devicetree/base/serial-number"),
        of_cpu,
        read(root, "sys/class/dmi/id/product_serial"),
        read(root, "sys/class/dmi/id/product_uuid"),
    ];
    // Boards without one say "To be filled by O.E.M.", "0123456789" or all zeros, and all say the same.
    let is_real = |text: &String| {
        text.contains(|c| matches!(c, '1'..='9'))
            && !text.contains(' ')
            && !"01234567890".contains(text.as_str())
    };
    let serial = found.into_iter().flatten().find(is_real)?;
    Some(serial.chars().filter(char::is_ascii_alphanumeric).take(64).collect::<String>().to_ascii_lowercase())
}

/// Of a real interface with a factory address. Wired ones come first, and a USB modem's made-up address never.
fn mac(root: &Path) -> Option<String> {
    let interfaces = fs::read_dir(root.join("sys/class/net")).ok()?.flatten().filter_map(|entry| {
        let (folder, name) = (entry.path(), entry.file_name());
        let address = read(&folder, "address")?.replace(':', "").to_ascii_lowercase();
        let is_local = u8::from_str_radix(address.get(..2)?, 16).ok()? & 2 != 0;
        let is_own = folder.join("device").exists()
            && read(&folder, "addr_assign_type").is_none_or(|kind| kind == "0");
        let is_real = address.len() == 12 && address != "000000000000" && !is_local;
        (is_own && is_real).then(|| (!name.as_encoded_bytes().starts_with(b"e"), name, address))
    });
    interfaces.min().map(|(.., address)| address)
}
