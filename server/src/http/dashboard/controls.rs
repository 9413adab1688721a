//! The form behind every button that gives an order.

use maud::{Markup, html};

use super::viewer::Viewer;
use crate::auth::Permission;

/// One button, which has one meaning for as long as it is on the page.
pub struct Control<'a> {
    pub permission: Permission,
    pub action: String,
    /// What the order is about. With `action`, they tell this button from any other.
    pub fields: Vec<(&'a str, &'a str)>,
    /// What the page shows of it, as the server has put that.
    pub seen: Option<&'a str>,
    /// To ask before it is sent.
    pub question: Option<String>,
    pub label: String,
    /// It keeps its place while it does not apply, so that no other button comes to be there.
    pub is_enabled: bool,
    /// Lists to pick from.
    pub choices: Markup,
}

impl<'a> Control<'a> {
    pub fn new(permission: Permission, action: String, label: impl Into<String>) -> Self {
        Self {
            permission,
            action,
            fields: Vec::new(),
            seen: None,
            question: None,
            label: label.into(),
            is_enabled: true,
            choices: html! {},
        }
    }

    /// Nothing, unless the viewer may give the order.
    pub fn shown_to(self, viewer: &Viewer) -> Markup {
        let key = serde_urlencoded::to_string(&self.fields).unwrap_or_default();
        html! { @if viewer.may(self.permission) {
            form.order method="post" action=(self.action) data-key=(key) data-confirm=[self.question] {
                input type="hidden" name="csrf" value=(viewer.csrf);
                @for (name, value) in self.fields.into_iter().chain(self.seen.map(|seen| ("seen", seen))) {
                    input type="hidden" name=(name) value=(value);
                }
                (self.choices)
                button.small disabled[!self.is_enabled] { (self.label) }
            }
        } }
    }
}
