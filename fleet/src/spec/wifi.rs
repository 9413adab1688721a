//! `[wifi.NAME]`: a wireless network, as profiles of NetworkManager.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, ResourceId, Spec,
    effect::{Change, Effect},
    file,
    format::{Format, Input, Members, Properties},
    graph::Graph,
    reference::Refresh,
    service::MANAGED,
};
use crate::{Digest, Problem, json_schema::of};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Wifi {
    /// The resource's name unless it is given.
    #[serde(default)]
    pub ssid: String,
    /// `None` for an open network.
    pub password: Option<String>,
    /// Tried if `password` fails.
    pub old_password: Option<String>,
    #[serde(default)]
    pub hidden: bool,
    #[serde(default)]
    pub priority: i32,
}

/// One of NetworkManager's connections.
pub struct Profile<'a> {
    pub name: String,
    pub uuid: String,
    password: Option<&'a String>,
    priority: i32,
}

impl Wifi {
    /// The one to prefer comes first.
    pub fn profiles(&self, id: &ResourceId) -> Vec<Profile<'_>> {
        let profile = |ending: &str, password, priority| {
            let name = format!("trimtab-{}{ending}", id.name());
            let hex = Digest::of(name.as_bytes()).to_string();
            let uuid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hex[part]).join("-");
            Profile { name, uuid, password, priority }
        };
        let old = self.old_password.as_ref().map(|old| profile("+old", Some(old), self.priority * 2));
        [profile("", self.password.as_ref(), self.priority * 2 + 1)].into_iter().chain(old).collect()
    }

    fn key_file(&self, Profile { name, uuid, password, priority }: &Profile) -> String {
        let escaped = |text: &str| {
            let text = text.replace('\\', "\\\\");
            if text.trim() == text { text } else { text.replace(' ', "\\s") }
        };
        // NetworkManager reads a name with semicolons as a list of its bytes.
        let ssid = match self.ssid.contains([';', '\\']) || self.ssid.trim() != self.ssid {
            true => self.ssid.bytes().map(|byte| format!("{byte};")).collect(),
            false => self.ssid.clone(),
        };
        let security = password
            .map(|password| format!("[wifi-security]\nkey-mgmt=wpa-psk\npsk={}\n\n", escaped(password)));
        format!(
            "{MANAGED}[connection]\nid={name}\nuuid={uuid}\ntype=wifi\nautoconnect-priority={priority}\n\n\
             [wifi]\nmode=infrastructure\nssid={ssid}\nhidden={}\n\n{}[ipv4]\nmethod=auto\n\n[ipv6]\nmethod=auto\n",
            self.hidden,
            security.unwrap_or_default()
        )
    }
}

impl Format for Wifi {
    const PROPERTIES: Properties = Properties {
        keys: &["ssid", "password", "old_password", "hidden", "priority"],
        may_hold_secret: |key| matches!(key, "password" | "old_password"),
        ..Properties::COMPOSITE
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let mut wifi: Self = input.keys()?;
        let refuse =
            |key: &str, message: &str| Err(input.body.place_of(key).problem(format!("{key} {message}")));
        if input.body.get("ssid").is_none() {
            wifi.ssid = input.id.name().into();
        }
        if !(1..=32).contains(&wifi.ssid.len()) || wifi.ssid.contains(char::is_control) {
            return refuse(
                "ssid",
                "must be one line of 1 to 32 bytes: write the network's name as a phone shows it",
            );
        }
        let is_key = |text: &String| {
            let is_hex = text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_hex || ((8..=63).contains(&text.len()) && !text.contains(char::is_control))
        };
        for (key, password) in [("password", &wifi.password), ("old_password", &wifi.old_password)] {
            if !password
                .iter()
                .all(|text| is_key(text) || (input.scope.has_stand_ins() && text.contains('<')))
            {
                return refuse(
                    key,
                    "must have 8 to 63 characters, or 64 hexadecimal digits: for an open network, leave it out",
                );
            }
        }
        if !(-499..=499).contains(&wifi.priority) {
            return refuse("priority", "must lie between -499 and 499: the higher one is preferred");
        }
        Ok(Spec::Wifi(wifi))
    }

    fn schema() -> Vec<Value> {
        vec![of::<Self>()]
    }

    fn take_members(&mut self, id: &ResourceId) -> Result<Members, String> {
        let file = |profile: &Profile| {
            let path = format!("/etc/NetworkManager/system-connections/{}.nmconnection", profile.name);
            // NetworkManager passes over a file that others can read.
            file::generated(&path, self.key_file(profile), Some(0o600))
        };
        self.profiles(id).iter().map(file).collect()
    }

    /// NetworkManager has to be told of each change to its files.
    fn require(&self, graph: &mut Graph, index: usize) -> Result<(), Problem> {
        for member in graph.with_members(index).into_iter().filter(|&member| member != index) {
            graph.watch(index, member, Refresh::Reload);
        }
        Ok(())
    }

    fn imply(&self, graph: &mut Graph, index: usize) {
        let manager =
            [graph.named(Kind::Package, "network-manager"), graph.named(Kind::Service, "NetworkManager")];
        graph.prefer_after(index, manager.into_iter().flatten().collect());
    }

    fn effect(&self, change: &Change) -> Effect {
        Effect::changed_if(change.differs)
    }
}
