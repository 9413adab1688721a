//! `trimtab secret`

mod audience;
mod edit;
mod operator;

use std::io::{IsTerminal, Read};

use anyhow::{Result, bail, ensure};
use clap::{Args, Subcommand};
use trimtab_fleet::{
    Fleet,
    matching::check_label_name,
    secrets::{self, Concealed, OPERATORS_FILE, Recipient},
};

use self::edit::Edit;
use crate::{repo::Repo, unendorsed};

const LARGEST: u64 = 1 << 20;

#[derive(Args)]
pub struct Options {
    #[command(subcommand)]
    command: Command,
    /// If HEAD is unsigned, as after a merge on the forge: a signed commit with the same recipients
    #[arg(long, global = true, value_name = "REV")]
    signed: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Encrypt the value on standard input, for use as {{ secrets.NAME }}
    Set {
        name: String,
        /// Only for devices with this label. May be repeated
        #[arg(long = "match", value_name = "LABEL=VALUE", value_parser = condition)]
        conditions: Vec<(String, String)>,
    },
    /// List the secrets, and who can read them
    List,
    /// Give each scope's key to the devices and operators that should have it now
    Rekey,
    /// Replace every scope's key, so that whoever has left cannot read new values
    Rotate,
    /// Print your own age recipient, for another operator to add
    Whoami,
    /// Let another operator read every secret
    AddOperator {
        #[arg(value_parser = |text: &str| Recipient::try_from(text.to_owned()))]
        recipient: Recipient,
    },
    /// Stop an operator from reading new values, and replace every scope's key
    RemoveOperator {
        #[arg(value_parser = |text: &str| Recipient::try_from(text.to_owned()))]
        recipient: Recipient,
    },
}

pub fn condition(text: &str) -> Result<(String, String), String> {
    let (label, value) =
        text.split_once('=').filter(|(_, value)| !value.is_empty()).ok_or("write LABEL=VALUE")?;
    check_label_name(label).map(|()| (label.into(), value.into()))
}

pub fn rekey(repo: &Repo) -> Result<()> {
    carry_out(repo, &Options { command: Command::Rekey, signed: None })
}

/// What gives each scope of `fleet` its recipients, for the caller to write.
pub fn prepare_rekey<'a>(repo: &Repo, fleet: &'a Fleet, signed: Option<&str>) -> Result<Edit<'a>> {
    audience::check_signed(repo, signed)?;
    let mut edit = Edit::new(fleet);
    edit.rekey(&operator::identity()?)?;
    Ok(edit)
}

pub fn run(repo: &Repo, options: &Options) -> Result<()> {
    carry_out(repo, options)?;
    if !matches!(options.command, Command::List | Command::Whoami) {
        unendorsed::warn(repo);
    }
    Ok(())
}

fn carry_out(repo: &Repo, options: &Options) -> Result<()> {
    if let Command::Whoami = options.command {
        say!("{}", operator::identity()?.recipient());
        return Ok(());
    }
    let fleet = Fleet::read(repo.work_tree()?)?;
    let mut edit = Edit::new(&fleet);
    if let Command::List = options.command {
        edit.list();
        return Ok(());
    }
    audience::check_signed(repo, options.signed.as_deref())?;
    let me = operator::identity()?;
    if edit.operators.is_empty() {
        edit.operators.insert(me.recipient());
    }
    match &options.command {
        Command::Set { name, conditions } => {
            ensure!(
                secrets::is_name(name),
                "`{name}` cannot name a secret: use letters, digits and `_`, starting with a letter"
            );
            edit.set(name, conditions, &read_value()?, &me)?;
        }
        Command::Rekey => edit.rekey(&me)?,
        Command::Rotate => edit.rotate(repo, &me)?,
        Command::AddOperator { recipient } => {
            edit.operators.insert(recipient.clone());
            edit.rekey(&me)?;
        }
        Command::RemoveOperator { recipient } => {
            ensure!(edit.operators.remove(recipient), "that is no operator: see {OPERATORS_FILE}");
            ensure!(
                !edit.operators.is_empty(),
                "that is the last operator, and without one no device could be added: add another first"
            );
            edit.rotate(repo, &me)?;
        }
        Command::List | Command::Whoami => {}
    }
    edit.write(repo)
}

/// A value of one line loses the newline that `echo` or the Enter key gave it. Longer ones stay exact.
fn read_value() -> Result<Concealed<String>> {
    if std::io::stdin().is_terminal() {
        remark!("Type the value, then Enter and Ctrl-D. It shows as you type.");
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(LARGEST + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= LARGEST,
        "the value is over 1 MiB: keep only the key to such data as a secret"
    );
    let Ok(text) = String::from_utf8(bytes) else {
        bail!("the value is not UTF-8 text: encode it, with base64 for example")
    };
    let line =
        text.strip_suffix("\r\n").or_else(|| text.strip_suffix('\n')).filter(|line| !line.contains('\n'));
    let value = line.unwrap_or(&text);
    ensure!(!value.is_empty(), "the value is empty: pipe it in, as in `trimtab secret set NAME < FILE`");
    Ok(Concealed::new(value.into()))
}
