//! Searching and hashing a role's files as text, a piece at a time.

use std::{
    cell::Cell,
    fmt,
    io::{self, Write},
};

use serde::{Serialize, Serializer};

use crate::tree::Content;

/// Hands on what is written for as long as it is UTF-8.
struct Pieces<F> {
    each: F,
    /// The start of a character whose end has yet to come.
    rest: Vec<u8>,
    is_text: bool,
}

impl<F: FnMut(&str)> Write for Pieces<F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.is_text {
            self.rest.extend(bytes);
            let piece = self.rest.utf8_chunks().next().map_or("", |chunk| chunk.valid());
            (self.each)(piece);
            self.rest.drain(..piece.len());
            self.is_text = self.rest.len() < 4;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Returns whether all of it is UTF-8.
fn in_pieces(content: &Content, mut each: impl FnMut(&str)) -> io::Result<bool> {
    if let Some(bytes) = content.held() {
        return Ok(str::from_utf8(bytes).map(&mut each).is_ok());
    }
    let mut pieces = Pieces { each, rest: Vec::new(), is_text: true };
    content.copy_to(&mut pieces).map(|()| pieces.rest.is_empty())
}

/// Whether it is text with `word` in it.
pub fn contains(content: &Content, word: &str) -> io::Result<bool> {
    let (mut window, mut found) = (String::new(), false);
    let is_text = in_pieces(content, |piece| {
        window += piece;
        found |= window.contains(word);
        window.drain(..window.floor_char_boundary(window.len().saturating_sub(word.len())));
    })?;
    Ok(is_text && found)
}

/// Serialises as the string that it holds. A serialiser cannot be told of a failed read, so that goes into `failure`.
pub struct Text<'a> {
    pub content: &'a Content,
    pub failure: &'a Cell<Option<io::Error>>,
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut written = Ok(());
        if let Err(error) =
            in_pieces(self.content, |piece| written = written.and_then(|()| f.write_str(piece)))
        {
            self.failure.set(Some(error));
        }
        written
    }
}

impl Serialize for Text<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Read};

    use super::*;

    #[test]
    fn where_a_read_ends_makes_no_difference() {
        let text = "a \"line\"\n\u{1f600} secrets.é \u{20ac}";
        let broken = [[text.as_bytes(), b"\xff"].concat(), [b"\xe2", text.as_bytes()].concat()];
        for (bytes, is_text) in broken.map(|bytes| (bytes, false)).into_iter().chain([(text.into(), true)]) {
            for cut in 0..bytes.len() {
                let halves = [&bytes[..cut], &bytes[cut..]].map(|half| Cursor::new(half.to_vec()));
                let open = move || Ok(Box::new(halves[0].clone().chain(halves[1].clone())) as Box<dyn Read>);
                let content = &Content::stored(&mut bytes.as_slice(), open).unwrap();
                assert_eq!(contains(content, "secrets.é").unwrap(), is_text);
                assert!(!contains(content, "secrets.e").unwrap());
                let json = serde_json::to_string(&Text { content, failure: &Cell::default() }).unwrap();
                assert!(!is_text || json == serde_json::to_string(text).unwrap());
            }
        }
    }
}
