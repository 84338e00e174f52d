//! Imports run one way: between the layers, and inside `engine`, `api` and `io/dns`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::Visit;
use syn::{ItemMod, ItemUse, UseTree, Visibility};

/// A path from the crate's root, such as `["engine", "cache"]`.
type ModulePath = Vec<String>;

fn source_root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

#[test]
fn layers_import_one_way_and_decisions_touch_neither_the_world_nor_a_clock() {
    let impure = ["tokio", "kube::", "SystemTime", "Instant::", "Timestamp::now"];
    for (layer, above, is_pure) in [
        ("model", &["engine", "api", "io", "run", "cli"][..], true),
        ("engine", &["api", "io", "run", "cli"], true),
        ("api", &["engine", "io", "run", "cli"], false),
        ("io", &["engine", "run", "cli"], false),
        ("run", &["cli"], false),
    ] {
        for file in files(&source_root().join(layer)) {
            let source = fs::read_to_string(&file).unwrap();
            let banned = above
                .iter()
                .map(|layer| format!("crate::{layer}"))
                .chain(impure.map(String::from).into_iter().filter(|_| is_pure));
            assert_eq!(banned.into_iter().find(|word| source.contains(word)), None, "in {}", file.display());
        }
    }
}

#[test]
fn no_imports_run_in_a_circle() {
    let sources = files(&source_root()).into_iter().map(|file| {
        let name = file.strip_prefix(source_root()).unwrap().with_extension("");
        (name.to_str().unwrap().to_owned(), fs::read_to_string(&file).unwrap())
    });
    let modules = Modules::parse(sources);
    for folder in ["engine", "api", "io/dns", "cli"] {
        assert_eq!(modules.circles_in(folder), [""; 0], "these import each other in a circle");
    }
}

#[test]
fn a_circle_is_found_through_a_reexport_and_between_folders() {
    let circles = |last: &str| {
        let files = [
            ("top/mod", "pub use self::one::inner::*;"),
            ("top/one/mod", ""),
            ("top/one/inner", "pub struct Item; fn call() { crate::top::two::run() }"),
            ("top/two", last),
        ];
        Modules::parse(files.into_iter().map(|(name, text)| (name.to_owned(), text.to_owned()))).circles_in("top")
    };
    assert_eq!(circles("fn run() {} #[cfg(test)] mod tests { use crate::top::Item; }"), [""; 0]);
    assert_eq!(circles("use super::Item; fn run() {}"), ["top/one", "top/two"]);
}

/// The paths that one file names, made absolute. Its tests are left out.
#[derive(Default)]
struct Module {
    path: ModulePath,
    imports: Vec<ModulePath>,
    reexports: Vec<ModulePath>,
    defines: BTreeSet<String>,
}

impl Module {
    /// A path into another crate ends up below this module, where it names no other module.
    fn absolute(&self, written: &[String]) -> ModulePath {
        let mut path = self.path.clone();
        for segment in written {
            match segment.as_str() {
                "crate" => path.clear(),
                "super" => _ = path.pop(),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        path
    }
}

fn flatten(tree: &UseTree, before: &[String]) -> Vec<Vec<String>> {
    let with = |last: String| [before, &[last]].concat();
    match tree {
        UseTree::Path(path) => flatten(&path.tree, &with(path.ident.to_string())),
        UseTree::Name(name) => vec![with(name.ident.to_string())],
        UseTree::Rename(renamed) => vec![with(renamed.ident.to_string())],
        UseTree::Glob(_) => vec![with("*".to_owned())],
        UseTree::Group(group) => group.items.iter().flat_map(|item| flatten(item, before)).collect(),
    }
}

impl<'ast> Visit<'ast> for Module {
    fn visit_item_use(&mut self, item: &'ast ItemUse) {
        let paths: Vec<_> = flatten(&item.tree, &[]).iter().map(|written| self.absolute(written)).collect();
        if matches!(item.vis, Visibility::Inherited) { &mut self.imports } else { &mut self.reexports }.extend(paths);
    }

    fn visit_path(&mut self, path: &'ast syn::Path) {
        let written: Vec<_> = path.segments.iter().map(|segment| segment.ident.to_string()).collect();
        if written.len() > 1 {
            self.imports.push(self.absolute(&written));
        }
        syn::visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, _: &'ast ItemMod) {}
}

struct Modules(BTreeMap<ModulePath, Module>);

impl Modules {
    /// Each source has its file's path below `src`, with no extension.
    fn parse(sources: impl Iterator<Item = (String, String)>) -> Self {
        let modules = sources.map(|(name, source)| {
            let path: ModulePath = name.split('/').filter(|part| *part != "mod").map(str::to_owned).collect();
            let file = syn::parse_file(&source).unwrap();
            let defines = file.items.iter().filter_map(|item| match item {
                syn::Item::Const(item) => Some(&item.ident),
                syn::Item::Enum(item) => Some(&item.ident),
                syn::Item::Fn(item) => Some(&item.sig.ident),
                syn::Item::Static(item) => Some(&item.ident),
                syn::Item::Struct(item) => Some(&item.ident),
                syn::Item::Trait(item) => Some(&item.ident),
                syn::Item::Type(item) => Some(&item.ident),
                _ => None,
            });
            let defines = defines.map(ToString::to_string).collect();
            let mut module = Module { path: path.clone(), defines, ..Module::default() };
            module.visit_file(&file);
            (path, module)
        });
        Self(modules.collect())
    }

    /// The module that defines what the path names.
    fn home_of(&self, path: &[String]) -> Option<&Module> {
        let module = (1..=path.len()).rev().find_map(|length| self.0.get(&path[..length]))?;
        let Some(name) = path.get(module.path.len()).filter(|name| !module.defines.contains(*name)) else {
            return Some(module);
        };
        module.reexports.iter().find_map(|reexport| {
            let (last, source) = reexport.split_last()?;
            (last == name || last == "*").then(|| self.home_of(&[source, std::slice::from_ref(name)].concat()))?
        })
    }

    /// The files and folders that are in a circle with others of their own folder.
    fn circles_in(&self, folder: &str) -> Vec<String> {
        let mut edges = BTreeSet::new();
        for from in self.0.values() {
            for to in from.imports.iter().filter_map(|import| self.home_of(import)).filter(|to| to.path != from.path) {
                let common = from.path.iter().zip(&to.path).take_while(|(a, b)| a == b).count();
                let entry = |module: &Module| module.path[..module.path.len().min(common + 1)].join("/");
                if from.path[..common].join("/").starts_with(folder) {
                    // A folder's mod.rs is an entry of that folder, like any other file in it.
                    let own_file = |module: &Module| if module.path.len() == common { "/mod" } else { "" };
                    edges.insert((entry(from) + own_file(from), entry(to) + own_file(to)));
                }
            }
        }
        assert!(!edges.is_empty(), "no imports were found in {folder}");
        // Only the edges of circles are left once those that begin or end a chain have been taken away.
        loop {
            let before = edges.clone();
            edges.retain(|(from, to)| {
                before.iter().any(|edge| edge.1 == *from) && before.iter().any(|edge| edge.0 == *to)
            });
            if edges == before {
                return edges.into_iter().map(|(from, _)| from).collect::<BTreeSet<_>>().into_iter().collect();
            }
        }
    }
}
