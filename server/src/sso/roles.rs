//! From a person's groups to their role.

use std::{cmp::Reverse, str::FromStr};

use trimtab_protocol::{api::Role, text::clipped};

use crate::{
    auth::Person,
    error::{Error, Result},
    scope::Scope,
};

/// What the members of one group get.
#[derive(Clone)]
pub struct Mapping {
    group: String,
    role: Role,
    scope: Scope,
}

/// The group comes last, since its name may have any character in it.
impl FromStr for Mapping {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (grant, group) = text
            .split_once(':')
            .filter(|(_, group)| !group.is_empty())
            .ok_or("write ROLE:GROUP, or ROLE,LABEL=VALUE:GROUP")?;
        let is_grant =
            |part: &str| part.split_once(':').is_some_and(|(role, _)| role.parse::<Role>().is_ok());
        if group.split(',').skip(1).any(is_grant) {
            return Err("this is several in one: repeat --oidc-role for each group".into());
        }
        let mut terms = grant.split(',');
        let role: Role = terms.next().unwrap_or_default().parse()?;
        let scope = Scope::parse(&terms.collect::<Vec<_>>())?;
        if role == Role::Admin && !scope.is_whole_fleet() {
            return Err(
                "an admin can add anyone, so a match would limit nothing: give the role operator".into()
            );
        }
        Ok(Self { group: group.into(), role, scope })
    }
}

/// Exactly one mapping counts, so that the role of one never reaches the devices of another. It is the one with the
/// highest role. Among those it is one for the whole fleet, or else the first.
pub fn assign(mappings: &[Mapping], name: String, groups: &[&str], claim: &str) -> Result<Person> {
    let own = mappings.iter().filter(|mapping| groups.contains(&mapping.group.as_str()));
    match own.min_by_key(|mapping| Reverse((mapping.role, mapping.scope.is_whole_fleet()))) {
        Some(Mapping { role, scope, .. }) => Ok(Person { name, role: *role, scope: scope.clone() }),
        None if groups.is_empty() => Err(Error::Forbidden(format!(
            "the provider lists no groups for {name} in the claim `{claim}`: ask an admin to add you to a group, or to check --oidc-groups-claim and --oidc-scope"
        ))),
        None => Err(Error::Forbidden(format!(
            "none of the groups of {name} has a role here ({}): ask an admin to add you to one that --oidc-role names",
            clipped(&groups.join(", "), 200)
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn someone_in_several_groups_gets_what_one_mapping_gives() -> Result<(), String> {
        let mappings = [
            "viewer:staff",
            "operator,site=oslo:oslo",
            "operator,site=rome:rome",
            "operator:cn=ops,dc=example:com",
        ];
        let mappings = mappings.into_iter().map(str::parse).collect::<Result<Vec<Mapping>, _>>()?;
        let given = |groups: &[&str]| {
            let person = assign(&mappings, "sso:ana".into(), groups, "groups").ok()?;
            Some(format!("{} {}", person.role, person.scope))
        };
        assert_eq!(given(&["staff", "rome"]).as_deref(), Some("operator site=rome"));
        assert_eq!(given(&["rome", "oslo"]).as_deref(), Some("operator site=oslo"));
        assert_eq!(given(&["oslo", "cn=ops,dc=example:com"]).as_deref(), Some("operator "));
        assert_eq!([given(&["Staff"]), given(&[])], [None, None]);
        Ok(())
    }

    #[test]
    fn a_mapping_that_is_incomplete_or_limits_an_admin_is_refused() {
        for text in
            ["", "admin", "admin:", ":it", "it:admin", "viewer,:it", "viewer,site:it", "admin,site=oslo:it"]
        {
            assert!(text.parse::<Mapping>().is_err(), "{text}");
        }
    }
}
