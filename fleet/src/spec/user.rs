//! `[user.NAME]`

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Kind, Spec,
    absent::{Absent, is_absent, presence},
    access::Account,
    format::{Format, Input, Properties},
    graph::Graph,
    merge::{Conflict, either},
};
use crate::{
    Problem,
    json_schema::of,
    path::{Absolute, is_below},
};

/// What is unset stays as the device has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct User {
    pub uid: Option<u32>,
    /// Matters only when the account is created.
    pub system: bool,
    pub home: Option<Absolute>,
    pub shell: Option<Absolute>,
    /// Beside any that it has already.
    pub groups: BTreeSet<Account>,
    /// As /etc/shadow has it.
    pub password: Option<String>,
    /// Lines of `authorized_keys`.
    pub ssh_keys: Vec<String>,
}

/// `None` stands for `state = "absent"`.
impl Format for Option<User> {
    const PROPERTIES: Properties = Properties {
        keys: &["uid", "system", "home", "shell", "groups", "password", "ssh_keys", "state"],
        may_hold_secret: |key| key == "password",
        ..Properties::PLAIN
    };

    fn read(input: &Input) -> Result<Spec, Problem> {
        let Input { id, body, .. } = *input;
        let refuse = |key: &str, message: &str| Err(body.place_of(key).problem(format!("{key} {message}")));
        if is_absent(body)? {
            return if id.name() == "root" {
                refuse("state", "cannot remove root: remove it")
            } else {
                Ok(Spec::User(None))
            };
        }
        let mut user: User = input.keys()?;
        for (key, path) in [("home", &user.home), ("shell", &user.shell)] {
            if path.as_ref().is_some_and(|path| path.contains(':')) {
                return refuse(key, "has a `:`, which /etc/passwd cannot hold: choose another path");
            }
        }
        if let Some(group) =
            user.groups.iter().find(|group| Account::check_name(group.as_str(), "group").is_err())
        {
            return refuse("groups", &format!("has `{group}`: name each group, starting with a letter"));
        }
        // `<` starts a secret's stand-in.
        let is_hash = |text: &String| {
            text.starts_with(['$', '!', '*', '<'])
                && (text.starts_with('<') || !text.contains([':', '\n', '\0']))
        };
        if !user.password.iter().all(is_hash) {
            return refuse(
                "password",
                "is not a hash: give what `openssl passwd -6` prints, or \"!\" to lock it",
            );
        }
        user.ssh_keys.iter_mut().for_each(|line| *line = line.trim().into());
        if let Some(index) = user.ssh_keys.iter().position(|line| !is_authorized_key(line)) {
            let number = index + 1;
            return refuse(
                "ssh_keys",
                &format!("has no public key in entry {number}: copy the whole line of a .pub file"),
            );
        }
        Ok(Spec::User(Some(user)))
    }

    fn schema() -> Vec<Value> {
        vec![of::<User>(), presence()]
    }

    fn canonical_name(_: Kind, name: &str) -> Result<String, String> {
        Account::check_name(name, "user")
    }

    fn merged(&self, other: &Self) -> Result<Self, Conflict> {
        let (a, b) = self.as_ref().zip(other.as_ref()).ok_or("`state` differs")?;
        let new_keys = b.ssh_keys.iter().filter(|key| !a.ssh_keys.contains(key));
        Ok(Some(User {
            uid: either("uid", &a.uid, &b.uid)?,
            system: a.system || b.system,
            home: either("home", &a.home, &b.home)?,
            shell: either("shell", &a.shell, &b.shell)?,
            groups: &a.groups | &b.groups,
            password: either("password", &a.password, &b.password)?,
            ssh_keys: a.ssh_keys.iter().chain(new_keys).cloned().collect(),
        }))
    }

    /// A group of its own name would be made along with it.
    fn imply(&self, graph: &mut Graph, index: usize) {
        let groups = self
            .iter()
            .flat_map(|user| user.groups.iter().map(Account::as_str).chain([graph.vertex(index).id.name()]));
        graph.prefer_after(index, groups.filter_map(|group| graph.named(Kind::Group, group)).collect());
    }

    fn attributes(&self) -> Value {
        self.as_ref().map_or_else(|| Absent.attributes(), |user| serde_json::json!(user))
    }
}

pub(super) fn named(graph: &Graph, account: &Account) -> Option<usize> {
    graph.named(Kind::User, account.as_str())
}

pub(super) fn members(graph: &Graph, group: &Account) -> Vec<usize> {
    let is_member = |spec: &Spec| matches!(spec, Spec::User(Some(user)) if user.groups.contains(group));
    graph.of_kind(Kind::User).filter(|&index| is_member(graph.vertex(index).spec)).collect()
}

/// The user whose home directory holds `path`.
pub(super) fn at_home_in(graph: &Graph, path: &str) -> Option<usize> {
    graph.of_kind(Kind::User).find(|&index| {
        let vertex = graph.vertex(index);
        let Spec::User(Some(user)) = vertex.spec else { return false };
        is_below(path, user.home.as_deref().unwrap_or(&format!("/home/{}", vertex.id.name())))
    })
}

/// Options may come before the key.
fn is_authorized_key(line: &str) -> bool {
    let words: Vec<_> = line.split_whitespace().collect();
    !line.contains(char::is_control)
        && words.windows(2).any(|pair| ssh_key::PublicKey::from_openssh(&pair.join(" ")).is_ok())
}
