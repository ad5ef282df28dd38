//! Building an index of a column.

use pennon_expr::{ColumnPath, Scope};

use crate::{
    Error, ErrorKind, Result,
    commit::{CreateIndex, Pending},
    index::{self, Kind},
    manifest::Fragment,
    query::Scan,
    read::Projection,
    snapshot::Snapshot,
};

pub(crate) fn scalar(
    snapshot: &Snapshot,
    column: &str,
    kind: &str,
    name: Option<&str>,
    replace: bool,
) -> Result<Pending> {
    let kind = Kind::named(kind)?;
    snapshot.manifest.check_writable()?;
    let path = ColumnPath::find(column, &Scope::new(snapshot.schema.clone()))?.0.to_string();
    let chain = snapshot.manifest.schema.resolve(&path)?;
    kind.check_field(&chain, &path)?;
    let field = chain[chain.len() - 1];
    let name = name.map_or_else(|| format!("{path}_idx"), str::to_owned);
    if let Some(old) = snapshot.manifest.indices.iter().find(|index| index.name == name)
        && (!replace || old.fields != [field.id])
    {
        let advice = if replace { "it is of another column" } else { "replace it" };
        let message =
            format!("there is an index named {name:?} already; {advice}, or choose another name");
        return Err(Error::new(ErrorKind::AlreadyExists, message));
    }

    let scan = Scan::of(snapshot).project(Projection::columns([path])).with_deleted_rows();
    let values = |fragment: &Fragment, rows| {
        let batches = scan.clone().fragments([fragment.short_id()]).batch_size(rows).batches()?;
        Ok(Box::new(batches.map(|batch| Ok(batch?.remove_column(0)))) as _)
    };
    let (index, written) = index::new_segment(snapshot, kind, name, field, &values)?;
    Ok(Pending::new(snapshot, CreateIndex { index }, written))
}
