//! The commits behind a tip that is being verified, fetched only as far as a rule needs them.

use trimtab_fleet::trust::{Commit, Floor};

use crate::{
    PullError,
    objects::{Descent, Objects},
};

pub(super) struct TipHistory<'a, F> {
    /// What came with the tip.
    first: &'a Objects,
    deeper: Option<Objects>,
    depth: u32,
    fetch: F,
}

impl<'a, F: FnMut(u32) -> Result<Option<Objects>, PullError>> TipHistory<'a, F> {
    /// `fetch` gives the objects with the tip's history to a depth, or `None` if there is no more to get.
    pub fn new(first: &'a Objects, fetch: F) -> Self {
        Self { first, deeper: None, depth: 1, fetch }
    }

    fn objects(&self) -> &Objects {
        self.deeper.as_ref().unwrap_or(self.first)
    }

    /// False if there is no more to get.
    fn deepen(&mut self) -> Result<bool, PullError> {
        self.depth = self.depth.saturating_mul(4);
        self.deeper = (self.fetch)(self.depth)?;
        Ok(self.deeper.is_some())
    }

    /// Finds the tip's parent, then that one's parent, and so on.
    pub fn parents(&mut self) -> impl FnMut(&str) -> Result<Option<Commit>, PullError> {
        let mut distance = 0;
        move |id| {
            distance += 1;
            loop {
                match self.objects().parent(id)? {
                    None if self.depth <= distance && self.deepen()? => {}
                    found => return Ok(found),
                }
            }
        }
    }

    pub fn prove_descent(&mut self, tip: &Commit, floor: &Floor) -> Result<(), PullError> {
        let mut descent = self.objects().descent(tip, floor)?;
        while matches!(descent, Descent::Open(_)) && self.deepen()? {
            let deeper = self.objects().descent(tip, floor)?;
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
