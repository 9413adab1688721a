//! Users and groups, from the account files. A static binary has no NSS to ask.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use trimtab_fleet::spec::access::Account;

use super::{explain, if_exists, root::Root};

#[derive(Clone, Copy)]
pub enum Table {
    Users,
    Groups,
}

pub struct User {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
    pub groups: Vec<u32>,
}

impl Table {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Users => "user",
            Self::Groups => "group",
        }
    }

    /// A `root` without account files of its own goes by the machine's.
    fn rows(self, root: &Root) -> Result<Vec<Vec<String>>, String> {
        let path = match self {
            Self::Users => "/etc/passwd",
            Self::Groups => "/etc/group",
        };
        let bytes = if_exists(fs::read(root.outside(path)))
            .transpose()
            .or_else(|| if_exists(fs::read(path)).transpose());
        Ok(rows(&bytes.transpose().map_err(|error| explain(path, &error))?.unwrap_or_default()))
    }

    /// `None` if the device has no such account.
    pub fn find(self, root: &Root, account: &str) -> Result<Option<u32>, String> {
        let number = |text: &str| text.parse().ok().filter(|&id| id != u32::MAX);
        if let Some(id) = number(account) {
            return Ok(Some(id));
        }
        Ok(self.rows(root)?.into_iter().find(|row| row[0] == account).and_then(|row| number(row.get(2)?)))
    }

    pub fn ids(self, root: &Root) -> Result<BTreeMap<String, u32>, String> {
        Ok(self
            .rows(root)?
            .into_iter()
            .filter_map(|row| Some((row[0].clone(), row.get(2)?.parse().ok()?)))
            .collect())
    }

    pub fn id(self, root: &Root, account: &Account) -> Result<u32, String> {
        self.find(root, account.as_str())?
            .ok_or_else(|| format!("the device has no {} {account}: create it, or name another", self.noun()))
    }

    /// The name for `id`, or else the number.
    pub fn name(self, root: &Root, id: u32) -> String {
        let number = id.to_string();
        self.rows(root)
            .into_iter()
            .flatten()
            .find(|row| row.get(2) == Some(&number))
            .map_or(number, |mut row| row.swap_remove(0))
    }
}

pub fn user(root: &Root, account: &Account) -> Result<User, String> {
    let uid = Table::Users.id(root, account)?;
    let row = Table::Users
        .rows(root)?
        .into_iter()
        .find(|row| row.get(2) == Some(&uid.to_string()))
        .unwrap_or_default();
    let lists_user = |group: &Vec<String>| {
        group.get(3).is_some_and(|members| {
            members.split(',').any(|member| row.first().is_some_and(|name| name == member))
        })
    };
    Ok(User {
        uid,
        gid: row.get(3).and_then(|gid| gid.parse().ok()).unwrap_or(uid),
        home: row.get(5).cloned().unwrap_or_else(|| "/".into()),
        groups: Table::Groups
            .rows(root)?
            .into_iter()
            .filter(lists_user)
            .filter_map(|group| group.get(2)?.parse().ok())
            .collect(),
    })
}

/// An account whose own group has this id.
pub fn with_own_group(root: &Root, gid: u32) -> Result<Option<String>, String> {
    Ok(Table::Users
        .rows(root)?
        .into_iter()
        .find(|row| row.get(3) == Some(&gid.to_string()))
        .map(|mut row| row.swap_remove(0)))
}

fn rows(bytes: &[u8]) -> Vec<Vec<String>> {
    String::from_utf8_lossy(bytes).lines().map(|line| line.split(':').map(String::from).collect()).collect()
}

/// All that the machine's account files say about one user. It has no `Debug`, for its password.
pub struct Login {
    pub uid: u32,
    pub gid: u32,
    pub home: String,
    pub shell: String,
    pub comment: String,
    /// As /etc/shadow has them: the day of the password's last change, its four periods, and the day that the account expires.
    pub ageing: Vec<String>,
    /// Its own group too.
    pub groups: BTreeSet<String>,
    /// Only root can read it, so a failure counts only for a role that declares a password.
    pub password: Result<Option<String>, String>,
}

impl Login {
    /// In days since 1970. Empty if it never expires.
    pub fn expiry(&self) -> &str {
        self.ageing.get(5).map_or("", String::as_str)
    }
}

/// The first of the ids that the user's rootless containers have, by /etc/subuid or /etc/subgid.
pub fn first_subordinate(file: &str, name: &str) -> Option<u32> {
    rows(&fs::read(file).ok()?).into_iter().find(|row| row[0] == name)?.get(1)?.parse().ok()
}

/// `None` if there is no such user.
pub fn login(name: &str) -> Result<Option<Login>, String> {
    let table = |path: &str| fs::read(path).map(|bytes| rows(&bytes)).map_err(|error| explain(path, &error));
    let Some(row) = table("/etc/passwd")?.into_iter().find(|row| row[0] == name) else { return Ok(None) };
    let damaged = || format!("the line of {name} in /etc/passwd is damaged: mend it with `pwck`");
    let [_, _, uid, gid, comment, home, shell] = <[String; 7]>::try_from(row).map_err(|_| damaged())?;
    let has_user = |group: &Vec<String>| {
        group.get(2) == Some(&gid)
            || group.get(3).is_some_and(|members| members.split(',').any(|member| member == name))
    };
    let shadow = if_exists(fs::read("/etc/shadow")).map_err(|error| explain("/etc/shadow", &error));
    let shadow = shadow.map(|bytes| rows(&bytes.unwrap_or_default()).into_iter().find(|row| row[0] == name));
    Ok(Some(Login {
        groups: table("/etc/group")?
            .into_iter()
            .filter(has_user)
            .map(|mut group| group.swap_remove(0))
            .collect(),
        comment,
        ageing: shadow.iter().flatten().flat_map(|row| row.iter().skip(2).take(6).cloned()).collect(),
        password: shadow.map(|row| row.and_then(|row| row.get(1).cloned())),
        uid: uid.parse().map_err(|_| damaged())?,
        gid: gid.parse().map_err(|_| damaged())?,
        home,
        shell,
    }))
}
