//! The crate's files import each other in one direction only.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// The names in a path. Those of a module start below `crate`.
type Names = Vec<String>;
type Sources = BTreeMap<Names, TokenStream>;

fn read_sources(folder: &Path, module: &[String], sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let inner = match path.file_stem().unwrap().to_str().unwrap() {
            "main" => continue,
            "lib" | "mod" => module.to_vec(),
            name => [module, &[name.into()]].concat(),
        };
        if path.is_dir() {
            read_sources(&path, &inner, sources);
        } else {
            sources.insert(inner, fs::read_to_string(path).unwrap().parse().unwrap());
        }
    }
}

/// Every `a::b`, in attributes and macros too, with `a::{b, c}` spelt out.
fn find_paths(tokens: TokenStream, prefix: &[String], found: &mut Vec<Names>) {
    let (mut path, mut colons) = (Names::new(), 0);
    for token in tokens {
        match token {
            TokenTree::Punct(mark) if mark.as_char() == ':' => {
                colons += 1;
                continue;
            }
            TokenTree::Punct(glob) if colons == 2 => path.push(glob.to_string()),
            TokenTree::Ident(name) if colons == 2 => path.push(name.to_string()),
            TokenTree::Ident(name) => {
                found.push(std::mem::replace(&mut path, [prefix, &[name.to_string()]].concat()));
            }
            TokenTree::Group(group) if colons == 2 && group.delimiter() == Delimiter::Brace => {
                find_paths(group.stream(), &std::mem::take(&mut path), found);
            }
            // `pub(in crate::a)` imports nothing.
            TokenTree::Group(_) if path == ["pub"] => {}
            TokenTree::Group(group) => find_paths(group.stream(), &[], found),
            _ => {}
        }
        colons = 0;
    }
    found.push(path);
}

/// The files in which the paths of `module` end.
fn imports(module: &Names, sources: &Sources) -> BTreeSet<Names> {
    let mut paths = Vec::new();
    find_paths(sources[module].clone(), &[], &mut paths);
    let mut imported = BTreeSet::<Names>::new();
    for path in paths.iter().filter(|path| path.len() > 1) {
        let by_name = imported.iter().find(|known| known.last() == path.first());
        let mut at = by_name.map_or(&module[..], |known| &known[..known.len() - 1]).to_vec();
        for name in path {
            match name.as_str() {
                "crate" => at.clear(),
                "super" => drop(at.pop()),
                "self" => {}
                _ if sources.contains_key(&[&at[..], std::slice::from_ref(name)].concat()) => {
                    at.push(name.clone());
                }
                _ => break,
            }
        }
        if at != *module {
            imported.insert(at);
        }
    }
    imported
}

/// The modules that import themselves by way of others.
fn on_cycles(sources: &Sources) -> Vec<String> {
    let graph: BTreeMap<_, _> = sources.keys().map(|it| (it, imports(it, sources))).collect();
    let reaches_itself = |start: &&Names| {
        let (mut seen, mut next) = (BTreeSet::new(), vec![*start]);
        while let Some(module) = next.pop() {
            next.extend(graph[module].iter().filter(|other| seen.insert(*other)));
        }
        seen.contains(start)
    };
    sources.keys().filter(reaches_itself).map(|it| format!("/{}", it.join("/"))).collect()
}

#[test]
fn no_file_imports_one_that_imports_it() {
    let mut sources = Sources::new();
    read_sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &[], &mut sources);
    assert!(imports(&Names::new(), &sources).contains(&vec!["args".to_string()]));
    assert_eq!(on_cycles(&sources), [""; 0]);
}

#[test]
fn a_cycle_is_found_however_its_paths_are_written() {
    let cycles = |child: &str| {
        let files = [("", "mod a;"), ("a", "mod b; fn f() { b::g() }"), ("a b", child)];
        let source = |(module, text): (&str, &str)| {
            (module.split_whitespace().map(String::from).collect(), text.parse().unwrap())
        };
        on_cycles(&files.map(source).into())
    };
    for child in ["use super::f;", "use super::*;", "use crate::{a::{f}};", "#[x(crate::a::f)]"] {
        assert_eq!(cycles(child), ["/a", "/a/b"], "{child}");
    }
    assert_eq!(cycles("pub(in crate::a) fn g() {} // super::f"), [""; 0]);
}
