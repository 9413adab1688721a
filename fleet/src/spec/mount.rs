//! `[mount."/PATH"]`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, ResourceId, Spec, file,
    format::{Format, Input, Members, Properties},
    graph::Graph,
    service::{MANAGED, Service, State, UNIT_FOLDERS},
};
use crate::{Problem, json_schema::of, path};

const NETWORK_TYPES: [&str; 7] = ["nfs", "nfs4", "cifs", "smb3", "fuse.sshfs", "davfs", "ceph"];
/// What fstab lets stand for a disk, and where udev has a link for each.
const TAGS: [&str; 4] = ["UUID", "LABEL", "PARTUUID", "PARTLABEL"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Mount {
    pub what: String,
    #[serde(rename = "type")]
    pub file_system: String,
    pub options: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Keys {
    what: Option<String>,
    #[serde(rename = "type")]
    file_system: Option<String>,
    options: Option<Options>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be a string or a list of strings: write options = \"noatime,nodev\"")]
enum Options {
    Joined(String),
    Listed(Vec<String>),
}

fn escaped(text: &str, is_plain: impl Fn(usize, u8) -> bool) -> String {
    let escape = |(at, byte): (usize, u8)| match byte.is_ascii_alphanumeric() || is_plain(at, byte) {
        true => char::from(byte).to_string(),
        false => format!("\\x{byte:02x}"),
    };
    text.bytes().enumerate().map(escape).collect()
}

/// As `systemd-escape --path` gives it.
fn unit_name(path: &str) -> String {
    escaped(&path[1..], |at, byte| b"/:_".contains(&byte) || (byte == b'.' && at > 0)).replace('/', "-")
        + ".mount"
}

impl Mount {
    /// `what`, with a path in the place of a tag such as `LABEL=`.
    pub fn source(&self) -> String {
        match self.what.split_once('=').filter(|(tag, _)| TAGS.contains(tag)) {
            Some((tag, name)) => {
                let name = escaped(name.trim_matches('"'), |_, byte| b"#+-.:=@_".contains(&byte));
                format!("/dev/disk/by-{}/{name}", tag.to_lowercase())
            }
            None => self.what.clone(),
        }
    }

    fn unit(&self, path: &str) -> String {
        let what = self.source();
        // With `nofail` the boot does not wait for it. Memory is never missing, so services can count on a tmpfs.
        let options =
            self.options.iter().map(String::as_str).chain((self.file_system != "tmpfs").then_some("nofail"));
        let is_remote = NETWORK_TYPES.contains(&self.file_system.as_str())
            || self.options.iter().any(|own| own == "_netdev");
        let keys = format!(
            "What={what}\nWhere={path}\nType={}\nOptions={}",
            self.file_system,
            options.collect::<Vec<_>>().join(",")
        );
        let target = if is_remote { "remote-fs" } else { "local-fs" };
        format!("{MANAGED}[Mount]\n{}\n\n[Install]\nWantedBy={target}.target\n", keys.replace('%', "%%"))
    }
}

impl Format for Mount {
    const PROPERTIES: Properties = Properties { keys: &["what", "type", "options"], ..Properties::COMPOSITE };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Keys { what, file_system, options } = input.keys()?;
        let refuse =
            |key: &str, message: &str| Err(input.body.place_of(key).problem(format!("{key} {message}")));
        let joined = match options {
            Some(Options::Joined(text)) => text,
            Some(Options::Listed(list)) => list.join(","),
            None => String::new(),
        };
        let options: Vec<_> =
            joined.split(',').map(str::trim).filter(|own| !own.is_empty()).map(String::from).collect();
        let file_system = file_system
            .unwrap_or_else(|| if what.as_deref() == Some("tmpfs") { "tmpfs" } else { "auto" }.into());
        let Some(what) =
            what.or((file_system == "tmpfs").then(|| "tmpfs".into())).filter(|what| !what.trim().is_empty())
        else {
            return refuse("what", "is missing: write what = \"LABEL=data\" for a disk, or type = \"tmpfs\"");
        };
        for (key, text) in [("what", &what), ("type", &file_system), ("options", &joined)] {
            if text.contains(char::is_control) || text.ends_with('\\') || text.len() > 1024 {
                return refuse(
                    key,
                    "must be one line of at most 1,024 bytes that does not end in a backslash: shorten it",
                );
            }
        }
        let is_of_fstab =
            |own: &&String| ["noauto", "fail"].contains(&own.as_str()) || own.starts_with("x-systemd.");
        if let Some(option) = options.iter().find(is_of_fstab) {
            return refuse(
                "options",
                &format!(
                    "has `{option}`, which only /etc/fstab obeys: remove it, since the boot never waits for a disk"
                ),
            );
        }
        Ok(Spec::Mount(Self { what, file_system, options }))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Keys>()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        let path = path::canonical(name)?;
        match unit_name(&path).len() > 200 || path.ends_with([' ', '\\']) {
            true => {
                Err("systemd cannot name a unit after this path: choose a shorter and plainer one".into())
            }
            false => Ok(path),
        }
    }

    fn take_members(&mut self, id: &ResourceId) -> Result<Members, String> {
        let name = unit_name(id.name());
        Ok(Members::from([
            file::generated(&format!("{}/{name}", UNIT_FOLDERS[0]), self.unit(id.name()), None)?,
            (ResourceId::new(Kind::Service, &name)?, Spec::Service(Service::existing(State::Running, true))),
        ]))
    }

    /// The guard judges the mount itself, so nothing is written before it has.
    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        graph.order_members(index, |_| false);
        Ok(())
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let above = path::ancestors(graph.vertex(index).id.name()).next().unwrap_or("");
        graph.prefer_after(index, [graph.mounts_holding(above), graph.mounts_holding(&self.what)].concat());
    }
}
