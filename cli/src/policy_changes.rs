//! What a policy changes, for those who approve it or sign the commit that holds it.

use trimtab_fleet::{
    text::{counted, short_commit},
    trust::{Key, Policy},
};

pub fn print(before: &Policy, next: &Policy) {
    say!("Policy {}:", next.number);
    for (role, old, new) in
        [("admin", &before.admins, &next.admins), ("signer", &before.signers, &next.signers)]
    {
        new.iter().filter(|key| !old.contains(key)).for_each(|key| say!("  adds {role} {}", described(key)));
        old.iter()
            .filter(|key| !new.contains(key))
            .for_each(|key| say!("  removes {role} {}", described(key)));
    }
    if next.threshold != before.threshold {
        say!("  sets the threshold to {}", next.threshold);
    }
    if next.releases_only != before.releases_only {
        say!("  sets releases_only to {}", next.releases_only);
    }
    if next.signatures != before.signatures {
        say!("  sets signatures to {}", next.signatures);
    }
    if !next.signatures_after.is_empty() {
        let tips: Vec<_> = next.signatures_after.iter().map(|commit| short_commit(commit)).collect();
        let old = counted(before.signatures as usize, "signature");
        say!("  lets waves and pins use commits with {old} up to {}", tips.join(", "));
    }
}

pub fn described(key: &Key) -> String {
    format!("{} {}", key.fingerprint(), key.to_string().splitn(3, ' ').nth(2).unwrap_or_default())
}
