//! `trimtab verify`

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, ExitCode},
};

use anyhow::{Context, Result};
use clap::Args;
use jiff::{SignedDuration, Timestamp, civil::DateTime, tz::TimeZone};
use trimtab_fleet::{
    document::text_of,
    trust::{AllowedSigners, Chain, Commit, Fault, Key},
};
use trimtab_git::objects::Part;

use crate::{
    git::{Git, output},
    published::Published,
    repo::Repo,
    terminal::say_json,
};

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

enum Authority {
    /// With the file that Git's `gpg.ssh.revocationFile` names.
    File(AllowedSigners, Option<PathBuf>),
    Fleet(Repo, Published),
}

impl Authority {
    /// Why a commit with a sound signature is not trusted, if it is not.
    fn objection(&self, commit: &Commit, key: &Key) -> Result<Option<String>> {
        Ok(match self {
            Self::File(_, Some(revoked)) if is_revoked(revoked, key)? => {
                Some(format!("{} is revoked", key.fingerprint()))
            }
            Self::File(signers, _) => {
                let time =
                    commit.time.filter(|&time| time != 0).unwrap_or_else(|| Timestamp::now().as_second());
                (!signers.allow(key, time))
                    .then(|| format!("no line allows {} to sign commits at that time", key.fingerprint()))
            }
            Self::Fleet(repo, known) => match repo.judge(&commit.id, None, 0) {
                Err(refusal) => Some(refusal.to_string()),
                Ok(_) => {
                    let own = Chain::read(&repo.committed(&commit.id, Part::TRUST)?.1)?;
                    (!known.agrees_with(&own)).then(|| "its chain forks from the published one".into())
                }
            },
        })
    }
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let git = Git::at(Path::new("."));
    let authority = match &options.allowed_signers {
        Some(file) => Authority::File(
            read_allowed(file)?,
            git.ask(["config", "--type=path", "gpg.ssh.revocationFile"])?
                .map(PathBuf::from)
                // Only a file that is known to be absent revokes nothing. Reading any other reports the failure.
                .filter(|file| file.try_exists().unwrap_or(true)),
        ),
        None => {
            let repo = Repo::find()
                .context("without --allowed-signers, commits are judged by a fleet's policies")?;
            let published = Published::find(&repo)?;
            published.chain_of(&repo.work_tree()?)?;
            Authority::Fleet(repo, published)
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

    let mut all_good = true;
    for id in commits {
        let raw = output(&mut git.command(["--no-replace-objects", "cat-file", "commit", &id]), b"")?;
        let commit = Commit::parse(&id, &raw).with_context(|| format!("{id} is a malformed commit"))?;
        let (verdict, detail) = match commit.signer() {
            None => ("unsigned", String::new()),
            Some(Err(Fault::Bad)) => ("bad", "the signature is malformed, or is not for this commit".into()),
            Some(Err(Fault::Unsupported(how))) => ("unsupported", format!("it is signed with {how}")),
            Some(Ok(key)) => authority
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

/// The file is a list of keys, or a KRL, which only ssh-keygen reads.
fn is_revoked(file: &Path, key: &Key) -> Result<bool> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    if !bytes.starts_with(b"SSHKRL") {
        return Ok(String::from_utf8_lossy(&bytes)
            .lines()
            .filter_map(|line| line.parse::<Key>().ok())
            .any(|listed| key.rests_on(&listed)));
    }
    let public = tempfile::NamedTempFile::new()?;
    fs::write(&public, key.to_string())?;
    Ok(output(Command::new("ssh-keygen").args(["-Q", "-f"]).args([file, public.path()]), b"").is_err())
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
    let digits = Some(format!("{digits:0<14}"))
        .filter(|_| digits.is_ascii() && matches!(digits.len(), 8 | 12 | 14))?;
    // As C's mktime has it, 31 February is in March.
    let day = digits[6..8].parse::<i64>().ok().filter(|day| (1..=31).contains(day))?;
    let first = DateTime::strptime("%Y%m%d%H%M%S", format!("{}01{}", &digits[..6], &digits[8..])).ok()?;
    let time = first.saturating_add(SignedDuration::from_hours(24 * (day - 1)));
    Some(zone.to_timestamp(time).unwrap_or(Timestamp::MAX).as_second())
}
