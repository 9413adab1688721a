//! The one writer, and the pool of readers.

use std::{
    hash::{BuildHasher, RandomState},
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use super::{
    Result,
    postgres::{LOCK_PAUSE, Postgres},
    postgres_url::Settings,
    sql::Sql,
    sqlite,
};
use crate::locks::lock;

/// More are opened while they are needed.
const IDLE_READERS: usize = 4;

pub struct Store {
    location: Location,
    writer: Mutex<Writer>,
    idle_readers: Mutex<Vec<Connection>>,
}

enum Location {
    Sqlite(PathBuf),
    Postgres(Box<Settings>),
}

pub struct Connection {
    pub(super) sql: Sql,
}

pub(super) struct Writer {
    pub connection: Connection,
    /// The number of the last entry of the change log that this server has applied. `None` until it has read the tables.
    pub applied: Option<i64>,
    /// How far it has read the other servers' messages.
    pub bookmark: Option<Bookmark>,
    /// Tells this server's rows from those of the others.
    pub server: i64,
}

pub(super) struct Bookmark {
    /// PostgreSQL's list of the transactions that had ended.
    pub snapshot: String,
    /// The highest number of a row that was there.
    pub number: i64,
    pub at: Instant,
}

/// Unless it is committed, it is rolled back. No other can begin on this server while it is open.
pub struct Transaction<'a> {
    pub(super) writer: MutexGuard<'a, Writer>,
    /// How many entries it has added to the change log.
    pub(super) announced: i64,
    is_open: bool,
}

/// Keeps this server's next transaction waiting, so that what is in memory changes in the same order as the tables.
pub struct Committed<'a> {
    _transaction: Transaction<'a>,
}

impl Store {
    pub fn sqlite(path: &Path) -> anyhow::Result<Self> {
        Ok(Self::new(Location::Sqlite(path.into()), Sql::Sqlite(sqlite::open_writer(path)?)))
    }

    /// `ca` has PEM certificates to trust beside the system's.
    pub fn postgres(url: &str, ca: &[u8]) -> anyhow::Result<Self> {
        let settings = Settings::new(url, ca)?;
        let writer = Postgres::open_writer(&settings)?;
        Ok(Self::new(Location::Postgres(Box::new(settings)), Sql::Postgres(Box::new(writer))))
    }

    fn new(location: Location, sql: Sql) -> Self {
        let server = RandomState::new().hash_one(()).cast_signed();
        let writer =
            Mutex::new(Writer { connection: Connection { sql }, applied: None, bookmark: None, server });
        Self { location, writer, idle_readers: Mutex::default() }
    }

    /// Whether other servers may be using it.
    pub fn is_shared(&self) -> bool {
        matches!(self.location, Location::Postgres(_))
    }

    /// A connection may have broken while it was idle, so a query that fails on one is tried again on a new one.
    pub fn read<T>(&self, query: impl Fn(&mut Connection) -> Result<T>) -> Result<T> {
        let run = |mut connection: Connection| {
            let found = query(&mut connection)?;
            let mut idle = lock(&self.idle_readers);
            if idle.len() < IDLE_READERS {
                idle.push(connection);
            }
            Ok(found)
        };
        let idle = lock(&self.idle_readers).pop();
        if let Some(Ok(found)) = idle.map(run) {
            return Ok(found);
        }
        run(self.connect()?)
    }

    /// A new reader.
    pub(super) fn connect(&self) -> Result<Connection> {
        let sql = match &self.location {
            Location::Sqlite(path) => Sql::Sqlite(sqlite::open_reader(path)?),
            Location::Postgres(settings) => Sql::Postgres(Box::new(Postgres::reader(settings))),
        };
        Ok(Connection { sql })
    }

    pub(super) fn writer(&self) -> MutexGuard<'_, Writer> {
        lock(&self.writer)
    }

    /// Waits until no other server is in such a transaction. A running server begins one through `State::begin`.
    pub fn begin(&self) -> Result<Transaction<'_>> {
        loop {
            if let Some(transaction) = self.begin_within(Duration::MAX)? {
                return Ok(transaction);
            }
        }
    }

    /// As [`Store::begin`], or `None` if the wait is longer than `patience`.
    pub fn begin_within(&self, patience: Duration) -> Result<Option<Transaction<'_>>> {
        let began = Instant::now();
        loop {
            let mut transaction = self.begin_alone()?;
            let Sql::Postgres(postgres) = &mut transaction.sql else { return Ok(Some(transaction)) };
            if postgres.try_to_decide()? {
                return Ok(Some(transaction));
            }
            // Reports go on meanwhile.
            drop(transaction);
            if began.elapsed() >= patience {
                return Ok(None);
            }
            std::thread::sleep(LOCK_PAUSE);
        }
    }

    /// It waits for no other server.
    pub fn begin_alone(&self) -> Result<Transaction<'_>> {
        let mut writer = self.writer();
        writer.connection.sql.begin()?;
        Ok(Transaction { writer, announced: 0, is_open: true })
    }

    /// Takes the lead if no other server has it.
    pub fn contend(&self) -> Result<()> {
        self.writer().connection.sql.contend()
    }

    /// `None` unless this server leads. It is another number after every time that it has not.
    pub fn term(&self) -> Option<u64> {
        self.writer().connection.sql.term()
    }
}

impl<'a> Transaction<'a> {
    pub fn commit(mut self) -> Result<Committed<'a>> {
        self.sql.end("COMMIT")?;
        self.is_open = false;
        self.writer.applied = self.writer.applied.map(|applied| applied + self.announced);
        Ok(Committed { _transaction: self })
    }

    /// Waits until no other server is storing a report of `device`, and keeps them from it.
    pub fn lock_device(&mut self, device: Option<&str>) -> Result<()> {
        match (&mut self.sql, device) {
            (Sql::Postgres(postgres), Some(id)) => postgres.lock_device(id),
            _ => Ok(()),
        }
    }

    /// As [`Store::is_shared`].
    pub fn is_shared(&self) -> bool {
        matches!(self.sql, Sql::Postgres(_))
    }

    /// As [`Store::term`].
    pub fn term(&self) -> Option<u64> {
        self.sql.term()
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if self.is_open {
            let _ = self.sql.end("ROLLBACK");
        }
    }
}

impl Deref for Transaction<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.writer.connection
    }
}

impl DerefMut for Transaction<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.writer.connection
    }
}
