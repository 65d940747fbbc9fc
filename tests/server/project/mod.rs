//! The project's own files: the direction of imports, the manual's links, and the README's chart.

mod chart;

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: impl AsRef<Path>) -> String {
    let path = Path::new(ROOT).join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn files_under(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_under(&path, extension));
        } else if path.extension().is_some_and(|it| it == extension) {
            files.push(path);
        }
    }
    files
}

/// The modules that `code` names after `crate::`, alone or in braces.
fn imports_of(code: &str) -> impl Iterator<Item = &str> {
    code.split("crate::").skip(1).flat_map(|rest| {
        let paths = match rest.strip_prefix('{') {
            Some(list) => list.split(';').next().unwrap().split(',').collect(),
            None => vec![rest],
        };
        let is_boundary = |letter: char| !letter.is_alphanumeric() && letter != '_';
        paths.into_iter().filter_map(move |path| path.trim_start().split(is_boundary).next())
    })
}

#[test]
fn imports_point_down_the_list_of_modules_in_the_manual() {
    let manual = read("docs/architecture.md");
    let section = manual.split("\n## ").find(|it| it.starts_with("Modules")).unwrap();
    let cells = section.lines().filter_map(|row| row.split('|').nth(1)).skip(1);
    let modules: Vec<_> =
        cells.flat_map(|it| it.split('`')).filter_map(|it| it.strip_suffix('/')).collect();
    let (source, mut upward) = (Path::new(ROOT).join("src"), Vec::new());
    for file in files_under(&source, "rs") {
        let name = file.strip_prefix(&source).unwrap().to_str().unwrap();
        let Some((module, _)) = name.split_once('/').filter(|_| !name.contains("/tests")) else {
            continue;
        };
        let rank = modules.iter().position(|it| *it == module);
        let above = &modules[..rank.unwrap_or_else(|| panic!("the manual lacks {module}/"))];
        let text = read(&file);
        let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
        upward.extend(
            imports_of(code).filter(|it| above.contains(it)).map(|it| format!("{name}: {it}")),
        );
    }
    assert_eq!(upward, [""; 0]);
}

/// As GitHub makes one of a heading.
fn anchor_of(heading: &str) -> String {
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    heading
        .trim_start_matches('#')
        .trim()
        .to_lowercase()
        .chars()
        .filter(is_kept)
        .collect::<String>()
        .replace(' ', "-")
}

#[test]
fn every_link_resolves_and_every_page_is_linked() {
    let root = Path::new(ROOT).canonicalize().unwrap();
    let mut unlinked = files_under(&root.join("docs"), "md");
    let pages =
        [unlinked.clone(), vec![root.join("README.md"), root.join("CHANGELOG.md")]].concat();
    let mut broken = Vec::new();
    for page in &pages {
        let text = read(page);
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = |target: &PathBuf| {
                let text = read(target);
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                headings.any(|heading| anchor_of(heading) == anchor)
            };
            match target.canonicalize().ok().filter(|it| anchor.is_empty() || has_anchor(it)) {
                Some(target) => unlinked.retain(|it| *it != target || it == page),
                None => broken.push(format!("{}: {link}", page.display())),
            }
        }
    }
    for file in files_under(&root.join("src"), "rs") {
        let text = read(&file);
        let named = text.split("docs/").skip(1).filter_map(|rest| Some(rest.split_once(".md")?.0));
        let named = named.filter(|name| !name.contains(char::is_whitespace));
        let lost = named.filter(|name| !pages.contains(&root.join(format!("docs/{name}.md"))));
        broken.extend(lost.map(|name| format!("{}: {name}.md", file.display())));
    }
    assert_eq!((broken, unlinked), (vec![], vec![]));
}
