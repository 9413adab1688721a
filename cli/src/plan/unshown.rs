//! Finding the changed files whose lines a plan does not show in full. In doubt, a file counts as one.

use std::collections::BTreeSet;

use trimtab_fleet::{Tree, tree::File};

use super::groups::Plan;
use crate::outline::USES_FACTS;

pub fn files<'a>(plan: &Plan, before: &'a Tree, after: &'a Tree) -> BTreeSet<&'a str> {
    let changes = plan.groups.iter().flat_map(|group| &group.changes);
    let shown: BTreeSet<_> = changes.flat_map(|change| &change.diff).map(String::as_str).collect();
    // Any file may hold a var, or a template, for a branch that only the device decides on.
    let has_branches = shown
        .iter()
        .any(|line| line.contains(USES_FACTS) || (line.starts_with('\\') && line.contains("facts")));
    let is_unshown = |path: &&str| {
        let (old, new) = (before.get(path), after.get(path));
        let (root, inner) = path.split_once('/').unwrap_or_default();
        if old == new || ["trust", "secrets"].contains(&root) {
            return false;
        }
        let (Some(old_text), Some(new_text)) = (plain_text(old), plain_text(new)) else { return true };
        let is_brought =
            root == "roles" && inner.split_once('/').is_some_and(|(_, name)| name != "role.toml");
        has_branches
            || root == "kinds"
            || (is_brought
                && new.is_some()
                && !(shows('+', new_text, old_text, &shown) && shows('-', old_text, new_text, &shown)))
    };
    before.iter().chain(after.iter()).map(|(path, _)| path).filter(is_unshown).collect()
}

/// `None` if it is binary to a plan, or has statements of a template, of which a plan shows only the outcome.
fn plain_text(file: Option<&File>) -> Option<&str> {
    let text = str::from_utf8(file.map_or(&[], File::bytes)).ok()?;
    (!text.contains('\0') && !text.contains("{%")).then_some(text)
}

/// Whether each line that `text` has and `other` lacks is shown with `sign`.
fn shows(sign: char, text: &str, other: &str, shown: &BTreeSet<&str>) -> bool {
    let known: BTreeSet<_> = other.split_terminator('\n').collect();
    text.split_terminator('\n').all(|line| known.contains(line) || shown.contains(&*format!("{sign}{line}")))
}
