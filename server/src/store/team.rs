//! Named operators and browsers' sessions. Of a token or a cookie, only the hash is stored.

use serde::{Serialize, de::DeserializeOwned};
use trimtab_protocol::api::NamedOperator;

use super::{
    Result,
    connection::{Connection, Transaction},
    value::Json,
};

/// One more ends the oldest.
const SESSIONS_PER_PERSON: u32 = 200;

impl Connection {
    /// By name.
    pub fn operators(&mut self) -> Result<Vec<NamedOperator>> {
        let rows = self.sql.column("SELECT body FROM operators ORDER BY name", &[])?;
        Ok(rows.into_iter().map(|Json(operator)| operator).collect())
    }

    pub fn operator_with(&mut self, token_hash: &str) -> Result<Option<NamedOperator>> {
        self.sql.body("SELECT body FROM operators WHERE token_hash = $1", &cells![token_hash])
    }

    pub fn session<T: DeserializeOwned>(&mut self, hash: &str, now: i64) -> Result<Option<T>> {
        self.sql.body("SELECT body FROM sessions WHERE hash = $1 AND expires > $2", &cells![hash, now])
    }
}

impl Transaction<'_> {
    pub fn add_operator(&mut self, operator: &NamedOperator, token_hash: &str) -> Result<()> {
        let row = cells![operator.name.as_str(), token_hash, serde_json::to_string(operator)?];
        self.sql.change("INSERT INTO operators VALUES ($1, $2, $3)", &row).map(drop)
    }

    /// With their sessions. False if there was neither.
    pub fn remove_operator(&mut self, name: &str) -> Result<bool> {
        let sessions = self.sql.change("DELETE FROM sessions WHERE who = $1", &cells![name])?;
        Ok(self.sql.change("DELETE FROM operators WHERE name = $1", &cells![name])? + sessions > 0)
    }

    pub fn add_session(&mut self, hash: &str, who: &str, expires: i64, body: &impl Serialize) -> Result<()> {
        let trim = "DELETE FROM sessions WHERE who = $1 AND hash NOT IN
            (SELECT hash FROM sessions WHERE who = $1 ORDER BY expires DESC LIMIT $2)";
        self.sql.change(trim, &cells![who, SESSIONS_PER_PERSON - 1])?;
        let row = cells![hash, who, expires, serde_json::to_string(body)?];
        self.sql.change("INSERT INTO sessions VALUES ($1, $2, $3, $4)", &row).map(drop)
    }

    pub fn remove_session(&mut self, hash: &str) -> Result<()> {
        self.sql.change("DELETE FROM sessions WHERE hash = $1", &cells![hash]).map(drop)
    }
}
