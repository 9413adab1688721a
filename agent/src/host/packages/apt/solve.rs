//! Finding the words for apt's command line that meet the requests, and harm no other package.

use trimtab_fleet::spec::package::Pattern;

use super::{
    Apt, Choice, OPTIONS, QUERY_TIMEOUT, Refusal, is_met, open_words,
    output::{named, obstacles, telling_line, violation},
    pattern,
    policy::{self, bare},
};
use crate::host::{
    child,
    packages::{Goal, Inventory, dpkg::Database},
};

impl Apt {
    pub(super) async fn choose(&mut self, requests: &[(String, Goal)]) -> Result<Vec<Choice>, String> {
        let now = Database::default().read()?;
        loop {
            let mut words = Vec::new();
            for (name, goal) in requests {
                words.push(match (goal, pattern(goal)) {
                    _ if *goal == Goal::Recover || is_met(name, goal, &now) => Ok(None),
                    (Goal::Restore(version), _) => self.resolve_former(name, version).await,
                    (_, Some(pattern)) => self.resolve(name, pattern, &now).await.map_err(Refusal::Lacking),
                    (_, None) => Ok(Some(format!("{name}-"))),
                });
            }
            self.drop_misfits(requests, &mut words).await;
            let is_lacking = |word: &Choice| matches!(word, Err(Refusal::Lacking(_)));
            if !words.iter().any(is_lacking) || !self.refresh().await {
                // What cannot be had may be the replacement of what is pruned.
                let failed = requests
                    .iter()
                    .zip(&words)
                    .find(|((_, goal), word)| pattern(goal).is_some() && word.is_err());
                if let Some(((name, _), _)) = failed {
                    let pruned = words.iter_mut().zip(requests).filter(|(_, (_, goal))| *goal == Goal::Prune);
                    pruned.for_each(|(word, _)| {
                        *word = Err(Refusal::Other(format!("it stays until {name} can be had")))
                    });
                }
                return Ok(words);
            }
        }
    }

    /// A source comes first where there is one, since the file on the shelf has had its turn by then.
    async fn resolve_former(&self, name: &str, version: &str) -> Choice {
        let file = self.shelf.file(name, version);
        match self.has_version(name, version).await {
            true => Ok(Some(format!("{name}={version}"))),
            false if file.exists() => Ok(Some(file.display().to_string())),
            false => Err(Refusal::Lacking(format!(
                "version {version} is neither kept on the disk nor in a source: add one that has it"
            ))),
        }
    }

    async fn ask_cache(&self, question: &str, name: &str) -> Result<String, String> {
        child::succeed(self.command("apt-cache", &[question, name]), b"", QUERY_TIMEOUT).await
    }

    async fn has_version(&self, name: &str, version: &str) -> bool {
        let listing = self.ask_cache("policy", name).await.unwrap_or_default();
        policy::offers(name, &listing).iter().any(|offer| offer.version == version)
    }

    /// `None` for a virtual package that is provided already.
    async fn resolve(
        &self,
        name: &str,
        pattern: Option<&Pattern>,
        now: &Inventory,
    ) -> Result<Option<String>, String> {
        let offers = policy::offers(name, &self.ask_cache("policy", name).await?);
        let word = match offers.is_empty() {
            false => policy::best(&offers, pattern)
                .map(|version| pattern.map_or(name.into(), |_| format!("{name}={version}"))),
            true if !now.packages.contains_key(name) && now.provider(name, pattern).is_some() => {
                return Ok(None);
            }
            true => match &policy::providers(name, &self.ask_cache("showpkg", name).await?, pattern)[..] {
                [] => Err(format!("no source has a package {name}: check its name, and apt's sources")),
                [only] => Ok(only.clone()),
                all => Err(format!("it is a virtual package: declare one of {}", all.join(", "))),
            },
        };
        word.map(Some).map_err(|lack| match &self.complaint {
            Some(complaint) => {
                format!("refreshing apt's indexes failed, as {complaint}; without them, {lack}")
            }
            None => lack,
        })
    }

    /// Takes out the fewest words that it can find, without which the rest work together. A package that is pruned
    /// is the first to be left as it is. For any other word that is an error.
    async fn drop_misfits(&self, requests: &[(String, Goal)], words: &mut [Choice]) {
        let mut open = open_words(words);
        let Err(error) = self.simulate(&open).await else { return };
        let is_pruned = |index: usize| requests[index].1 == Goal::Prune;
        let misfit = |index, error| if is_pruned(index) { Ok(None) } else { Err(error) };
        open.sort_by_key(|(index, _)| !is_pruned(*index));
        for left_out in 0..open.len() {
            if self.simulate(&[&open[..left_out], &open[left_out + 1..]].concat()).await.is_ok() {
                return words[open[left_out].0] = misfit(open[left_out].0, error);
            }
        }
        // Removals go first, since they may make room.
        open.sort_by_key(|(index, word)| (is_pruned(*index), !word.ends_with('-')));
        let mut kept = Vec::new();
        for entry in open {
            kept.push(entry.clone());
            if let Err(error) = self.simulate(&kept).await {
                words[entry.0] = misfit(entry.0, error);
                kept.pop();
            }
        }
    }

    /// Whether apt could do it, and what it prints: the steps that it would take, or why it cannot.
    async fn rehearse(&self, words: &[String]) -> Result<(bool, String), Refusal> {
        let mut command = self.command("apt-get", &[&OPTIONS[..], &["--simulate", "install"]].concat());
        command.args(words);
        let output = child::run(command, QUERY_TIMEOUT).await.map_err(Refusal::Lacking)?;
        Ok((output.status.success(), format!("{}\n{}", output.stdout, output.stderr)))
    }

    /// Returns `words` with those that they need beside them, and the steps that apt would take.
    ///
    /// apt gives every package that is not named its newest version. So where one is locked to the version of
    /// another, as a program and its library are, it has to be named too.
    pub(super) async fn complete(&self, words: &[(usize, String)]) -> Result<(Vec<String>, String), Refusal> {
        let mut words: Vec<_> = words.iter().map(|(_, word)| word.clone()).collect();
        let versions: Vec<_> =
            words.iter().filter_map(|word| Some(word.split_once('=')?.1.to_owned())).collect();
        loop {
            let (before, (is_possible, output)) = (words.clone(), self.rehearse(&words).await?);
            for (name, exact) in obstacles(&output) {
                for version in versions.iter().map(|version| exact.unwrap_or(version)) {
                    let is_named = |word: &String| {
                        word.strip_prefix(name).is_some_and(|rest| rest.starts_with('=') || rest == "-")
                    };
                    if !words.iter().any(is_named) && self.has_version(name, version).await {
                        words.retain(|word| word != name);
                        words.insert(0, format!("{name}={version}"));
                    }
                }
            }
            if words == before {
                return if is_possible { Ok((words, output)) } else { Err(self.explain_refusal(&output)) };
            }
        }
    }

    /// It names a package that is held or declared, since apt does not say that this is why it cannot give way.
    fn explain_refusal(&self, output: &str) -> Refusal {
        let steps = output.lines().skip_while(|line| !line.contains("held packages will be changed")).nth(1);
        let names = obstacles(output)
            .into_iter()
            .map(|(name, _)| name)
            .chain(steps.unwrap_or_default().split_whitespace());
        let names: Vec<_> = names.collect();
        if let Err(refusal) = spare_held(names.iter().copied()) {
            return refusal;
        }
        let ids: Vec<_> = self
            .declared
            .keys()
            .filter(|name| names.contains(&name.as_str()))
            .map(|name| format!("package:{name}"))
            .collect();
        let among =
            if ids.len() > 1 { format!("{} do not go together: ", ids.join(" and ")) } else { String::new() };
        Refusal::Lacking(format!("{among}apt-get says \"{}\"", telling_line(output)))
    }

    pub(super) async fn simulate(&self, words: &[(usize, String)]) -> Result<(), Refusal> {
        if words.is_empty() {
            return Ok(());
        }
        let (words, steps) = self.complete(words).await?;
        spare_held(named(&steps, "Inst ").chain(named(&steps, "Remv ")))?;
        if let Some(violation) = violation(&steps, &self.declared) {
            return Err(Refusal::Other(violation));
        }
        let is_asked = |name: &&str| {
            words.iter().any(|word| word.strip_suffix('-').is_some_and(|word| bare(word) == bare(name)))
                || self.expendable.iter().any(|other| other == name)
        };
        match named(&steps, "Remv ").filter(|name| !is_asked(name)).collect::<Vec<_>>().join(", ") {
            others if others.is_empty() => Ok(()),
            others => Err(Refusal::Other(format!(
                "it would also remove {others}: declare that absent too, if it may go"
            ))),
        }
    }
}

fn spare_held<'a>(mut names: impl Iterator<Item = &'a str>) -> Result<(), Refusal> {
    let now = Database::default().read().map_err(Refusal::Other)?;
    match names.find(|name| now.packages.get(*name).is_some_and(|found| found.is_held)) {
        Some(held) => Err(Refusal::Other(format!(
            "it would change {held}, which is held: run `apt-mark unhold {held}`"
        ))),
        None => Ok(()),
    }
}
