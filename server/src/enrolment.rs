//! Devices that ask to join. Nothing comes of it until an operator commits them to the inventory.

use std::collections::HashMap;

use trimtab_protocol::{api::Pending, report::Enrolment};

use crate::{
    clock::now,
    error::Error,
    inventory::Inventory,
    order::Order,
    state::{FleetSnapshot, State},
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

/// Without `fingerprint`, every request under that id.
pub fn reject(state: &State, order: &Order, device: &str, fingerprint: Option<&str>) -> Result<(), Error> {
    let mut transaction = state.begin()?;
    let mut rows = transaction.enrolments()?;
    let is_covered = state.snapshots.get().within(&order.operator.person.scope).covers(device);
    rows.retain(|row| {
        is_covered
            && row.enrolment.device == device
            && fingerprint.is_none_or(|own| own == row.enrolment.key.fingerprint())
    });
    if rows.is_empty() {
        let key = if fingerprint.is_some() { " with that key" } else { "" };
        return Err(Error::NotFound(format!("no such device is pending{key}")));
    }
    for row in rows {
        transaction.remove_enrolment(&row.enrolment)?;
    }
    order.record(&mut transaction, vec![device.into()])?;
    Ok(transaction.commit().map(drop)?)
}

pub fn drop_accepted(transaction: &mut Transaction, inventory: &Inventory) -> Result<()> {
    for row in transaction.enrolments()?.into_iter().filter(|row| is_accepted(inventory, &row.enrolment)) {
        transaction.remove_enrolment(&row.enrolment)?;
    }
    Ok(())
}

pub fn pending(store: &Store, snapshot: &FleetSnapshot) -> Result<Vec<Pending>> {
    let (mut rows, inventory) = (store.read(|reader| reader.enrolments())?, &snapshot.repo.inventory);
    rows.retain(|row| !is_accepted(inventory, &row.enrolment) && snapshot.covers(&row.enrolment.device));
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
            cloned_from: holders[key].iter().find(|id| **id != device).map(|id| match snapshot.covers(id) {
                true => id.to_string(),
                false => "another device".into(),
            }),
            enrolment: row.enrolment.clone(),
        }
    });
    Ok(pending.collect())
}
