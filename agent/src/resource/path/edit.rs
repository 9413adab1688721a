//! Changing some lines or words of a file that is not the agent's own, in a way that can be taken back.

use std::{collections::BTreeSet, ops::Range};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Digest, spec::file::Edit};

use super::text::{Item, Text, unsafe_edit};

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
    pub fn new(edit: &Edit) -> Self {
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

    /// `file` without the edit. `original` is the file as the agent first found it.
    pub fn undo(&self, file: &[u8], original: Option<&[u8]>) -> Result<Vec<u8>, String> {
        let bare = match &self.edit {
            Edit::Block { .. } | Edit::Keys(_) => self.edit.clone(),
            Edit::Line { .. } => Edit::Line { replaces: Vec::new() },
            Edit::Words { .. } => Edit::Words { replaces: Vec::new() },
        };
        let text = read(file, &bare)?;
        let original = original.and_then(|original| Text::read(original, &bare).ok());
        // A copied card has had a block from the start.
        let former_block = match (&bare, &original) {
            (Edit::Block { comment }, Some(original)) => {
                block_of(&original.items, comment).ok().flatten().map(|place| &original.items[place])
            }
            _ => None,
        };
        let undone = match (&bare, former_block) {
            (Edit::Block { comment }, Some(former)) => spliced(text.items.clone(), comment, former.into())?,
            _ => rearranged(&text, &bare, Vec::new(), &mut Self { edit: bare.clone(), ..self.clone() })?,
        };
        let present = if matches!(bare, Edit::Block { .. }) { &undone } else { &text.items };
        Ok(text
            .with(&original.and_then(|original| self.restored(present, &original.items)).unwrap_or(undone)))
    }

    /// The `original` items in their order, and between them what others have added to the `present` ones.
    /// `None` if others have changed or removed one, so that the original no longer says where the rest belongs.
    fn restored(&self, present: &[Item], original: &[Item]) -> Option<Vec<Item>> {
        let was_removed = |item: &Item| self.removed.iter().any(|(text, _)| *text == item.text);
        let is_governed = |item: &Item| {
            self.has_added(item) || was_removed(item) || family(self.edit.replaces(), item.core()).is_some()
        };
        let is_original = |text: &[u8]| original.iter().any(|item| item.text == text);
        if !self.removed.iter().all(|(text, _)| is_original(text)) {
            return None;
        }
        let mut theirs = present
            .iter()
            .filter(|item| !(self.has_added(item) || (is_governed(item) && is_original(&item.text))));
        let mut items = Vec::new();
        for item in original {
            if is_governed(item) {
                items.push(item.clone());
                continue;
            }
            loop {
                let next = theirs.next()?;
                // The edit may have had to end the last line.
                let is_unended =
                    item.separator.as_ref().is_some_and(Vec::is_empty) && next.core() == item.core();
                let is_found = is_unended || next.text == item.text;
                // A word that has been the first has lost the space before it.
                let is_respaced = is_found && matches!(self.edit, Edit::Words { .. });
                items.push(if is_unended || is_respaced { item } else { next }.clone());
                if is_found {
                    break;
                }
            }
        }
        items.extend(theirs.cloned());
        Some(items)
    }

    fn has_added(&self, item: &Item) -> bool {
        !self.added.is_empty() && self.added.contains(&Digest::of(item.core()))
    }
}

/// `file` with `content` in it. It is the same bytes if nothing is missing.
pub fn apply(
    file: &[u8],
    edit: &Edit,
    content: &[u8],
    earlier: Option<&Trace>,
    original: Option<&[u8]>,
) -> Result<(Vec<u8>, Trace), String> {
    if let Some(earlier) = earlier.filter(|earlier| earlier.edit != *edit) {
        return apply(&earlier.undo(file, original)?, edit, content, None, None);
    }
    let wanted = Text::read(content, edit).map_err(|flaw| format!("its content {flaw}: mend that"))?;
    let wanted = wanted.items.iter().map(|item| Item::new(&item.text)).collect();
    let (text, mut trace) = (read(file, edit)?, earlier.cloned().unwrap_or_else(|| Trace::new(edit)));
    let items = rearranged(&text, edit, wanted, &mut trace)?;
    if items.iter().map(|item| &item.text).eq(text.items.iter().map(|item| &item.text)) {
        return Ok((file.into(), trace));
    }
    let is_continued = text.items.last().is_some_and(|last| {
        last.text.ends_with(b"\\") && items.last().is_some_and(|new| new.separator.is_none())
    });
    if is_continued && !matches!(edit, Edit::Words { .. }) {
        return Err(unsafe_edit("ends in a backslash, which joins the next line to its last"));
    }
    let is_wide = |bytes: &[u8]| !bytes.is_ascii() && str::from_utf8(bytes).is_ok();
    if is_wide(content) && str::from_utf8(file).is_err() {
        return Err(unsafe_edit("is not in UTF-8, as the new content is"));
    }
    Ok((text.with(&items), trace))
}

fn read<'a>(file: &'a [u8], edit: &Edit) -> Result<Text<'a>, String> {
    let text = Text::read(file, edit).map_err(unsafe_edit)?;
    if matches!(edit, Edit::Words { .. }) && file.trim_ascii().contains(&b'\n') {
        return Err(
            "it has more than one line, and edit = \"words\" is for a file of one: mend the file".into()
        );
    }
    Ok(text)
}

fn rearranged(text: &Text, edit: &Edit, wanted: Vec<Item>, trace: &mut Trace) -> Result<Vec<Item>, String> {
    match edit {
        Edit::Block { comment } => block(text.items.clone(), comment, wanted),
        _ => Ok(items(&text.items, wanted, edit.replaces(), trace)),
    }
}

fn markers(comment: &str) -> [Item; 2] {
    ["BEGIN", "END"].map(|word| Item::new(format!("{comment} {word} Trimtab").trim().as_bytes()))
}

/// Where the block is, with its markers.
fn block_of(lines: &[Item], comment: &str) -> Result<Option<Range<usize>>, String> {
    let places =
        |marker: Item| Vec::from_iter((0..lines.len()).filter(|at| lines[*at].core() == marker.text));
    match markers(comment).map(places).each_ref().map(Vec::as_slice) {
        [[], []] => Ok(None),
        [&[first], &[last]] if first < last => Ok(Some(first..last + 1)),
        _ => Err("its `BEGIN Trimtab` and `END Trimtab` lines do not pair up, so the block has no clear end: mend the file".into()),
    }
}

fn spliced(mut lines: Vec<Item>, comment: &str, marked: Vec<Item>) -> Result<Vec<Item>, String> {
    lines.splice(block_of(&lines, comment)?.unwrap_or(lines.len()..lines.len()), marked);
    Ok(lines)
}

fn block(lines: Vec<Item>, comment: &str, wanted: Vec<Item>) -> Result<Vec<Item>, String> {
    if block_of(&wanted, comment) != Ok(None) {
        return Err("its content has the block's own marker lines: remove them".into());
    }
    let [begin, end] = markers(comment);
    spliced(
        lines,
        comment,
        if wanted.is_empty() { wanted } else { [vec![begin], wanted, vec![end]].concat() },
    )
}

/// The entry of `replaces` that `text` starts with.
fn family<'r>(replaces: &'r [String], text: &[u8]) -> Option<&'r String> {
    replaces.iter().find(|start| text.trim_ascii_start().starts_with(start.as_bytes()))
}

/// What comes in takes the place of what goes, since a file's order may matter.
fn items(have: &[Item], mut wanted: Vec<Item>, replaces: &[String], trace: &mut Trace) -> Vec<Item> {
    let (hash, family) = (|item: &Item| Digest::of(item.core()), |text: &[u8]| family(replaces, text));
    wanted.retain(|item| !item.core().is_empty());
    let is_wanted = |text: &[u8]| wanted.iter().any(|other| other.core() == text.trim_ascii());

    // What was there the first time is the original. Anything later is drift.
    let known: BTreeSet<_> = trace.removed.iter().filter_map(|(text, _)| family(text)).collect();
    let back: Vec<_> =
        trace.removed.extract_if(.., |(text, _)| family(text).is_none() || is_wanted(text)).collect();
    let (mut slots, mut gaps): (Vec<Vec<Item>>, Vec<_>) = (vec![Vec::new()], Vec::new());
    for item in have {
        let is_ours = trace.has_added(item);
        if is_wanted(&item.text) || (!is_ours && family(&item.text).is_none()) {
            slots.push(vec![item.clone()]);
            continue;
        }
        if !is_ours && family(&item.text).is_some_and(|family| !known.contains(family)) {
            trace.removed.push((item.text.clone(), slots.iter().flatten().next_back().map(hash)));
        }
        gaps.push((slots.len(), item));
        slots.push(Vec::new());
    }
    slots.push(Vec::new());
    trace.added.retain(|added| wanted.iter().any(|item| hash(item) == *added));
    let returning = back.iter().map(|(text, _)| (Item::new(text), false));
    for (item, is_new) in returning.chain(wanted.iter().map(|item| (item.clone(), true))) {
        if slots.iter().flatten().any(|other| other.core() == item.core()) {
            continue;
        }
        let own_family = family(&item.text);
        let shared = |(_, gone): &&(usize, &Item)| {
            gone.core().iter().zip(item.core()).take_while(|(a, b)| a == b).count()
        };
        let near = gaps
            .iter()
            .rev()
            .max_by_key(shared)
            .filter(|gap| shared(gap) > 0 && family(&gap.1.text) == own_family);
        let is_kin = |(old, _): &&(Vec<u8>, _)| {
            *old == item.text || (is_new && own_family.is_some() && family(old) == own_family)
        };
        let former = back.iter().chain(&trace.removed).find(is_kin).and_then(|(_, before)| {
            slots
                .iter()
                .position(|slot| before.is_none_or(|before| slot.iter().any(|other| hash(other) == before)))
        });
        // The kernel hands whatever follows `--` to init.
        let is_end = |slot: &Vec<Item>| {
            matches!(trace.edit, Edit::Words { .. }) && slot.first().is_some_and(|first| first.text == b"--")
        };
        let last = slots.iter().position(is_end).unwrap_or(slots.len()).saturating_sub(1);
        let slot = near.map(|(slot, _)| *slot).or(former).unwrap_or(last);
        let separator = near.and_then(|(_, gone)| gone.separator.clone()).filter(|own| !own.is_empty());
        trace.added.extend(is_new.then(|| hash(&item)));
        slots[slot].push(Item { separator, ..item });
    }
    slots.concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Applies each content in turn, and checks that each is stable and that undoing gives the file back, even without its copy.
    fn edited(file: &str, edit: Edit, contents: &[&str]) -> String {
        let (mut bytes, mut trace) = (file.as_bytes().to_vec(), None);
        for content in contents {
            let (next, now) = apply(&bytes, &edit, content.as_bytes(), trace.as_ref(), None).unwrap();
            assert_eq!(
                apply(&next, &edit, content.as_bytes(), Some(&now.clone().and(trace.as_ref())), None)
                    .unwrap(),
                (next.clone(), now.clone())
            );
            assert_eq!(String::from_utf8(now.undo(&next, None).unwrap()).unwrap(), file);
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
        assert_eq!(edited("a -- single\n", edit.clone(), &["quiet"]), "a quiet -- single\n");
        assert!(apply(b"one\ntwo\n", &edit, b"quiet", None, None).is_err());
    }

    #[test]
    fn a_block_is_replaced_whole_and_one_without_an_end_is_left_alone() {
        let edit = Edit::Block { comment: "#".into() };
        assert_eq!(
            edited("theirs\n", edit.clone(), &["a\nb\n", "c"]),
            "theirs\n# BEGIN Trimtab\nc\n# END Trimtab\n"
        );
        assert!(apply(b"# BEGIN Trimtab\ntheirs\n", &edit, b"c", None, None).is_err());
    }
}
