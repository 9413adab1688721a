//! `apt_source`. Its two files are resources of their own. They are written only if no other file lists the same
//! source, since apt refuses to work at all when one source has two keys.

use std::{convert::Infallible, fs};

use trimtab_fleet::{
    resource::Resource,
    spec::{
        Spec,
        apt_source::{AptSource as Wanted, SOURCES},
    },
};

use crate::{
    engine::{Job, Kind, Pass, Plan, Unobserved, wrong_spec},
    host::{explain, list, task::Applied},
};

pub struct AptSource(Wanted);

impl AptSource {
    fn is_listed_in(&self, path: &str, text: &str) -> bool {
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or("").trim());
        let lines = lines.collect::<Vec<_>>().join("\n");
        let entries = lines.split(if path.ends_with(".sources") { "\n\n" } else { "\n" });
        let has = |entry: &str, word: &str| {
            entry.split_whitespace().any(|own| own.trim_end_matches('/') == word.trim_end_matches('/'))
        };
        let mut enabled = entries.filter(|entry| !entry.to_lowercase().contains("enabled: no"));
        enabled.any(|entry| has(entry, &self.0.url) && has(entry, &self.0.suite))
    }
}

impl Kind for AptSource {
    /// Another file that lists it.
    type Observed = Option<String>;
    type Action = Infallible;

    fn declared(_: &Pass, _: &Resource, spec: &Spec) -> Result<Self, String> {
        if let Spec::AptSource(want) = spec { Ok(Self(want.clone())) } else { wrong_spec() }
    }

    fn observe(&self, pass: &Pass, job: &mut Job) -> Result<Option<String>, Unobserved> {
        let (root, folder) = (&pass.host.root, format!("{SOURCES}.d"));
        let entries = list(&root.outside(&folder)).map_err(|error| explain(&folder, &error))?;
        let paths = entries.iter().map(|entry| format!("{folder}/{}", entry.file_name().display()));
        let is_read = |path: &String| path.ends_with(".list") || path.ends_with(".sources");
        let stays =
            |path: &String| *path != Wanted::file(job.id) && pass.leftovers().all(|old| old.key != *path);
        let lists_it = |path: &String| {
            fs::read(root.outside(path))
                .is_ok_and(|bytes| self.is_listed_in(path, &String::from_utf8_lossy(&bytes)))
        };
        Ok(paths.chain([SOURCES.into()]).filter(is_read).filter(stays).find(lists_it))
    }

    fn plan(&self, other: &Option<String>) -> Plan<Infallible> {
        let blocked = |path: &String| {
            let fix = "declare that file absent, or edit the line out of it";
            Plan::blocked(
                "listed once",
                "listed twice",
                format!("{path} lists the same source, and apt refuses one with two keys: {fix}"),
            )
        };
        other.as_ref().map(blocked).unwrap_or_default()
    }

    fn apply(
        &self,
        _: &mut Pass,
        _: &mut Job,
        _: &Option<String>,
        action: &Infallible,
    ) -> Result<Applied, String> {
        match *action {}
    }
}
