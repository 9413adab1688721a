//! Who is looking at a page.

use std::net::IpAddr;

use crate::{
    auth::{Operator, Role, is_same},
    error::{Error, Result},
};

#[derive(Clone)]
pub struct Viewer {
    pub role: Role,
    pub address: IpAddr,
    /// Every form that changes something carries it.
    pub csrf: String,
}

impl Viewer {
    /// The only way from a viewer to the sender of a command. `csrf` is the form's.
    pub fn sender_of_form(&self, csrf: &str) -> Result<Operator> {
        match is_same(&self.csrf, csrf) {
            true => Ok(Operator { role: self.role, address: self.address, name: None }),
            false => Err(Error::Forbidden(
                "this form is not from the dashboard, or is old: reload the page".into(),
            )),
        }
    }
}
