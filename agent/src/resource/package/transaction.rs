//! The packages of one pass change together, in one transaction.

use std::{sync::mpsc, time::Duration};

use tokio::sync::oneshot;
use trimtab_fleet::{
    Digest,
    resource::{Resource, ResourceId},
    spec::{Kind, Spec},
};

use super::way_back;
use crate::{
    engine::Pass,
    host::{
        packages::{Goal, Index, Manager, Transaction},
        task::{Applied, Failure, Task},
        uptime,
    },
    state::records::Flag,
};

/// The flag that says that the sources have changed since the indexes were fetched.
const OUTDATED: &str = "package-index";
/// A retry for a package that no source has fetches the indexes again only after this long. They cost megabytes.
const INDEX_LIFE: Duration = Duration::from_secs(6 * 3600);

type Promise = oneshot::Sender<Result<(), Failure>>;

/// What this pass has asked for so far.
#[derive(Default)]
struct Requests(Vec<((String, Goal), Promise)>);

/// What is known of the lists of available packages.
#[derive(Default)]
struct Indexes {
    /// When they were last fetched, and under which desired state.
    fetched: Option<(Duration, Digest)>,
    /// From a transaction that began after the last change to a source, the state under which it has fetched them.
    news: Option<mpsc::Receiver<Digest>>,
}

pub fn request(pass: &Pass, name: &str, goal: &Goal) -> Applied {
    let (promise, task) = Task::promised();
    pass.scratch::<Requests>().borrow_mut().0.push(((name.into(), goal.clone()), promise));
    Applied::Running(task)
}

/// The names that the next transaction has so far.
pub fn requested(pass: &Pass) -> Vec<String> {
    pass.scratch::<Requests>().borrow().0.iter().map(|((name, _), _)| name.clone()).collect()
}

pub fn has_new_sources(pass: &Pass) -> bool {
    pass.records.get::<Flag>(OUTDATED).is_some()
}

pub fn source_changing(pass: &mut Pass) {
    pass.records.put_anyway(OUTDATED, Flag);
    pass.shared::<Indexes>().borrow_mut().news = None;
}

/// Takes in that a transaction has fetched the indexes.
pub fn note_refresh(pass: &mut Pass) {
    let indexes = pass.shared::<Indexes>();
    let Some(state) = indexes.borrow().news.as_ref().and_then(|news| news.try_recv().ok()) else { return };
    indexes.borrow_mut().fetched = Some((uptime(), state));
    pass.records.remove::<Flag>(OUTDATED);
}

/// A transaction that knows the device's wishes, and has no requests yet.
pub fn empty(pass: &Pass) -> Transaction {
    let wish = |resource: &Resource| match &resource.spec {
        Spec::Package(wish) => Some((resource.id.name().into(), wish.clone())),
        _ => None,
    };
    Transaction {
        requests: Vec::new(),
        index: Index::Recent,
        shelf: way_back::shelf(pass),
        keeping: way_back::keeping(pass),
        expendable: Vec::new(),
        declared: pass.desired.resources.iter().filter_map(wish).collect(),
    }
}

/// Why no transaction can begin, as the rest of a sentence.
pub fn obstacle(pass: &Pass, manager: &Manager) -> Option<String> {
    match pass.in_background().filter(|id| takes_part(id)).count() > requested(pass).len() {
        true => Some("waits for other packages".into()),
        false => manager.occupant().map(|occupant| format!("waits, since {occupant}")),
    }
}

/// Whether its actions are requests in a transaction.
pub fn takes_part(id: &ResourceId) -> bool {
    matches!(id.kind(), Kind::Package | Kind::Upgrade)
}

/// It runs to its end whatever becomes of its resources, since one that is cut off leaves packages half there.
pub fn begin(pass: &mut Pass) {
    let (mut requests, promises): (Vec<_>, Vec<_>) = pass.scratch::<Requests>().take().0.into_iter().unzip();
    let Some(manager) = pass.host.packages.as_ref().filter(|_| !requests.is_empty()) else { return };
    let (indexes, state, (refreshed, news)) =
        (pass.shared::<Indexes>(), pass.desired.digest, mpsc::channel());
    let index = match indexes.borrow().fetched {
        _ if has_new_sources(pass) => Index::Outdated,
        Some((at, under)) if under == state && uptime() < at + INDEX_LIFE => Index::Recent,
        _ => Index::Doubtful,
    };
    indexes.borrow_mut().news = Some(news);
    let mut expendable = Vec::new();
    // Packages that need each other's old versions can only go back together, however each of them backs off.
    if requests.iter().any(|(_, goal)| matches!(goal, Goal::Restore(_))) {
        for (name, former) in way_back::movable(pass) {
            match former.version {
                None => expendable.push(name),
                Some(_) if requests.iter().any(|(other, _)| *other == name) => {}
                Some(version) => requests.push((name, Goal::Restore(version))),
            }
        }
    }
    let transaction = Transaction { requests, index, expendable, ..empty(pass) };
    let work = manager.transact(pass.host.machine.clone(), transaction);
    let task = pass.host.executor.spawn(async move {
        let receipt = work.await;
        if receipt.refreshed {
            let _ = refreshed.send(state);
        }
        for (promise, result) in promises.into_iter().zip(receipt.results) {
            let _ = promise.send(result.map_err(Failure::from));
        }
    });
    task.detach();
}
