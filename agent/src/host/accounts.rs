//! Users and groups, from the account files. A static binary has no NSS to ask.

use std::fs;

use trimtab_fleet::spec::access::Account;

use super::root::Root;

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
    fn rows(self, root: &Root) -> Vec<Vec<String>> {
        let path = match self {
            Self::Users => "/etc/passwd",
            Self::Groups => "/etc/group",
        };
        let bytes = fs::read(root.outside(path)).or_else(|_| fs::read(path)).unwrap_or_default();
        String::from_utf8_lossy(&bytes)
            .lines()
            .map(|line| line.split(':').map(String::from).collect())
            .collect()
    }

    pub fn id(self, root: &Root, account: &Account) -> Result<u32, String> {
        let number = |text: &str| text.parse().ok().filter(|&id| id != u32::MAX);
        let listed = || {
            self.rows(root)
                .into_iter()
                .find(|row| row[0] == account.as_str())
                .and_then(|row| number(row.get(2)?))
        };
        number(account.as_str())
            .or_else(listed)
            .ok_or_else(|| format!("the device has no {} {account}: create it, or name another", self.noun()))
    }

    /// The name for `id`, or else the number.
    pub fn name(self, root: &Root, id: u32) -> String {
        let number = id.to_string();
        self.rows(root)
            .into_iter()
            .find(|row| row.get(2) == Some(&number))
            .map_or(number, |mut row| row.swap_remove(0))
    }
}

pub fn user(root: &Root, account: &Account) -> Result<User, String> {
    let uid = Table::Users.id(root, account)?;
    let row = Table::Users
        .rows(root)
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
            .rows(root)
            .into_iter()
            .filter(lists_user)
            .filter_map(|group| group.get(2)?.parse().ok())
            .collect(),
    })
}
