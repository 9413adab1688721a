//! Which resources provide the paths, programs and accounts that another one uses.

use super::{Argv, Kind, access::Access, app, command::Context, graph::Graph, user};
use crate::path::follow;

/// Any path comes after the app, the home directory and the mount that it lies in.
pub fn imply_for_path(graph: &mut Graph, index: usize) {
    if let Some(path) = graph.vertex(index).id.path() {
        let around = app::holding(graph, path).into_iter().chain(user::at_home_in(graph, path));
        graph.prefer_after(index, around.chain(graph.mounts_holding(path)).collect());
    }
}

/// Creating a user also creates the groups that it is in.
pub fn of_accounts(graph: &Graph, access: &Access) -> Vec<usize> {
    let named = access.owner.iter().chain(&access.group).filter_map(|account| user::named(graph, account));
    let declared = access.group.iter().filter_map(|group| graph.named(Kind::Group, group.as_str()));
    named.chain(declared).chain(access.group.iter().flat_map(|group| user::members(graph, group))).collect()
}

pub fn of_path(graph: &Graph, path: &str) -> Vec<usize> {
    let own = graph.at_path(path).into_iter().flat_map(|index| graph.with_members(index));
    own.chain(app::holding(graph, path)).chain(graph.mounts_holding(path)).collect()
}

/// What provides the programs, their directory and their user.
pub fn of_programs(graph: &Graph, programs: &[&Argv], context: &Context) -> Vec<usize> {
    let dir = context.dir.as_deref().unwrap_or("/");
    let paths = programs.iter().flat_map(|argv| {
        let program = argv.program.contains('/').then(|| {
            follow(if argv.program.starts_with('/') { "" } else { dir }, &argv.program)
                .map(|path| format!("/{path}"))
        });
        // An interpreter gets its script as an argument.
        let scripts = argv.arguments.iter().filter(|word| app::holding(graph, word).is_some()).cloned();
        program.flatten().into_iter().chain(scripts)
    });
    let provided = paths.chain([dir.to_owned()]).flat_map(|path| of_path(graph, &path));
    provided.chain(context.user.iter().filter_map(|account| user::named(graph, account))).collect()
}
