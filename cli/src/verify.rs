//! `trimtab verify`

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Args;
use jiff::{civil::DateTime, tz::TimeZone};
use trimtab_fleet::{
    document::text_of,
    trust::{AllowedSigners, Chain, Commit, Fault, Key},
};
use trimtab_git::objects::Part;

use crate::{git::Git, repo::Repo, say_json};

#[derive(Args)]
pub struct Options {
    /// Judge by this OpenSSH file, in any repository, and not by the fleet's policies
    #[arg(long, value_name = "FILE")]
    allowed_signers: Option<PathBuf>,
    /// Print one JSON object for each commit
    #[arg(long)]
    json: bool,
    /// Commits, or ranges such as v1..main
    #[arg(value_name = "REV", required = true)]
    revisions: Vec<String>,
}

enum Judge {
    File(AllowedSigners),
    /// With the work tree's chain, from which no commit's may fork.
    Fleet(Repo, Chain),
}

impl Judge {
    /// Why a commit with a sound signature is not trusted, if it is not.
    fn objection(&self, commit: &Commit, key: &Key) -> Result<Option<String>> {
        Ok(match self {
            Self::File(signers) => {
                let time = commit
                    .time
                    .filter(|&time| time != 0)
                    .unwrap_or_else(|| jiff::Timestamp::now().as_second());
                (!signers.allow(key, time))
                    .then(|| format!("no line allows {} to sign commits at that time", key.fingerprint()))
            }
            Self::Fleet(repo, known) => match repo.endorse(&commit.id, None, 0) {
                Err(refusal) => Some(refusal.to_string()),
                Ok(_) => {
                    let own = Chain::read(&repo.committed(&commit.id, Part::TRUST)?.1)?;
                    let shared = own.last().0.number.min(known.last().0.number);
                    (own.hash_of(shared) != known.hash_of(shared))
                        .then(|| format!("its policy {shared} is not the work tree's"))
                }
            },
        })
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let git = Git::at(Path::new("."));
    let judge = match &options.allowed_signers {
        Some(file) => Judge::File(read_allowed(file)?),
        None => {
            let repo = Repo::find()
                .context("without --allowed-signers, commits are judged by a fleet's policies")?;
            let chain = Chain::read(&repo.work_tree()?)?;
            Judge::Fleet(repo, chain)
        }
    };
    let mut commits = Vec::new();
    for revision in &options.revisions {
        match revision.contains("..") {
            true => commits
                .extend(git.run(["rev-list", "--end-of-options", revision, "--"])?.lines().map(String::from)),
            false => commits.push(git.resolve(revision)?),
        }
    }

    let (objects, mut all_good) = (git.objects()?, true);
    for id in commits {
        let commit = objects.commit(&id)?;
        let (verdict, detail) = match commit.signer() {
            None => ("unsigned", String::new()),
            Some(Err(Fault::Bad)) => ("bad", "the signature is malformed, or is not for this commit".into()),
            Some(Err(Fault::Unsupported(how))) => ("unsupported", format!("it is signed with {how}")),
            Some(Ok(key)) => judge
                .objection(&commit, &key)?
                .map_or_else(|| ("good", key.fingerprint()), |objection| ("untrusted", objection)),
        };
        all_good &= verdict == "good";
        if options.json {
            say_json(&serde_json::json!({"commit": id, "verdict": verdict}));
        } else {
            say!("{}", format!("{id} {verdict} {detail}").trim_end());
        }
    }
    Ok(if all_good { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn read_allowed(file: &Path) -> Result<AllowedSigners> {
    let (name, bytes) =
        (file.to_string_lossy(), fs::read(file).with_context(|| format!("cannot read {}", file.display()))?);
    // Comments may be in any encoding.
    let text = text_of(&name, &bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
    let (signers, skipped) = AllowedSigners::parse(&name, &text, time_of);
    skipped.iter().for_each(|problem| remark!("warning: {problem}"));
    Ok(signers)
}

/// `YYYYMMDD[HHMM[SS]]`, in local time unless `Z` or `UTC` follows.
fn time_of(text: &str) -> Option<i64> {
    let upper = text.to_ascii_uppercase();
    let (digits, zone) = match upper.strip_suffix('Z').or_else(|| upper.strip_suffix("UTC")) {
        Some(digits) => (digits, TimeZone::UTC),
        None => (text, TimeZone::system()),
    };
    let time = DateTime::strptime("%Y%m%d%H%M%S", format!("{digits:0<14}"))
        .ok()
        .filter(|_| matches!(digits.len(), 8 | 12 | 14))?;
    Some(zone.to_timestamp(time).ok()?.as_second())
}
