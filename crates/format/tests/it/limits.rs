//! Limits of a file that a table cannot reach, as its manifest or Python's Arrow gives out first.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int8Array, ListArray};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field};
use pennon_format::{ErrorKind, FileReader, FileWriter, Result, Rows, Schema, WriterOptions};

use crate::files::File;

#[test]
fn metadata_of_a_gibibyte() {
    let file = |bytes: usize| -> Result<Vec<u8>> {
        let options = WriterOptions::default();
        let fields = arrow_schema::Schema::new(vec![Field::new("x", DataType::Int8, true)]);
        let mut schema = Schema::from_arrow(&fields, options.version)?;
        schema.metadata.insert("note".into(), vec![0; bytes]);
        let parts = FileWriter::new(&schema, options)?.finish()?;
        Ok(parts.iter().map(|part| part.as_slice()).collect::<Vec<_>>().concat())
    };
    assert!(file(1 << 30).unwrap_err().to_string().contains("1 GiB"));
    let mut bytes = file((1 << 30) - 400).unwrap();
    assert_eq!(FileReader::open(&bytes, bytes.len() as u64, 512).unwrap().rows(), 0);

    // Another writer's, with a kibibyte more between its metadata and its footer.
    bytes.splice(bytes.len() - 40..bytes.len() - 40, [0; 1024]);
    let refused = FileReader::open(&bytes, bytes.len() as u64, 512).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::Unsupported);
}

#[test]
fn nesting_of_sixty_four_levels() {
    let nested = |levels: usize| {
        (1..levels).fold(Arc::new(Int8Array::from(vec![Some(7), None])) as ArrayRef, |items, _| {
            let item = Field::new_list_field(items.data_type().clone(), true);
            let offsets = OffsetBuffer::from_lengths([items.len(), 0]);
            Arc::new(ListArray::new(item.into(), offsets, items, None))
        })
    };
    let options = WriterOptions::default();
    assert_eq!(&File::write(&[nested(64)], options).read(&Rows::Range(0..2)).unwrap(), &nested(64));
    let past =
        arrow_schema::Schema::new(vec![Field::new("x", nested(65).data_type().clone(), true)]);
    assert!(
        Schema::from_arrow(&past, options.version).unwrap_err().to_string().contains("64 levels")
    );
}
