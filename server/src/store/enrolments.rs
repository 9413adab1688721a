//! Devices that have asked to join.

use serde::Deserialize;
use trimtab_protocol::report::Enrolment;

use super::{
    Result,
    connection::{Connection, Transaction},
    value::json,
};

#[derive(Deserialize)]
pub struct EnrolmentRow {
    #[serde(rename = "body", deserialize_with = "json")]
    pub enrolment: Enrolment,
    /// When it first and last asked.
    pub first: i64,
    pub last: i64,
}

impl Connection {
    /// By device.
    pub fn enrolments(&mut self) -> Result<Vec<EnrolmentRow>> {
        self.sql.rows("SELECT body, first, last FROM enrolments ORDER BY device, first", &[])
    }
}

impl Transaction<'_> {
    /// False if it is new, and there are `most` already, or `most_each` for its device.
    pub fn add_enrolment(
        &mut self,
        enrolment: &Enrolment,
        now: i64,
        most: u32,
        most_each: u32,
    ) -> Result<bool> {
        let insert = "INSERT INTO enrolments SELECT $1, $2, $3, $3, $4
            WHERE EXISTS (SELECT 1 FROM enrolments WHERE device = $1 AND key = $2)
               OR ((SELECT count(*) FROM enrolments) < $5 AND (SELECT count(*) FROM enrolments WHERE device = $1) < $6)
            ON CONFLICT (device, key) DO UPDATE SET last = $3, body = $4";
        let (key, body) = (String::from(enrolment.key.clone()), serde_json::to_string(enrolment)?);
        Ok(self.sql.change(insert, &cells![enrolment.device.as_str(), key, now, body, most, most_each])? > 0)
    }

    pub fn remove_enrolment(&mut self, Enrolment { device, key, .. }: &Enrolment) -> Result<()> {
        let place = cells![device.as_str(), String::from(key.clone())];
        self.sql.change("DELETE FROM enrolments WHERE device = $1 AND key = $2", &place).map(drop)
    }
}
