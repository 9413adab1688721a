//! Changing a part of a file, and how the edits of several roles become one.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{self, Setting, Syntax};
use crate::{text::clipped, tree::Content};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Edit {
    /// Between two marker lines, which start with `comment`.
    Block { comment: String },
    /// Each line must be there. Others that start with one of `replaces` must not.
    Line { replaces: Vec<String> },
    /// The same for the words of a one-line file.
    Words { replaces: Vec<String> },
    /// Each key must have its value.
    Keys(Syntax),
}

/// One edit with its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Part {
    pub edit: Edit,
    pub content: Content,
}

impl Edit {
    /// How the lines or words start that have to give way.
    pub fn replaces(&self) -> &[String] {
        match self {
            Self::Block { .. } | Self::Keys(_) => &[],
            Self::Line { replaces } | Self::Words { replaces } => replaces,
        }
    }

    /// Whether both work on the same part of a file, so that a file has only one of them.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Line { .. }, Self::Line { .. }) | (Self::Words { .. }, Self::Words { .. }) => true,
            _ => self == other,
        }
    }

    fn is_of_lines(&self) -> bool {
        !matches!(self, Self::Words { .. } | Self::Keys(Syntax::Json))
    }
}

impl Part {
    fn text(&self) -> Result<String, String> {
        let bytes = self.content.load().map_err(|error| error.to_string())?;
        let text = String::from_utf8(bytes.into()).map_err(|_| "only edits in UTF-8 can share a file")?;
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    fn settings(&self, syntax: Syntax) -> Result<Vec<Setting>, String> {
        // Each content was judged when it was read. One that fails here has a stand-in, and is judged on the device.
        Ok(keys::settings(self.text()?.as_bytes(), syntax).unwrap_or_default())
    }

    /// Fails if this would undo a part of `other`.
    fn check_against(&self, other: &Self) -> Result<(), String> {
        let (own, theirs) = (self.text()?, other.text()?);
        let is_own = |item: &str| items(&own, &self.edit).any(|own| own == item);
        let is_replaced = |item: &&str| self.edit.replaces().iter().any(|start| item.starts_with(start));
        if let Some(item) = items(&theirs, &other.edit).filter(is_replaced).find(|item| !is_own(item)) {
            return Err(format!("one has `{}`, which the other `replaces`", clipped(item, 60)));
        }
        let Edit::Keys(syntax) = self.edit else { return Ok(()) };
        let own = self.settings(syntax)?;
        let clash = match other.edit {
            Edit::Keys(_) => other.settings(syntax)?.into_iter().find_map(|theirs| {
                let overlaps =
                    |own: &&Setting| own.path.starts_with(&theirs.path) || theirs.path.starts_with(&own.path);
                let agrees = |own: &&Setting| {
                    own.path == theirs.path && syntax.is_same(own.value.as_bytes(), theirs.value.as_bytes())
                };
                own.iter()
                    .filter(|own| syntax == Syntax::Json || own.path == theirs.path)
                    .filter(overlaps)
                    .find(|own| !agrees(own))
            }),
            // Lines without a section of their own may land in any.
            _ => keys::lines(theirs.as_bytes(), syntax)
                .iter()
                .filter_map(keys::Line::path)
                .find_map(|path| own.iter().find(|own| own.path.ends_with(&path))),
        };
        clash.map_or(Ok(()), |setting| Err(format!("both set `{}`", setting.path.join("."))))
    }

    /// For two that are alike.
    fn joined(&self, later: &Self) -> Result<Self, String> {
        let (first, second) = (self.text()?, later.text()?);
        let mut edit = self.edit.clone();
        if let Edit::Line { replaces } | Edit::Words { replaces } = &mut edit {
            replaces.extend(
                later.edit.replaces().iter().filter(|new| !self.edit.replaces().contains(new)).cloned(),
            );
        }
        let content = match edit {
            Edit::Keys(syntax) => {
                let (first, second) = (self.settings(syntax)?, later.settings(syntax)?);
                let new = second.iter().filter(|new| first.iter().all(|known| known.path != new.path));
                keys::write(&first.iter().chain(new).collect::<Vec<_>>(), syntax)
            }
            Edit::Words { .. } => format!("{} {}", first.trim(), second.trim()),
            _ if first.is_empty() || first.ends_with('\n') => first + &second,
            _ => format!("{first}\n{second}"),
        };
        Ok(Self { edit, content: content.into() })
    }
}

fn items<'a>(text: &'a str, edit: &Edit) -> impl Iterator<Item = &'a str> {
    let is_words = matches!(edit, Edit::Words { .. });
    text.split(move |c: char| c == '\n' || (is_words && c.is_whitespace())).map(str::trim)
}

/// `parts` with one more, or what keeps the two apart.
pub(super) fn add(mut parts: Vec<Part>, new: Part) -> Result<Vec<Part>, String> {
    for known in &parts {
        let are_both_by_key = matches!((&known.edit, &new.edit), (Edit::Keys(_), Edit::Keys(_)));
        if !known.edit.is_like(&new.edit)
            && (are_both_by_key || !known.edit.is_of_lines() || !new.edit.is_of_lines())
        {
            return Err("their values of `edit` read the file in different ways".into());
        }
        known.check_against(&new).and_then(|()| new.check_against(known))?;
    }
    match parts.iter_mut().find(|known| known.edit.is_like(&new.edit)) {
        Some(known) => *known = known.joined(&new)?,
        None => parts.push(new),
    }
    Ok(parts)
}

/// The section that one of the two leaves open, if the lines of the other may fall into it.
pub(super) fn inherited_section(earlier: &Part, later: &Part) -> Option<String> {
    let lines = |part: &Part| Some(keys::lines(part.text().ok()?.as_bytes(), Syntax::Ini));
    let (opener, follower) = match (&earlier.edit, &later.edit) {
        (Edit::Block { .. } | Edit::Keys(Syntax::Ini), Edit::Block { .. } | Edit::Line { .. }) => {
            (earlier, later)
        }
        (Edit::Block { .. } | Edit::Line { .. }, Edit::Keys(Syntax::Ini))
        | (Edit::Line { .. }, Edit::Block { .. }) => (later, earlier),
        _ => return None,
    };
    let is_bare = lines(follower)?.first()?.section.is_none();
    // In a Raspberry Pi's config.txt, `[all]` is what ends a section.
    lines(opener).filter(|_| is_bare)?.pop()?.section.filter(|name| name != "all")
}
