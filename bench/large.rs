//! The agent's peak memory with 100 MB of role files, beside that with one small file.

use trimtab_tests::{GitHost, Lab};

/// Each step's name, and what is done before `once`. The script runs in the role's folder of files.
const STEPS: [(&str, &str); 6] = [
    ("first pull, over an original", "mkdir ~/d/root/data; tac f000 >~/d/root/data/f000"),
    ("restart", ""),
    ("repair of a hand edit", "echo edited >>~/d/root/data/f000"),
    ("a commit with a small change", "echo more >>f000"),
    ("a commit that changes every file", "for file in f*; do echo more >>$file; done"),
    ("pruning", "rm f*; echo small >other"),
];

/// In MiB, for each step. It is the peak of the agent or of its rendering child, whichever is higher.
fn peaks(count: u32, bytes: u32, source: &str) -> Vec<f64> {
    let lab = Lab::local();
    let mut device = lab.device("d");
    device.agent = "/usr/bin/time -f %M -o peak trimtab-agent".into();
    if source == "HTTP" {
        device.set("repo", &GitHost::start(&lab).url());
    }
    lab.role("[dir.\"/data\"]\nsource = \"data\"");
    let in_folder = |script: &str| lab.sh(&format!("mkdir -p fleet/roles/main/data; cd $_; {script}"));
    in_folder(&format!("head -c {} /dev/urandom | split -b {bytes} -d -a 3 - f", count * bytes));
    lab.sh("git -C origin.git config receive.unpackLimit 100000");
    let peak = |(_, script): &(&str, &str)| {
        in_folder(script);
        if !lab.sh("git -C fleet status --porcelain").is_empty() {
            lab.push();
            if source == "packed" {
                lab.sh("git -C origin.git repack -qad");
            }
        }
        device.converge();
        lab.read("peak").trim().parse::<f64>().unwrap() / 1024.0
    };
    STEPS.iter().map(peak).collect()
}

fn main() {
    for source in ["HTTP", "loose", "packed"] {
        let tiny = peaks(1, 100, source);
        for (count, bytes) in [(3, 30_000_000), (1000, 100_000)] {
            println!("{source}, {count} files of {bytes} bytes:");
            for (((step, _), peak), tiny) in STEPS.iter().zip(peaks(count, bytes, source)).zip(&tiny) {
                println!("  {step}: {peak:.1} MiB, {:+.1} beside a tiny repo", peak - tiny);
            }
        }
    }
}
