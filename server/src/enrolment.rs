//! Devices that ask to join. Nothing comes of it until an operator commits them to the inventory.

use std::collections::HashMap;

use trimtab_protocol::{api::Pending, report::Enrolment};

use crate::{
    clock::now,
    error::Error,
    inventory::Inventory,
    state::State,
    store::{Result, Store, Transaction},
};

const MOST: u32 = 2000;
const MOST_FOR_ONE_ID: u32 = 4;

fn is_accepted(inventory: &Inventory, enrolment: &Enrolment) -> bool {
    inventory.key_of(&enrolment.device) == Some(&enrolment.key)
}

pub fn add(state: &State, enrolment: &Enrolment) -> Result<(), Error> {
    if is_accepted(&state.snapshots.get().repo.inventory, enrolment)
        || state.write(|transaction| transaction.add_enrolment(enrolment, now(), MOST, MOST_FOR_ONE_ID))?
    {
        return Ok(());
    }
    Err(Error::OverLimit(format!(
        "the pending list is full ({MOST} devices, and {MOST_FOR_ONE_ID} keys for one id): run `trimtab device accept` or `reject`"
    )))
}

pub fn reject(state: &State, device: &str) -> Result<(), Error> {
    match state.write(|transaction| transaction.remove_enrolments(device, None))? {
        0 => Err(Error::NotFound("no such device is pending".into())),
        _ => Ok(()),
    }
}

pub fn drop_accepted(transaction: &mut Transaction, inventory: &Inventory) -> Result<()> {
    for row in transaction.enrolments()?.into_iter().filter(|row| is_accepted(inventory, &row.enrolment)) {
        transaction.remove_enrolments(&row.enrolment.device, Some(row.enrolment.key.into()))?;
    }
    Ok(())
}

pub fn pending(store: &Store, inventory: &Inventory) -> Result<Vec<Pending>> {
    let mut rows = store.read(|reader| reader.enrolments())?;
    rows.retain(|row| !is_accepted(inventory, &row.enrolment));
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let mut holders = HashMap::<_, Vec<_>>::new();
    rows.iter().for_each(|row| holders.entry(&row.enrolment.key).or_default().push(&row.enrolment.device));
    for (id, key) in inventory.devices.iter().filter_map(|(id, entry)| Some((id, entry.key.as_ref()?))) {
        holders.entry(key).and_modify(|holders| holders.insert(0, id));
    }
    let pending = rows.iter().map(|row| {
        let Enrolment { device, key, .. } = &row.enrolment;
        Pending {
            fingerprint: key.fingerprint(),
            first_seen: row.first,
            last_seen: row.last,
            replaces: inventory.key_of(device).is_some(),
            cloned_from: holders[key].iter().find(|id| **id != device).map(ToString::to_string),
            enrolment: row.enrolment.clone(),
        }
    });
    Ok(pending.collect())
}
