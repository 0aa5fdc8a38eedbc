//! The layers of `src/`: a module imports only those below it, so no two can form a cycle.

use std::fs;
use std::path::{Path, PathBuf};

/// From the top down. State lies below `server`, and work lies above it.
const LAYERS: &[&str] = &[
    "cli",
    "import",
    "process",
    "engine",
    "commands",
    "overview",
    "reconfigure",
    "shutdown",
    "replication",
    "persistence",
    "replay",
    "call",
    "server",
    "scripting",
    "telemetry",
    "clients",
    "handoff",
    "log",
    "net",
    "config",
    "acl",
    "catalog",
    "base",
];

struct Source {
    path: PathBuf,
    /// Its place in [`LAYERS`].
    layer: usize,
    /// How many `super::`s lead from it to the crate's root.
    depth: usize,
    /// Without comments and unit tests.
    code: String,
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut pending, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let name = path.strip_prefix(&root).unwrap().to_str().unwrap();
        let Some(name) = name.strip_suffix(".rs") else { continue };
        let modules: Vec<_> = name.split('/').filter(|&part| part != "mod").collect();
        if matches!(name, "lib" | "main") || modules.contains(&"tests") {
            continue;
        }
        let layer = LAYERS.iter().position(|&layer| layer == modules[0]);
        let layer = layer.unwrap_or_else(|| panic!("src/{name}.rs is in no layer"));
        let text = fs::read_to_string(&path).unwrap();
        let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
        let code = Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//")));
        sources.push(Source { layer, depth: modules.len(), code: code.join("\n"), path });
    }
    assert!(sources.len() > LAYERS.len());
    sources
}

/// The identifier that follows each `marker` in `code`. It is empty where something else follows.
fn words_after<'a>(code: &'a str, marker: &'a str) -> impl Iterator<Item = &'a str> {
    let is_gap = |letter: char| !letter.is_alphanumeric() && letter != '_';
    code.split(marker).skip(1).map(move |rest| rest.split(is_gap).next().unwrap())
}

#[test]
fn imports_point_down() {
    let mut faults = Vec::new();
    for Source { path, layer, depth, code } in sources() {
        let (path, to_root) = (path.display(), "super::".repeat(depth));
        // This also refuses `crate::{a, b}`, which would hide its modules from the check.
        for module in words_after(&code, "crate::").chain(words_after(&code, &to_root)) {
            if !LAYERS[layer..].contains(&module) {
                faults.push(format!("{path} imports `crate::{module}`"));
            }
        }
    }
    assert!(faults.is_empty(), "only lower layers may be imported:\n{}", faults.join("\n"));
}

/// A method can be called without an import, so one that a higher layer added would be a way up.
#[test]
fn no_layer_adds_methods_to_a_type_of_another() {
    let sources = sources();
    for Source { path, layer, code, .. } in &sources {
        let is_declared_here = |name: &str| {
            let mut own = sources.iter().filter(|source| source.layer == *layer);
            own.any(|source| {
                let kinds = ["struct ", "enum "].into_iter();
                kinds.flat_map(|kind| words_after(&source.code, kind)).any(|word| word == name)
            })
        };
        for line in code.lines().filter(|line| line.starts_with("impl ") && !line.contains(" for "))
        {
            let name = words_after(line, "impl ").next().unwrap();
            assert!(is_declared_here(name), "{} has `{line}`", path.display());
        }
    }
}

/// What sets a command apart belongs in its row, where a reader of the table sees it.
#[test]
fn nothing_outside_the_tables_compares_command_names() {
    let manual =
        include_str!("../docs/commands.md").lines().filter_map(|row| row.strip_prefix("| `"));
    let names: Vec<_> =
        manual.map(|row| row.split([' ', '`']).next().unwrap().to_lowercase()).collect();
    assert!(names.iter().any(|name| name == "exec"));
    let forms = [
        ("== \"", "\""),
        ("!= \"", "\""),
        (" \"", "\" =>"),
        (" \"", "\" if"),
        ("| \"", "\""),
        ("_with(\"", "\""),
        ("_with(\"", "|"),
    ];
    for Source { path, code, .. } in sources() {
        let path = path.display();
        for direct in ["spec.name ==", "spec.name !=", ".group ==", ".group !="] {
            assert!(!code.contains(direct), "{path} has `{direct}`");
        }
        for name in names.iter().filter(|_| code.contains("spec.name")) {
            for comparison in forms.map(|(before, after)| format!("{before}{name}{after}")) {
                assert!(!code.contains(&comparison), "{path} has `{comparison}`");
            }
        }
    }
}
