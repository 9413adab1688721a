//! The processor time of a pass with nothing to change, beside CFEngine, Puppet and ansible-pull on the same files and units.

mod workload;

use std::time::Duration;

use trimtab_tests::{Device, Lab, Meter, Opens, hosting::serve_https, median};

const FILES: usize = 100;
const PASSES: usize = 300;
const ALL_PEERS: &str = "peers-1 trixie ansible-core,cfengine3,curl,fcgiwrap,git,nginx,openssh-client,openssl,puppet-agent,python3,time";
const SOURCES: &str = "/lab/fleet/roles/main/files";

/// Each peer's command, and how often to run it.
fn peers(lab: &Lab) -> [(&'static str, &'static str, usize); 3] {
    let names = (0..FILES).map(|number| format!("\"{number}.conf\"")).collect::<Vec<_>>().join(", ");
    let units = r#""work1", "work2", "work3", "work4", "work5""#;
    lab.write("main.cf", &format!(r#"
        body common control {{ bundlesequence => {{ "managed" }}; }}
        body copy_from by_content(path) {{ source => "$(path)"; compare => "digest"; copy_backup => "false"; }}
        body perms private {{ mode => "0640"; rxdirs => "false"; }}
        bundle agent managed {{
          vars: "name" slist => {{ {names} }}; "unit" slist => {{ {units} }};
          classes: "runs_$(unit)" expression => returnszero("/usr/bin/systemctl is-active --quiet $(unit)", "noshell");
          files: "/etc/managed/$(name)" perms => private, copy_from => by_content("{SOURCES}/$(name)");
          commands: "/usr/bin/systemctl start $(unit)" unless => "runs_$(unit)";
        }}"#));
    lab.write("main.pp", &format!(r#"
        [{names}].each |$name| {{ file {{ "/etc/managed/$name": content => file("{SOURCES}/$name"), mode => '0640' }} }}
        service {{ [{units}]: ensure => running, provider => systemd }}"#));
    lab.write("fleet/local.yml", &format!(r#"[{{hosts: localhost, connection: local, gather_facts: false,
        vars: {{ansible_python_interpreter: /usr/bin/python3, ansible_pipelining: true}}, tasks: [
        {{copy: {{src: "roles/main/files/{{{{ item }}}}", dest: /etc/managed/, mode: "0640"}}, loop: [{names}]}},
        {{systemd: {{name: "{{{{ item }}}}", state: started}}, loop: [{units}]}}]}}]"#));
    // Facter would ask for a cloud's metadata.
    lab.sh("mkdir -p /etc/facter /etc/puppetlabs/facter; echo 'facts: { blocklist: [EC2, az_metadata, gce, cloud] }' | tee /etc/{,puppetlabs/}facter/facter.conf");
    [
        ("CFEngine", "cf-agent -K -f /lab/main.cf", 21),
        ("Puppet", "puppet apply /lab/main.pp", 3),
        (
            "ansible-pull",
            "ansible-pull -U file:///lab/origin.git -d /lab/checkout -i localhost, local.yml",
            1,
        ),
    ]
}

/// The median of `runs`: processor seconds with its children, and peak MiB. The last may be its child's.
fn cost(lab: &Lab, command: &str, runs: usize) -> (f64, f64) {
    let lines = lab.sh(&format!(
        "TIMEFORMAT='%3U %3S'; for _ in $(seq {runs}); do {{ time {command} >log 2>&1; }} 2>&1; done"
    ));
    let cpu = median(
        lines.lines().map(|line| line.split(' ').map(|seconds| seconds.parse::<f64>().unwrap()).sum()),
    );
    // The same run shows that the tool really does the job.
    let peak = lab.sh(&format!(
        "echo drift >>/etc/managed/7.conf; systemctl stop work3; /usr/bin/time -o peak -f %M {command} >log 2>&1
        diff -r {SOURCES} /etc/managed; systemctl -q is-active work3; cat peak"
    ));
    (cpu, peak.parse::<f64>().unwrap() / 1024.0)
}

fn running(lab: &Lab, device: &Device) -> f64 {
    lab.setting("interval", "\"100ms\"");
    let commit = lab.push();
    device.run_as_unit("");
    device.wait_until_well_at(&commit);
    std::thread::sleep(Duration::from_secs(5));
    let meter = Meter::of_unit(lab, "trimtab-agent");
    let (before, passes) = (meter.cpu(), Opens::of_passes(lab, &device.id).wait_for(PASSES));
    (meter.cpu() - before) / passes as f64
}

fn main() {
    // `PEERS=1` installs and runs only CFEngine, which takes seconds and not minutes.
    let count = std::env::var("PEERS").map_or(3, |count| count.parse().unwrap());
    let lab = Lab::in_image(if count == 1 { workload::IMAGE } else { ALL_PEERS });
    let device = Device::new(&lab, "pi");
    workload::declare(&lab, FILES);
    let peers = peers(&lab);
    lab.push();
    device.converge();
    let peers: Vec<_> =
        peers[..count].iter().map(|(name, command, runs)| (*name, cost(&lab, command, *runs))).collect();
    let once = cost(&lab, &device.command("once"), 41);
    serve_https(&lab, &device);
    let over_https = cost(&lab, &device.command("once"), 41);
    let pass = running(&lab, &device);

    let cfengine = peers[0].1.0;
    for (name, (cpu, peak)) in
        peers.into_iter().chain([("once, polling a folder", once), ("once, polling over HTTPS", over_https)])
    {
        println!(
            "{name}: {:.1} ms, 1/{:.1} of CFEngine's; peak {peak:.1} MiB in a repair",
            cpu * 1000.0,
            cfengine / cpu
        );
    }
    println!("a pass of the running agent: {:.2} ms, 1/{:.0} of CFEngine's", pass * 1000.0, cfengine / pass);
}
