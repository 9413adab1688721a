//! `trimtab generate`: what editors, shells and `man` need to know of the three programs.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use clap::Command;
use clap_complete::Shell;

pub fn run(folder: &Path, own: Command) -> Result<()> {
    let write = || -> Result<()> {
        let [schemas, completions, man] = ["schemas", "completions", "man"].map(|name| folder.join(name));
        [&schemas, &completions, &man].into_iter().try_for_each(fs::create_dir_all)?;
        for (name, schema) in
            trimtab_fleet::schema::all().into_iter().chain([("agent", trimtab_agent::config_schema())])
        {
            fs::write(schemas.join(format!("{name}.json")), format!("{schema:#}\n"))?;
        }
        for program in [own, trimtab_agent::command_line(), trimtab_server::command_line()] {
            let name = program.get_name().to_owned();
            // `help` would repeat every command below it.
            let program = program.disable_help_subcommand(true);
            for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
                clap_complete::generate_to(shell, &mut program.clone(), &name, &completions)?;
            }
            clap_mangen::generate_to(program, &man)?;
        }
        Ok(())
    };
    write().with_context(|| format!("cannot write to {}", folder.display()))?;
    say!("Wrote schemas/, completions/ and man/ in {}.", folder.display());
    Ok(())
}
