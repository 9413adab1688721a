//! What the machine says about itself. Under a `root`, that is read there.

use std::{fs, path::Path};

use schemars::JsonSchema;
use serde::Deserialize;
use trimtab_fleet::report::Facts;

use super::machine::Machine;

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

pub fn facts(root: &Path) -> Facts {
    let release = read(root, "etc/os-release").unwrap_or_default();
    let field = |name: &str| {
        Some(release.lines().find_map(|line| line.strip_prefix(name))?.trim_matches(['"', '\'']))
    };
    let os: Vec<_> = ["ID=", "VERSION_ID="].into_iter().filter_map(field).collect();
    let models = ["sys/firmware/devicetree/base/model", "sys/class/dmi/id/product_name"];
    Facts {
        arch: Machine::arch().name().to_owned().into(),
        os: os.join("-").into(),
        model: models.iter().find_map(|path| read(root, path)).unwrap_or_default().into(),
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
