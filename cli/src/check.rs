//! `trimtab check`

use std::{cell::LazyCell, collections::BTreeMap, process::ExitCode};

use anyhow::{Result, anyhow};
use trimtab_fleet::{Fleet, Place, Problem, Problems, Tree, text::counted, trust::Policy};

use crate::{published::Published, repo::Repo};

/// Each message once, with the devices that it is about.
#[derive(Default)]
struct ByDevice(BTreeMap<Problem, Vec<String>>);

impl ByDevice {
    fn lines(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|(problem, devices)| match devices.as_slice() {
            [] => problem.to_string(),
            [only] => format!("{problem} (for {only})"),
            [first, rest @ ..] => format!("{problem} (for {first} and {} more)", rest.len()),
        })
    }
}

pub fn run(repo: &Repo) -> Result<ExitCode> {
    let tree = repo.work_tree()?;
    let (mut errors, mut warnings) = (ByDevice::default(), ByDevice::default());
    let published = Published::find(repo);
    if published.is_empty() && tree.under("trust").next().is_none() {
        warnings.0.insert(
            Place::file("trust").problem("no policy says who may sign: run `trimtab init . --key KEY`"),
            Vec::new(),
        );
    } else if let Err(problem) = check_trust(&tree, &published) {
        errors.0.insert(problem, Vec::new());
    }
    let devices = check_devices(repo, tree, &mut errors, &mut warnings)?;

    warnings.lines().for_each(|line| remark!("warning: {line}"));
    errors.lines().for_each(|line| remark!("{line}"));
    if !errors.0.is_empty() {
        remark!("trimtab: {}", counted(errors.0.len(), "problem"));
        return Ok(ExitCode::FAILURE);
    }
    say!("The fleet is valid for {}.", counted(devices, "device"));
    Ok(ExitCode::SUCCESS)
}

/// Reads a fleet whose templates are known not to exhaust this machine.
pub fn read_bounded(tree: Tree) -> Result<Result<Fleet, Problems>> {
    let fleet = Fleet::read(tree);
    let render_all =
        || fleet.iter().for_each(|fleet| fleet.devices().for_each(|device| drop(fleet.render(&device.id))));
    trimtab_git::bounds::within_bounds(render_all).map_err(|message| anyhow!(message))?;
    Ok(fleet)
}

/// Returns how many devices there are.
fn check_devices(repo: &Repo, tree: Tree, errors: &mut ByDevice, warnings: &mut ByDevice) -> Result<usize> {
    let fleet = match read_bounded(tree)? {
        Ok(fleet) => fleet,
        Err(problems) => {
            errors.0.extend(problems.iter().map(|problem| (problem.clone(), Vec::new())));
            return Ok(0);
        }
    };
    let lineage = LazyCell::new(|| {
        let is_whole =
            repo.git.run(["rev-parse", "--is-shallow-repository"]).is_ok_and(|shallow| shallow == "false");
        repo.git
            .run(["rev-list", "--first-parent", "HEAD", "--branches", "--remotes"])
            .ok()
            .filter(|_| is_whole)
    });
    for device in fleet.devices() {
        let note = |list: &mut ByDevice, problem| {
            let devices = list.0.entry(problem).or_default();
            if devices.last() != Some(&device.id) {
                devices.push(device.id.clone());
            }
        };
        if device.pin.as_ref().is_some_and(|pin| {
            lineage.as_ref().is_some_and(|commits| !commits.lines().any(|commit| pin.names(commit)))
        }) {
            note(errors, device.at.problem("its `pin` names no commit of a branch here: take one from `git log --first-parent`, or fetch"));
        }
        let desired = match fleet.render(&device.id) {
            Ok(desired) => desired,
            Err(problems) => {
                problems.iter().for_each(|problem| note(errors, problem.clone()));
                continue;
            }
        };
        if desired.resources.is_empty() && !desired.retired {
            note(
                warnings,
                Place::file("roles").problem("no role gives this device anything: check its labels"),
            );
        }
        desired.warnings.iter().for_each(|warning| note(warnings, warning.clone()));
        for resource in &desired.resources {
            for denial in resource.secrets.iter().filter_map(|name| desired.keyring.denial(name)) {
                note(warnings, resource.at.problem(denial));
            }
        }
    }
    Ok(fleet.devices().len())
}

fn check_trust(tree: &Tree, published: &Published) -> Result<(), Problem> {
    let number = published.chain_of(tree)?.last().0.number;
    tree.get(&Policy::path(number)).map_or(Ok(()), |file| Policy::check_strictly(number, file.bytes()))
}
