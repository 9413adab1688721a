//! Setting values by key in an INI, `KEY=value` or JSON file, in a way that can be taken back.
//!
//! Every change is a splice of the file's bytes, so whatever is not ours keeps its order, comments and spacing.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use trimtab_fleet::spec::keys::{self, Line, Meaning, Setting, Syntax};

use super::text::{self, unsafe_edit};

/// What the agent has done to a file's keys.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeyTrace {
    pub syntax: Syntax,
    formers: Vec<Former>,
    /// The sections and objects that it has added, outermost first.
    made: Vec<Vec<String>>,
}

/// A key as the agent first found it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Former {
    path: Vec<String>,
    value: Option<Vec<u8>>,
    /// How often the file had it. The last is the one that counts, and any beyond these are drift.
    count: usize,
    /// In JSON: it was no object, and has been made one for the keys below it.
    is_opened: bool,
}

/// One place where a key stands.
struct Found {
    value: Range<usize>,
    /// With what separates it from the one before.
    whole: Range<usize>,
}

struct Document {
    bytes: Vec<u8>,
    syntax: Syntax,
}

impl KeyTrace {
    pub fn new(syntax: Syntax) -> Self {
        Self { syntax, formers: Vec::new(), made: Vec::new() }
    }

    /// A trace that is true both before and after the write that leads from `earlier` to this one.
    pub fn and(mut self, earlier: &Self) -> Self {
        for former in &earlier.formers {
            if self.formers.iter().all(|own| own.path != former.path) {
                self.formers.push(former.clone());
            }
        }
        self.made.retain(|own| !earlier.made.contains(own));
        self.made.splice(..0, earlier.made.iter().cloned());
        self
    }

    /// `file` with just the `wanted` values set. It is the same bytes if it has them.
    pub fn apply(&mut self, file: &[u8], wanted: &[Setting]) -> Result<Vec<u8>, String> {
        let (head, body) = text::without_mark(file).map_err(unsafe_edit)?;
        text::check_line_ends(body).map_err(unsafe_edit)?;
        let mut document = Document { bytes: body.into(), syntax: self.syntax };
        let is_gone = |Former { path, is_opened, .. }: &mut Former| {
            !wanted
                .iter()
                .any(|setting| setting.path.starts_with(path) && (setting.path != *path) == *is_opened)
        };
        for former in self.formers.extract_if(.., is_gone).collect::<Vec<_>>().iter().rev() {
            document.give_back(former)?;
        }
        for path in self.made.clone().iter().rev() {
            if !wanted.iter().any(|setting| setting.path.starts_with(path)) {
                document.remove_if_empty(path)?;
                self.made.retain(|made| made != path);
            }
        }
        for setting in wanted {
            if !setting.value.is_ascii() && str::from_utf8(file).is_err() {
                return Err(unsafe_edit("is not in UTF-8, as the new content is"));
            }
            self.set(&mut document, setting)?;
        }
        Ok([head, &document.bytes].concat())
    }

    fn set(&mut self, document: &mut Document, setting: &Setting) -> Result<(), String> {
        for above in (1..setting.path.len())
            .filter(|_| self.syntax == Syntax::Json)
            .map(|depth| &setting.path[..depth])
        {
            let found = document.find(above)?;
            let Some(last) = found.last().filter(|last| document.bytes[last.value.start] != b'{') else {
                continue;
            };
            if self.formers.iter().all(|former| former.path != above)
                && !self.made.iter().any(|made| made == above)
            {
                let value = Some(document.bytes[last.value.clone()].into());
                self.formers.push(Former { path: above.into(), value, count: found.len(), is_opened: true });
            }
            document.splice(last.value.clone(), b"{}");
        }
        let (path, found) = (&setting.path, document.find(&setting.path)?);
        let known = self.formers.iter().find(|former| former.path == *path).map(|former| former.count);
        if known.is_none() {
            let value: Option<Vec<u8>> = found.last().map(|last| document.bytes[last.value.clone()].into());
            if value
                .as_ref()
                .is_some_and(|old| self.syntax.has_more_than(old) && old != setting.value.as_bytes())
            {
                return Err(unsafe_edit(&format!("has more than `{}` on that key's line", path.concat())));
            }
            self.formers.push(Former { path: path.clone(), value, count: found.len(), is_opened: false });
        }
        let value = setting.value.replace('\n', document.line_end());
        match document.keep_first(path, known.unwrap_or(found.len()).max(1))? {
            Some(last) if self.syntax.is_same(&document.bytes[last.value.clone()], value.as_bytes()) => {}
            Some(last) => document.splice(last.value, value.as_bytes()),
            None => {
                for made in document.add(setting, &value)? {
                    self.made.retain(|known| *known != made);
                    self.made.push(made);
                }
            }
        }
        Ok(())
    }
}

impl Document {
    fn splice(&mut self, place: Range<usize>, bytes: &[u8]) {
        self.bytes.splice(place, bytes.iter().copied());
    }

    fn line_end(&self) -> &'static str {
        let first = self.bytes.split_inclusive(|&byte| byte == b'\n').next();
        if first.is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" }
    }

    fn find(&self, path: &[String]) -> Result<Vec<Found>, String> {
        if self.syntax == Syntax::Json {
            return self.find_member(path);
        }
        let lines = keys::lines(&self.bytes, self.syntax);
        let found =
            lines.iter().filter(|line| line.path().as_deref() == Some(path)).map(|line| match line.meaning {
                Meaning::Entry { value, is_open: false, .. } => {
                    Ok(Found { value: value..line.span.end.max(value), whole: self.with_line_end(line) })
                }
                _ => Err(unsafe_edit(OPEN)),
            });
        found.collect()
    }

    /// Removes all places of a key but the first `count`, and returns the last that is left.
    fn keep_first(&mut self, path: &[String], count: usize) -> Result<Option<Found>, String> {
        loop {
            let mut found = self.find(path)?;
            match found.pop() {
                Some(last) if found.len() >= count => self.splice(last.whole, b""),
                last => return Ok(last),
            }
        }
    }

    fn give_back(&mut self, Former { path, value, count, .. }: &Former) -> Result<(), String> {
        if let Some((last, value)) = self.keep_first(path, *count)?.zip(value.as_ref()) {
            self.splice(last.value, value);
        }
        Ok(())
    }

    /// Returns the sections or objects that it had to add.
    fn add(&mut self, Setting { path, lead, .. }: &Setting, value: &str) -> Result<Vec<Vec<String>>, String> {
        if self.syntax == Syntax::Json {
            return self.add_member(path, value);
        }
        let (lines, end) = (keys::lines(&self.bytes, self.syntax), self.line_end());
        let section = path.split_last().and_then(|(_, above)| above.first());
        let last_of_section = lines
            .iter()
            .rfind(|line| line.section.as_ref() == section)
            .filter(|_| self.syntax == Syntax::Ini);
        let header = section.filter(|_| last_of_section.is_none());
        let text = header.map(|name| format!("[{name}]{end}")).unwrap_or_default() + lead + value;
        let last_line_ends = self
            .bytes
            .strip_suffix(b"\n")
            .map_or(&self.bytes[..], |rest| rest.strip_suffix(b"\r").unwrap_or(rest))
            .len();
        let at = last_of_section.map_or(last_line_ends, |line| line.span.end);
        if lines.last().is_some_and(|last| {
            at >= last.span.end && matches!(last.meaning, Meaning::Entry { is_open: true, .. })
        }) {
            return Err(unsafe_edit(OPEN));
        }
        let comes_first = self.syntax == Syntax::Ini && section.is_none() && last_of_section.is_none();
        match self.bytes.is_empty() || comes_first {
            true => self.splice(0..0, format!("{text}{end}").as_bytes()),
            false => self.splice(at..at, format!("{end}{text}").as_bytes()),
        }
        Ok(header.map(|name| vec![name.clone()]).into_iter().collect())
    }

    /// With the line end before it, as it was added. The first line has only the one after it.
    fn with_line_end(&self, Line { span, .. }: &Line) -> Range<usize> {
        let (before, after) = (&self.bytes[..span.start], &self.bytes[span.end..]);
        match before {
            [] => 0..span.end + after.split_inclusive(|&byte| byte == b'\n').next().map_or(0, <[u8]>::len),
            [.., b'\r', b'\n'] => span.start - 2..span.end,
            _ => span.start - 1..span.end,
        }
    }

    fn remove_if_empty(&mut self, path: &[String]) -> Result<(), String> {
        if self.syntax == Syntax::Json {
            match (self.object(path)?, path) {
                (Some((_, members)), []) if members.is_empty() => self.bytes.clear(),
                (Some((_, members)), _) if members.is_empty() => _ = self.keep_first(path, 0)?,
                _ => {}
            }
            return Ok(());
        }
        let lines = keys::lines(&self.bytes, self.syntax);
        if let [header] =
            lines.iter().filter(|line| line.section.as_ref() == path.first()).collect::<Vec<_>>()[..]
        {
            self.splice(self.with_line_end(header), b"");
        }
        Ok(())
    }
}

const OPEN: &str = "ends in a backslash or inside a quote";

/// Where a JSON object stands, and where the value of each of its members does.
type Object = (Range<usize>, Vec<(String, Range<usize>)>);

impl Document {
    /// `None` if there is no object at `path`.
    fn object(&self, path: &[String]) -> Result<Option<Object>, String> {
        let span = match path.is_empty() {
            true => Some(0..self.bytes.len()).filter(|_| !self.bytes.trim_ascii().is_empty()),
            false => self
                .find_member(path)?
                .pop()
                .map(|found| found.value)
                .filter(|value| self.bytes[value.start] == b'{'),
        };
        let Some(span) = span else { return Ok(None) };
        let text = str::from_utf8(&self.bytes[span.clone()]).map_err(|_| unsafe_edit("is not in UTF-8"))?;
        let members = keys::members(text).map_err(|error| {
            unsafe_edit(&format!(
                "is no plain JSON object (see line {}, column {})",
                error.line(),
                error.column()
            ))
        })?;
        let inside = span.start + text.find('{').unwrap_or(0) + 1..span.start + text.rfind('}').unwrap_or(0);
        let shifted =
            |(key, value): (String, Range<usize>)| (key, span.start + value.start..span.start + value.end);
        Ok(Some((inside, members.into_iter().map(shifted).collect())))
    }

    fn find_member(&self, path: &[String]) -> Result<Vec<Found>, String> {
        let Some((key, above)) = path.split_last() else { return Ok(Vec::new()) };
        let Some((inside, members)) = self.object(above)? else { return Ok(Vec::new()) };
        let found =
            members.iter().enumerate().filter(|(_, (own, _))| own == key).map(|(index, (_, value))| {
                let comma = self.bytes[value.end..inside.end].iter().position(|&byte| byte == b',');
                let whole = match index.checked_sub(1) {
                    Some(before) => members[before].1.end..value.end,
                    None => inside.start..value.end + comma.map_or(0, |comma| comma + 1),
                };
                Found { value: value.clone(), whole }
            });
        Ok(found.collect())
    }

    fn add_member(&mut self, path: &[String], value: &str) -> Result<Vec<Vec<String>>, String> {
        let Some((key, above)) = path.split_last() else {
            self.bytes = b"{}\n".into();
            return Ok(Vec::new());
        };
        let mut made = Vec::new();
        if self.object(above)?.is_none() {
            made = [self.add_member(above, "{}")?, vec![above.into()]].concat();
        }
        let (inside, members) = self.object(above)?.unwrap_or_default();
        let indent = self.bytes[inside.clone()].iter().take_while(|byte| byte.is_ascii_whitespace());
        let indent = Some(indent.map(|&byte| char::from(byte)).collect::<String>())
            .filter(|indent| !indent.is_empty());
        let member = format!("{}: {value}", serde_json::Value::from(key.as_str()));
        let (at, text) = match members.last() {
            Some((_, last)) => (last.end, format!(",{}{member}", indent.as_deref().unwrap_or(" "))),
            None => (inside.start, member),
        };
        self.splice(at..at, text.as_bytes());
        Ok(made)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Applies each content in turn, and checks that each is stable and that undoing gives the file back.
    fn edited(syntax: Syntax, file: &str, contents: &[&str]) -> String {
        let (mut bytes, mut trace) = (file.as_bytes().to_vec(), KeyTrace::new(syntax));
        for content in contents {
            let wanted = keys::settings(content.as_bytes(), syntax).unwrap();
            // As the agent stores it around a write.
            let earlier = trace.clone();
            bytes = trace.apply(&bytes, &wanted).unwrap();
            trace = trace.and(&earlier);
            assert_eq!(trace.apply(&bytes, &wanted).unwrap(), bytes);
            assert_eq!(String::from_utf8(trace.clone().apply(&bytes, &[]).unwrap()).unwrap(), file);
        }
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn a_key_is_set_in_its_own_section_with_the_files_own_spacing() {
        let file = "; top\r\n[a]\r\nkey = 1\r\n#new=0\r\n\r\n[b]\r\nkey=2";
        assert_eq!(
            edited(Syntax::Ini, file, &["[b]\nkey=9", "top=1\n[a]\nkey=3\nnew=4\n[c]\nkey=5"]),
            "top=1\r\n; top\r\n[a]\r\nkey = 3\r\nnew=4\r\n#new=0\r\n\r\n[b]\r\nkey=2\r\n[c]\r\nkey=5"
        );
    }

    #[test]
    fn the_last_assignment_is_set_and_a_quoted_value_may_span_lines() {
        let file = "A=1\nTEXT=\"one\nA=inside\"\nexport A=2 # why\n";
        assert_eq!(
            edited(Syntax::Env, file, &["A=3\nTEXT=x\nB='y z'"]),
            "A=1\nTEXT=x\nexport A=3\nB='y z'\n"
        );
        let mut trace = KeyTrace::new(Syntax::Env);
        let wanted = keys::settings(b"A=1", Syntax::Env).unwrap();
        trace.apply(b"A=0\n", &wanted).unwrap();
        assert_eq!(trace.apply(b"A=1\nB=2\nA=7\n", &wanted).unwrap(), b"A=1\nB=2\n");
        assert!(KeyTrace::new(Syntax::Env).apply(b"B=\"open\n", &wanted).is_err());
    }

    #[test]
    fn a_value_is_replaced_with_all_its_lines_and_one_that_shares_its_line_is_refused() {
        assert_eq!(
            edited(Syntax::Env, "A=(\n x\n)\nB=$(a\n b)\nC=1\n", &["A=(z)\nB=9"]),
            "A=(z)\nB=9\nC=1\n"
        );
        assert_eq!(
            edited(Syntax::Ini, "[a]\nk = one\n  two\n  j=1\ng:\n  X=1\nm: 1\n", &["[a]\nk=9\nm=2"]),
            "[a]\nk = 9\n  j=1\ng:\n  X=1\nm: 2\n"
        );
        let wanted = keys::settings(b"A=9", Syntax::Env).unwrap();
        for (file, is_refused) in
            [("export A=1 B=2", true), ("A='1'; B=2", true), ("A=\"x B=2\" # c=3", false), ("A=-o x", false)]
        {
            assert_eq!(
                KeyTrace::new(Syntax::Env).apply(file.as_bytes(), &wanted).is_err(),
                is_refused,
                "{file}"
            );
        }
    }

    #[test]
    fn json_keeps_its_order_its_layout_and_its_numbers() {
        let file = "{\n\t\"z\": 1.50,\n\t\"log\": { \"max\": 1e3, \"on\": false },\n\t\"empty\": { }\n}\n";
        assert_eq!(
            edited(
                Syntax::Json,
                file,
                &[r#"{"z": 1.5, "log": {"on": true}, "empty": {"a": [1]}, "new": {"b": {"c": null}}}"#]
            ),
            "{\n\t\"z\": 1.50,\n\t\"log\": { \"max\": 1e3, \"on\": true },\n\t\"empty\": {\"a\": [1] },\n\t\"new\": {\"b\": {\"c\": null}}\n}\n"
        );
        let wanted = keys::settings(br#"{"a": {"b": 1}}"#, Syntax::Json).unwrap();
        for odd in ["[]", "{ // why\n}", "{\"a\": {}"] {
            assert!(KeyTrace::new(Syntax::Json).apply(odd.as_bytes(), &wanted).is_err(), "{odd}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_lines_come_back_byte_for_byte(
            file in r"(( ?[abc] ?= ?[xy]?|\[[st]\]|#a=1|word|)(\n|\r\n)){0,8}(a=1)?",
            contents in prop::collection::vec(r"(a=1\n)?(b=\n)?(\[s\]\n(a=2\n)?(d=3\n)?)?(\[u\]\nc=4\n)?", 1..4),
        ) {
            let contents: Vec<_> = contents.iter().map(String::as_str).collect();
            edited(Syntax::Ini, &file, &contents);
            edited(Syntax::Env, &file, &contents.iter().filter_map(|text| text.split('[').next()).collect::<Vec<_>>());
        }

        #[test]
        fn any_json_comes_back_byte_for_byte(
            file in r#"(\{\s?\}|\{ ?"a" ?: ?\{ ?("b":0 ?)?\}(,\n "c":\[\])? ?\}\n?)?"#.prop_map(|text| text.replace(|c: char| c.is_whitespace() && c != '\n', " ")),
            contents in prop::collection::vec(r#"\{("a":(false|\{("b":1|"b":\{"z":1\}|"x":\{"y":2\})\}),)?("c":(3|\{"k":1\}),)?"d":(4|\{"e":5\})\}"#, 1..4),
        ) {
            edited(Syntax::Json, &file, &contents.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
}
