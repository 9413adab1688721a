//! How long `check` and `plan` take on the example's roles, as the fleet grows.

use std::time::Instant;

use trimtab_fleet::{Digest, report::ReportSigner};
use trimtab_tests::{Lab, median, project};

const ROUNDS: usize = 5;

/// The median, in seconds.
fn time(lab: &Lab, arguments: &str, code: i32) -> f64 {
    let round = |_| {
        let began = Instant::now();
        let ran = lab.try_sh(&format!("trimtab -C fleet {arguments} >out"));
        assert_eq!(ran.code, code, "{}", ran.err);
        began.elapsed().as_secs_f64()
    };
    median((0..ROUNDS).map(round))
}

fn main() {
    println!("devices  inventory  check   plan, one var  plan, every device's own file");
    for (count, in_sheet) in [(1_000, true), (10_000, true), (100_000, true), (1_000, false), (10_000, false)]
    {
        let lab = Lab::local();
        lab.sh(&format!(
            "cp -r '{}'/fleet-repo-example/{{roles,kinds,groups,fleet.toml}} fleet",
            project().display()
        ));
        let mut sheet = String::from("id,board,kind,site,ring,vars.location,key\n");
        for number in 0..count {
            let (id, site) = (format!("pi-{number:06}"), ["berlin", "lisbon", "oslo"][number % 3]);
            let (kind, ring) = (
                if number % 5 == 0 { "sensor" } else { "kiosk" },
                if number % 100 < 2 { "canary" } else { "stable" },
            );
            let key = String::from(ReportSigner::from_seed(Digest::of_value(&number).as_bytes()).public());
            let board = ["pi3", "pi4", "pi5"][number / 7 % 3];
            if in_sheet {
                sheet += &format!("{id},{board},{kind},{site},{ring},Room {number},{key}\n");
            } else {
                let labels = format!(
                    "{{ board = \"{board}\", kind = \"{kind}\", site = \"{site}\", ring = \"{ring}\" }}"
                );
                lab.write(
                    &format!("fleet/devices/{id}.toml"),
                    &format!("labels = {labels}\nvars.location = \"Room {number}\"\nkey = \"{key}\"\n"),
                );
            }
        }
        lab.write("fleet/devices/all.csv", &sheet);
        lab.push();
        lab.sh("git -C fleet gc -q");
        let check = time(&lab, "check", 0);
        lab.sh("sed -i 's/^notice = .*/notice = \"Closed\"/' fleet/roles/kiosk/role.toml");
        let one = time(&lab, "plan", 3);
        lab.sh("sed -i 's/, a /, our /' fleet/roles/base/motd.j2");
        let every = time(&lab, "plan", 3);
        println!(
            "{count:7}  {:9}  {check:.2} s  {one:.2} s         {every:.2} s",
            if in_sheet { "CSV" } else { "TOML" }
        );
    }
}
