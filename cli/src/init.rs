//! `trimtab init`

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use trimtab_fleet::{Digest, trust::Policy};

use crate::{
    keys::{self, SigningKey},
    published::pin,
    repo::Repo,
};

#[derive(Args)]
pub struct Options {
    /// Created if it is missing. Fleet files that are in it already go into the first commit
    dir: PathBuf,
    /// An SSH private key, or the .pub file of one that ssh-agent holds [default: one that is made in ~/.config/trimtab]
    #[arg(long)]
    key: Option<PathBuf>,
    /// Begin with one role, which gives every device /etc/motd, a small service, its log and a task to restart it
    #[arg(long)]
    starter: bool,
}

const STARTER: [(&str, &str); 2] = [
    (
        "roles/base/role.toml",
        r#"match = {}   # every device

[file."/etc/motd"]
content = "{{ device.id }} is managed by Trimtab.\n"

# Put your own program in its place. To read its log: trimtab logs DEVICE service:hello
[service.hello]
command = ["sh", "-c", "echo Hello from {{ device.id }}; exec sleep 2147483647"]

# trimtab task run restart --device DEVICE
[task.restart]
does = "service:hello"
"#,
    ),
    (
        "groups/all.toml",
        r#"match = {}   # every device

[agent]
logs = "on-request"   # an operator may read the logs of the agent and of managed services
"#,
    ),
];

pub fn run(options: &Options) -> Result<()> {
    let key = options.key.clone().map_or_else(keys::own, Ok)?;
    let fleet = create(&options.dir, &key, options.starter)?;
    let branch = Repo::at(&options.dir).git.run(["branch", "--show-current"])?;
    if branch != "main" {
        remark!(
            "warning: this repo is on `{branch}`, and devices follow main unless agent.toml sets `branch`"
        );
    }
    if Repo::at(&options.dir).git.run(["var", "GIT_COMMITTER_IDENT"]).is_err() {
        remark!(
            "warning: Git does not know who you are, so `git commit` will fail: run `git config --global user.name \"YOUR NAME\"` and `git config --global user.email YOUR@ADDRESS`"
        );
    }
    say!("Made a fleet repo in {}. Its fleet ID, for each device's agent.toml:", options.dir.display());
    say!("{fleet}");
    Ok(())
}

/// Returns the fleet ID.
pub fn create(folder: &Path, key: &Path, with_role: bool) -> Result<Digest> {
    let (key, repo, path) = (SigningKey::load(key)?, Repo::at(folder), Policy::path(1));
    ensure!(
        !folder.join(&path).try_exists().with_context(|| format!("cannot read {}", folder.display()))?,
        "{} is a fleet repo already, and a new trust/1.toml would cut off its devices: name another folder",
        folder.display()
    );
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let git = &repo.git;
    if folder.join(".git").exists() { git.check_object_format() } else { git.init(&[]) }?;
    if git.find("HEAD")?.is_none() {
        git.run(["symbolic-ref", "HEAD", "refs/heads/main"])?;
    }
    for (name, value) in
        [("gpg.format", "ssh"), ("user.signingKey", &key.path.to_string_lossy()), ("commit.gpgSign", "true")]
    {
        git.run(["config", name, value])?;
    }

    let name = fs::canonicalize(folder)?
        .file_name()
        .map_or("fleet".into(), |name| name.to_string_lossy().into_owned());
    let starters = [
        (
            "fleet.toml",
            format!(
                "format = 1\nname = {}\ntrim_blocks = true   # in templates, a line with only a tag leaves no empty line\n",
                toml::Value::String(name)
            ),
        ),
        (
            ".gitattributes",
            "# Devices get the committed bytes, so no checkout may change line endings.\n* -text\n".into(),
        ),
    ];
    let role = STARTER.into_iter().filter(|_| with_role).map(|(name, text)| (name, text.into()));
    for (name, text) in starters.into_iter().chain(role).filter(|(name, _)| !folder.join(name).exists()) {
        repo.write(name, &text)?;
    }
    let mut nonce = [0; 32];
    aws_lc_rs::rand::fill(&mut nonce)?;
    let (admins, signers) = (vec![key.public.clone()], vec![key.public]);
    let policy = Policy {
        number: 1,
        nonce: Some(Digest::of(&nonce).to_string()),
        previous: None,
        threshold: 1,
        admins,
        signers,
        releases_only: false,
        signatures: 1,
        signatures_after: Vec::new(),
    }
    .to_toml();
    repo.write(&path, &policy)?;
    // Without the policy, the same command can simply be run again.
    commit(&repo).inspect_err(|_| drop(repo.remove(&path)))?;
    let fleet = Digest::of(policy.as_bytes());
    pin(&repo, 1, fleet);
    Ok(fleet)
}

fn commit(repo: &Repo) -> Result<()> {
    // Only the format's own files: the folder may hold the private key too.
    let ours = trimtab_fleet::tree::ROOTS.into_iter().chain([
        ".gitattributes",
        ".gitignore",
        ".github",
        "README.md",
    ]);
    let mut present = Vec::new();
    for name in ours {
        if !repo.git.run(["ls-files", "--cached", "--others", "--exclude-standard", "--", name])?.is_empty() {
            present.push(name);
        }
    }
    repo.commit(&present, "Start the fleet")
}
