//! The folders of the library import downward only.

use std::{fs, path::Path};

use proc_macro2::{TokenStream, TokenTree};

/// From the top. Those on one line do not use each other.
const LAYERS: [&[&str]; 14] = [
    &["lance_file"],
    &["dataset"],
    &["change", "history"],
    &["query"],
    &["index", "write", "commit"],
    &["blob"],
    &["read"],
    &["snapshot"],
    &["rows", "session", "conform"],
    &["manifest"],
    &["file"],
    &["pool"],
    &["interrupt"],
    &["error"],
];
/// What the crate's root hands on from the bottom, or from another crate.
const FROM_BELOW: [&str; 4] = ["Error", "ErrorKind", "Result", "FileVersion"];

fn depth(folder: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&folder))
}

/// What a source file says of other folders and of types.
#[derive(Default)]
struct Mentions {
    /// The names that follow `crate::`.
    used: Vec<String>,
    defined: Vec<String>,
    /// Types that it gives methods to. That would hide a use from the imports.
    extended: Vec<String>,
}

impl Mentions {
    /// The file is `levels` modules below the root.
    fn read(&mut self, stream: TokenStream, levels: usize, is_file: bool) {
        let tokens: Vec<_> = stream.into_iter().collect();
        let word = |at: usize| tokens.get(at).map(TokenTree::to_string).unwrap_or_default();
        for (at, token) in tokens.iter().enumerate() {
            let TokenTree::Ident(name) = token else {
                if let TokenTree::Group(group) = token
                    && word(at.wrapping_sub(1)) != "tests"
                {
                    self.read(group.stream(), levels, false);
                }
                continue;
            };
            let climbs = (0..levels).all(|step| word(at + 3 * step) == "super");
            let root = if climbs { at + 3 * levels } else { at + 3 };
            match name.to_string().as_str() {
                "struct" | "enum" => self.defined.push(word(at + 1)),
                "impl" if is_file && (at == 0 || word(at - 1).ends_with([';', '}', ']'])) => {
                    let head =
                        (at + 1..tokens.len()).map(word).take_while(|word| !word.starts_with('{'));
                    let head: Vec<_> = head.collect();
                    let count = |sign: &str, end: usize| {
                        head[..end].iter().filter(|it| *it == sign).count()
                    };
                    let is_outside =
                        |&at: &usize| head[at] != "<" && count("<", at) == count(">", at);
                    let own = head[(0..head.len()).find(is_outside).unwrap()].clone();
                    self.extended.extend((!head.contains(&"for".into())).then_some(own));
                }
                name if (name == "crate" || climbs) && word(at + 1) == ":" => match &tokens[root] {
                    TokenTree::Group(list) => {
                        let items: Vec<_> =
                            list.stream().into_iter().map(|it| it.to_string()).collect();
                        self.used
                            .extend(items.split(|it| it == ",").flat_map(|it| it.first().cloned()));
                    }
                    name => self.used.push(name.to_string()),
                },
                _ => {}
            }
        }
    }

    fn read_all(&mut self, path: &Path, levels: usize) {
        if path.is_dir() {
            let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
            paths.for_each(|it| self.read_all(&it, levels + usize::from(!it.ends_with("mod.rs"))));
        } else {
            self.read(fs::read_to_string(path).unwrap().parse().unwrap(), levels, true);
        }
    }

    fn faults(&self, folder: &str) -> Vec<String> {
        let own = depth(folder).unwrap_or_else(|| panic!("give {folder} a place in LAYERS"));
        let may_use =
            |name: &str| name == folder || FROM_BELOW.contains(&name) || depth(name) > Some(own);
        let upward = self.used.iter().filter(|name| !may_use(name));
        let foreign = self.extended.iter().filter(|name| !self.defined.contains(name));
        let upward = upward.map(|name| format!("{folder} uses {name}"));
        upward.chain(foreign.map(|name| format!("{folder} extends {name}"))).collect()
    }
}

#[test]
fn no_folder_uses_one_above_or_beside_it() {
    let (mut faults, mut uses) = (Vec::new(), 0);
    for entry in fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap() {
        let (path, mut mentions) = (entry.unwrap().path(), Mentions::default());
        if !path.ends_with("lib.rs") {
            mentions.read_all(&path, 1);
            faults.extend(mentions.faults(path.file_stem().unwrap().to_str().unwrap()));
            uses += mentions.used.len();
        }
    }
    assert_eq!(faults, [""; 0]);
    assert!(uses > 300, "{uses}");
}

#[test]
fn an_upward_use_is_found_however_it_is_written() {
    for (source, fault) in [
        ("use crate::{rows::{A, B}, blob::C};", "read uses blob"),
        ("fn f() { crate::Dataset::open() }", "read uses Dataset"),
        ("use super::super::query::Scan;", "read uses query"),
        ("struct A; impl<'a> Snapshot {} impl A {} impl B for C {}", "read extends Snapshot"),
    ] {
        let mut mentions = Mentions::default();
        mentions.read(source.parse().unwrap(), 2, true);
        assert_eq!(mentions.faults("read"), [fault]);
    }
}
