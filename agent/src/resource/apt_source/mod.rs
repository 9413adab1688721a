//! `apt_source`. Its two files are resources of their own, and apt reads them anew each time, so nothing is left to do.

use std::convert::Infallible;

use trimtab_fleet::{resource::Resource, spec::Spec};

use crate::{
    engine::{Job, Kind, Pass, Plan, Unobserved},
    host::task::Applied,
};

pub struct AptSource;

impl Kind for AptSource {
    type Observed = ();
    type Action = Infallible;

    fn declared(_: &Pass, _: &Resource, _: &Spec) -> Result<Self, String> {
        Ok(Self)
    }

    fn observe(&self, _: &Pass, _: &mut Job) -> Result<(), Unobserved> {
        Ok(())
    }

    fn plan(&self, (): &()) -> Plan<Infallible> {
        Plan::default()
    }

    fn apply(&self, _: &mut Pass, _: &mut Job, (): &(), action: &Infallible) -> Result<Applied, String> {
        match *action {}
    }
}
