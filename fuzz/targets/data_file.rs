//! One data file: its footer, schema, page layouts, codecs and zone statistics.
#![no_main]

use std::sync::Arc;

use pennon_format::{Column, Decoder, Field, FileReader, Result, Rows, Source};

/// A few bytes may validly describe billions of rows.
const MOST_ROWS: u64 = 5000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read_file(&bytes.to_vec(), bytes.len() as u64);
});

fn read_file(source: &dyn Source, size: u64) -> Result<()> {
    let file = Arc::new(FileReader::open(source, size, 256)?);
    let schema = file.schema()?;
    let owners = schema.column_owners(file.version());
    let column_of = |id| owners.iter().position(|&owner| owner == id).map(|index| index as u32);
    let rows = file.rows().min(MOST_ROWS);
    let sparse: Vec<u32> = (1..rows as u32).step_by(397).collect();
    let dense: Vec<u32> = (0..rows as u32).step_by(3).collect();
    for field in &schema.fields {
        if let (Some(index), Ok(data_type)) = (column_of(field.id), field.stored_type()) {
            let _ = file.zones(source, index, &data_type);
        }
        let Ok(column) = file.column(field, &column_of) else { continue };
        let _ = (column.encodings(), column.stored_bytes(), column.sampled_bytes());
        let _ = column.decoded_bytes(&(file.rows() / 2..file.rows()));
        let ranges = [0..rows, rows / 3..rows / 2].map(Rows::Range);
        for rows in ranges.into_iter().chain([Rows::Picked(&sparse), Rows::Picked(&dense)]) {
            let _ = read_rows(field, &column, source, rows);
        }
    }
    Ok(())
}

fn read_rows(field: &Field, column: &Column, source: &dyn Source, rows: Rows) -> Result<()> {
    let count = match &rows {
        Rows::Range(range) => range.clone().count(),
        Rows::Picked(picked) => picked.len(),
    };
    let natural = field.stored_type()?;
    let as_view = natural.is_string() && count % 2 == 1;
    let output = if as_view { "Utf8View".parse().unwrap() } else { natural };
    let mut decoder = Decoder::new(field, &output, count)?;
    decoder.read(column, source, &rows)?;
    let array = decoder.finish()?;
    assert_eq!(array.len(), count);
    array.to_data().validate_full().unwrap();
    Ok(())
}
