//! Changing part of a file that is not the agent's own, in a way that can be taken back.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, spec::file::Edit};

/// What the agent has done to a file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trace {
    pub edit: Edit,
    /// The lines or words that it put in. They may hold secrets.
    added: BTreeSet<Digest>,
    /// Those that it took out, each with the one that stood before it.
    removed: Vec<(Vec<u8>, Option<Digest>)>,
}

impl Trace {
    fn new(edit: &Edit) -> Self {
        Self { edit: edit.clone(), added: BTreeSet::new(), removed: Vec::new() }
    }

    /// A trace that is true both before and after the write that leads from `earlier` to this one.
    pub fn and(mut self, earlier: Option<&Self>) -> Self {
        if let Some(earlier) = earlier {
            self.added.extend(&earlier.added);
            let lost: Vec<_> =
                earlier.removed.iter().filter(|item| !self.removed.contains(item)).cloned().collect();
            self.removed.extend(lost);
        }
        self
    }

    /// `file` without the edit.
    pub fn undo(&self, file: &[u8]) -> Result<Vec<u8>, String> {
        let bare = match &self.edit {
            Edit::Block { .. } => self.edit.clone(),
            Edit::Line { .. } => Edit::Line { replaces: Vec::new() },
            Edit::Words { .. } => Edit::Words { replaces: Vec::new() },
        };
        Ok(apply(file, &bare, b"", Some(self))?.0)
    }
}

/// `file` with `content` in it. It is the same bytes if nothing is missing.
pub fn apply(
    file: &[u8],
    edit: &Edit,
    content: &[u8],
    earlier: Option<&Trace>,
) -> Result<(Vec<u8>, Trace), String> {
    let is_alike = |earlier: &Trace| match (&earlier.edit, edit) {
        (Edit::Line { .. }, Edit::Line { .. }) | (Edit::Words { .. }, Edit::Words { .. }) => true,
        (old, new) => old == new,
    };
    if let Some(earlier) = earlier.filter(|earlier| !is_alike(earlier)) {
        return apply(&earlier.undo(file)?, edit, content, None);
    }
    let mut trace = Trace { edit: edit.clone(), ..earlier.cloned().unwrap_or_else(|| Trace::new(edit)) };
    let (old, wanted) = match edit {
        Edit::Words { .. } => (words(file), words(content)),
        _ => (lines(file), lines(content)),
    };
    let mut new = old.clone();
    match edit {
        Edit::Block { comment } => block(&mut new, comment, wanted)?,
        Edit::Words { .. } if file.trim_ascii().contains(&b'\n') => {
            return Err(
                "it has more than one line, and edit = \"words\" is for a file of one: mend the file".into(),
            );
        }
        Edit::Line { replaces } | Edit::Words { replaces } => items(&mut new, &wanted, replaces, &mut trace),
    }
    if new == old {
        return Ok((file.into(), trace));
    }
    let newline: &[u8] = if file.windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" };
    let mut bytes = new.join(if matches!(edit, Edit::Words { .. }) { b" " } else { newline });
    // A file that had no final newline has none when the edit is taken back.
    if !new.is_empty() && (file.is_empty() || file.ends_with(b"\n")) {
        bytes.extend(newline);
    }
    Ok((bytes, trace))
}

fn lines(text: &[u8]) -> Vec<Vec<u8>> {
    let line = |line: &[u8]| {
        line.strip_suffix(b"\n").map_or(line, |line| line.strip_suffix(b"\r").unwrap_or(line)).to_vec()
    };
    text.split_inclusive(|&byte| byte == b'\n').map(line).collect()
}

/// As the kernel reads its command line: a space between quotes is part of a word.
fn words(text: &[u8]) -> Vec<Vec<u8>> {
    let mut quoted = false;
    let parts = text.split(|byte| {
        quoted ^= *byte == b'"';
        byte.is_ascii_whitespace() && !quoted
    });
    parts.filter(|word| !word.is_empty()).map(Vec::from).collect()
}

fn block(lines: &mut Vec<Vec<u8>>, comment: &str, wanted: Vec<Vec<u8>>) -> Result<(), String> {
    let [begin, end] =
        ["BEGIN", "END"].map(|word| format!("{comment} {word} Trimtab").trim().as_bytes().to_vec());
    let places = |lines: &[Vec<u8>], marker: &[u8]| -> Vec<_> {
        lines.iter().enumerate().filter(|(_, line)| line.trim_ascii() == marker).map(|(at, _)| at).collect()
    };
    if !places(&wanted, &begin).is_empty() || !places(&wanted, &end).is_empty() {
        return Err("its content has the block's own marker lines: remove them".into());
    }
    let place = match (&places(lines, &begin)[..], &places(lines, &end)[..]) {
        ([], []) => lines.len()..lines.len(),
        (&[first], &[last]) if first < last => first..last + 1,
        _ => return Err("its `BEGIN Trimtab` and `END Trimtab` lines do not pair up, so the block has no clear end: mend the file".into()),
    };
    let marked = if wanted.is_empty() { wanted } else { [vec![begin], wanted, vec![end]].concat() };
    lines.splice(place, marked);
    Ok(())
}

/// What comes in takes the place of what goes, since a file's order may matter.
fn items(have: &mut Vec<Vec<u8>>, wanted: &[Vec<u8>], replaces: &[String], trace: &mut Trace) {
    let same = |a: &[u8], b: &[u8]| a.trim_ascii() == b.trim_ascii();
    let hash = |item: &[u8]| Digest::of(item.trim_ascii());
    let family =
        |item: &[u8]| replaces.iter().find(|start| item.trim_ascii_start().starts_with(start.as_bytes()));
    let wanted: Vec<_> = wanted.iter().filter(|item| !item.trim_ascii().is_empty()).collect();
    let is_wanted = |item: &[u8]| wanted.iter().any(|other| same(item, other));

    // What was there the first time is the original. Anything later is drift.
    let known: BTreeSet<_> = trace.removed.iter().filter_map(|(item, _)| family(item)).collect();
    let back: Vec<_> =
        trace.removed.extract_if(.., |(item, _)| family(item).is_none() || is_wanted(item)).collect();
    let (mut slots, mut gaps): (Vec<Vec<Vec<u8>>>, Vec<_>) = (vec![Vec::new()], Vec::new());
    for item in have.drain(..) {
        let is_ours = trace.added.contains(&hash(&item));
        if is_wanted(&item) || (!is_ours && family(&item).is_none()) {
            slots.push(vec![item]);
            continue;
        }
        if !is_ours && family(&item).is_some_and(|family| !known.contains(family)) {
            trace.removed.push((item.clone(), slots.iter().flatten().next_back().map(|before| hash(before))));
        }
        gaps.push((slots.len(), item));
        slots.push(Vec::new());
    }
    slots.push(Vec::new());
    trace.added.retain(|added| wanted.iter().any(|item| hash(item) == *added));
    for (item, is_new) in
        back.iter().map(|(item, _)| (item, false)).chain(wanted.iter().map(|item| (*item, true)))
    {
        if slots.iter().flatten().any(|other| same(item, other)) {
            continue;
        }
        let shared = |(_, gone): &&(usize, Vec<u8>)| {
            gone.trim_ascii().iter().zip(item.trim_ascii()).take_while(|(a, b)| a == b).count()
        };
        let near = gaps
            .iter()
            .rev()
            .max_by_key(shared)
            .filter(|gap| shared(gap) > 0 && family(&gap.1) == family(item));
        let is_kin = |(old, _): &&(Vec<u8>, _)| {
            old == item || (is_new && family(old).is_some() && family(old) == family(item))
        };
        let former = back.iter().chain(&trace.removed).find(is_kin).and_then(|(_, before)| {
            slots
                .iter()
                .position(|slot| before.is_none_or(|before| slot.iter().any(|other| hash(other) == before)))
        });
        let slot = near.map(|(slot, _)| *slot).or(former).unwrap_or(slots.len() - 1);
        slots[slot].push(item.clone());
        trace.added.extend(is_new.then(|| hash(item)));
    }
    *have = slots.concat();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies each content in turn, and checks that each is stable and that undoing gives the file back.
    fn edited(file: &str, edit: Edit, contents: &[&str]) -> String {
        let (mut bytes, mut trace) = (file.as_bytes().to_vec(), None);
        for content in contents {
            let (next, now) = apply(&bytes, &edit, content.as_bytes(), trace.as_ref()).unwrap();
            assert_eq!(
                apply(&next, &edit, content.as_bytes(), Some(&now.clone().and(trace.as_ref()))).unwrap(),
                (next.clone(), now.clone())
            );
            assert_eq!(String::from_utf8(now.undo(&next).unwrap()).unwrap(), file);
            (bytes, trace) = (next, Some(now));
        }
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn a_line_takes_the_place_of_the_one_that_it_replaces() {
        let edit = || Edit::Line { replaces: vec!["gpu_mem=".into(), "arm_freq=".into()] };
        let file = "gpu_mem=16\r\n[pi4]\r\narm_freq=700\r\ndtoverlay=a\r\n";
        assert_eq!(
            edited(
                file,
                edit(),
                &["gpu_mem=64\ndtoverlay=c", "dtoverlay=a\ndtoverlay=b\narm_freq=900\ngpu_mem=128\n"]
            ),
            "gpu_mem=128\r\n[pi4]\r\narm_freq=900\r\ndtoverlay=a\r\ndtoverlay=b\r\n"
        );
    }

    #[test]
    fn words_stay_on_one_line_and_keep_their_quotes() {
        let edit = Edit::Words { replaces: vec!["console=tty".into()] };
        assert_eq!(
            edited("console=tty1 a=\"b c\" rootwait", edit.clone(), &["quiet console=tty3 rootwait"]),
            "console=tty3 a=\"b c\" rootwait quiet"
        );
        assert!(apply(b"one\ntwo\n", &edit, b"quiet", None).is_err());
    }

    #[test]
    fn a_block_is_replaced_whole_and_one_without_an_end_is_left_alone() {
        let edit = Edit::Block { comment: "#".into() };
        assert_eq!(
            edited("theirs\n", edit.clone(), &["a\nb\n", "c"]),
            "theirs\n# BEGIN Trimtab\nc\n# END Trimtab\n"
        );
        assert!(apply(b"# BEGIN Trimtab\ntheirs\n", &edit, b"c", None).is_err());
    }
}
