//! Moving a SQLite database into PostgreSQL.

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use super::{
    connection::{Connection, Transaction},
    events::event_key,
    schema::{TABLES, Table, Type},
    value::Cell,
};

const PAGE: usize = 4096;

impl Transaction<'_> {
    /// Returns how many rows it took.
    pub fn fill_from(&mut self, source: &mut Connection) -> Result<usize> {
        TABLES.iter().filter(|table| !table.postgres_only).map(|table| self.fill_table(table, source)).sum()
    }

    fn fill_table(&mut self, table: &Table, source: &mut Connection) -> Result<usize> {
        let (name, keys, names) =
            (table.name, table.names(table.key_length), table.names(table.columns.len()));
        let taken: Vec<i64> = self.sql.column(&format!("SELECT count(*) FROM {name}"), &[])?;
        ensure!(taken == [0], "a server has used that database already: name an empty one");
        let (mut last, mut total) = (Vec::new(), 0);
        loop {
            let places = (1..=last.len()).map(|place| format!("${place}")).collect::<Vec<_>>().join(", ");
            let after = if last.is_empty() { String::new() } else { format!("WHERE ({keys}) > ({places})") };
            let query = format!("SELECT {names} FROM {name} {after} ORDER BY {keys} LIMIT {PAGE}");
            let page = source.sql.run(&query, &last)?.rows.into_iter();
            let rows: Vec<Vec<_>> =
                page.map(|row| table.columns.iter().zip(row).map(cell).collect()).collect::<Result<_>>()?;
            let Some(end) = rows.last() else { break };
            (last, total) = (end[..table.key_length].to_vec(), total + rows.len());
            self.sql.insert_all(
                &format!("INSERT INTO {name} ({names}) VALUES {{}} ON CONFLICT DO NOTHING"),
                &rows,
            )?;
        }
        for (serial, _) in table.columns.iter().filter(|(_, kind)| *kind == Type::Serial) {
            let restart = format!(
                "SELECT setval(pg_get_serial_sequence('{name}', '{serial}'), max({serial})) FROM {name}"
            );
            self.sql.change(&restart, &[])?;
        }
        Ok(total)
    }
}

fn cell((&(column, kind), value): (&(&str, Type), Value)) -> Result<Cell> {
    Ok(match (kind, value.as_i64(), value) {
        (Type::Flag, Some(number), _) => (number != 0).into(),
        (Type::Integer | Type::Serial, Some(number), _) => number.into(),
        // SQLite may hold an event's id that is too long for an index of PostgreSQL.
        (Type::Text, _, Value::String(id)) if column == "id" => event_key(&id).into(),
        (Type::Text | Type::SortedText, _, Value::String(text)) => text.into(),
        _ => bail!("the SQLite database is damaged: its column `{column}` has a value of the wrong type"),
    })
}
