//! Changes that no diff shows, since they lie in a secret, or in what a template makes of secrets and facts.

use trimtab_fleet::{Desired, Digest, resource::Resource};

/// With digests that also change when the device gains or loses the right to read a secret.
pub fn with_access(mut desired: Desired) -> Desired {
    for resource in &mut desired.resources {
        let denied: Vec<_> =
            resource.secrets.iter().filter(|name| desired.keyring.denial(name).is_some()).collect();
        if !denied.is_empty() {
            resource.digest = Digest::of_value(&(resource.digest, denied));
            desired.digest = Digest::of_value(&(desired.digest, resource.digest));
        }
    }
    desired
}

/// Lines for a diff, which are the same for all devices with the same change. `has_diff` if it shows others.
pub fn notes(
    (before, old): (&Desired, &Resource),
    (after, new): (&Desired, &Resource),
    has_diff: bool,
) -> Vec<String> {
    let note = |name: &String| {
        let can_read = |state: &Desired| state.keyring.denial(name).is_none();
        Some(match (can_read(before), can_read(after)) {
            (false, true) => format!("\\ the device can now read the secret {name}"),
            (true, false) => format!(
                "\\ the device cannot read the secret {name} any more, so this waits: run `trimtab secret rekey`"
            ),
            _ if before.keyring.ciphertext(name) != after.keyring.ciphertext(name) => {
                format!("\\ the secret {name} is set anew")
            }
            _ => return None,
        })
    };
    let mut notes: Vec<_> = new.secrets.intersection(&old.secrets).filter_map(note).collect();
    if notes.is_empty()
        && !has_diff
        && old.digest != new.digest
        && (new.holds_secret() || new.facts.is_some())
    {
        notes.push(
            "\\ its template or vars change, which may change what it makes of its secrets or facts".into(),
        );
    }
    if has_diff && new.facts.is_some() {
        notes.push("\\ it uses facts, so the device may take other branches of it than those shown".into());
    }
    notes
}
