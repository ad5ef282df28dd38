//! Naming nested fields by path: `a.b`, or ``a.`b.c` `` where a name needs quoting.

use std::collections::{HashMap, HashSet};

use super::{Field, Schema};
use crate::{Error, Result};

/// The names in `a.b.c`. One that is empty, or holds a dot or a backtick, is written in backticks.
pub fn split_path(path: &str) -> Result<Vec<String>> {
    let bad = |why| Error::invalid(format!("{path:?} is not a column path: {why}"));
    let (mut names, mut chars) = (Vec::new(), path.chars().peekable());
    loop {
        let mut name = String::new();
        if chars.next_if_eq(&'`').is_some() {
            loop {
                match chars.next().ok_or_else(|| bad("a backtick is not closed"))? {
                    '`' if chars.next_if_eq(&'`').is_none() => break,
                    other => name.push(other),
                }
            }
        } else {
            name.extend(std::iter::from_fn(|| chars.next_if(|c| *c != '.')));
            if name.is_empty() {
                return Err(bad("a name is empty"));
            }
        }
        names.push(name);
        match chars.next() {
            None => return Ok(names),
            Some('.') => {}
            Some(_) => return Err(bad("a dot must follow the closing backtick")),
        }
    }
}

/// `name` in backticks, with those inside it doubled: a part of a path, or an SQL identifier.
pub fn quote_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The path that [`split_path`] turns into `names`, with backticks only where it needs them.
pub fn join_path(names: &[impl AsRef<str>]) -> String {
    let quote = |name: &str| match name.is_empty() || name.contains(['.', '`']) {
        true => quote_name(name),
        false => name.into(),
    };
    names.iter().map(|name| quote(name.as_ref())).collect::<Vec<_>>().join(".")
}

impl Schema {
    /// The fields along `path`, from the top level down. A top-level name matches as it stands,
    /// and a list's item may be left out of the path to one of its children.
    pub fn resolve(&self, path: &str) -> Result<Vec<&Field>> {
        self.resolve_by(path, |name| self.field(name))
    }

    /// [`Schema::resolve`] for many paths, without a search through the columns for each.
    pub fn resolver<'a>(&'a self) -> impl Fn(&str) -> Result<Vec<&'a Field>> {
        let columns = self.by_name();
        move |path| self.resolve_by(path, |name| columns.get(name).copied())
    }

    /// The top-level fields. Of two with one name, it has the first.
    pub fn by_name(&self) -> HashMap<&str, &Field> {
        self.fields.iter().rev().map(|field| (field.name.as_str(), field)).collect()
    }

    fn resolve_by<'a>(
        &'a self,
        path: &str,
        column: impl Fn(&str) -> Option<&'a Field>,
    ) -> Result<Vec<&'a Field>> {
        if let Some(field) = column(path) {
            return Ok(vec![field]);
        }
        let names = split_path(path)?;
        let mut chain = vec![column(&names[0]).ok_or_else(|| no_such_column(path, &self.fields))?];
        for name in &names[1..] {
            loop {
                let parent = chain[chain.len() - 1];
                if let Some(field) = parent.children.iter().find(|field| field.name == *name) {
                    chain.push(field);
                    break;
                }
                match &parent.children[..] {
                    [item] if !parent.is_struct() => chain.push(item),
                    family => return Err(no_such_column(path, family)),
                }
            }
        }
        Ok(chain)
    }

    /// The field at the end of `path`; see [`resolve`](Self::resolve).
    pub fn field_by_path(&self, path: &str) -> Result<&Field> {
        self.resolve(path)?.pop().ok_or_else(|| no_such_column(path, &self.fields))
    }

    /// The path of the field with this id.
    pub fn path_of(&self, id: i32) -> Option<String> {
        let (mut names, mut family) = (Vec::new(), &self.fields);
        loop {
            let field = family.iter().find(|field| field.walk().any(|below| below.id == id))?;
            names.push(&field.name);
            if field.id == id {
                return Some(join_path(&names));
            }
            family = &field.children;
        }
    }

    /// The fields that `paths` name, whole, under their ancestors, in order of first mention.
    pub fn project(&self, paths: &[impl AsRef<str>]) -> Result<Schema> {
        let (resolver, mut fields, mut places) = (self.resolver(), Vec::new(), HashMap::new());
        for path in paths {
            let chain = resolver(path.as_ref())?;
            match *places.entry(chain[0].id).or_insert(fields.len()) {
                place if place == fields.len() => fields.push(cut_down(&chain)),
                place => widen(&mut fields[place], &chain),
            }
        }
        Ok(Schema { fields, metadata: self.metadata.clone() })
    }

    /// The schema less the fields with these ids, and less any parent left without children.
    pub fn without(&self, ids: &[i32]) -> Schema {
        let mut schema = self.clone();
        prune(&mut schema.fields, &ids.iter().copied().collect());
        schema
    }
}

fn no_such_column(path: &str, family: &[Field]) -> Error {
    const SHOWN: usize = 20;
    let names: Vec<_> = family.iter().take(SHOWN).map(|field| &field.name).collect();
    let more = if family.len() > SHOWN { " and more" } else { "" };
    Error::invalid(format!("there is no column {path:?}; the names there are {names:?}{more}"))
}

/// The first field of `chain`, with only what leads to the last.
fn cut_down(chain: &[&Field]) -> Field {
    match chain {
        // A map is not one without both its keys and its values.
        [field, _, ..] if field.logical_type != "map" => {
            Field { children: vec![cut_down(&chain[1..])], ..(*field).clone() }
        }
        _ => chain[0].clone(),
    }
}

/// Adds to `kept`, a part of the first field of `chain`, what leads to the last.
fn widen(kept: &mut Field, chain: &[&Field]) {
    let Some(next) = chain.get(1) else { return *kept = chain[0].clone() };
    match kept.children.iter_mut().find(|child| child.name == next.name) {
        Some(child) => widen(child, &chain[1..]),
        None => kept.children.push(cut_down(&chain[1..])),
    }
}

fn prune(family: &mut Vec<Field>, ids: &HashSet<i32>) {
    family.retain_mut(|field| {
        let leaf = field.children.is_empty();
        prune(&mut field.children, ids);
        !ids.contains(&field.id) && (leaf || !field.children.is_empty())
    });
}
