//! The rules of docs/architecture.md for who may import whom, held against the source text.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Lowest first. The modules of one entry may not import each other.
type Layers = &'static [&'static [&'static str]];

const CORE: Layers = &[
    &["base"],
    &["protocol"],
    &["types"],
    &["encoding", "config"],
    &["metrics", "buffer"],
    &["repack", "journal"],
    &["accumulator"],
    &["context"],
    &["client"],
    &["metadata", "produce", "transaction"],
    &["status"],
    &["calls"],
    &["sender"],
    &["loom_models"],
];

const IO: Layers = &[
    &["sys"],
    &["security"],
    &["net"],
    &["sasl"],
    &["runtime"],
    &["delivery", "deliveries"],
    &["outcome_queue"],
    &["scratch"],
    &["interceptor"],
    &["topic"],
    &["serializer"],
    &["typed"],
    &["producer"],
    &["transaction"],
    &["builder"],
];

struct Source {
    /// Its path under `src`.
    path: PathBuf,
    /// Its text without comments. A comment may link to any layer.
    code: String,
}

impl Source {
    fn top_module(&self) -> &str {
        let first = self.path.iter().next().unwrap().to_str().unwrap();
        first.trim_end_matches(".rs")
    }

    /// What it names at the root of its crate, through `crate::` or a chain of `super::`.
    fn imports(&self) -> BTreeSet<&str> {
        let depth = self.path.iter().count() - usize::from(self.path.ends_with("mod.rs"));
        // The tests at the end of a file are one module deeper.
        let (outer, tests) = self.code.split_once("mod tests {").unwrap_or((&self.code, ""));
        let roots = [
            (self.code.as_str(), "crate::".to_owned()),
            (outer, "super::".repeat(depth)),
            (tests, "super::".repeat(depth + 1)),
        ];
        let mut imports = BTreeSet::new();
        for (code, root) in roots {
            for rest in code.split(&root).skip(1) {
                let name = rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
                assert!(!name.is_empty(), "{:?}: give each layer a `use` of its own", self.path);
                imports.insert(name);
            }
        }
        imports
    }
}

fn sources(folder: &str) -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(folder).join("src");
    let (mut folders, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|it| it == "rs") && path != root.join("lib.rs") {
                let text = fs::read_to_string(&path).unwrap();
                let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
                let code = code.collect::<Vec<_>>().join("\n");
                sources.push(Source { path: path.strip_prefix(&root).unwrap().into(), code });
            }
        }
    }
    sources
}

fn violations(sources: &[Source], layers: Layers) -> Vec<String> {
    let height = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let mut found = Vec::new();
    for source in sources {
        let module = source.top_module();
        let own = height(module).unwrap_or_else(|| panic!("{module} is in no layer"));
        for import in source.imports() {
            if import != module && height(import).is_none_or(|other| other >= own) {
                found.push(format!("{} imports {import}", source.path.display()));
            }
        }
    }
    found
}

#[test]
fn a_module_imports_only_those_below_it() {
    assert_eq!(violations(&sources("core"), CORE), [""; 0]);
    assert_eq!(violations(&sources("io"), IO), [""; 0]);
}

#[test]
fn an_import_from_above_or_beside_is_noticed() {
    let source = |path: &str, code: &str| Source { path: path.into(), code: code.into() };
    let sources = [
        source("protocol/writer.rs", "use crate::sender::Frame; use crate::base::time::Time;"),
        source("produce/mod.rs", "fn f(_: &super::metadata::MetadataCache) {}"),
        source(
            "produce/queue/doubt.rs",
            "use super::super::batch; use super::super::super::calls::X;",
        ),
    ];
    let expected = [
        "protocol/writer.rs imports sender",
        "produce/mod.rs imports metadata",
        "produce/queue/doubt.rs imports calls",
    ];
    assert_eq!(violations(&sources, CORE), expected);
}

#[test]
fn the_sender_is_one_folder_of_at_most_five_files() {
    let mut sources = sources("core");
    sources
        .retain(|source| source.top_module() == "sender" || source.code.contains("impl Sender {"));
    assert!(sources.iter().all(|source| source.top_module() == "sender"));
    assert!((1..=5).contains(&sources.len()), "{} files", sources.len());
}
