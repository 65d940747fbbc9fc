//! Keeps `docs/commands.md` in step with the table.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::{LINES, table};

fn shown(name: &str) -> String {
    format!("`{}`", name.to_uppercase().replace('|', " "))
}

#[test]
fn every_command_has_a_line_in_the_catalogue() {
    let missing = table::every().filter(|it| it.about().summary.is_empty());
    assert_eq!(missing.map(|it| it.name).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_manual_lists_the_commands() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
    let manual = std::fs::read_to_string(path).unwrap();
    let mut expected = manual.split("\n## Not served\n").next().unwrap().to_owned();
    let absent: BTreeSet<_> = LINES.keys().filter(|name| table::named(name).is_none()).collect();
    expected += "\n## Not served\n\n";
    for names in Vec::from_iter(absent).chunk_by(|a, b| a[..1] == b[..1]) {
        let names: Vec<_> = names.iter().map(|name| shown(name)).collect();
        writeln!(expected, "- {}", names.join(", ")).unwrap();
    }
    let mut served: Vec<_> = table::every().filter(|it| !it.name.ends_with("|help")).collect();
    served.sort_by_key(|it| (it.about().group, it.name));
    for group in served.chunk_by(|a, b| a.about().group == b.about().group) {
        writeln!(expected, "\n## Group `{}`\n", group[0].about().group).unwrap();
        expected += "| Command | Arguments | What it does | ACL categories |\n|---|---|---|---|\n";
        for command in group {
            let (name, about) = (shown(command.name), command.about());
            let categories = about.categories().collect::<Vec<_>>().join(", ");
            let usage = format!("`{}`", command.usage().replace('|', "\\|")).replace("``", "");
            writeln!(expected, "| {name} | {usage} | {} | {categories} |", about.summary).unwrap();
        }
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &expected).unwrap();
    } else {
        assert!(manual == expected, "docs/commands.md is stale: run this test with UPDATE_DOCS=1");
    }
}
