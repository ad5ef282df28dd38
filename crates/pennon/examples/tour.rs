//! Writes a table, and reads it by scan, by row and by key. Run: `cargo run --example tour`.

use std::{error::Error, sync::Arc};

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, StringArray};
use pennon::{At, Dataset, IndexKind, IndexOptions, Projection, WriteMode};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let uri = format!("{}/birds.lance", folder.path().display());

    let batch = RecordBatch::try_from_iter([
        ("name", Arc::new(StringArray::from(vec!["wren", "heron", "swift"])) as ArrayRef),
        ("grams", Arc::new(Int64Array::from(vec![9, 1500, 42]))),
    ])?;
    let stream = || RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    Dataset::write(&uri, stream(), &WriteMode::Create.into())?;
    Dataset::write(&uri, stream(), &WriteMode::Append.into())?;

    let birds = Dataset::open(&uri)?;
    assert_eq!((birds.version(), birds.count_rows()?), (2, 6));

    let light = birds.scan().filter("grams < 100").project(Projection::columns(["name"]));
    for batch in light.batches()? {
        println!("{:?}", batch?.column(0));
    }

    let chosen = birds.take(&[4, 0, 4], &Projection::all())?;
    assert_eq!(chosen.num_rows(), 3);

    let indexed = birds.create_index(&IndexOptions::new("name", IndexKind::BTree))?;
    let wrens = indexed.scan().filter("name = 'wren'");
    assert_eq!(wrens.count()?, 2);
    print!("{}", wrens.explain()?);

    let fewer = birds.delete("name = 'heron'", Default::default())?.dataset;
    assert_eq!(fewer.count_rows()?, 4);
    assert_eq!(fewer.checkout(&At::Version(1))?.count_rows()?, 3);
    Ok(())
}
