//! An inventory in CSV, as spreadsheets save it.

use std::{collections::BTreeMap, ops::Range};

use csv::StringRecord;

use super::Device;
use crate::{
    Place, Problem, Problems,
    document::{Node, Table, Value, spreadsheet_text},
    matching::check_label_name,
    tree::File,
    vars::boolean,
};

/// Rows of title and notes that may stand above the header.
const PREAMBLE_ROWS: usize = 20;

pub struct Row {
    pub at: Place,
    pub cells: StringRecord,
    /// The row as it was written.
    pub text: String,
    /// Where that is in the file's text.
    pub span: Range<usize>,
}

impl Row {
    pub fn is_comment(&self) -> bool {
        self.text.starts_with("# ")
    }
}

fn is_header(row: &Row) -> bool {
    row.cells.iter().any(|cell| cell.eq_ignore_ascii_case("id"))
}

pub fn with_plain_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The separator, the header, and the rows below it.
pub fn layout<'a>(
    path: &'a str,
    text: &'a str,
) -> Result<(u8, Row, impl Iterator<Item = Row> + 'a), Problem> {
    // Every separator finds the header of a one-column sheet; the comma then makes the best errors.
    let widths = [b'|', b'\t', b';', b','].map(|separator| {
        rows(path, text, separator)
            .take(PREAMBLE_ROWS)
            .find(is_header)
            .map(|header| (header.cells.len(), separator))
    });
    let no_header = || {
        Place::new(path, 1)
            .problem("no header row has a column `id`: start the file with one, as in id,site,vars.port")
    };
    let (_, separator) =
        widths.into_iter().flatten().max_by_key(|(width, _)| *width).ok_or_else(no_header)?;

    let mut rows = rows(path, text, separator).skip_while(|row| !is_header(row));
    Ok((separator, rows.next().ok_or_else(no_header)?, rows))
}

/// The sheet with these cells set, by device and column. What it had otherwise stays, except that it becomes UTF-8.
pub fn with_cells(
    path: &str,
    bytes: &[u8],
    changes: &BTreeMap<String, Vec<(String, String)>>,
) -> Result<String, Problem> {
    let original = spreadsheet_text(path, bytes)?;
    let text = with_plain_lines(&original);
    let (separator, header, rows) = layout(path, &text)?;
    let rows: Vec<_> = rows.collect();
    let mut names: Vec<_> = header.cells.iter().map(str::to_ascii_lowercase).collect();
    let width = names.len();
    for (name, _) in changes.values().flatten() {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }
    let column = |name: &str| names.iter().position(|own| own == name).unwrap_or(0);
    let (mut edited, mut done) = (String::new(), 0);
    for row in [&header].into_iter().chain(&rows) {
        let own = row.cells.get(column("id")).and_then(|id| changes.get(id));
        if own.is_none() && names.len() == width {
            continue;
        }
        let mut cells: Vec<_> = row.cells.iter().take(width).collect();
        if row.cells == header.cells {
            cells.extend(names[width..].iter().map(String::as_str));
        }
        cells.resize(names.len(), "");
        own.into_iter().flatten().for_each(|(name, value)| cells[column(name)] = value);
        edited.extend([&text[done..row.span.start], line(separator, cells).trim_end_matches('\n')]);
        done = row.span.end;
    }
    edited += &text[done..];
    // Without the mark, Excel would not read UTF-8.
    let mark = if original.as_bytes() == bytes { "" } else { "\u{feff}" };
    Ok(mark.to_owned() + &if original.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

/// One row, with its line end.
pub fn line<'a>(separator: u8, cells: impl IntoIterator<Item = &'a str>) -> String {
    let mut writer =
        csv::WriterBuilder::new().delimiter(separator).buffer_capacity(256).from_writer(Vec::new());
    // Writing to memory cannot fail.
    let bytes = writer.write_record(cells).ok().and_then(|()| writer.into_inner().ok()).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Fails as a whole if the header is wrong, and else row by row. With `only`, the rows that do not mention that id are passed over.
pub fn read(
    path: &str,
    bytes: &[u8],
    only: Option<&str>,
    add: impl FnMut(Result<Device, Problems>),
) -> Result<(), Problem> {
    let text = spreadsheet_text(path, bytes)?;
    let text = if text.contains('\r') { with_plain_lines(&text).into() } else { text };
    let (_, header, rows) = layout(path, &text)?;
    let columns = columns(&header)?;
    // Two exports pasted together repeat the header.
    let is_meant = |row: &Row| row.cells != header.cells && only.is_none_or(|id| row.text.contains(id));
    rows.filter(is_meant).map(|row| device(&header, &columns, &row)).for_each(add);
    Ok(())
}

/// The rows that are neither empty nor comments, with their cells trimmed.
fn rows(path: &str, text: &str, separator: u8) -> impl Iterator<Item = Row> {
    rows_and_comments(path, text, separator).filter(|row| !row.is_comment())
}

pub fn rows_and_comments(path: &str, text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let mut builder = csv::ReaderBuilder::new();
    let mut reader =
        builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
    let file = Place::file(path).file;
    let (mut end, mut line) = (0, 1);
    let all = std::iter::from_fn(move || {
        let mut cells = StringRecord::new();
        // Valid UTF-8, from memory, with rows of any length: the reader has no other error.
        reader.read_record(&mut cells).ok().filter(|more| *more)?;
        cells.trim();
        let start = std::mem::replace(&mut end, usize::try_from(reader.position().byte()).ok()?);
        let whole = text.get(start..end)?;
        let written = whole.trim_start_matches('\n');
        let at = Place { file: file.clone(), line: line + whole.len() - written.len() };
        line += whole.matches('\n').count();
        let (from, written) = (end - written.len(), written.trim_end_matches('\n'));
        Some(Row { at, cells, text: written.into(), span: from..from + written.len() })
    });
    all.filter(|row| row.cells.iter().any(|cell| !cell.is_empty()))
}

/// Whether two columns would set the same value, or one a part of the other's.
pub fn overlap(a: &[String], b: &[String]) -> bool {
    !a.is_empty() && !b.is_empty() && a.iter().zip(b).all(|(a, b)| a.eq_ignore_ascii_case(b))
}

/// For each column, the keys that lead to its place in a device file. None for an unnamed column.
pub fn columns(header: &Row) -> Result<Vec<Vec<String>>, Problem> {
    let mut columns = Vec::<Vec<String>>::new();
    for cell in &header.cells {
        let name = cell.to_ascii_lowercase();
        let keys: Vec<String> = match name.as_str() {
            "" => Vec::new(),
            "id" | "key" | "recipient" | "pin" | "retired" => vec![name],
            _ if name.starts_with("vars.") && !cell.split('.').any(str::is_empty) => {
                std::iter::once("vars").chain(cell.split('.').skip(1).take(16)).map(String::from).collect()
            }
            _ => {
                let advice = |message| header.at.problem(format!("{message}, or vars.NAME for a var"));
                check_label_name(&name).map_err(advice)?;
                vec!["labels".into(), name]
            }
        };
        if columns.iter().any(|other| overlap(other, &keys)) {
            return Err(header
                .at
                .problem(format!("column `{cell}` repeats an earlier one: remove or rename it")));
        }
        columns.push(keys);
    }
    Ok(columns)
}

pub fn device(header: &Row, columns: &[Vec<String>], row: &Row) -> Result<Device, Problems> {
    let at = &row.at;
    let width = columns.iter().rposition(|column| !column.is_empty()).map_or(0, |last| last + 1);
    // A short row may be a file that was cut off, and unset labels would take roles from the device.
    if row.cells.len() < width {
        let cells = row.cells.len();
        return Err(at
            .problem(format!(
                "this row has {cells} of the header's {width} cells: add the empty ones, or close its quote"
            ))
            .into());
    }
    let mut document = Node::empty_table(at.clone());
    for (index, cell) in row.cells.iter().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        let keys = columns.get(index).filter(|keys| !keys.is_empty()).ok_or_else(|| {
            at.problem(format!(
                "`{cell}` is in a column without a name: name it, or quote the cell that holds a separator"
            ))
        })?;
        if cell.contains('\n') && !is_meant_as_lines(header, row, cell, keys) {
            return Err(at.problem("a cell in this row runs over several lines: close its quote").into());
        }
        let value = match keys[0].as_str() {
            "retired" => Value::Bool(
                boolean(cell)
                    .ok_or_else(|| at.problem(format!("retired is `{cell}`: write true or false")))?,
            ),
            "vars" => Value::Loose(cell.into()),
            _ => Value::String(cell.into()),
        };
        put(&mut document, keys, value);
    }
    let id = document
        .take("id")
        .ok_or_else(|| at.problem("this row has no id: give it one, or delete the row"))?;
    let id: String = id.decode("id")?;
    if id.get(1..2) == Some(".") && id.contains('E') && id.parse::<f64>().is_ok() {
        let message = format!(
            "the id {id} is a long number that a spreadsheet has rounded: format its column as text, and enter it again"
        );
        return Err(at.problem(message).into());
    }
    Device::new(&id, document, File::plain(format!("{}\n{}\n", header.text, row.text)))
}

/// A quote that is left open takes in the rows below it, up to the next quote or the end of the file.
fn is_meant_as_lines(header: &Row, row: &Row, cell: &str, keys: &[String]) -> bool {
    let is_mark = |c: &char| [',', ';', '\t', '|'].contains(c);
    let separator = header.text.chars().find(is_mark).unwrap_or(',');
    let dense = |text: &str| text.split_whitespace().collect::<String>();
    let is_closed = dense(&row.text).contains(&format!("\"{}\"", dense(cell).replace('"', "\"\"")));
    let is_row = |line: &str| line.matches(separator).count() + 1 >= header.cells.len();
    match keys[0].as_str() {
        "vars" => is_closed,
        "labels" => is_closed && !cell.lines().skip(1).any(is_row),
        _ => false,
    }
}

fn put(node: &mut Node, keys: &[String], value: Value) {
    match (keys.split_first(), &mut node.value) {
        (Some((key, rest)), Value::Table(table)) => {
            let empty = || Node { at: node.at.clone(), value: Value::Table(Table::new()) };
            put(table.entry(key.clone()).or_insert_with(empty), rest, value);
        }
        _ => node.value = value,
    }
}
