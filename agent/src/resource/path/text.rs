//! A file as a list of lines or words, from which the very same bytes can be put together again.

use trimtab_fleet::spec::file::Edit;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// A line or a word.
#[derive(Clone, Debug)]
pub struct Item {
    pub text: Vec<u8>,
    /// A line's own end, or the space before a word. `None` for a new item, which follows its neighbours.
    pub separator: Option<Vec<u8>>,
}

impl Item {
    pub fn new(text: &[u8]) -> Self {
        Self { text: text.into(), separator: None }
    }

    /// Without the white space around it.
    pub fn core(&self) -> &[u8] {
        self.text.trim_ascii()
    }
}

pub struct Text<'a> {
    head: &'a [u8],
    pub items: Vec<Item>,
    /// What follows the last word. `None` for lines.
    tail: Option<&'a [u8]>,
}

/// `flaw` is the rest of a sentence about the file, as the errors of this module are.
pub fn unsafe_edit(flaw: &str) -> String {
    format!("it {flaw}, so an edit would damage it: manage the whole file, with `source`")
}

/// The byte order mark, if there is one, and the text after it.
pub fn without_mark(bytes: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    if bytes.contains(&0) || bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err("is binary or UTF-16");
    }
    Ok(bytes.split_at(if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 }))
}

pub fn check_line_ends(body: &[u8]) -> Result<(), &'static str> {
    let is_odd = body.trim_ascii_end().contains(&b'\r') && !body.contains(&b'\n');
    if is_odd { Err("ends its lines with a carriage return alone") } else { Ok(()) }
}

impl<'a> Text<'a> {
    pub fn read(bytes: &'a [u8], edit: &Edit) -> Result<Self, &'static str> {
        let (head, body) = without_mark(bytes)?;
        match edit {
            Edit::Words { .. } => Self::words(bytes, body),
            _ => check_line_ends(body).map(|()| Self {
                head,
                items: body.split_inclusive(|&byte| byte == b'\n').map(line).collect(),
                tail: None,
            }),
        }
    }

    /// As the kernel reads its command line: a space between quotes is part of a word.
    fn words(bytes: &'a [u8], body: &'a [u8]) -> Result<Self, &'static str> {
        let mut rest = body.trim_ascii();
        let (head, tail) = match rest.is_empty() {
            true => bytes.split_at(bytes.len() - body.len()),
            false => {
                (&bytes[..bytes.len() - body.trim_ascii_start().len()], &body[body.trim_ascii_end().len()..])
            }
        };
        let (mut items, mut quoted) = (Vec::new(), false);
        while !rest.is_empty() {
            let (space, after) = rest.split_at(rest.len() - rest.trim_ascii_start().len());
            let length = after.iter().position(|byte| {
                quoted ^= *byte == b'"';
                byte.is_ascii_whitespace() && !quoted
            });
            let (word, after) = after.split_at(length.unwrap_or(after.len()));
            items.push(Item { text: word.into(), separator: Some(space.into()) });
            rest = after;
        }
        if quoted {
            Err("has a quote that is not closed")
        } else {
            Ok(Self { head, items, tail: Some(tail) })
        }
    }

    /// The text with `items` in the place of its own.
    pub fn with(&self, items: &[Item]) -> Vec<u8> {
        let own = |item: &'_ Item| item.separator.clone().filter(|separator| !separator.is_empty());
        let mut newline = self.items.iter().find_map(own).unwrap_or_else(|| b"\n".into());
        let mut bytes = self.head.to_vec();
        for (index, item) in items.iter().enumerate() {
            if self.tail.is_some() {
                if index > 0 {
                    bytes.extend(own(item).unwrap_or_else(|| b" ".into()));
                }
                bytes.extend(&item.text);
                continue;
            }
            newline = own(item).unwrap_or(newline);
            bytes.extend(&item.text);
            // A new line is always ended, or the next program to append would join its own to it.
            if index + 1 < items.len() || item.separator.as_ref().is_none_or(|end| !end.is_empty()) {
                bytes.extend(&newline);
            }
        }
        [&bytes, self.tail.unwrap_or_default()].concat()
    }
}

fn line(bytes: &[u8]) -> Item {
    let text = bytes.strip_suffix(b"\n").map_or(bytes, |line| line.strip_suffix(b"\r").unwrap_or(line));
    Item { text: text.into(), separator: Some(bytes[text.len()..].into()) }
}
