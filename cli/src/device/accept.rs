//! `trimtab device accept`. The server only passes requests on, so all that it says is checked here.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use clap::Args;
use trimtab_fleet::{
    Fleet,
    text::{counted, is_plain_name},
    trust::{Chain, fleet_id},
};
use trimtab_server::pending::Pending;

use super::{
    describe,
    entries::{Entries, Field},
};
use crate::{client, endorse, repo::Repo, secret, unendorsed};

#[derive(Args)]
#[group(skip)]
pub struct Options {
    #[arg(required_unless_present = "all", conflicts_with = "all", value_name = "ID")]
    devices: Vec<String>,
    /// Every pending device about which there is no doubt
    #[arg(long)]
    all: bool,
    /// Give each this label. May be repeated
    #[arg(long = "label", value_name = "LABEL=VALUE", value_parser = secret::condition)]
    labels: Vec<(String, String)>,
    /// Take the new keys of a known device, as after a new SD card
    #[arg(long, conflicts_with = "all")]
    replace: bool,
    /// Only the request whose key's fingerprint starts like this
    #[arg(long, value_name = "FINGERPRINT")]
    key: Option<String>,
    /// Make a signed commit of the change, for you to push
    #[arg(long)]
    commit: bool,
    #[command(flatten)]
    server: client::Options,
}

pub fn run(repo: &Repo, options: &Options) -> Result<()> {
    let tree = repo.work_tree()?;
    let (fleet, id) = (Fleet::read(tree.clone())?, fleet_id(&tree)?);
    let signatures = Chain::read(&tree).map_or(1, |chain| chain.last().0.signatures as usize);
    if options.commit {
        let edits = repo.git.run(["status", "--porcelain", "--", "devices", "secrets"])?;
        ensure!(
            edits.is_empty(),
            "--commit would sign your other edits in devices/ or secrets/ too: commit those first"
        );
        unendorsed::refuse(repo)?;
    }
    let mut pending = super::pending(&options.server)?;
    ensure!(
        pending
            .iter()
            .all(|Pending { enrolment, .. }| enrolment.fleet == id && is_plain_name(&enrolment.device)),
        "the server's list is not for this fleet: check --server"
    );
    let bare = |fingerprint: &str| fingerprint.trim_start_matches("SHA256:").to_owned();
    pending.retain(|request| {
        options
            .key
            .as_ref()
            .is_none_or(|key| bare(&request.enrolment.key.fingerprint()).starts_with(&bare(key)))
    });
    if let Some(id) =
        options.devices.iter().find(|id| !pending.iter().any(|request| request.enrolment.device == **id))
    {
        bail!(
            "{id} is not pending{}: see `trimtab device pending`",
            if options.key.is_some() { " with that key" } else { "" }
        );
    }

    let mut holders = HashMap::<_, Vec<_>>::new();
    let listed = fleet.devices().filter_map(|device| Some((device.key.as_ref()?, device.id.as_str())));
    for (key, id) in listed
        .chain(pending.iter().map(|request| (&request.enrolment.key, request.enrolment.device.as_str())))
    {
        holders.entry(key).or_default().push(id);
    }
    let mut spellings = HashMap::<_, Vec<_>>::new();
    for id in fleet
        .devices()
        .map(|device| &device.id)
        .chain(pending.iter().map(|request| &request.enrolment.device))
    {
        spellings.entry(id.to_ascii_lowercase()).or_default().push(id.as_str());
    }
    let (mut entries, mut accepted) = (Entries::default(), Vec::new());
    for request in
        pending.iter().filter(|request| options.all || options.devices.contains(&request.enrolment.device))
    {
        let (enrolment, id) = (&request.enrolment, request.enrolment.device.as_str());
        let known = fleet.find(id);
        let own_key = known.and_then(|device| device.key.as_ref());
        let doubt = if let Some(other) = holders[&enrolment.key].iter().find(|holder| **holder != id) {
            format!(
                "{id} has the key of {other}, so a card was cloned after its first boot: run `trimtab-agent identity --reset` on it, and `trimtab device reject {id}`"
            )
        } else if own_key == Some(&enrolment.key) {
            remark!("{id} is in the inventory already: commit and push.");
            continue;
        } else if pending.iter().filter(|other| other.enrolment.device == id).count() > 1 {
            format!("{id} asks with several keys: pick one from `trimtab device pending` with --key")
        } else if let Some(other) =
            spellings[&id.to_ascii_lowercase()].iter().find(|other| known.is_none() && **other != id)
        {
            format!(
                "{id} and {other} differ only in case, and would be one file on some computers: rename one device"
            )
        } else if own_key.is_some() && !options.replace {
            format!("{id} has another key in the inventory: if it has a new card, accept it with --replace")
        } else {
            if let Some(device) = known.filter(|device| device.retired) {
                remark!(
                    "warning: {id} is retired, and will run nothing: take `retired` out of {}",
                    device.at
                );
            }
            entries.set(id, Field::Key(enrolment.key.clone().into()));
            entries.set(id, Field::Recipient(enrolment.recipient.to_string()));
            // A label that an operator chose may select roles, and a device must not change it.
            let facts = enrolment
                .facts
                .known()
                .filter(|(name, _)| known.is_none_or(|device| !device.labels.contains_key(*name)));
            for (name, value) in
                options.labels.iter().map(|(name, value)| (name.as_str(), value.as_str())).rev().chain(facts)
            {
                entries.set(id, Field::Label(name.into(), value.into()));
            }
            accepted.push(request);
            continue;
        };
        ensure!(options.all, doubt);
        remark!("warning: {doubt}");
    }
    if accepted.is_empty() {
        say!("Nothing to accept.");
        return Ok(());
    }
    entries.write(repo, tree, &fleet)?;
    accepted.iter().for_each(|request| say!("{}", describe(request)));
    if !fleet.vault().scopes.is_empty()
        && let Err(error) = secret::rekey(repo)
    {
        remark!(
            "warning: they cannot read secrets until `trimtab secret rekey` has run, which fails here: {error:#}"
        );
    }
    let devices = counted(accepted.len(), "device");
    if options.commit {
        let secrets = (!fleet.vault().scopes.is_empty()).then_some("secrets");
        repo.commit(
            &["devices"].into_iter().chain(secrets).collect::<Vec<_>>(),
            &format!("Accept {devices}"),
        )?;
        let has_remote = repo.git.run(["remote"]).is_ok_and(|remotes| !remotes.is_empty());
        say!("Accepted {devices}, and committed that.{}", if has_remote { " Now push." } else { "" });
    } else {
        say!("Accepted {devices}. Review with `trimtab plan`, then commit and push.");
        unendorsed::warn(repo);
    }
    if signatures > 1 {
        say!("{}", endorse::next_step(signatures - 1));
    }
    Ok(())
}
