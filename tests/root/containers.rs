use trimtab_tests::{Conformance, Device, Lab, Server, Stage, assert_has, eventually, suite};

pub const IMAGE: &str = "localhost:5000/box";
pub const IDLE: &str = r#"["sh", "-c", "trap exit TERM; sleep 900 & wait"]"#;

/// The engine that runs Compose projects. podman can from version 4.7 on.
pub fn compose_engine() -> &'static str {
    if suite() == "trixie" { "podman" } else { "docker" }
}

/// A registry on loopback with the tags 1, 2 and 3, which the engine does not have yet.
pub fn lab_with(engine: &str) -> Lab {
    let lab = Lab::in_test_host();
    lab.write("registry.yml", "version: 0.1\nstorage: {filesystem: {rootdirectory: /lab/registry}}\nhttp: {addr: '127.0.0.1:5000'}\n");
    lab.sh(r#"printf '[containers]\ncgroups="disabled"\ndefault_ulimits=[]\n[engine]\ncgroup_manager="cgroupfs"\nruntime="crun"\n' >/etc/containers/containers.conf
        printf '[[registry]]\nlocation="localhost:5000"\ninsecure=true\n' >/etc/containers/registries.conf
        systemd-run -q docker-registry serve /lab/registry.yml; systemctl start podman.socket"#);
    eventually(|| lab.try_sh("curl -sf 127.0.0.1:5000/v2/").code, |code| *code == 0);
    // Debian 12 and 11 have no Compose 2 of their own.
    if suite() != "trixie" && engine == "docker" {
        lab.install(
            std::env::var("TRIMTAB_COMPOSE").expect("TRIMTAB_COMPOSE names no Docker Compose").as_ref(),
            "docker-compose",
        );
        lab.sh("install -D /usr/local/bin/docker-compose /usr/local/lib/docker/cli-plugins/docker-compose");
    }
    lab.sh(&format!(
        "mkdir -p box/bin; cp /bin/busybox box/bin; for name in sh sleep cat; do ln -s busybox box/bin/$name; done
        for tag in 1 2 3; do echo $tag >box/tag; tar -C box -c . | podman import -q -c 'ENV PATH=/bin' - {IMAGE}:$tag; podman push -q --digestfile digest$tag {IMAGE}:$tag; done
        podman rmi -a"
    ));
    if engine == "docker" {
        lab.sh("mkdir -p /var/lib/containers/docker; systemd-run -q -p Delegate=yes dockerd --data-root /var/lib/containers/docker --bridge=none --iptables=false --ip6tables=false");
        eventually(|| lab.try_sh("docker ps").code, |code| *code == 0);
    }
    lab
}

fn a_container_conforms(engine: &str) {
    let lab = lab_with(engine);
    let role = |tag: u32| {
        format!(
            "[container.box]\nengine = \"{engine}\"\nimage = \"{IMAGE}:{tag}\"\ncommand = {IDLE}\nnetwork = \"none\"\nuser = \"\"\nports = []\nvolumes = [\"data:/data\"]\nenv = {{ A = \"x y\", B = \"1\\n2\" }}"
        )
    };
    let [pull, create, start, switch] =
        ["pull container:box", "create container:box", "start container:box", "switch container:box"];
    Conformance {
        look: &format!("echo $({engine} exec box sh -c 'cat /tag; echo $A $B' 2>/dev/null; {engine} ps -a --format '{{{{.Names}}}}'; {engine} volume ls -q; {engine} images -q | wc -l)"),
        from_absent: Stage { role: &role(1), verbs: &[pull, create, start], seen: "1 x y 1 2 box data 1" },
        from_wrong: Stage { role: &role(2), verbs: &[pull, create, switch], seen: "2 x y 1 2 box data 2" },
        half_done: &[
            (&format!("{engine} stop box; {engine} rename box box.trimtab-next"), &[switch]),
            (&format!("{engine} create --name box.trimtab-former {IMAGE}:1 sh"), &["tidy container:box"]),
        ],
        drift: &[(&format!("{engine} stop box"), &[start]), (&format!("{engine} rm -f box"), &[create, start])],
        pruned: Stage { role: "", verbs: &["remove container:box", "tidy container:box"], seen: "data 0" },
    }
    .check(&lab);
}

#[test]
#[ignore = "needs root"]
fn a_container_conforms_on_podman() {
    a_container_conforms("podman");
}

#[test]
#[ignore = "needs root"]
fn a_container_conforms_on_docker() {
    a_container_conforms("docker");
}

#[test]
#[ignore = "needs root"]
fn a_container_that_cannot_be_replaced_runs_on_and_one_that_runs_once_is_created_once() {
    let lab = lab_with("podman");
    let device = Device::new(&lab, "pi");
    let publish = |keys: &str| {
        lab.role(&format!(
            "container.job = {{ image = \"{IMAGE}:1\", command = [\"sh\", \"-c\", \"echo ran >>/lab/ran\"], volumes = [\"/lab:/lab\"], network = \"none\", restart = \"no\" }}
            file.\"/lab/conf\".content = \"\"
            [container.box]\nnetwork = \"none\"\nrestart_on = [\"file:/lab/conf\"]\n{keys}"
        ));
        lab.push();
    };
    let good = format!("image = \"{IMAGE}:1\"\ncommand = {IDLE}");
    publish(&good);
    assert_eq!(device.converge().json["versions"]["container:box"], lab.read("digest1"));
    let running = || lab.sh("podman inspect -f '{{.Id}} {{.State.Status}}' box");
    let (first, started) = (running(), || lab.sh("podman inspect -f '{{.State.StartedAt}}' box"));
    for (keys, cause, undisturbed) in [
        (format!("image = \"{IMAGE}:none\""), "container:box: cannot pull", true),
        (format!("{good}\noptions = [\"--no-such-flag\"]"), "container:box: cannot create", true),
        (format!("image = \"{IMAGE}:1\"\ncommand = [\"/missing\"]"), "the old container runs again", false),
    ] {
        let before = started();
        publish(&keys);
        assert_has(device.once().reason("sync"), cause);
        assert_eq!((running(), started() == before), (first.clone(), undisturbed));
        if undisturbed {
            lab.sh("podman stop box");
            device.once();
            assert_eq!(running(), first, "the old one is started again");
        }
    }
    assert_eq!(device.once().axis("sync"), "escalated");
    publish(&good);
    device.converge_by(&["tidy container:box"]);
    lab.sh(&format!("sed -i 's/container.box/container.renamed/; s|^image = .*|image = \"{IMAGE}:none\"|' fleet/roles/main/role.toml"));
    lab.push();
    assert_eq!((device.once().code, running()), (1, first.clone()));
    publish(&good);
    device.converge();
    lab.write("conf", "edited");
    device.converge_by(&["write file:/lab/conf", "restart container:box"]);
    assert_eq!((running(), lab.read("ran")), (first, "ran\n".into()));

    publish(&format!("image = \"{IMAGE}:1\"\ncommand = [\"sh\", \"-c\", \"sleep 1; exit 3\"]"));
    let report = device.once();
    assert_eq!((report.axis("sync"), report.axis("health")), ("rolled-back", "healthy"), "{report:#?}");
    assert_has(report.reason("sync"), "container:box keeps stopping");
}

#[test]
#[ignore = "needs root"]
fn a_compose_project_conforms() {
    let engine = compose_engine();
    let lab = lab_with(engine);
    let role = |tag: u32| {
        format!(
            r#"compose.pair = {{ file = "/srv/compose.yaml", env.TAG = "{tag}" }}
            file."/srv/compose.yaml".content = '''
            services:
              a: {{ image: "{IMAGE}:1", command: {IDLE}, network_mode: none, restart: always, volumes: ["data:/data"] }}
              b: {{ image: "{IMAGE}:${{TAG}}", command: {IDLE}, network_mode: none, restart: always }}
            volumes: {{ data: {{}} }}'''"#
        )
    };
    let [pull, up] = ["pull compose:pair", "up compose:pair"];
    // The image is there at first, since a plan cannot tell which images a file that it has not written names.
    lab.sh(&format!("{engine} pull -q {IMAGE}:1"));
    Conformance {
        look: &format!("echo $(for name in $({engine} ps -a --format '{{{{.Names}}}}' | sort); do echo $name; {engine} exec $name cat /tag; done; {engine} volume ls -q)"),
        from_absent: Stage { role: &role(1), verbs: &["write file:/srv/compose.yaml", up], seen: "pair-a-1 1 pair-b-1 1 pair_data" },
        from_wrong: Stage { role: &role(2), verbs: &[pull, up], seen: "pair-a-1 1 pair-b-1 2 pair_data" },
        half_done: &[("rm pi/state/compose/pair.json", &[up])],
        drift: &[
            (&format!("{engine} stop pair-a-1"), &["start compose:pair"]),
            (&format!("{engine} rm -f pair-b-1"), &[up]),
            (&format!("{engine} create --name extra -l com.docker.compose.project=pair {IMAGE}:1 sh"), &["remove compose:pair"]),
        ],
        pruned: Stage { role: "", verbs: &["remove compose:pair", "tidy compose:pair", "remove file:/srv/compose.yaml"], seen: "pair_data" },
    }
    .check(&lab);
}

#[test]
#[ignore = "needs root"]
fn outside_its_window_an_image_is_only_pulled_and_it_is_still_pruned_later() {
    let lab = lab_with("podman");
    let device = Device::new(&lab, "pi");
    device.set("clock", "unknown");
    let (keep, seen) =
        ("dir.\"/srv\" = {}", || lab.sh("echo $(podman images -q | wc -l; podman ps -aq | wc -l)"));
    lab.role(keep);
    let first = lab.push();
    device.run_as_unit("");
    device.wait_until_well_at(&first);
    lab.setting("window", "{ at = \"02:00-04:00\" }");
    lab.role(&format!("container.box = {{ image = \"{IMAGE}:1\", command = {IDLE}, network = \"none\" }}"));
    lab.push();
    device.wait_for(|report| report.actions().contains(&"pull container:box".into()));
    assert_eq!(seen(), "1 0");
    lab.sh("sed -i /^window/d fleet/fleet.toml");
    device.wait_until_well_at(&lab.push());
    lab.role(keep);
    device.wait_until_well_at(&lab.push());
    assert_eq!(seen(), "0 0");
}

#[test]
#[ignore = "needs root"]
fn an_approved_remedy_restarts_a_container_or_a_unit_once() {
    let lab = lab_with("podman");
    let device = Device::new(&lab, "pi");
    lab.setting("settle", "\"8s\"");
    lab.role(&format!(
        r#"container.box = {{ image = "{IMAGE}:1", command = {IDLE}, network = "none" }}
        service.app.command = ["sh", "-c", "rm -f /run/sick; exec sleep 900"]
        probe.p = {{ command = ["test", "!", "-e", "/run/sick"], remedies = ["container:box", "service:app"] }}"#
    ));
    lab.push();
    device.converge();
    let server = Server::start(&lab);
    device.set("server", &server.url);
    lab.sh("touch /run/sick");
    device.once();
    for (remedy, outcome) in [("container:box", "no-effect"), ("service:app", "helped")] {
        server.cli(&format!("gap approve {} {remedy} --all", server.gap("probe:p", 1)));
        assert_eq!(device.once().actions(), [format!("restart {remedy}")]);
        assert_eq!(server.device("pi").remedies()[0], format!("{outcome} {remedy}"));
    }
}
