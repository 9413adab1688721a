//! From the bytes that editors and spreadsheets save to text.

use std::borrow::Cow;

use crate::{Place, Problem};

/// UTF-8, or UTF-16 with its byte order mark. The mark is dropped.
pub fn text_of<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Problem> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, odd) = rest.as_chunks();
        let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
        let text = text.ok().filter(|_| odd.is_empty()).map(Cow::Owned);
        text.ok_or_else(|| Place::new(file, 1).problem("this is damaged UTF-16: save it as UTF-8"))
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(Cow::Borrowed).map_err(|error| {
            let line = rest[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count() + 1;
            Place::new(file, line).problem("this line is not UTF-8 text: save the file as UTF-8")
        }),
    }
}

/// As [`text_of`], but what is not UTF-8 is Windows-1252, which Excel writes for "CSV".
pub fn spreadsheet_text<'a>(file: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Problem> {
    /// Where Windows-1252 differs from Latin-1: 0x80 to 0x9f. `?` marks an unassigned byte.
    const HIGH: &str = "€?‚ƒ„…†‡ˆ‰Š‹Œ?Ž??‘’“”•–—˜™š›œ?žŸ";
    let character = |&byte: &u8| match byte {
        0x80..=0x9f => HIGH.chars().nth(usize::from(byte - 0x80)).filter(|&c| c != '?'),
        0 => None,
        _ => Some(char::from(byte)),
    };
    text_of(file, bytes).or_else(|problem| {
        // A file that is UTF-8 in other places is damaged, and guessing would garble those.
        let partly_utf8 = bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii());
        let text = bytes.iter().map(character).collect::<Option<String>>().filter(|_| !partly_utf8);
        text.map(Cow::Owned).ok_or(problem)
    })
}
