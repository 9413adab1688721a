//! Taking sheets apart into rows, and making new sheets of rows that had other columns and separators.

use std::sync::Arc;

use csv::StringRecord;

use super::sheet;
use crate::{Place, Problem, Problems, document::spreadsheet_text};

/// What the rows of one sheet have in common.
pub struct Form {
    pub path: Arc<str>,
    pub rows: usize,
    columns: Vec<Column>,
    separator: u8,
    /// Excel needs the byte order mark to read it as UTF-8.
    has_mark: bool,
    has_crlf: bool,
}

struct Column {
    name: String,
    /// Where its cells go in a device's file. Empty for an unnamed column.
    keys: Vec<String>,
}

pub struct Record {
    pub id: String,
    pub at: Place,
    pub form: Arc<Form>,
    cells: StringRecord,
    /// The comments and the title above it, each as a comment line.
    pub notes: Vec<String>,
}

impl Record {
    fn values(&self) -> impl Iterator<Item = (&Column, &str)> {
        self.form.columns.iter().zip(&self.cells).filter(|(_, cell)| !cell.is_empty())
    }

    fn value(&self, column: &Column) -> &str {
        self.values().find(|(own, _)| own.keys == column.keys).map_or("", |(_, cell)| cell)
    }

    /// Whether the two describe the same device in the same way.
    pub fn is_like(&self, other: &Self) -> bool {
        self.values().count() == other.values().count()
            && self.values().all(|(column, cell)| other.value(column) == cell)
    }
}

/// Fails unless every row is a valid device.
pub fn read(path: &str, bytes: &[u8]) -> Result<Vec<Record>, Problems> {
    let original = spreadsheet_text(path, bytes)?;
    let text = sheet::with_plain_lines(&original);
    let (separator, header, _) = sheet::layout(path, &text)?;
    let keys = sheet::columns(&header)?;
    let (mut found, mut notes, mut problems) = (Vec::new(), Vec::new(), Problems::default());
    for row in sheet::rows_and_comments(path, &text, separator) {
        if row.is_comment() {
            notes.extend(as_comments(&row.text));
        } else if row.span.start < header.span.start {
            let words: Vec<_> = row.cells.iter().filter(|cell| !cell.is_empty()).collect();
            notes.extend(as_comments(&words.join(", ")).filter(|line| !line.starts_with("# sep=")));
        } else if row.cells != header.cells
            && let Some(device) = problems.keep(sheet::device(&header, &keys, &row))
        {
            found.push((device.id, row.at, row.cells, std::mem::take(&mut notes)));
        }
    }
    found.last_mut().into_iter().for_each(|(.., above)| above.append(&mut notes));
    let form = Arc::new(Form {
        path: header.at.file,
        rows: found.len(),
        columns: header
            .cells
            .iter()
            .zip(keys)
            .map(|(name, keys)| Column { name: name.into(), keys })
            .collect(),
        separator,
        has_mark: original.as_bytes() != bytes,
        has_crlf: original.contains("\r\n"),
    });
    let record = |(id, at, cells, notes)| Record { id, at, form: form.clone(), cells, notes };
    problems.or(found.into_iter().map(record).collect())
}

fn as_comments(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| format!("# {}", line.strip_prefix("# ").unwrap_or(line)))
}

/// The columns of a sheet that is being made.
#[derive(Default)]
pub struct Header<'a>(Vec<&'a Column>);

impl<'a> Header<'a> {
    fn has(&self, column: &Column) -> bool {
        self.0.iter().any(|own| own.keys == column.keys)
    }

    /// No sheet can have both `vars.a` and `vars.A`, or `vars.a` and `vars.a.b`.
    fn allows(&self, column: &Column) -> bool {
        self.has(column) || !self.0.iter().any(|own| sheet::overlap(&own.keys, &column.keys))
    }

    fn add(&mut self, column: &'a Column) {
        if !self.has(column) {
            self.0.push(column);
        }
    }

    pub fn fits(&self, record: &Record) -> bool {
        record.values().all(|(column, _)| self.allows(column))
    }

    pub fn extend(&mut self, record: &'a Record) {
        record.values().for_each(|(column, _)| self.add(column));
    }

    /// `id`, and then the columns in the order of their sheets. An empty one stays unless it is in the way.
    fn of(records: &[&'a Record], forms: &[&'a Form]) -> Self {
        let (mut used, mut header) = (Self::default(), Self::default());
        records.iter().for_each(|record| used.extend(record));
        for column in forms.iter().flat_map(|form| &form.columns).filter(|column| !column.keys.is_empty()) {
            if used.allows(column) && header.allows(column) {
                header.add(column);
            }
        }
        header.0.sort_by_key(|column| column.keys != ["id"]);
        header
    }
}

/// A sheet in the manner of `model`, which is known to read back as `records`.
pub fn write(path: &str, model: &Form, records: &[&Record]) -> Result<String, Problem> {
    let mut forms = vec![model];
    for record in records {
        if !forms.iter().any(|form| form.path == record.form.path) {
            forms.push(&record.form);
        }
    }
    let header = Header::of(records, &forms);
    let mark = if forms.iter().any(|form| form.has_mark) { "\u{feff}" } else { "" };
    let with = |separator: u8| {
        let (mut text, quote) = (mark.to_owned(), format!("{}\"", char::from(separator)));
        text += &sheet::line(separator, header.0.iter().map(|column| column.name.as_str()));
        for record in records {
            // Right after a separator, a quote would take in the rows below the comment.
            let harmless = |note: &String| note.replace(&quote, &quote.replace('"', " \"")) + "\n";
            text.extend(record.notes.iter().map(harmless));
            text += &sheet::line(separator, header.0.iter().map(|column| record.value(column)));
        }
        if model.has_crlf { text.replace('\n', "\r\n") } else { text }
    };
    let reads_back = |text: &String| {
        read(path, text.as_bytes()).is_ok_and(|again| {
            again.len() == records.len() && again.iter().zip(records).all(|(new, old)| new.is_like(old))
        })
    };
    // With some separators, a cell of several lines looks like a quote that was left open.
    [model.separator, b',', b';', b'\t', b'|'].into_iter().map(with).find(reads_back).ok_or_else(|| {
        Place::file(&model.path).problem(format!(
            "the rows that belong in {path} would not read the same from one file: give their sheets the same columns, or move odd rows to TOML files"
        ))
    })
}
