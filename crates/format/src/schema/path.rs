//! Naming nested fields by path: `a.b`, or ``a.`b.c` `` where a name needs quoting.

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
        if let Some(field) = self.field(path) {
            return Ok(vec![field]);
        }
        let mut chain: Vec<&Field> = Vec::new();
        for name in split_path(path)? {
            loop {
                let family = chain.last().map_or(&self.fields, |parent| &parent.children);
                if let Some(field) = family.iter().find(|field| field.name == name) {
                    chain.push(field);
                    break;
                }
                match (chain.last(), &family[..]) {
                    (Some(parent), [item]) if !parent.is_struct() => chain.push(item),
                    _ => return Err(no_such_column(path, family)),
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
        let mut fields = Vec::new();
        for path in paths {
            graft(&mut fields, &self.resolve(path.as_ref())?);
        }
        Ok(Schema { fields, metadata: self.metadata.clone() })
    }

    /// The schema less the fields with these ids, and less any parent left without children.
    pub fn without(&self, ids: &[i32]) -> Schema {
        let mut schema = self.clone();
        prune(&mut schema.fields, ids);
        schema
    }
}

fn no_such_column(path: &str, family: &[Field]) -> Error {
    const SHOWN: usize = 20;
    let names: Vec<_> = family.iter().take(SHOWN).map(|field| &field.name).collect();
    let more = if family.len() > SHOWN { " and more" } else { "" };
    Error::invalid(format!("there is no column {path:?}; the names there are {names:?}{more}"))
}

fn graft(family: &mut Vec<Field>, chain: &[&Field]) {
    let [field, below @ ..] = chain else { return };
    match (family.iter_mut().find(|kept| kept.name == field.name), below) {
        (Some(kept), []) => *kept = (*field).clone(),
        (Some(kept), _) => graft(&mut kept.children, below),
        (None, _) => {
            let mut kept = (*field).clone();
            // A map is not one without both its keys and its values.
            if !below.is_empty() && field.logical_type != "map" {
                kept.children.clear();
                graft(&mut kept.children, below);
            }
            family.push(kept);
        }
    }
}

fn prune(family: &mut Vec<Field>, ids: &[i32]) {
    family.retain_mut(|field| {
        let leaf = field.children.is_empty();
        prune(&mut field.children, ids);
        !ids.contains(&field.id) && (leaf || !field.children.is_empty())
    });
}
