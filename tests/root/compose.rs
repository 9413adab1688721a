//! Compose files as people have them, on engines as distributions have them.

use trimtab_tests::{Device, Lab, assert_has, suite};

use crate::containers::{IDLE, IMAGE, compose_engine, lab_with};

fn publish(lab: &Lab, keys: &str, service: &str) {
    lab.role(&format!(
        "compose.app = {{ file = \"/srv/compose.yaml\"{keys} }}\nfile.\"/srv/compose.yaml\".content = '''services: {{ a: {{ {service}, command: {IDLE}, network_mode: none }} }}'''"
    ));
    lab.push();
}

#[test]
#[ignore = "needs root"]
fn a_short_name_comes_from_docker_hub_and_a_platform_is_the_one_that_is_pulled() {
    let engine = compose_engine();
    let lab = lab_with(engine);
    let device = Device::new(&lab, "pi");
    lab.sh(&format!(
        "podman pull -q {IMAGE}:1; podman tag {IMAGE}:1 one-amd64; echo arm64 >box/tag; tar -C box -c . | podman import -q $(podman import --help | grep -q -e --arch && echo --arch arm64) -c 'ENV PATH=/bin' - localhost/one-arm64
        podman manifest create both; podman manifest add --arch amd64 both containers-storage:localhost/one-amd64; podman manifest add --arch arm64 both containers-storage:localhost/one-arm64
        podman manifest push -q --all both docker://{IMAGE}:both; podman push -q {IMAGE}:1 localhost:5000/library/short:2; podman rmi -af"
    ));
    // The registry stands in for Docker Hub. Docker has always taken short names.
    if engine == "podman" {
        lab.sh(r#"printf '[[registry]]\nprefix="docker.io"\nlocation="localhost:5000"\ninsecure=true\n' >>/etc/containers/registries.conf"#);
        publish(&lab, "", "image: 'short:2'");
        device.converge();
        assert_eq!(lab.sh("podman exec app-a-1 cat /tag"), "1");
    }
    publish(&lab, "", &format!("image: '{IMAGE}:both', platform: linux/arm64"));
    device.converge();
    assert_eq!(
        lab.sh(&format!("{engine} exec app-a-1 cat /tag; {engine} images -q {IMAGE} | sort -u | wc -l")),
        "arm64\n1"
    );
}

#[test]
#[ignore = "needs root"]
fn the_engine_that_has_compose_is_chosen_and_what_is_missing_is_named() {
    let lab = lab_with("docker");
    let device = Device::new(&lab, "pi");
    let image = format!("image: '{IMAGE}:1'");
    if suite() == "trixie" {
        lab.sh("systemctl stop podman.socket podman.service");
        publish(&lab, ", engine = \"podman\"", &image);
        assert_has(device.once().reason("sync"), "declare [service.\"podman.socket\"]");
        lab.role("dir.\"/srv\" = {}");
        lab.push();
        device.converge();
        lab.sh("printf '[engine]\\ncompose_providers=[\"/none\"]\\n' | install -D /dev/stdin /etc/containers/containers.conf.d/none.conf");
    }
    publish(&lab, ", engine = \"podman\"", &image);
    let version = lab.sh("podman --version | cut -d' ' -f3");
    assert_has(
        device.once().reason("sync"),
        &format!("podman {version} has no `compose`, and needs podman 4.7"),
    );
    publish(&lab, "", &image);
    device.converge();
    device.assert_quiet();
    assert_eq!(lab.sh("docker exec app-a-1 cat /tag"), "1");

    device.set("proxy", "http://127.0.0.1:3128");
    publish(&lab, "", "image: 'localhost:5001/elsewhere:1'");
    assert_has(
        device.once().reason("sync"),
        "without the agent's `proxy`: give [service.docker] `env.HTTPS_PROXY`",
    );
}

#[test]
#[ignore = "needs root"]
fn a_project_is_rolled_back_only_once_its_old_container_runs_again() {
    let engine = compose_engine();
    let lab = lab_with(engine);
    let device = Device::new(&lab, "pi");
    publish(&lab, "", &format!("image: '{IMAGE}:1', restart: always"));
    device.converge();
    publish(&lab, "", &format!("image: '{IMAGE}:2', restart: always, entrypoint: [sh, -c, 'exit 1']"));
    let report = device.once();
    assert_eq!((report.axis("sync"), report.axis("health")), ("rolled-back", "healthy"), "{report:#?}");
    assert_eq!(lab.sh(&format!("{engine} exec app-a-1 cat /tag")), "1");
}
