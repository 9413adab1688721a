//! `trimtab app update`, `trimtab os update` and `trimtab agent update`

mod files;
mod history;
mod patch;
mod rauc;
mod table;

use std::{collections::BTreeMap, fs, path::PathBuf, str::FromStr, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Subcommand};
use trimtab_fleet::{
    Fleet, Problems, Tree, document,
    spec::{
        artifact::{Arch, Artifact},
        download::{Download, MOST_PATCHES},
    },
    text::{is_plain_name, size},
};

use self::{
    files::{Files, Form, Release},
    table::{Table, is_template},
};
use crate::repo::Repo;

const FLEET: &str = "fleet.toml";

#[derive(Subcommand)]
pub enum AppCommand {
    /// Download a release, and write its version and hashes into the role
    Update {
        name: String,
        /// The role to change, if several have this app
        #[arg(long)]
        role: Option<String>,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Subcommand)]
pub enum OsCommand {
    /// Download an OS image, and write its version, hash and size into the role
    Update {
        name: String,
        /// The role to change, if several have this OS
        #[arg(long)]
        role: Option<String>,
        #[command(flatten)]
        source: Source,
    },
}

#[derive(Subcommand)]
pub enum AgentCommand {
    /// Download an agent, and write its version and hashes into [agent.update]
    Update {
        /// The file to change, such as groups/canary.toml [default: the one that has the table, or else fleet.toml]
        #[arg(long = "in", value_name = "FILE")]
        place: Option<String>,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(Args)]
pub struct Source {
    /// The release's version
    #[arg(long, value_name = "V")]
    version: String,
    /// Where devices get it. Give it once, or once for each architecture
    #[arg(long, value_name = "[ARCH=]URL", required = true)]
    url: Vec<ForArch>,
    /// A copy of the release, in place of its download
    #[arg(long, value_name = "[ARCH=]FILE")]
    file: Vec<ForArch>,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    source: Source,
    /// Write patches from the last releases into this folder, to be put beside the release
    #[arg(long, value_name = "DIR")]
    patches: Option<PathBuf>,
    /// An earlier release to patch from, besides those in the history
    #[arg(long, value_name = "[ARCH=]FILE", requires = "patches")]
    from: Vec<ForArch>,
}

#[derive(Clone)]
struct ForArch(Arch, String);

impl FromStr for ForArch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        Ok(match text.split_once('=').filter(|(arch, _)| is_word(arch)) {
            Some((arch, rest)) => Self(arch.parse()?, rest.into()),
            None => Self(Arch::Any, text.into()),
        })
    }
}

/// The files of `tree` that `is_meant` picks, and that have a table at `keys`.
fn holders(tree: &Tree, keys: &[&str], is_meant: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for (path, file) in tree.iter().filter(|(path, _)| is_meant(path)) {
        let top = document::parse(path, file.bytes())?;
        found.extend(keys.iter().try_fold(&top, |node, key| node.get(key)).map(|_| path.to_owned()));
    }
    Ok(found)
}

pub fn app(repo: &Repo, AppCommand::Update { name, role, options }: &AppCommand) -> Result<()> {
    in_role(repo, ["app", name], role.as_deref(), Form::Archive, options)
}

pub fn os(repo: &Repo, OsCommand::Update { name, role, source }: OsCommand) -> Result<()> {
    let options = Options { source, patches: None, from: Vec::new() };
    in_role(repo, ["os", &name], role.as_deref(), Form::Image, &options)
}

fn in_role(repo: &Repo, keys: [&str; 2], role: Option<&str>, form: Form, options: &Options) -> Result<()> {
    let (tree, [kind, name]) = (repo.work_tree()?, keys);
    let is_meant = |path: &str| {
        let own = path.strip_prefix("roles/").and_then(|rest| rest.strip_suffix("/role.toml"));
        own.is_some_and(|own| !own.contains('/') && role.is_none_or(|role| role == own))
    };
    match &holders(&tree, &keys, is_meant)?[..] {
        [path] => update(repo, tree, &[path], &keys, form, options),
        [] => bail!(
            "no role{} has the {kind} {name}: check the name, or add a line [{kind}.{name}] to a role",
            role.map(|role| format!(" called {role}")).unwrap_or_default()
        ),
        several => bail!("the {kind} {name} is in {}: choose one with --role", several.join(" and ")),
    }
}

pub fn agent(repo: &Repo, AgentCommand::Update { place, options }: &AgentCommand) -> Result<()> {
    let (tree, keys) = (repo.work_tree()?, ["agent", "update"]);
    let is_shared = |path: &str| path == FLEET || (path.starts_with("groups/") && path.ends_with(".toml"));
    let path = match (place, &holders(&tree, &keys, is_shared)?[..]) {
        (Some(path), _) | (None, [path]) => path.trim_start_matches("./").to_owned(),
        (None, []) => FLEET.into(),
        (None, several) => bail!("[agent.update] is in {}: choose one with --in", several.join(" and ")),
    };
    ensure!(
        tree.get(&path).is_some()
            && (is_shared(&path) || (path.starts_with("devices/") && path.ends_with(".toml"))),
        "{path} is not fleet.toml, nor the file of a group or a device: give its path from the top of the repo"
    );
    // A group that goes first starts from the agent that the fleet has.
    update(repo, tree, &[&path, FLEET], &keys, Form::Program, options)
}

impl Options {
    fn urls(&self) -> Result<BTreeMap<Arch, &str>> {
        ensure!(
            is_plain_name(&self.source.version.replace(['+', '~'], "-")),
            "version `{}` cannot name a folder: write it as in 1.4.2",
            self.source.version
        );
        let urls: BTreeMap<_, _> =
            self.source.url.iter().map(|ForArch(arch, url)| (*arch, url.as_str())).collect();
        ensure!(
            urls.len() == self.source.url.len() && (urls.len() == 1 || !urls.contains_key(&Arch::Any)),
            "give one --url URL, or one --url ARCH=URL for each architecture"
        );
        for (arch, url) in &urls {
            ensure!(
                (url.starts_with("https://") || url.starts_with("http://"))
                    && !url.contains(char::is_control),
                "`{url}` is not a URL: write https://HOST/PATH, and give a local copy with --file"
            );
            ensure!(
                !is_template(url) || self.source.file.iter().any(|file| file.0 == *arch),
                "only a device can fill in the template `{url}`: download the release, and give it with --file"
            );
        }
        for ForArch(arch, file) in self.source.file.iter().chain(&self.from) {
            ensure!(
                urls.contains_key(arch),
                "no --url is for the architecture of {file}: write ARCH= before both, or neither"
            );
        }
        Ok(urls)
    }
}

/// Changes the first of `paths`. Earlier releases come from all of them.
fn update(
    repo: &Repo,
    tree: Tree,
    paths: &[&str],
    keys: &[&str],
    form: Form,
    options: &Options,
) -> Result<()> {
    let (path, urls) = (paths[0], options.urls()?);
    let mut table = Table::open(path, tree.get(path).map_or(&[], |file| file.bytes()), keys)?;
    table.check(&urls)?;
    let history = history::of(repo, &tree, paths, keys)?;
    // The sizes alone are not worth making the commit unreadable for agent 0.1.0.
    let fleet = Fleet::read_what_it_can(Arc::new(tree), &mut Problems::default());
    let is_image = matches!(form, Form::Image);
    let describes =
        is_image || options.patches.is_some() || fleet.is_some_and(|fleet| fleet.needs_agent().is_some());

    let (mut files, mut artifacts, mut written) = (Files::new(form)?, BTreeMap::new(), 0);
    for (&arch, url) in &urls {
        let new = match options.source.file.iter().find(|file| file.0 == arch) {
            Some(ForArch(_, file)) => files.open(file.as_ref())?,
            None => files.download(url, None).context("cannot download the release")?,
        };
        let is_same = |old: &&Artifact| old.sha256 == new.sha256;
        let known = history.first().and_then(|now| now.iter().find(is_same)).map(Artifact::patches);
        let mut download = Download {
            size: new.size,
            unpacked: (!is_image).then_some(new.unpacked),
            patches: known.unwrap_or_default().into(),
            manifest_hash: match is_image {
                true => rauc::manifest_hash(&new.unpacked_file, &options.source.version)?,
                false => None,
            },
        };
        if let Some(folder) = &options.patches {
            let given = options.from.iter().filter(|from| from.0 == arch);
            let mut olds = given.map(|from| files.open(from.1.as_ref())).collect::<Result<Vec<Release>>>()?;
            for old in history::last(&history, arch, new.sha256) {
                if olds.iter().all(|given| given.sha256 != old.sha256) {
                    let got = files.download(&old.url, Some(old.sha256)).inspect_err(|error| {
                        remark!(
                            "warning: there is no patch from the release {}: {error:#}. If you have its file, give it with --from",
                            old.sha256.short()
                        )
                    });
                    olds.extend(got);
                }
            }
            olds.retain(|old| old.sha256 != new.sha256);
            olds.truncate(MOST_PATCHES);
            download.patches.clear();
            for old in &olds {
                let Some((patch, bytes)) = patch::between(old, &new)? else { continue };
                let file = folder.join(patch.file_name(new.sha256));
                fs::create_dir_all(folder)
                    .and_then(|()| fs::write(&file, bytes))
                    .with_context(|| format!("cannot write {}", file.display()))?;
                let percent = patch.size as f64 * 100.0 / new.size as f64;
                say!(
                    "Wrote {}: {}, {percent:.1}% of the release's {}.",
                    file.display(),
                    size(patch.size),
                    size(new.size)
                );
                download.patches.push(patch);
            }
            if olds.is_empty() {
                remark!(
                    "warning: there is no earlier release to patch from: if devices have one, give it with --from"
                );
            }
            written += download.patches.len();
        }
        let download = describes.then_some(download);
        artifacts.insert(arch, Artifact { url: (*url).into(), sha256: new.sha256, download });
    }
    table.set(&options.source.version, &artifacts)?;
    repo.write(path, &table.text())?;
    say!("Wrote version {} into {path}.", options.source.version);
    if written > 0 {
        say!("Put the patches beside the release on its host before you push.");
    }
    Ok(())
}
