//! The commits behind a tip that is being verified, fetched only as far as a rule needs them.

use trimtab_fleet::trust::{Commit, Floor};

use super::supply::Supply;
use crate::{PullError, objects::Descent, transfer::Target};

pub(super) struct TipHistory<'a> {
    tip: Target<'a>,
    depth: u32,
}

impl<'a> TipHistory<'a> {
    pub fn new(tip: Target<'a>) -> Self {
        Self { tip, depth: 1 }
    }

    /// False if there is no more to get.
    fn deepen(&mut self, supply: &mut Supply) -> Result<bool, PullError> {
        self.depth = self.depth.saturating_mul(4);
        supply.deepen(self.tip, self.depth)
    }

    /// The commit `id`, which lies `distance` behind the tip.
    pub fn find(
        &mut self,
        supply: &mut Supply,
        id: &str,
        distance: u32,
    ) -> Result<Option<Commit>, PullError> {
        loop {
            match supply.objects.parent(id)? {
                None if self.depth <= distance && self.deepen(supply)? => {}
                found => return Ok(found),
            }
        }
    }

    pub fn prove_descent(
        &mut self,
        supply: &mut Supply,
        tip: &Commit,
        floor: &Floor,
    ) -> Result<(), PullError> {
        let mut descent = supply.objects.descent(tip, floor)?;
        while matches!(descent, Descent::Open(_)) && self.deepen(supply)? {
            let deeper = supply.objects.descent(tip, floor)?;
            if deeper == descent {
                return Err(PullError::Older(
                    "the host does not send the history that links its tip to the commit already verified: serve a full clone and push again, or raise `epoch`".into(),
                ));
            }
            descent = deeper;
        }
        if descent == Descent::Proven { Ok(()) } else { Err(floor.refuse_older(&tip.id).into()) }
    }
}
