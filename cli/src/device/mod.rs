//! `trimtab device`

mod accept;
mod entries;
mod label;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use trimtab_fleet::{Fleet, text::counted};
use trimtab_server::pending::{List, Pending};

use self::entries::{Entries, Field};
use crate::{client, repo::Repo, terminal::say_json, unendorsed};

#[derive(Subcommand)]
pub enum Command {
    /// List the devices that ask to join
    Pending {
        #[command(flatten)]
        server: client::Options,
        #[arg(long)]
        json: bool,
    },
    /// Write pending devices into the inventory, for you to commit
    Accept(accept::Options),
    /// Drop devices from the pending list. One that still has the join token asks again
    Reject {
        #[arg(required = true, value_name = "ID")]
        devices: Vec<String>,
        #[command(flatten)]
        server: client::Options,
    },
    /// Change a device's labels, and give it the secrets that go with them
    Label(label::Options),
    /// Mark devices as retired, so that they remove what the agent made and get no new secrets
    Retire {
        #[arg(required = true, value_name = "ID")]
        devices: Vec<String>,
    },
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Pending { server, json: true } => {
            say_json(&server.connect()?.ask(Method::GET, &["enrolments"], &[])?)
        }
        Command::Pending { server, json: false } => {
            let all = pending(server)?;
            all.iter().for_each(|pending| say!("{}", describe(pending)));
            say!("{} pending.", counted(all.len(), "device"));
        }
        Command::Accept(options) => accept::run(&Repo::find()?, options)?,
        Command::Reject { devices, server } => {
            let client = server.connect()?;
            for id in devices {
                client.ask(Method::DELETE, &["enrolments", id], &[])?;
                say!("Rejected {id}.");
            }
        }
        Command::Label(options) => label::run(&Repo::find()?, options)?,
        Command::Retire { devices } => retire(&Repo::find()?, devices)?,
    }
    Ok(())
}

fn pending(server: &client::Options) -> Result<Vec<Pending>> {
    Ok(client::read::<List>(server.connect()?.ask(Method::GET, &["enrolments"], &[])?)?.enrolments)
}

/// The fingerprint is worked out here, so that it is that of the key which would be written.
fn describe(Pending { enrolment, replaces, cloned_from, .. }: &Pending) -> String {
    let facts: Vec<_> = enrolment.facts.known().map(|(_, value)| value).collect();
    let note = match cloned_from {
        Some(other) => format!("  (has the key of {other})"),
        None if *replaces => "  (a new key for a known device)".into(),
        None => String::new(),
    };
    format!("{}  {}  {}{note}", enrolment.device, enrolment.key.fingerprint(), facts.join(", "))
}

fn retire(repo: &Repo, devices: &[String]) -> Result<()> {
    let tree = repo.work_tree()?;
    let (fleet, mut entries) = (Fleet::read(tree.clone())?, Entries::default());
    for id in devices {
        entries.set(fleet.device(id)?.id.as_str(), Field::Retired);
    }
    entries.write(repo, tree, &fleet)?;
    say!("Retired {}. Commit and push; each then removes what the agent made.", devices.join(", "));
    if !fleet.vault().scopes.is_empty() {
        remark!("They can still read the present secrets: after that commit, run `trimtab secret rotate`.");
    }
    unendorsed::warn(repo);
    Ok(())
}
