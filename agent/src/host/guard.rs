//! The agent's own means, which no resource may take away. `trimtab_fleet::means` does the judging.

use trimtab_fleet::{
    resource::{Resource, ResourceId},
    spec::{
        Spec,
        file::{Extent, File},
    },
    tree::Content,
};

use super::Host;

fn is_edit(resource: &Resource) -> bool {
    matches!(resource.spec, Spec::File(File { extent: Extent::Edit(_), .. }))
}

impl Host {
    /// Why the agent does not work on `resource`, which would take away something that it needs.
    pub fn objection(&self, resource: &Resource) -> Option<String> {
        match &resource.spec {
            // Only the whole file tells, which `objection_at` gets to see.
            _ if is_edit(resource) => None,
            Spec::App(app) if let Ok(dir) = self.root.locate(&app.dir, true) => {
                self.means.objection_at(resource, Some(&dir), None)
            }
            _ => self.means.objection(resource),
        }
    }

    /// The same for a path, once it is known where its links lead. `edited` works out the file that an edit comes to.
    pub fn objection_at(
        &self,
        resource: &Resource,
        location: &str,
        edited: impl FnOnce() -> Option<Content>,
    ) -> Option<String> {
        if resource.id.path()? == location && !is_edit(resource) {
            return None;
        }
        let edited = (is_edit(resource) && self.means.reads(location)).then(edited).flatten();
        self.means.objection_at(resource, Some(location), edited.as_ref().map(Content::bytes))
    }

    /// Whether pruning must leave all of `id` as it is.
    pub fn spares(&self, id: &ResourceId) -> bool {
        self.means.spares(id)
    }

    /// Whether the agent itself needs the path at `location`. Pruning that would take a site visit to undo.
    pub fn is_lifeline(&self, location: &str) -> bool {
        self.means.spares_path(location)
    }

    /// If agent.toml is at `location`: the last text of it that worked.
    pub fn last_working(&self, location: &str) -> Option<Content> {
        self.root.entry(self.means.fallback_for(location)?).and_then(|entry| entry.content()).ok()
    }

    /// Whether the service `id` is the agent. Pruning takes back what was laid over that unit, but never ends it.
    pub fn is_own_unit(&self, id: &ResourceId) -> bool {
        self.means.is_own_unit(id.name())
    }
}
