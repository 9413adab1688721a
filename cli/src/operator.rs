//! `trimtab operator`

use anyhow::Result;
use clap::{Subcommand, builder::TypedValueParser};
use jiff::Timestamp;
use reqwest::Method;
use trimtab_protocol::api::{NamedOperator, NewOperator, OperatorList, Role};

use crate::{
    client::{self, ServerOptions},
    terminal::say_json,
};

#[derive(Subcommand)]
pub enum Command {
    /// Give a person a token of their own. It is the last word that is printed, and is never shown again
    Add {
        name: String,
        /// A viewer looks. Support also reads logs and runs tasks. An operator also steers. An admin also adds people
        #[arg(long, value_parser = clap::builder::PossibleValuesParser::new(Role::ALL.map(Role::as_str)).try_map(|role| role.parse::<Role>()), ignore_case = true)]
        role: Role,
        /// Only the devices with this label. Repeat it for more labels, or for more values of one
        #[arg(long = "match", value_name = "LABEL=VALUE")]
        labels: Vec<String>,
        /// How long the token lasts, such as 90d [default: until it is removed]
        #[arg(long, value_name = "DURATION")]
        expires: Option<String>,
        #[command(flatten)]
        common: ServerOptions,
    },
    /// Show who has a token
    List(ServerOptions),
    /// End a person's token, sessions, logs and tunnels
    Remove {
        name: String,
        #[command(flatten)]
        common: ServerOptions,
    },
}

pub fn run(command: &Command) -> Result<()> {
    let (Command::Add { common, .. } | Command::List(common) | Command::Remove { common, .. }) = command;
    let client = common.server.connect()?;
    let answer = match command {
        Command::Add { name, role, labels, expires, .. } => {
            let labels = labels.iter().map(|label| ("match", label.as_str()));
            let terms: Vec<_> = labels
                .chain([("role", role.as_str())])
                .chain(expires.as_deref().map(|span| ("expires", span)))
                .collect();
            client.ask(Method::POST, &["operators", name], &terms)?
        }
        Command::List(_) => client.ask(Method::GET, &["operators"], &[])?,
        Command::Remove { name, .. } => client.ask(Method::DELETE, &["operators", name], &[])?,
    };
    match command {
        _ if common.json => say_json(&answer),
        Command::Add { .. } => {
            let NewOperator { operator, token } = client::read(answer)?;
            if !operator.labels.is_empty() {
                warn_unless_any_device_matches(&client, &operator);
            }
            say!(
                "Added {} as {} for {}, {}.",
                operator.name,
                operator.role,
                reach(&operator),
                end(&operator)
            );
            say!("The token is shown only this once: {token}");
        }
        Command::List(_) => print(&client::read::<OperatorList>(answer)?.operators),
        Command::Remove { name, .. } => say!("Removed {name}, and ended their sessions."),
    }
    Ok(())
}

/// A mistyped value would show its holder an empty fleet.
fn warn_unless_any_device_matches(client: &client::Client, operator: &NamedOperator) {
    for (label, value) in
        operator.labels.iter().flat_map(|(label, values)| values.iter().map(move |value| (label, value)))
    {
        let term = format!("{label}={value}");
        let page = client.ask(Method::GET, &["devices"], &[("label", &term), ("limit", "1")]);
        if page.is_ok_and(|page| page["devices"][0].is_null()) {
            remark!("warning: no device has the label {term} yet");
        }
    }
}

fn reach(operator: &NamedOperator) -> String {
    let terms: Vec<_> =
        operator.labels.iter().map(|(label, values)| format!("{label}={}", values.join(" or "))).collect();
    if terms.is_empty() { "every device".into() } else { terms.join(", ") }
}

fn end(operator: &NamedOperator) -> String {
    match operator.expires.and_then(|time| Timestamp::from_second(time).ok()) {
        Some(time) if time <= Timestamp::now() => format!("expired at {time}"),
        Some(time) => format!("until {time}"),
        None => "until removed".into(),
    }
}

fn print(operators: &[NamedOperator]) {
    if operators.is_empty() {
        return say!(
            "Nobody has a token of their own. Add someone with `trimtab operator add NAME --role ROLE`."
        );
    }
    let width =
        operators.iter().map(|operator| operator.name.len().min(64)).max().unwrap_or(0).max("NAME".len());
    say!("{:width$}  {:8}  {:31}  DEVICES", "NAME", "ROLE", "TOKEN");
    for operator in operators {
        say!("{:width$}  {:8}  {:31}  {}", operator.name, operator.role, end(operator), reach(operator));
    }
}
