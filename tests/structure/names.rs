//! Where axum and the kinds may be named.

use trimtab_fleet::spec::Kind;

use crate::{imports::targets, source::Module};

/// Kinds whose names are everyday words too. They count only in `Kind::…`, `Spec::…`, `spec::…` and `"KIND:…"`.
const EVERYDAY: [&str; 10] =
    ["custom", "dir", "file", "link", "log", "reboot", "run", "task", "user", "vital"];

pub fn axum_outside_http(all: &[Module]) -> Vec<String> {
    let outside = all.iter().filter(|module| !module.file.starts_with("server/src/http/"));
    let naming = outside.filter(|module| module.paths.iter().flatten().any(|word| word == "axum"));
    naming.map(|module| format!("{}: names axum, which belongs in server/src/http/", module.file)).collect()
}

pub fn kinds_in_engine(all: &[Module]) -> Vec<String> {
    let mut faults = Vec::new();
    for module in all.iter().filter(|module| module.file.starts_with("agent/src/engine/")) {
        if targets(module, all).any(|target| target.first().is_some_and(|top| top == "resource")) {
            faults.push(format!("{}: the engine imports from `resource`", module.file));
        }
        let named = Kind::ALL.map(Kind::name).into_iter().filter(|kind| names_kind(module, kind));
        faults.extend(named.map(|kind| format!("{}: the engine names the kind `{kind}`", module.file)));
    }
    faults
}

fn names_kind(module: &Module, kind: &str) -> bool {
    let is_selected = |pair: &[String]| {
        ["Kind", "Spec", "spec"].contains(&pair[0].as_str())
            && (pair[1].eq_ignore_ascii_case(kind) || pair[1] == "*")
    };
    let is_kind = |word: &str| word.strip_prefix(kind).is_some_and(|rest| matches!(rest, "" | "s"));
    let is_spelt = || {
        module.paths.iter().flatten().any(|name| snake_case(name).split('_').any(is_kind))
            || module.literals.iter().any(|text| text == kind)
    };
    module.paths.iter().any(|path| path.windows(2).any(is_selected))
        || module.literals.iter().any(|text| text.starts_with(&format!("{kind}:")))
        || (!EVERYDAY.contains(&kind) && is_spelt())
}

fn snake_case(name: &str) -> String {
    let (mut words, mut was_lower) = (String::new(), false);
    for letter in name.chars() {
        words.extend((was_lower && letter.is_uppercase()).then_some('_'));
        words.push(letter.to_ascii_lowercase());
        was_lower = letter.is_lowercase();
    }
    words
}

/// `sysctl` shows what a new kind costs: its own files, and a line in each of two tables. Comments count too.
pub fn sysctl_outside_its_files(all: &[Module]) -> Vec<String> {
    let others = all.iter().filter(|module| !module.name.iter().any(|part| part == "sysctl"));
    let naming: Vec<_> = others.filter(|module| module.text.to_lowercase().contains("sysctl")).collect();
    let fault =
        |module: &&Module| format!("{}: one of {} files that name `sysctl`", module.file, naming.len());
    if naming.len() > 2 { naming.iter().map(fault).collect() } else { Vec::new() }
}
