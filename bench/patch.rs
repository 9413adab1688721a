//! The patch between two builds of a real program, and the agent's memory while it applies it.
//! `OLD` and `NEW` name the two programs.

use trimtab_tests::{FileHost, Lab};

fn main() {
    let lab = Lab::local();
    let (host, mut device) = (FileHost::start(&lab), lab.device("d"));
    device.agent = "/usr/bin/time -f %M -o peak trimtab-agent".into();
    lab.role("[app.tool]");
    for version in ["OLD", "NEW"] {
        let program = std::env::var(version).expect("OLD and NEW must name two builds of one program");
        println!(
            "{}",
            lab.sh(&format!(
                "cp '{program}' tool; tar czf files/{version} tool
                trimtab -C fleet app update tool --version {version} --url {}/{version} --patches $PWD/files",
                host.url
            ))
        );
        lab.push();
        let actions = device.converge().actions();
        lab.sh("cmp tool d/root/opt/tool/current/tool");
        println!("{actions:?}: peak {:.1} MiB", lab.read("peak").trim().parse::<f64>().unwrap() / 1024.0);
    }
}
