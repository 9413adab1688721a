//! `trimtab tunnel`. Real sshd is among the tests that need root.

use std::net::TcpStream;

use trimtab_tests::{Lab, Server, assert_has, echo, eventually};

use super::online;

#[test]
fn a_tunnel_carries_both_ways_at_once_on_standard_streams_and_on_a_port() {
    let (lab, port) = (Lab::local(), echo::serve());
    let role = format!(
        "tunnel.echo.port = {port}\ntunnel.brief = {{ port = {port}, timeout = \"1s\" }}\ntunnel.shut.port = 1"
    );
    let (_device, server, _agent) = online(&lab, &role);
    lab.sh("head -c 3000000 /dev/urandom >sent");
    server.cli("tunnel d echo <sent >back; cmp sent back");
    let ((_listener, own), bytes) = (server.listen("d", "echo"), echo::payload(8 << 20));
    std::thread::scope(|scope| {
        (0..3).for_each(|_| drop(scope.spawn(|| assert!(echo::exchange(own, &bytes) == bytes))))
    });
    assert!(echo::exchange(own, b"").is_empty());
    assert_eq!(lab.read("tunnel.log").lines().count(), 1, "{}", lab.read("tunnel.log"));

    assert_has(&server.refused("tunnel d ehco"), "did you mean `echo`?");
    assert_has(&server.refused("tunnel d shut"), "nothing listens at port 1");
    assert_has(
        &server.refused(
            "tunnel d brief < <(sleep 600 2>&- & echo $! >sleeper) || { kill $(cat sleeper); exit 1; }",
        ),
        "time limit of 1 s",
    );

    // One more than the limit, and then a commit that takes the tunnel away.
    let _open: Vec<_> = (0..17).map(|_| TcpStream::connect(("127.0.0.1", own)).unwrap()).collect();
    eventually(|| lab.read("tunnel.log"), |log| log.contains("16 of these open"));
    lab.greet("no tunnel");
    eventually(|| lab.read("tunnel.log"), |log| log.contains("no longer lists it"));
}

#[test]
fn the_switch_in_agent_toml_works_at_once_and_no_commit_overrides_it() {
    let (lab, port) = (Lab::local(), echo::serve());
    let device = lab.device("d");
    lab.role(&format!("tunnel.echo.port = {port}"));
    let (commit, server) = (lab.push(), Server::start(&lab));
    // Its agent.toml lies within its `root`, where a commit can reach it.
    device.set("root", ".");
    device.set("server", &server.url);
    let agent = device.run();
    server.wait_until_well_at("d", &commit);
    assert_eq!(server.cli("tunnel d echo <<<hello"), "hello");
    lab.sh("echo 'tunnels = false' >>d/agent.toml");
    assert_has(&server.refused("tunnel d echo"), "`tunnels = false`");
    drop(agent);
    let _agent = device.run();
    let text = lab.read("d/agent.toml").replace("tunnels = false", "");
    lab.role(&format!(
        "tunnel.echo.port = {port}\nfile.\"/agent.toml\" = {{ content = {text:?}, ends_agent = true }}"
    ));
    lab.push();
    server.wait_for("d", |seen| seen.json["reasons"].to_string().contains("would change `tunnels`"));
    assert_has(&lab.read("d/agent.toml"), "tunnels = false");
    assert_has(&server.refused("tunnel d echo"), "which no commit overrides");
}
