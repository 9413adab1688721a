//! Following the repo, for its inventory and its tip.

use std::{
    collections::BTreeMap,
    sync::{Arc, mpsc::Receiver},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use trimtab_fleet::{Fleet, matching::Labels, report::DeviceKey, text::short_commit};
use trimtab_git::{Follower, Remote, Snapshot};

use crate::app::App;

/// However many reports ask for an early look, the repo gets one in this time.
const SHORTEST_GAP: Duration = Duration::from_secs(2);

pub struct Repo {
    /// From the newest commit that was verified and valid.
    pub inventory: Arc<Inventory>,
    /// Why that is not the branch's tip.
    pub problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Inventory {
    pub name: String,
    pub commit: Option<String>,
    pub subject: String,
    pub devices: BTreeMap<String, Listed>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listed {
    pub labels: Labels,
    pub key: Option<DeviceKey>,
    pub retired: bool,
}

fn read(snapshot: &Snapshot) -> Result<Inventory, String> {
    let commit = snapshot.commit();
    let fleet = Fleet::read(snapshot.tree().clone())
        .map_err(|problems| format!("commit {} is invalid: {}", short_commit(commit), problems.summary()))?;
    let devices = fleet.devices().map(|device| {
        (
            device.id.clone(),
            Listed { labels: device.labels.clone(), key: device.key.clone(), retired: device.retired },
        )
    });
    Ok(Inventory {
        name: fleet.name().into(),
        commit: Some(commit.into()),
        subject: snapshot.subject().into(),
        devices: devices.collect(),
    })
}

pub fn keep_following(
    app: &App,
    mut follower: Follower,
    mut remote: Remote,
    poll: Duration,
    requests: &Receiver<()>,
) {
    let (mut known, mut invalid) = (None::<String>, None);
    loop {
        let before = app.repo();
        let mut inventory = before.inventory.clone();
        let pulled = follower.pull(&mut remote, known.as_deref());
        if let Ok(Some(snapshot)) = &pulled {
            known = Some(snapshot.commit().into());
            invalid = read(snapshot).map(|newer| inventory = Arc::new(newer)).err();
        }
        if inventory.commit != before.inventory.commit {
            tracing::info!(
                "the inventory is from commit {}",
                short_commit(inventory.commit.as_deref().unwrap_or_default())
            );
            if let Err(error) = app.database().set_inventory(app.fleet, &inventory) {
                tracing::error!("cannot store the inventory: {error:#}");
            }
        }
        let problem = pulled.err().map(|error| error.to_string()).or_else(|| invalid.clone());
        problem.iter().filter(|_| problem != before.problem).for_each(|problem| tracing::warn!("{problem}"));
        app.set_repo(Repo { inventory, problem });

        std::thread::sleep(poll.min(SHORTEST_GAP));
        let _ = requests.recv_timeout(poll.saturating_sub(SHORTEST_GAP));
    }
}
