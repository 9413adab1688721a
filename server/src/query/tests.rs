use std::{
    sync::{LazyLock, mpsc},
    thread,
    time::Duration,
};

use serde_json::json;
use trimtab_protocol::{Digest, report::Event};

use super::*;
use crate::{
    auth::{Credential, Nonces},
    state::RepoStatus,
    store::Store,
};

static READER: LazyLock<Operator> = LazyLock::new(|| {
    let person = serde_json::from_value(json!({"name": "r", "role": "viewer", "scope": {}})).unwrap();
    Operator::new(person, Credential::Token(String::new()), [127, 0, 0, 1].into())
});

/// Of a fleet of `a` and `b`.
fn queries(folder: &tempfile::TempDir) -> Result<Queries, anyhow::Error> {
    let entry = json!({"labels": {}, "key": null, "retired": false});
    let inventory = json!({"name": "", "commit": null, "subject": "", "devices": {"a": entry, "b": entry}});
    let (store, repo) = (
        Store::sqlite(&folder.path().join("db"))?,
        RepoStatus::stored(serde_json::from_value(inventory)?, None),
    );
    let state = State::load(Digest::of(b""), store, repo, Nonces::new(""))?;
    Ok(Queries { state: Arc::new(state), census: Arc::default(), counters: Arc::default(), adviser: None })
}

/// Fails, where `work` would wait for ever for what the caller holds.
fn on_another_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> anyhow::Result<T> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || sender.send(work()).is_ok());
    Ok(receiver.recv_timeout(Duration::from_secs(60))?)
}

#[test]
fn queries_answer_from_what_is_committed_while_a_transaction_is_open() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let queries = Arc::new(queries(&folder)?);
    let events = || {
        let queries = queries.clone();
        on_another_thread(move || {
            let query = queries.begin(&READER);
            query.metrics()?;
            query.drift_by_hour(1)?;
            query.device("a").map(|detail| detail.events.len())
        })
    };
    let event: Event =
        serde_json::from_value(json!({"id": "e", "age_seconds": 0, "type": "commit", "commit": "c"}))?;
    let mut transaction = queries.state.begin()?;
    transaction.add_events("a", &[event], now())?;
    assert_eq!(events()??, 0);
    let _writer = transaction.commit()?;
    assert_eq!(events()??, 1);
    Ok(())
}

#[test]
fn a_walk_that_is_at_one_device_keeps_nothing_waiting_at_another() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let queries = Arc::new(queries(&folder)?);
    let query = queries.begin(&READER);
    let _views = query.devices();
    let _walk = queries.state.presence.lock("a", &query.snapshot.repo.inventory.devices.at(0).1.presence);
    let other = queries.clone();
    let (is_counted, page) = on_another_thread(move || {
        let is_counted = other.state.presence.with("b", |presence| presence.count_request());
        (is_counted, other.begin(&READER).device_page(&Filter::default(), "b", 10))
    })?;
    assert!(is_counted && page.unwrap().devices.len() == 1);
    Ok(())
}

#[test]
fn a_read_that_fails_is_an_error_and_not_an_empty_list() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let queries = queries(&folder)?;
    assert!(queries.begin(&READER).pending()?.is_empty());
    rusqlite::Connection::open(folder.path().join("db"))?
        .execute_batch("INSERT INTO enrolments VALUES ('d', 'k', 0, 0, '{')")?;
    assert!(matches!(queries.begin(&READER).pending(), Err(Error::Store(_))));
    assert!(matches!(queries.begin(&READER).metrics(), Err(Error::Store(_))));
    Ok(())
}
