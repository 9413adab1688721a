//! A new database against one that a release has made.

use trimtab_tests::{Lab, Server, project};

const SQLITE: &str = "SELECT group_concat(line, char(10)) FROM (
    SELECT t.name || ' ' || t.wr || t.strict || ' ' || c.cid || c.name || ' ' || c.type || c.pk || (c.\"notnull\" OR c.pk) AS line
      FROM pragma_table_list t, pragma_table_info(t.name) c WHERE t.name NOT LIKE 'sqlite%'
    UNION SELECT t.name || ' index ' || i.\"unique\" || i.partial || ' ' || (SELECT group_concat(name) FROM pragma_index_info(i.name))
      FROM pragma_table_list t, pragma_index_list(t.name) i
    UNION SELECT 'version ' || user_version FROM pragma_user_version ORDER BY 1)";

fn schema(lab: &Lab) -> String {
    match lab.postgres() {
        Some(url) => {
            lab.sh(&format!("pg_dump --schema-only --no-owner {url} | grep -Ev '^\\\\(un)?restrict'"))
                + &lab.sql("SELECT version FROM format ORDER BY 1")
        }
        None => lab.sql(SQLITE),
    }
}

#[test]
fn a_new_database_and_a_migrated_one_have_the_tables_of_the_released_format() {
    let restored = |name: &str| {
        let (lab, fixture) = (Lab::local(), project().join("tests/fixtures").join(name));
        lab.sh(&match lab.postgres() {
            Some(url) => format!("psql -qX -v ON_ERROR_STOP=1 {url} -f '{}/postgres.sql'", fixture.display()),
            None => format!("cp -r '{}/data' .", fixture.display()),
        });
        lab
    };
    let released = schema(&restored("format-6-team"));
    assert!(released.contains("audit") && released.contains("soaked_ms"), "{released}");
    for lab in [
        Lab::local(),
        restored("format-3-server"),
        restored("format-4-remedies"),
        restored("format-5-vitals"),
    ] {
        lab.device("d");
        lab.push();
        let _server = Server::start(&lab);
        assert_eq!(schema(&lab), released);
    }
}
