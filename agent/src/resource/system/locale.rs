//! The C library's locales, and the file that names the default one.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use trimtab_fleet::spec::file::{Edit, Part};

use crate::{
    engine::{Job, Pass, Unobserved},
    host::{child, explain, root::Root},
    resource::path::{Want, Wanted},
};

const DEFAULTS: &str = "/etc/default/locale";
const STORES: [&str; 2] = ["/usr/lib/locale", "/usr/lib/locale/locale-archive"];
/// A Pi Zero takes a minute.
const TIMEOUT: Duration = Duration::from_secs(600);

type Stamp = [Option<SystemTime>; 2];

/// What `locale -a` has said, and how its files were then.
#[derive(Default)]
struct Listed(Option<(Vec<String>, Stamp)>);

/// From Debian 13 on, it is a link to /etc/locale.conf.
pub fn defaults_file(root: &Root) -> Result<String, String> {
    root.locate(DEFAULTS, true).map_err(|error| explain(DEFAULTS, &error))
}

/// Either of the other two variables would win over `LANG`.
pub fn defaults(name: &str) -> Want {
    let replaces = ["LANG=", "LANGUAGE=", "LC_ALL="].map(String::from).into();
    let part = Part { edit: Edit::Line { replaces }, content: format!("LANG={name}\n").into() };
    Want::Edited { parts: vec![part], access: Wanted::default(), secret: false }
}

pub fn as_listed(name: &str) -> String {
    name.replace(".UTF-8", ".utf8")
}

/// The program is asked only after its files have changed.
pub fn available(pass: &Pass, job: &mut Job) -> Result<Vec<String>, Unobserved> {
    let stamp = STORES.map(|path| fs::metadata(path).and_then(|meta| meta.modified()).ok());
    if let Some((all, _)) = job.memory::<Listed>().0.as_ref().filter(|(_, known)| *known == stamp) {
        return Ok(all.clone());
    }
    let listed = pass.look(job, async move {
        Ok((child::tool("locale", &["-a"], TIMEOUT).await?.lines().map(as_listed).collect(), stamp))
    })?;
    Ok(job.memory::<Listed>().0.insert(listed).0.clone())
}

pub async fn generate(name: String) -> Result<(), String> {
    let source = name.replace(".UTF-8", "");
    if !fs::exists(format!("/usr/share/i18n/locales/{source}")).unwrap_or(true) {
        return Err(format!("there is no locale {source}: choose one from /usr/share/i18n/SUPPORTED"));
    }
    child::tool("localedef", &["--force", "--inputfile", &source, "--charmap", "UTF-8", &name], TIMEOUT)
        .await
        .map(drop)
}

pub async fn remove(names: Vec<String>) -> Result<(), String> {
    let arguments: Vec<_> =
        ["--delete-from-archive"].into_iter().chain(names.iter().map(String::as_str)).collect();
    child::tool("localedef", &arguments, TIMEOUT).await.map(drop)
}
