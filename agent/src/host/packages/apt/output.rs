//! Reading what `apt-get` prints: the steps that it would take, and why it fails.

use std::collections::BTreeMap;

use trimtab_fleet::spec::package::Package;

use super::policy::bare;

const RELATIONS: [&str; 4] = [" Depends: ", " PreDepends: ", " Conflicts: ", " Breaks: "];
/// How sqv, gpgv, apt and TLS say that something is from the future.
const FUTURE: [&str; 5] =
    ["Not live until", "in the future", "not valid yet", "not yet valid", "not yet activated"];

/// The packages of those of apt's `steps` that start with `verb`.
pub fn named<'a>(steps: &'a str, verb: &'a str) -> impl Iterator<Item = &'a str> {
    steps.lines().filter_map(move |line| line.strip_prefix(verb)?.split(' ').next())
}

/// Says which of the `declared` packages the steps would take away from its wish, if any.
pub fn violation(steps: &str, declared: &BTreeMap<String, Package>) -> Option<String> {
    steps.lines().find_map(|line| {
        let (verb, rest) = line.split_once(' ')?;
        let (name, version) =
            (rest.split(' ').next()?, rest.split_once('(').and_then(|(_, new)| new.split(' ').next()));
        let (id, wish) =
            declared.iter().find(|(id, _)| *id == name || (!name.contains(':') && bare(id) == name))?;
        let clash = match (verb, wish, version) {
            ("Remv", Package::Present { .. }, _) => {
                format!("it would also remove package:{id}, which is declared")
            }
            ("Inst", Package::Absent, _) => format!("it needs package:{id}, which is declared absent"),
            ("Inst", Package::Present { version: Some(pattern) }, Some(version))
                if !pattern.allows(version) =>
            {
                format!("it needs version {version} of package:{id}, which is declared as {pattern}")
            }
            _ => return None,
        };
        Some(format!("{clash}: change one of the two"))
    })
}

/// The packages that stand in the way, or would have to go, each with the one version that a relation asks for.
pub fn obstacles(output: &str) -> Vec<(&str, Option<&str>)> {
    let mut found: Vec<_> = named(output, "Remv ").map(|name| (name, None)).collect();
    for line in output.lines() {
        let Some((front, rest)) = RELATIONS.iter().find_map(|relation| line.split_once(relation)) else {
            continue;
        };
        let exact = rest.split_once("(= ").and_then(|(_, rest)| rest.split(')').next());
        found.extend(rest.split(' ').next().map(|name| (name, exact)));
        found.extend(front.trim().strip_suffix(" :").map(|name| (name, None)));
    }
    found
}

/// apt's last line only says that something failed. The cause stands further up.
pub fn telling_line(output: &str) -> String {
    let lines: Vec<_> = output.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    if let Some(pair) = lines.windows(2).find(|pair| pair[0].starts_with("dpkg: error processing")) {
        return pair.join(" ");
    }
    let find = |marks: &[&str]| lines.iter().find(|line| marks.iter().any(|mark| line.contains(mark)));
    find(&RELATIONS).or(find(&["E: "])).or(lines.last()).map_or_else(String::new, |line| (*line).into())
}

pub fn blames_clock(output: &str) -> bool {
    FUTURE.iter().any(|words| output.contains(words))
}
