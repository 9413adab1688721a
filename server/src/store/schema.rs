//! The tables, described once for both databases. What a released version makes is never edited.

use Type::{Flag, Integer, Serial, SortedText, Text};

/// SQLite's `user_version` is this number.
pub const VERSION: u32 = 6;
/// PostgreSQL's format 1 is version 3, so its formats are lower by this.
pub const POSTGRES_OFFSET: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Flag,
    Integer,
    /// An integer that the database counts up.
    Serial,
    Text,
    /// Text that is sorted by its bytes, whatever the database's locale.
    SortedText,
}

pub struct Table {
    pub name: &'static str,
    /// The version that has added it.
    since: u32,
    /// The first of the columns are the primary key.
    pub key_length: usize,
    /// None may be null.
    pub columns: &'static [(&'static str, Type)],
    constraint: Option<&'static str>,
    /// For small rows that are rewritten often: SQLite keeps them in the key's index.
    without_rowid: bool,
    /// It is for servers that share a database.
    pub postgres_only: bool,
    /// Run once it is made.
    then: &'static [&'static str],
}

const fn table(name: &'static str, since: u32, key_length: usize, columns: &'static [(&str, Type)]) -> Table {
    Table {
        name,
        since,
        key_length,
        columns,
        constraint: None,
        without_rowid: false,
        postgres_only: false,
        then: &[],
    }
}

const BODY: (&str, Type) = ("body", Text);
const DEVICE: (&str, Type) = ("device", Text);
const TIME: (&str, Type) = ("time", Integer);

pub const TABLES: &[Table] = &[
    table("inventory", 1, 1, &[("fleet", Text), BODY]),
    table("reports", 1, 1, &[DEVICE, ("received", Integer), BODY]),
    Table {
        constraint: Some("UNIQUE (device, id)"),
        then: &[
            "CREATE INDEX events_of_device ON events (device, number)",
            "CREATE INDEX local_drift ON events (number) WHERE local_drift",
        ],
        ..table(
            "events",
            1,
            1,
            &[("number", Serial), DEVICE, ("id", Text), TIME, ("local_drift", Flag), BODY],
        )
    },
    // What heartbeats have changed since the device's report.
    Table {
        without_rowid: true,
        ..table("pulses", 2, 1, &[DEVICE, ("received", Integer), ("soaked_ms", Integer)])
    },
    Table { without_rowid: true, ..table("usage", 2, 2, &[DEVICE, ("day", Integer), ("bytes", Integer)]) },
    Table {
        then: &[
            "INSERT INTO drift_by_hour SELECT time / 3600, count(*) FROM events WHERE local_drift GROUP BY 1",
        ],
        ..table("drift_by_hour", 2, 1, &[("hour", Integer), ("count", Integer)])
    },
    table("rollouts", 2, 1, &[("fleet", Text), BODY]),
    table("releases", 2, 1, &[("hash", Text), BODY]),
    table("notes", 2, 1, &[("number", Serial), TIME, ("text", Text)]),
    table(
        "enrolments",
        2,
        2,
        &[("device", SortedText), ("key", Text), ("first", Integer), ("last", Integer), BODY],
    ),
    table("alerts", 2, 1, &[("cause", Text), BODY]),
    table("shared", 3, 1, &[("name", Text), BODY]),
    Table { postgres_only: true, ..table("changes", 3, 1, &[("number", Integer), TIME, BODY]) },
    table("approvals", 4, 2, &[DEVICE, ("resource", Text), TIME, BODY]),
    table("advice", 4, 1, &[("gap", Text), ("seen", Integer), BODY]),
    table("vitals", 5, 2, &[DEVICE, ("hour", Integer), BODY]),
    table(
        "remedy_outcomes",
        5,
        2,
        &[("gap", Text), ("remedy", Text), ("helped", Integer), ("tried", Integer), TIME],
    ),
    Table {
        constraint: Some("UNIQUE (token_hash)"),
        ..table("operators", 6, 1, &[("name", SortedText), ("token_hash", Text), BODY])
    },
    table("sessions", 6, 1, &[("hash", Text), ("who", Text), ("expires", Integer), BODY]),
    Table {
        then: &[
            "CREATE INDEX audit_of_person ON audit (who, number)",
            "CREATE INDEX steering ON audit (number) WHERE steers",
        ],
        ..table(
            "audit",
            6,
            1,
            &[("number", Serial), TIME, ("who", Text), ("steers", Flag), ("fingerprint", Text), BODY],
        )
    },
    Table {
        postgres_only: true,
        then: &[
            "CREATE INDEX messages_by_xid ON messages (xid)",
            "CREATE INDEX messages_by_time ON messages (time)",
        ],
        ..table("messages", 6, 1, &[("number", Serial), ("xid", Integer), ("server", Integer), TIME, BODY])
    },
    // Added to `drift_by_hour`. With a row for each server, none waits for another.
    Table {
        postgres_only: true,
        ..table("drift_by_server", 6, 2, &[("hour", Integer), ("server", Integer), ("count", Integer)])
    },
    table("commits", 6, 1, &[("number", Serial), ("hash", Text), TIME, BODY]),
];

impl Type {
    fn sql(self, dialect: Dialect) -> &'static str {
        match (dialect, self) {
            (Dialect::Sqlite, Flag | Integer | Serial) => "INTEGER",
            (Dialect::Sqlite, SortedText) | (_, Text) => "TEXT",
            (Dialect::Postgres, Flag) => "BOOLEAN",
            (Dialect::Postgres, Integer) => "BIGINT",
            (Dialect::Postgres, Serial) => "BIGINT GENERATED BY DEFAULT AS IDENTITY",
            (Dialect::Postgres, SortedText) => "TEXT COLLATE \"C\"",
        }
    }
}

impl Table {
    /// Of the first `count` columns, with commas between them.
    pub fn names(&self, count: usize) -> String {
        self.columns.iter().take(count).map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }

    fn create(&self, dialect: Dialect) -> String {
        let columns =
            self.columns.iter().map(|(name, kind)| format!("{name} {} NOT NULL", kind.sql(dialect)));
        let key = format!("PRIMARY KEY ({})", self.names(self.key_length));
        let parts: Vec<_> = columns.chain([key]).chain(self.constraint.map(String::from)).collect();
        let options = match dialect {
            Dialect::Sqlite if self.without_rowid => "STRICT, WITHOUT ROWID",
            Dialect::Sqlite => "STRICT",
            Dialect::Postgres => "",
        };
        format!("CREATE TABLE {} ({}) {options}; {};", self.name, parts.join(", "), self.then.join("; "))
    }
}

/// The statements that take a database from the version before `version` to it.
pub fn migration(version: u32, dialect: Dialect) -> String {
    let is_new =
        |table: &&Table| table.since == version && (dialect == Dialect::Postgres || !table.postgres_only);
    TABLES.iter().filter(is_new).map(|table| table.create(dialect)).collect()
}
