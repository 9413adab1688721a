//! Telling an operator which devices do not enforce a policy's `signatures`.

use anyhow::Result;
use trimtab_fleet::{
    text::{clipped, counted},
    trust::SIGNATURES_SINCE,
    version::AgentVersion,
};
use trimtab_server::device::Device;

use crate::client::{self, OptionalServer};

const MOST_NAMED: usize = 50;

/// The policy is written by now, so a server that does not answer is no failure.
pub fn report(server: &OptionalServer) {
    say!(
        "An agent older than {SIGNATURES_SINCE} passes over this setting, and takes what one signer has signed."
    );
    match server.options().map(|options| doubtful(&options)).transpose() {
        Ok(Some(devices)) if devices.is_empty() => {
            say!("Every device that the server lists has an agent that enforces it.")
        }
        Ok(Some(devices)) => {
            say!(
                "{} may not enforce it yet. Upgrade with `[agent.update]`:",
                counted(devices.len(), "device")
            );
            for Device { device, agent, .. } in devices.iter().take(MOST_NAMED) {
                let agent = agent.as_ref().map(|agent| format!("agent {}", clipped(agent, 40)));
                say!("  {device}  {}", agent.as_deref().unwrap_or("has not reported"));
            }
            if devices.len() > MOST_NAMED {
                say!("  and {} more, which the dashboard lists", devices.len() - MOST_NAMED);
            }
        }
        unasked => {
            unasked
                .err()
                .iter()
                .for_each(|error| remark!("warning: the devices cannot be listed: {error:#}"));
            say!(
                "To find such devices, see the dashboard or `trimtab trust show --server URL`, or run `trimtab-agent --version` on each."
            );
        }
    }
}

/// Those whose agent is too old, or not known.
fn doubtful(server: &client::Options) -> Result<Vec<Device>> {
    let mut devices: Vec<Device> =
        client::read(server.connect()?.ask_all(&["devices"], &[], "devices")?.into())?;
    devices.retain(|device| {
        let version = device.agent.as_ref().and_then(|agent| agent.parse::<AgentVersion>().ok());
        !device.retired && version.is_none_or(|version| version < SIGNATURES_SINCE)
    });
    Ok(devices)
}
