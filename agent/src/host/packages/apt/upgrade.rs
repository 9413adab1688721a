//! Which installed packages have a newer version, and which of those an upgrade may take.

use std::{fs, time::UNIX_EPOCH};

use trimtab_fleet::{
    spec::{
        package::{Package, Pattern},
        upgrade::{Selection, Upgrade},
    },
    vitals::{MOST_PACKAGES, Updates},
};

use super::{Apt, LISTS, NO_SOURCES, OPTIONS, QUERY_TIMEOUT, output::violation};
use crate::host::{
    child,
    packages::{Goal, dpkg::Database},
};

#[derive(Debug, PartialEq, Eq)]
struct Pending {
    name: String,
    version: String,
    is_security: bool,
    /// apt's own line for it.
    step: String,
}

/// From lines like `Inst curl [8.1-1] (8.1-2 Debian-Security:12/stable-security [arm64])`. A new package has no `[…]`.
fn parse(steps: &str) -> Vec<Pending> {
    let pending = |step: &str| {
        let (name, rest) = step.strip_prefix("Inst ")?.split_once(" [")?;
        let (version, origins) = rest.split_once("] (")?.1.split_once(')')?.0.split_once(' ')?;
        let is_security = origins.to_ascii_lowercase().contains("security");
        (!name.contains(' ')).then(|| Pending {
            name: name.into(),
            version: version.into(),
            is_security,
            step: step.into(),
        })
    };
    steps.lines().filter_map(pending).collect()
}

/// It uses the lists as they are, and writes nothing. With `is_all`, held packages and those that need a removal count too.
async fn pending(is_all: bool) -> Result<Vec<Pending>, String> {
    let mut command = child::clean("nice");
    command.args(["apt-get", "--simulate"]).args(OPTIONS).args(&NO_SOURCES[2..]).arg("-oDir::Log::Planner=");
    command.args(match is_all {
        true => &["--ignore-hold", "--allow-change-held-packages", "dist-upgrade"][..],
        false => &["--with-new-pkgs", "upgrade"],
    });
    let output = child::run(child::tied(command), QUERY_TIMEOUT).await?;
    if !output.status.success() {
        return Err(format!("apt-get {}", output.failure()));
    }
    let mut all = parse(&output.stdout);
    let others: Vec<_> = all.iter().filter(|own| !own.is_security).map(|own| own.name.as_str()).collect();
    if !others.is_empty() {
        let arguments = [&["apt-cache"], &NO_SOURCES[2..], &["policy"], &others].concat();
        let policies = child::tool("nice", &arguments, QUERY_TIMEOUT).await?;
        let behind = behind_security(&policies);
        all.iter_mut().for_each(|own| own.is_security |= behind.contains(&own.name.as_str()));
    }
    Ok(all)
}

/// The packages that a security source has a newer version of, although another source has the newest, as after a point
/// release. `apt-cache policy` lists the versions from the newest down, each with its sources, and marks the installed one.
fn behind_security(policies: &str) -> Vec<&str> {
    let (mut behind, mut package) = (Vec::new(), None);
    for line in policies.lines() {
        if !line.starts_with(' ') {
            package = line.strip_suffix(':');
        } else if line.starts_with(" ***") {
            package = None;
        } else if line.ends_with(" Packages") && line.contains("security") {
            behind.extend(package.take());
        }
    }
    behind
}

/// `None` on a device that has no lists, and so cannot know.
pub async fn count() -> Result<Option<Updates>, String> {
    // apt gives each of these files the time that its source states.
    let lists = fs::read_dir(LISTS).into_iter().flatten().flatten();
    let releases = lists.filter(|entry| entry.file_name().as_encoded_bytes().ends_with(b"Release"));
    let times = releases.filter_map(|entry| {
        fs::metadata(entry.path()).ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()
    });
    let Some(newest) = times.max() else { return Ok(None) };
    let all = pending(true).await?;
    let security = || all.iter().filter(|own| own.is_security);
    Ok(Some(Updates {
        pending: all.len() as u32,
        security: security().count() as u32,
        security_packages: security().take(MOST_PACKAGES).map(|own| own.name.clone()).collect(),
        lists_time: newest.as_secs().cast_signed(),
    }))
}

impl Apt {
    /// The requests that `upgrade` comes to. What would move a declared, held or excluded package, or remove any, is left out.
    pub(super) async fn select(&mut self, upgrade: &Upgrade) -> Result<Vec<(String, Goal)>, String> {
        for (name, found) in
            Database::default().read()?.packages.iter().filter(|(name, _)| upgrade.excludes(name))
        {
            let version = Some(Pattern::Like(found.version.clone()));
            self.declared.insert(name.clone(), Package::Present { version });
        }
        let mut chosen = pending(false).await?;
        chosen.retain(|own| {
            (own.is_security || upgrade.packages == Selection::All)
                && violation(&own.step, &self.declared).is_none()
        });
        let word = |(index, own): (usize, &Pending)| (index, format!("{}={}", own.name, own.version));
        let mut words: Vec<_> = chosen.iter().enumerate().map(word).collect();
        if self.simulate(&words).await.is_err() {
            for word in std::mem::take(&mut words) {
                words.push(word);
                if self.simulate(&words).await.is_err() {
                    words.pop();
                }
            }
        }
        let request = |(index, _): (usize, _)| {
            let Pending { name, version, .. } = &chosen[index];
            (name.clone(), Goal::Install(Some(Pattern::Like(version.clone()))))
        };
        Ok(words.into_iter().map(request).collect())
    }

    /// Carries out a goal that is about the whole system.
    pub(super) async fn tend(&mut self, goal: &Goal) -> Result<(), String> {
        let Goal::Upgrade(upgrade) = goal else {
            if !self.refreshed {
                self.index = super::Index::Outdated;
                self.refresh().await;
            }
            return self.complaint.clone().map_or(Ok(()), Err);
        };
        let recovered = self.recover().await;
        let requests = self.select(upgrade).await?;
        if requests.is_empty() {
            return Ok(recovered?);
        }
        // apt takes a package that is named for one that somebody wants, and would never remove it again.
        let names = requests.iter().map(|(name, _)| name.as_str());
        let automatic =
            child::tool("apt-mark", &Vec::from_iter(["showauto"].into_iter().chain(names)), QUERY_TIMEOUT)
                .await?;
        let results = self.carry_out(&requests).await?;
        if !automatic.trim().is_empty() {
            child::tool(
                "apt-mark",
                &Vec::from_iter(["auto"].into_iter().chain(automatic.lines())),
                QUERY_TIMEOUT,
            )
            .await?;
        }
        requests
            .iter()
            .zip(results)
            .try_for_each(|((name, _), result)| result.map_err(|error| format!("{name}: {error}")))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_update_is_for_security_if_any_of_its_sources_is() {
        let steps = "\
            Inst libssl3 [3.0.11-1] (3.0.15-1 Debian:12.8/stable, Debian-Security:12/stable-security [arm64]) []
Inst linux-image-6.1.0-28-arm64 (6.1.119-1 Debian-Security:12/stable-security [arm64]) [libc6:arm64 ]
Inst security-tools:armhf [1:1.0] (1:1.1 Debian:12.8/stable [armhf])
Conf libssl3 (3.0.15-1 Debian:12.8/stable [arm64])";
        let found: Vec<_> =
            super::parse(steps).into_iter().map(|own| (own.name, own.version, own.is_security)).collect();
        assert_eq!(
            found,
            [
                ("libssl3".into(), "3.0.15-1".into(), true),
                ("security-tools:armhf".into(), "1:1.1".into(), false)
            ]
        );
    }
}
