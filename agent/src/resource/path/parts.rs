//! All the edits of one file, which several roles may have asked for.

use serde::{Deserialize, Serialize};
use trimtab_fleet::spec::{
    file::{Edit, Part},
    keys,
};

use super::{
    edit::{self, Trace},
    keyed::KeyTrace,
};

/// What the agent has done to a file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Traces {
    text: Vec<Trace>,
    keys: Vec<KeyTrace>,
}

/// Agent 0.1.0 reads one trace of lines or words, and passes over the rest.
#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(flatten)]
    first: Trace,
    /// There is no such trace, and `first` is an empty one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_filler: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    more: Vec<Trace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    keys: Vec<KeyTrace>,
}

impl From<Stored> for Traces {
    fn from(Stored { first, is_filler, more, keys }: Stored) -> Self {
        Self { text: (!is_filler).then_some(first).into_iter().chain(more).collect(), keys }
    }
}

impl From<Traces> for Stored {
    fn from(Traces { text, keys }: Traces) -> Self {
        let (is_filler, mut text) = (text.is_empty(), text.into_iter());
        let first = text.next().unwrap_or_else(|| Trace::new(&Edit::Line { replaces: Vec::new() }));
        Self { first, is_filler, more: text.collect(), keys }
    }
}

impl Traces {
    /// Traces that are true both before and after the write that leads from `earlier` to these.
    pub fn and(mut self, earlier: Option<&Self>) -> Self {
        for old in earlier.iter().flat_map(|earlier| &earlier.text) {
            match self.text.iter_mut().find(|own| own.edit.is_like(&old.edit)) {
                Some(own) => *own = own.clone().and(Some(old)),
                None => self.text.push(old.clone()),
            }
        }
        for old in earlier.iter().flat_map(|earlier| &earlier.keys) {
            match self.keys.iter_mut().find(|own| own.syntax == old.syntax) {
                Some(own) => *own = own.clone().and(old),
                None => self.keys.push(old.clone()),
            }
        }
        self
    }

    /// Whether going on to `parts` takes back lines or words, which goes by the file's original.
    pub fn needs_original(&self, parts: &[Part]) -> bool {
        parts.is_empty() || self.text.iter().any(|trace| parts.iter().all(|part| part.edit != trace.edit))
    }

    /// `file` with just `parts` in it, and the traces of those. It is the same bytes if nothing is missing.
    pub fn lead_to(
        &self,
        file: &[u8],
        parts: &[Part],
        original: Option<&[u8]>,
    ) -> Result<(Vec<u8>, Self), String> {
        let (mut file, mut traces) = (file.to_vec(), Self::default());
        let is_gone = |edit: &Edit| !parts.iter().any(|part| part.edit.is_like(edit));
        for trace in self.keys.iter().filter(|trace| is_gone(&Edit::Keys(trace.syntax))) {
            file = trace.clone().apply(&file, &[])?;
        }
        for trace in self.text.iter().rev().filter(|trace| is_gone(&trace.edit)) {
            file = trace.undo(&file, original)?;
        }
        // A block first, since a line that it has need not be added. Keys last, since they may be in either's section.
        let mut parts: Vec<_> = parts.iter().collect();
        parts.sort_by_key(|part| {
            (matches!(part.edit, Edit::Keys(_)), !matches!(part.edit, Edit::Block { .. }))
        });
        for Part { edit, content } in parts {
            let content = content.load().map_err(|error| error.to_string())?;
            if let &Edit::Keys(syntax) = edit {
                let wanted = keys::settings(&content, syntax)
                    .map_err(|_| "its content cannot be read by key: run `trimtab check`")?;
                let earlier = self.keys.iter().find(|trace| trace.syntax == syntax);
                let mut trace = earlier.cloned().unwrap_or_else(|| KeyTrace::new(syntax));
                file = trace.apply(&file, &wanted)?;
                traces.keys.push(trace);
            } else {
                let earlier = self.text.iter().find(|trace| trace.edit.is_like(edit));
                let (edited, trace) = edit::apply(&file, edit, &content, earlier, original)?;
                file = edited;
                traces.text.push(trace);
            }
        }
        Ok((file, traces))
    }
}
