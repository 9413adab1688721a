//! `trimtab rollout`

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use trimtab_fleet::{
    rollout::State,
    text::{clipped, short_commit},
};
use trimtab_server::rollout::Status;

use crate::{
    client::{self, ServerOptions},
    terminal::say_json,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show which commit is open to which wave, and why it waits
    Status(ServerOptions),
    /// Offer nothing new to any device, also after a push, until `resume`
    Hold(OrderOptions),
    /// End a hold, and judge a halted wave afresh
    Resume(OrderOptions),
    /// Pass one wave, whatever its devices report
    Promote {
        /// [default: the first that holds something back]
        wave: Option<String>,
        /// Refuse unless this is the commit that the wave would pass on
        #[arg(long, value_name = "HASH")]
        commit: Option<String>,
        #[command(flatten)]
        order: OrderOptions,
    },
}

#[derive(Args)]
pub struct OrderOptions {
    /// Refuse if the rollout has changed since `status --json` gave this as `seen`
    #[arg(long, value_name = "SEEN")]
    seen: Option<String>,
    #[command(flatten)]
    common: ServerOptions,
}

pub fn run(command: &Command) -> Result<()> {
    let (common, verb, terms) = match command {
        Command::Status(common) => (common, None, Vec::new()),
        Command::Hold(order) => (&order.common, Some("hold"), vec![("seen", &order.seen)]),
        Command::Resume(order) => (&order.common, Some("resume"), vec![("seen", &order.seen)]),
        Command::Promote { wave, commit, order } => {
            (&order.common, Some("promote"), vec![("wave", wave), ("commit", commit), ("seen", &order.seen)])
        }
    };
    let terms: Vec<_> =
        terms.into_iter().filter_map(|(name, value)| Some((name, value.as_deref()?))).collect();
    let client = common.server.connect()?;
    let answer = match verb {
        Some(verb) => client.ask(Method::POST, &["rollout", verb], &terms)?,
        None => client.ask(Method::GET, &["rollout"], &[])?,
    };
    if common.json {
        say_json(&answer);
    } else {
        print(&client::read(answer)?);
    }
    Ok(())
}

fn print(status: &Status) {
    let halts_tip =
        status.waves.iter().any(|wave| wave.stage.halted && wave.stage.commit.as_ref() == Some(&status.tip));
    let state = match status.state {
        State::Done => "is open to every wave",
        State::Rolling => "is rolling out",
        State::Halted if halts_tip => "is halted",
        State::Halted => "is rolling out behind an earlier commit that is halted",
        State::Held => "is held, until `trimtab rollout resume`",
        State::Rebuilding => "waits for the devices to say what was open to them",
    };
    say!("Commit {} ({}) {state}.", short_commit(&status.tip), clipped(&status.subject, 60));
    let width =
        status.waves.iter().map(|wave| wave.stage.name.len().min(64)).max().unwrap_or(0).max("WAVE".len());
    say!("{:width$}  {:10}  UP TO DATE", "WAVE", "OPEN TO");
    for wave in &status.waves {
        let (name, commit) = (&wave.stage.name, wave.stage.commit.as_deref().map_or("nothing", short_commit));
        say!("{name:width$}  {commit:10}  {} of {}", wave.up_to_date, wave.devices);
        if let Some(reason) = &wave.stage.reason {
            say!("  {}: {}", if wave.stage.halted { "halted" } else { "waits" }, clipped(reason, 600));
        }
    }
}
