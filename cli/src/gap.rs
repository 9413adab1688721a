//! `trimtab gap`

use anyhow::Result;
use clap::{Args, Subcommand};
use reqwest::Method;
use trimtab_fleet::{report::Outcome, text::counted};
use trimtab_server::{
    device::span,
    gap::{Advice, Listing, Summary},
};

use crate::{
    client::{self, ServerOptions},
    terminal::say_json,
};

const NAMED: usize = 6;

#[derive(Subcommand)]
pub enum Command {
    /// Show the gaps by score, with their remedies and what a model proposes
    List(ServerOptions),
    /// Have devices try one of a gap's remedies, once
    Approve {
        #[command(flatten)]
        target: Target,
        /// [default: the model's proposal, or else the next by the fleet's record]
        remedy: Option<String>,
    },
    /// Take back an approval that devices have not taken yet
    Withdraw(Target),
}

#[derive(Args)]
pub struct Target {
    /// Its id, from `trimtab gap list`
    gap: String,
    /// For this device alone
    #[arg(long, value_name = "ID", required_unless_present = "all", conflicts_with = "all")]
    device: Option<String>,
    /// For every device that has the gap
    #[arg(long)]
    all: bool,
    /// Your name for the timeline, if you use the shared token
    #[arg(long, env = "USER", hide_env_values = true, value_name = "NAME")]
    by: Option<String>,
    #[command(flatten)]
    common: ServerOptions,
}

pub fn run(command: &Command) -> Result<()> {
    let (target, order, remedy, done) = match command {
        Command::List(common) => return list(common),
        Command::Approve { target, remedy } => (target, "approve", remedy.as_deref(), "Approved"),
        Command::Withdraw(target) => (target, "withdraw", None, "Withdrawn"),
    };
    let terms = [
        ("remedy", remedy),
        ("device", target.device.as_deref()),
        ("all", target.all.then_some("true")),
        ("by", target.by.as_deref()),
    ];
    let terms: Vec<_> = terms.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
    let answer = target.common.server.connect()?.ask(Method::POST, &["gaps", &target.gap, order], &terms)?;
    if target.common.json {
        say_json(&answer);
    } else {
        let devices: Vec<String> = client::read(answer["devices"].clone())?;
        let remedy = answer["remedy"].as_str().map(|remedy| format!(" {remedy}")).unwrap_or_default();
        say!(
            "{done}{remedy} for {}. `trimtab gap list` shows what comes of it.",
            named(&devices, devices.len())
        );
    }
    Ok(())
}

fn list(common: &ServerOptions) -> Result<()> {
    let answer = common.server.connect()?.ask(Method::GET, &["gaps"], &[])?;
    if common.json {
        say_json(&answer);
        return Ok(());
    }
    let listing: Listing = client::read(answer)?;
    if listing.gaps.is_empty() {
        say!("No device that is online has a gap.");
    }
    print(&listing, usize::MAX);
    Ok(())
}

fn named(devices: &[String], count: usize) -> String {
    let more = if count > NAMED { ", …" } else { "" };
    format!("{} ({}{more})", counted(count, "device"), devices[..devices.len().min(NAMED)].join(", "))
}

/// The first `most`.
pub fn print(listing: &Listing, most: usize) {
    let shown = &listing.gaps[..listing.gaps.len().min(most)];
    shown.iter().for_each(print_one);
    if listing.count > shown.len() {
        say!("… and {}", counted(listing.count - shown.len(), "more gap"));
    }
    if let Some(problem) = listing.adviser.as_ref().and_then(|adviser| adviser.problem.as_ref()) {
        say!("The adviser makes no proposal: {problem}");
    }
}

fn print_one(gap: &Summary) {
    say!("gap {}  {}", gap.id, gap.reason);
    say!("  score    {}", gap.score);
    say!(
        "  facts    {} severity, {} old, {}{}, on {}",
        gap.severity.as_str(),
        span(gap.age_seconds.into()),
        counted(gap.failed_repairs as usize, "failed repair"),
        if gap.escalated { ", escalated" } else { "" },
        named(&gap.devices, gap.count)
    );
    for remedy in &gap.remedies {
        let record = gap.record.get(remedy.id.as_str()).map(|record| format!(" ({record})"));
        say!("  remedy   {} {}{}", remedy.id, remedy.does, record.unwrap_or_default());
    }
    gap.next.iter().for_each(|next| say!("  next     {next}"));
    match &gap.advice {
        Some(Advice { model, usable: true, remedy, reason, .. }) => {
            say!("  model    {model} proposes {}: \"{reason}\"", remedy.as_deref().unwrap_or("no remedy"))
        }
        Some(Advice { model, reason, .. }) => say!("  model    no proposal from {model}: {reason}"),
        None => {}
    }
    for tally in &gap.approvals {
        let reason = tally
            .reason
            .as_ref()
            .filter(|_| tally.outcome != Outcome::Approved)
            .map(|reason| format!(": {reason}"));
        // The gap is open, so what has helped has not lasted.
        let outcome =
            if tally.outcome == Outcome::Helped { "helped last time:" } else { tally.outcome.as_str() };
        say!(
            "  {outcome:8} {} on {}{}",
            tally.remedy,
            counted(tally.count, "device"),
            reason.unwrap_or_default()
        );
    }
}
