//! Changing accounts, with the system's own tools.

use std::{os::unix::fs::MetadataExt, path::Path, time::Duration};

use trimtab_fleet::spec::user::User;

use super::plan::Action;
use crate::host::{
    accounts::{self, Table},
    child,
    entry::NewMeta,
    explain, list,
    root::Root,
};

const TIMEOUT: Duration = Duration::from_secs(300);

async fn tool(program: &str, arguments: &[&str]) -> Result<(), String> {
    let mut command = child::clean(program);
    command.args(arguments);
    child::succeed(command, b"", TIMEOUT).await.map(drop)
}

/// `former_gid` is given for an account that comes back. Its home is as it was left, and its files have that group.
pub async fn apply(root: &Root, name: &str, action: &Action, former_gid: Option<u32>) -> Result<(), String> {
    match action {
        Action::Create(user) => {
            // `*` matches no password. sshd may take the default, `!`, for a ban on keys too.
            let mut flags = vec!["--password=*".to_owned()];
            flags.push(if let Some(gid) = former_gid {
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
            flags.extend(user.uid.is_none().then(|| free_uid(root, name, user)).transpose()?.flatten());
            flags.push(
                if has_home(user) && former_gid.is_none() { "--create-home" } else { "--no-create-home" }
                    .into(),
            );
            let usual = if user.system { "/usr/sbin/nologin" } else { "/bin/bash" };
            let shell = Path::new(usual).exists().then(|| usual.to_owned().try_into().ok()).flatten();
            flags.extend(attributes(&User { shell: user.shell.clone().or(shell), ..user.clone() }));
            tool("useradd", &flags.iter().map(String::as_str).chain([name]).collect::<Vec<_>>()).await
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
                if Table::Groups.find(root, group)?.is_none() {
                    tool("groupadd", &["--system", group]).await?;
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
        Action::Remove => tool("userdel", &[name]).await,
    }
}

/// A home outlives its account. So a user that comes back gets its old id, and no other user gets that id.
fn free_uid(root: &Root, name: &str, user: &User) -> Result<Option<String>, String> {
    let is_free = |uid: &u32| (100..60_000).contains(uid) && Table::Users.name(root, *uid) == uid.to_string();
    let owner = |home: &Path| home.metadata().ok().map(|home| home.uid()).filter(is_free);
    let own = owner(Path::new(&user.home.as_deref().map_or(format!("/home/{name}"), String::from)));
    let homes = list(Path::new("/home")).map_err(|error| explain("/home", &error))?;
    let others = homes.iter().filter_map(|home| owner(&home.path()));
    let above = others.max().filter(|uid| *uid >= 1000 && !user.system);
    Ok(own.map(|uid| format!("--uid={uid}")).or(above.map(|uid| format!("--key=UID_MIN={}", uid + 1))))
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
