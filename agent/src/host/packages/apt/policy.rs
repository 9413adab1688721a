//! Which version of a package apt's sources and priorities allow.

use trimtab_fleet::spec::package::Pattern;

/// One version that a source has.
pub struct Offer {
    pub version: String,
    priority: i32,
}

/// Without its architecture.
pub fn bare(name: &str) -> &str {
    name.split(':').next().unwrap_or(name)
}

/// From what `apt-cache policy` prints, newest first. apt takes a name that it does not know for a regular expression.
pub fn offers(name: &str, listing: &str) -> Vec<Offer> {
    let (mut offers, mut is_own, mut pending) = (Vec::new(), false, None);
    for line in listing.lines() {
        let words: Vec<_> = line.split_whitespace().filter(|word| *word != "***").collect();
        match words[..] {
            _ if !line.starts_with(' ') => is_own = bare(line) == bare(name),
            [_, source, ..] if line.starts_with("      ") => {
                offers.extend(pending.take_if(|_| !source.starts_with('/')))
            }
            [version, priority, ..] if is_own => {
                pending = priority.parse().ok().map(|priority| Offer { version: version.into(), priority })
            }
            _ => {}
        }
    }
    offers
}

/// Of those that fit, the newest of the highest priority.
pub fn best<'o>(offers: &'o [Offer], pattern: Option<&Pattern>) -> Result<&'o str, String> {
    let fitting =
        offers.iter().rev().filter(|offer| pattern.is_none_or(|pattern| pattern.allows(&offer.version)));
    match fitting.max_by_key(|offer| offer.priority) {
        Some(Offer { version, priority: 0.. }) => Ok(version),
        Some(Offer { version, priority }) => Err(format!(
            "apt's preferences forbid version {version}, with the priority {priority}: change them, or `version`"
        )),
        None => Err(format!(
            "no source has version {}, only {}: change `version`, or apt's sources",
            pattern.map(ToString::to_string).unwrap_or_default(),
            offers.iter().map(|offer| &*offer.version).collect::<Vec<_>>().join(", ")
        )),
    }
}

/// From what `apt-cache showpkg` prints, the packages that provide `name` in a version that fits.
pub fn providers(name: &str, listing: &str, pattern: Option<&Pattern>) -> Vec<String> {
    let own = listing.split("Package: ").find(|block| block.lines().next().map(bare) == Some(bare(name)));
    let lines =
        own.and_then(|block| block.split_once("Reverse Provides:")).map_or("", |(_, rest)| rest).lines();
    let provider = |line: &str| {
        let version = line.split_once("(= ").map_or("", |(_, rest)| rest.trim_end_matches([')', ' ']));
        let fits = pattern.is_none_or(|pattern| !version.is_empty() && pattern.allows(version));
        line.split_whitespace().next().filter(|_| fits).map(String::from)
    };
    Vec::from_iter(lines.filter_map(provider).collect::<std::collections::BTreeSet<_>>())
}
