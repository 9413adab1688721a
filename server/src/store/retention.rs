//! How long rows are kept. The times are in seconds.

use super::{Result, commits::COMMITS_KEPT, connection::Transaction};
use crate::clock::{DAY, HOUR};

pub const RETENTION: i64 = 90 * DAY;
/// A device that waits to be accepted asks again at least every half hour, while it has power.
const ENROLMENTS_KEPT: i64 = 30 * DAY;
/// A gap that has been closed for longer is a new one when it comes back.
const ADVICE_KEPT: i64 = DAY;
/// Some faults come once a year.
const OUTCOMES_KEPT: i64 = 400 * DAY;
const AUDIT_KEPT: i64 = 400 * DAY;
pub const NOTES_KEPT: u32 = 5000;

impl Transaction<'_> {
    /// Drops what is too old. A device that has left the inventory goes once it has been silent for as long.
    pub fn expire(&mut self, now: i64, is_listed: impl Fn(&str) -> bool) -> Result<()> {
        let (drift_tables, sql, oldest) = (self.drift_tables(), &mut self.sql, now - RETENTION);
        let silent: Vec<String> =
            sql.column("SELECT device FROM reports WHERE received < $1", &cells![oldest])?;
        for device in silent.iter().filter(|device| !is_listed(device)) {
            sql.change("DELETE FROM reports WHERE device = $1", &cells![device.as_str()])?;
            sql.change("DELETE FROM pulses WHERE device = $1", &cells![device.as_str()])?;
            sql.change("DELETE FROM vitals WHERE device = $1", &cells![device.as_str()])?;
        }
        // Events come roughly in the order of their times, so this need not read the many that stay.
        let young = sql
            .column("SELECT number FROM events WHERE time >= $1 ORDER BY number LIMIT 1", &cells![oldest])?
            .pop();
        sql.change(
            "DELETE FROM events WHERE number < $1 AND time < $2",
            &cells![young.unwrap_or(i64::MAX), oldest],
        )?;
        sql.change("DELETE FROM usage WHERE day < $1", &cells![oldest / DAY])?;
        for table in drift_tables {
            sql.change(&format!("DELETE FROM {table} WHERE hour < $1"), &cells![oldest / HOUR])?;
        }
        sql.change("DELETE FROM enrolments WHERE last < $1", &cells![now - ENROLMENTS_KEPT])?;
        sql.change("DELETE FROM approvals WHERE time < $1", &cells![oldest])?;
        sql.change("DELETE FROM remedy_outcomes WHERE time < $1", &cells![now - OUTCOMES_KEPT])?;
        sql.change("DELETE FROM advice WHERE seen < $1", &cells![now - ADVICE_KEPT])?;
        sql.change("DELETE FROM sessions WHERE expires < $1", &cells![now])?;
        sql.change("DELETE FROM audit WHERE time < $1", &cells![now - AUDIT_KEPT])?;
        let trim = "DELETE FROM commits WHERE number <= (SELECT max(number) FROM commits) - $1";
        sql.change(trim, &cells![COMMITS_KEPT])?;
        sql.change(
            "DELETE FROM notes WHERE number <= (SELECT max(number) FROM notes) - $1",
            &cells![NOTES_KEPT],
        )
        .map(drop)
    }
}
