//! Seeing, asking and reaching a device from afar.

mod dashboard;
mod labels;
mod logs;
mod lying_server;
mod tasks;
mod track_record;
mod tunnels;
mod vitals;

use trimtab_tests::{Device, Lab, Process, Server};

/// The device `d` with `role`, running, and well in the eyes of its server.
pub fn online<'a>(lab: &'a Lab, role: &str) -> (Device<'a>, Server<'a>, Process) {
    let device = lab.device("d");
    lab.role(role);
    let commit = lab.push();
    let server = Server::start(lab);
    device.set("server", &server.url);
    let agent = device.run();
    server.wait_until_well_at("d", &commit);
    (device, server, agent)
}
