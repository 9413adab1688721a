//! The order that nobody has to write down. Each rule here yields to what the roles do say.

use super::order::Graph;
use crate::{
    resource::{Refresh, ResourceId},
    spec::{
        Argv, Kind, Spec,
        access::{Access, Account},
        command::Context,
        package::Package,
        path::{follow, is_below},
    },
};

/// What apt reads to know where packages come from.
const APT_FOLDERS: [&str; 2] = ["/etc/apt", "/usr/share/keyrings"];

impl Graph<'_> {
    pub(super) fn imply(&mut self, index: usize) {
        let resource = self.resource(index);
        let mut needs = Vec::new();
        match &resource.spec {
            Spec::File(file) => needs.extend(self.accounts(&file.access)),
            Spec::Dir(dir) => needs.extend(self.accounts(&dir.access)),
            Spec::Package(Package::Present { .. }) => {
                needs.extend(APT_FOLDERS.iter().flat_map(|folder| self.below(folder)));
            }
            Spec::Service(service) => {
                let Some(context) = service.context() else { return };
                let used = self.used_by(service.definition.iter().map(|own| &own.command), context);
                for other in used {
                    if self.resource(other).id.kind() == Kind::App && self.need_if_free(index, other) {
                        self.watch(index, other, Refresh::Restart);
                    }
                    needs.push(other);
                }
            }
            Spec::Run(run) => {
                needs.extend(self.used_by(run.unless.iter().chain([&run.command]), &run.context))
            }
            Spec::Runbook(book) => {
                let programs = book.steps.iter().flat_map(|step| [&step.command, &step.done]);
                needs.extend(self.used_by(programs.chain([&book.done]), &book.context));
            }
            Spec::Container(container) => {
                let sources =
                    container.definition.volumes.iter().filter_map(|volume| volume.split(':').next());
                needs.extend(
                    sources.filter(|source| source.starts_with('/')).flat_map(|source| self.provider(source)),
                );
            }
            Spec::Compose(compose) => needs.extend(self.provider(&compose.file)),
            Spec::Probe(probe) => {
                needs.extend(
                    probe
                        .heals
                        .iter()
                        .filter(|rung| rung.kind().is_workload())
                        .filter_map(|rung| self.index(rung)),
                );
            }
            _ => {}
        }
        if let Some(path) = resource.id.path() {
            needs.extend(self.app_with(path).into_iter().chain(self.user_at_home_in(path)));
        }
        for other in needs {
            self.need_if_free(index, other);
        }
    }

    fn user(&self, account: &Account) -> Option<usize> {
        self.index(&ResourceId::new(Kind::User, account.as_str()).ok()?)
    }

    fn accounts(&self, access: &Access) -> Vec<usize> {
        let members = self.of_kind(Kind::User).filter(|&index| {
            matches!((&self.resource(index).spec, &access.group), (Spec::User(Some(user)), Some(group)) if user.groups.contains(group))
        });
        access
            .owner
            .iter()
            .chain(&access.group)
            .filter_map(|account| self.user(account))
            .chain(members)
            .collect()
    }

    fn user_at_home_in(&self, path: &str) -> Option<usize> {
        self.of_kind(Kind::User).find(|&index| {
            let resource = self.resource(index);
            let Spec::User(Some(user)) = &resource.spec else { return false };
            let usual = format!("/home/{}", resource.id.name());
            is_below(path, user.home.as_deref().unwrap_or(&usual))
        })
    }

    /// The app whose current release `path` is, or lies in.
    fn app_with(&self, path: &str) -> Option<usize> {
        self.of_kind(Kind::App).find(|&index| {
            matches!(&self.resource(index).spec, Spec::App(app) if is_below(&format!("{path}/"), &format!("{}/current", app.dir)))
        })
    }

    fn provider(&self, path: &str) -> Vec<usize> {
        self.at_path(path)
            .into_iter()
            .flat_map(|index| self.with_members(index))
            .chain(self.app_with(path))
            .collect()
    }

    /// What provides the programs, their directory and their user.
    fn used_by<'s>(&self, programs: impl Iterator<Item = &'s Argv>, context: &Context) -> Vec<usize> {
        let dir = context.dir.as_deref().unwrap_or("/");
        // An interpreter gets its script as an argument.
        let paths = programs.flat_map(|argv| {
            let program = argv.program.contains('/').then(|| {
                follow(if argv.program.starts_with('/') { "" } else { dir }, &argv.program)
                    .map(|path| format!("/{path}"))
            });
            let scripts = argv.arguments.iter().filter(|word| self.app_with(word).is_some()).cloned();
            program.flatten().into_iter().chain(scripts)
        });
        let provided = paths.chain([dir.to_owned()]).flat_map(|path| self.provider(&path));
        provided.chain(context.user.iter().filter_map(|account| self.user(account))).collect()
    }
}
