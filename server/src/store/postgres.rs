//! PostgreSQL, which several servers may share.

use std::{collections::HashMap, time::Duration};

use anyhow::{Context, anyhow, ensure};
use postgres::{
    Client, Statement,
    fallible_iterator::FallibleIterator,
    types::{ToSql, Type},
};
use serde_json::Value;

use super::{
    Error, Result,
    postgres_url::Settings,
    schema::{Dialect, POSTGRES_OFFSET, VERSION, migration},
    value::{Cell, Output},
};

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";
/// Every decision holds this lock, so that each sees all before it. The number spells "trimtab" and a digit.
const DECIDE: &str = "SELECT pg_try_advisory_xact_lock(x'7472696d74616230'::bigint)";
const LOCK_DEVICE: &str = "SELECT 1::bigint FROM pg_advisory_xact_lock(x'7472696d'::int, hashtext($1))";
const LEAD: &str = "SELECT pg_try_advisory_lock(x'7472696d74616231'::bigint)";
/// A server that hangs, or is cut off, loses its locks.
const WRITER_SESSION: &str = "SET idle_session_timeout = '30s'; SET idle_in_transaction_session_timeout = '30s'; SET synchronous_commit = on";
/// A listener that has heard nothing for this long checks its connection.
const QUIET: Duration = Duration::from_secs(15);
/// Between two tries for the lock of decisions.
pub const LOCK_PAUSE: Duration = Duration::from_millis(2);
const READER_SESSION: &str = "SET default_transaction_read_only = on";

pub struct Postgres {
    settings: Settings,
    /// Run at the start of each session.
    setup: &'static str,
    session: Option<Session>,
    is_in_transaction: bool,
    /// How often it has taken the lead.
    terms: u64,
}

struct Session {
    client: Client,
    statements: HashMap<String, Statement>,
    leads: bool,
}

impl Postgres {
    /// It connects at its first use.
    pub fn reader(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            setup: READER_SESSION,
            session: None,
            is_in_transaction: false,
            terms: 0,
        }
    }

    pub fn open_writer(settings: &Settings) -> anyhow::Result<Self> {
        let mut postgres = Self { setup: WRITER_SESSION, ..Self::reader(settings) };
        postgres
            .migrate()
            .context("cannot open the database (check --database, and that it is PostgreSQL 14 or newer)")?;
        Ok(postgres)
    }

    /// The table `format` has a row for each format that the database has been in.
    fn migrate(&mut self) -> anyhow::Result<()> {
        self.begin()?;
        while !self.try_to_decide()? {
            std::thread::sleep(LOCK_PAUSE);
        }
        self.script("SET LOCAL client_min_messages = warning; CREATE TABLE IF NOT EXISTS format (version BIGINT NOT NULL)")?;
        let format = u32::try_from(self.run("SELECT version FROM format", &[])?.rows.len())?;
        ensure!(format <= VERSION - POSTGRES_OFFSET, "it has format {format}, which a newer Trimtab wrote");
        let version = if format == 0 { 0 } else { format + POSTGRES_OFFSET };
        for next in version + 1..=VERSION {
            self.script(&migration(next, Dialect::Postgres))?;
            if next > POSTGRES_OFFSET {
                self.script(&format!("INSERT INTO format VALUES ({})", next - POSTGRES_OFFSET))?;
            }
        }
        Ok(self.end("COMMIT")?)
    }

    /// Connects again where that is needed, but never in the middle of a transaction.
    fn session(&mut self) -> Result<&mut Session> {
        self.session.take_if(|session| session.client.is_closed());
        match &mut self.session {
            Some(session) => Ok(session),
            None if self.is_in_transaction => Err(Error(anyhow!("the connection was lost"))),
            none => {
                let mut client = self.settings.config.connect(self.settings.tls.clone())?;
                client.batch_execute(self.setup)?;
                Ok(none.insert(Session { client, statements: HashMap::new(), leads: false }))
            }
        }
    }

    fn script(&mut self, script: &str) -> Result<()> {
        Ok(self.session()?.client.batch_execute(script)?)
    }

    pub fn begin(&mut self) -> Result<()> {
        let begun = self.script(BEGIN).inspect_err(|_| self.session = None);
        self.is_in_transaction = begun.is_ok();
        begun
    }

    /// Takes the lock of decisions for this transaction, unless another has it.
    pub fn try_to_decide(&mut self) -> Result<bool> {
        Ok(self.run(DECIDE, &[])?.rows == [[true]])
    }

    /// Waits until no other transaction has this device.
    pub fn lock_device(&mut self, id: &str) -> Result<()> {
        self.run(LOCK_DEVICE, &cells![id]).map(drop)
    }

    pub fn end(&mut self, statement: &str) -> Result<()> {
        let ended = self.script(statement).inspect_err(|_| self.session = None);
        self.is_in_transaction = false;
        ended
    }

    pub fn run(&mut self, query: &str, cells: &[Cell]) -> Result<Output> {
        let typed = cells.iter().map(|cell| match cell {
            Cell::Flag(flag) => (flag as &(dyn ToSql + Sync), Type::BOOL),
            Cell::Integer(number) => (number as _, Type::INT8),
            Cell::Text(text) => (text as _, Type::TEXT),
        });
        let ((values, types), Session { client, statements, .. }): ((Vec<_>, Vec<_>), _) =
            (typed.unzip(), self.session()?);
        if !statements.contains_key(query) {
            statements.insert(query.into(), client.prepare_typed(query, &types)?);
        }
        let columns = statements[query].columns().iter().map(|column| column.name().into()).collect();
        let (mut found, mut rows) = (client.query_raw(&statements[query], values)?, Vec::new());
        while let Some(row) = found.next()? {
            let value = |(index, column): (usize, &postgres::Column)| match *column.type_() {
                Type::BOOL => row.try_get::<_, Option<bool>>(index).map(Value::from),
                Type::INT8 => row.try_get::<_, Option<i64>>(index).map(Value::from),
                _ => row.try_get::<_, Option<String>>(index).map(Value::from),
            };
            rows.push(row.columns().iter().enumerate().map(value).collect::<Result<_, _>>()?);
        }
        Ok(Output { columns, rows, changed: found.rows_affected().unwrap_or(0) })
    }

    pub fn listen(&mut self, topic: &str, mut hear: impl FnMut(&str)) -> Result<()> {
        self.script(&format!("LISTEN {topic}"))?;
        let client = &mut self.session()?.client;
        loop {
            client.notifications().timeout_iter(QUIET).for_each(|notice| {
                hear(notice.payload());
                Ok(())
            })?;
            client.is_valid(QUIET)?;
        }
    }

    /// Takes the lead if no other server has it. It is kept until the connection ends.
    pub fn contend(&mut self) -> Result<()> {
        if self.term().is_none() && self.run(LEAD, &[])?.rows == [[true]] {
            self.session.iter_mut().for_each(|session| session.leads = true);
            self.terms += 1;
        }
        Ok(())
    }

    pub fn term(&self) -> Option<u64> {
        self.session
            .as_ref()
            .filter(|session| session.leads && !session.client.is_closed())
            .map(|_| self.terms)
    }
}
