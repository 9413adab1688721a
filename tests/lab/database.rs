//! The database of a lab's servers: SQLite, or PostgreSQL under `tests/tools/with-postgres`.

use crate::Lab;

impl Lab {
    /// The URL of this lab's own database, which is made on first use. `None` for SQLite.
    pub fn postgres(&self) -> Option<String> {
        let cluster = std::env::var("TRIMTAB_POSTGRES").ok()?;
        if !self.exists("database") {
            let name = format!("lab_{}", self.sh("od -An -N8 -tx8 /dev/urandom | xargs"));
            self.sh(&format!(
                "psql -qX {cluster}/postgres -c 'CREATE DATABASE {name}'; echo {cluster}/{name} >database"
            ));
        }
        Some(self.read("database").trim().into())
    }

    /// The one value that `query` gives.
    pub fn sql(&self, query: &str) -> String {
        self.write("query", query);
        self.sh(&match self.postgres() {
            Some(url) => format!("psql -qXAt -v ON_ERROR_STOP=1 {url} -f query"),
            None => "python3 -c \"import sqlite3; print(*sqlite3.connect('data/trimtab.db').execute(open('query').read()).fetchone())\"".into(),
        })
    }

    /// Runs statements before a server starts: in the SQLite file if there is one, and otherwise in PostgreSQL.
    pub fn change_database(&self, statements: &str) {
        self.write("query", statements);
        self.sh(&match self.postgres().filter(|_| !self.exists("data/trimtab.db")) {
            Some(url) => format!("psql -qX -v ON_ERROR_STOP=1 {url} -f query"),
            None => "python3 -c \"import sqlite3; d = sqlite3.connect('data/trimtab.db'); d.executescript(open('query').read()); d.close()\"".into(),
        });
    }

    pub fn lose_database(&self) {
        self.sh("rm -f database data/trimtab.db*");
    }

    /// For `trimtab-server serve`. On PostgreSQL, a SQLite database that a test has put into `data/` is moved over first.
    pub(crate) fn database_flag(&self) -> String {
        let Some(url) = self.postgres() else { return String::new() };
        self.sh(&format!("[ ! -e data/trimtab.db ] || {{ trimtab-server migrate --data data --database {url}; rm data/trimtab.db*; }}"));
        format!("--database {url}")
    }
}
