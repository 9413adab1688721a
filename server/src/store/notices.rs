//! Short messages between the servers of one PostgreSQL database. They arrive in order and at once, and are never stored.

use super::{
    Result,
    connection::{Connection, Store},
    sql::Sql,
};

const TOPIC: &str = "trimtab";

impl Store {
    /// Each is one line of under 8000 bytes, and differs from the others. The sender hears them too.
    pub fn notify(&self, notices: &[String]) -> Result<()> {
        let send = "SELECT count(pg_notify($1, line)) FROM unnest(string_to_array($2, chr(10))) AS line";
        self.read(|reader| reader.sql.change(send, &cells![TOPIC, notices.join("\n")]).map(drop))
    }

    /// It takes a connection of its own, and returns only when that fails.
    pub fn listen(&self, hear: impl FnMut(&str)) -> Result<()> {
        match self.connect()? {
            Connection { sql: Sql::Postgres(mut postgres) } => postgres.listen(TOPIC, hear),
            Connection { sql: Sql::Sqlite(_) } => Ok(()),
        }
    }
}
