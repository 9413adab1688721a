//! Changing accounts, with the system's own tools.

use std::{path::Path, time::Duration};

use trimtab_fleet::spec::user::User;

use super::{
    former::Former,
    ids::Ids,
    plan::{Action, EXPIRED},
};
use crate::host::{
    accounts::{self, Table},
    child,
    entry::NewMeta,
    explain,
    root::Root,
};

const TIMEOUT: Duration = Duration::from_secs(300);

async fn tool(program: &str, arguments: &[&str]) -> Result<(), String> {
    child::tool(program, arguments, TIMEOUT).await.map(drop)
}

/// `former` is given for an account that comes back. Its home is as it was left, and its files have that group.
pub async fn apply(
    root: &Root,
    name: &str,
    action: &Action,
    ids: &Ids,
    former: Option<&Former>,
) -> Result<(), String> {
    match action {
        Action::Create(user) => {
            // `*` matches no password. sshd may take the default, `!`, for a ban on keys too.
            let mut flags = vec!["--password=*".to_owned()];
            flags.push(if let Some(&Former { gid, .. }) = former {
                // `userdel` has taken the account's own group along.
                if Table::Groups.name(root, gid) == gid.to_string() {
                    tool("groupadd", &[&format!("--gid={gid}"), name]).await?;
                }
                format!("--gid={gid}")
            } else if Table::Groups.find(root, name)?.is_some() {
                format!("--gid={name}")
            } else {
                "--user-group".into()
            });
            flags.extend(user.system.then(|| "--system".into()));
            let user = &User { uid: user.uid.or(ids.get(name).copied()), ..user.clone() };
            flags.push(
                if has_home(user) && former.is_none() { "--create-home" } else { "--no-create-home" }.into(),
            );
            let usual = if user.system { "/usr/sbin/nologin" } else { "/bin/bash" };
            let shell = Path::new(usual).exists().then(|| usual.to_owned().try_into().ok()).flatten();
            flags.extend(attributes(&User { shell: user.shell.clone().or(shell), ..user.clone() }));
            let [more, ageing] = former.map(|former| former.flags.clone()).unwrap_or_default();
            tool("useradd", &flags.iter().chain(&more).map(String::as_str).chain([name]).collect::<Vec<_>>())
                .await?;
            match ageing.is_empty() {
                true => Ok(()),
                false => {
                    tool("chage", &ageing.iter().map(String::as_str).chain([name]).collect::<Vec<_>>()).await
                }
            }
        }
        Action::Modify(user) => {
            tool("usermod", &attributes(user).iter().map(String::as_str).chain([name]).collect::<Vec<_>>())
                .await
        }
        Action::CreateHome => {
            let login = accounts::login(name)?.ok_or("the user has gone")?;
            let meta = NewMeta { mode: 0o700, uid: Some(login.uid), gid: Some(login.gid) };
            root.entry(&login.home)
                .and_then(|entry| entry.make_dir(meta))
                .map_err(|error| explain(&login.home, &error))
        }
        Action::Join(groups) => {
            for group in groups {
                let known = Table::Groups.ids(root)?;
                // It may be the own group of a user that is yet to be created.
                let gid = ids.get(group).filter(|gid| known.values().all(|other| other != *gid));
                if !known.contains_key(group) {
                    tool("groupadd", &[&gid.map_or("--system".into(), |gid| format!("--gid={gid}")), group])
                        .await?;
                }
            }
            tool("usermod", &["--append", "--groups", &groups.join(","), name]).await
        }
        Action::Leave(groups) => {
            for group in groups {
                tool("gpasswd", &["--delete", name, group]).await?;
            }
            Ok(())
        }
        Action::SetPassword(hash) => {
            let mut command = child::clean("chpasswd");
            command.arg("--encrypted");
            child::succeed(command, format!("{name}:{hash}\n").as_bytes(), TIMEOUT).await.map(drop)
        }
        Action::Readmit(expiry) => {
            tool("chage", &["--expiredate", if expiry.is_empty() { "-1" } else { expiry }, name]).await
        }
        Action::Remove => remove(name).await,
    }
}

/// An account that cannot be removed yet must not be of use to anyone meanwhile.
async fn remove(name: &str) -> Result<(), String> {
    let Err(error) = tool("userdel", &[name]).await else { return Ok(()) };
    match tool("chage", &["--expiredate", EXPIRED, name]).await {
        Ok(()) => Err(format!("{error}; meanwhile the account is expired, so nobody can log in to it")),
        Err(_) => Err(error),
    }
}

/// Whether an account that the agent creates gets a home directory.
pub fn has_home(user: &User) -> bool {
    !user.system || user.home.is_some() || !user.ssh_keys.is_empty()
}

fn attributes(user: &User) -> Vec<String> {
    let uid = user.uid.map(|uid| format!("--uid={uid}"));
    let home = user.home.as_deref().map(|home| format!("--home={home}"));
    [uid, home, user.shell.as_deref().map(|shell| format!("--shell={shell}"))].into_iter().flatten().collect()
}
