//! The timestamps of Spark and Hive: a day and its nanoseconds, which no one Arrow type holds.

use std::collections::{HashMap, HashSet};

use parquet::{
    basic::Type,
    column::reader::ColumnReader,
    data_type::Int96,
    file::reader::{FileReader, SerializedFileReader},
    schema::types::ColumnPath,
};
use pennon::Result;

use super::{columnar::guarded, parquet_file::failed, source::Source};
use crate::{failure::invalid, interrupt};

#[derive(Default)]
struct TimeKinds {
    /// A time before 1677 or after 2262, which cannot be counted in nanoseconds.
    distant: bool,
    /// A time between two microseconds.
    fine: bool,
}

/// The columns that must be read in microseconds, in all of the files.
pub(super) fn distant_columns(sources: &[Source]) -> Result<HashSet<ColumnPath>> {
    let mut columns = HashMap::new();
    for source in sources {
        guarded(|| survey(source, &mut columns)).map_err(|error| error.within(source))?;
    }
    columns.retain(|_, seen| seen.distant);
    match columns.iter().find(|(_, seen)| seen.fine) {
        Some((path, _)) => Err(invalid(format!(
            "column {path} has times with nanoseconds, and times outside the years 1677 to 2262; \
             no timestamp type holds both, so round the one or bound the other"
        ))),
        None => Ok(columns.into_keys().collect()),
    }
}

fn survey(source: &Source, columns: &mut HashMap<ColumnPath, TimeKinds>) -> Result<()> {
    let file = SerializedFileReader::new(source.file()?).map_err(failed)?;
    let leaves = file.metadata().file_metadata().schema_descr().columns().iter().enumerate();
    for (index, leaf) in leaves.filter(|(_, leaf)| leaf.physical_type() == Type::INT96) {
        let seen = columns.entry(leaf.path().clone()).or_default();
        for group in 0..file.num_row_groups() {
            let reader = file.get_row_group(group).and_then(|it| it.get_column_reader(index));
            let ColumnReader::Int96ColumnReader(mut reader) = reader.map_err(failed)? else {
                break;
            };
            loop {
                interrupt::check()?;
                let (mut defined, mut repeated, mut times) = Default::default();
                let read =
                    reader.read_records(8192, Some(&mut defined), Some(&mut repeated), &mut times);
                if read.map_err(failed)?.2 == 0 {
                    break;
                }
                times.iter().for_each(|time| seen.add(time));
            }
        }
    }
    Ok(())
}

impl TimeKinds {
    fn add(&mut self, time: &Int96) {
        // Both counts wrap round alike, so their difference is right even where they are not.
        let (micros, nanos) = (time.to_micros(), time.to_nanos());
        let beyond = nanos.wrapping_sub(micros.wrapping_mul(1000));
        self.distant |= i128::from(micros) * 1000 + i128::from(beyond) != i128::from(nanos);
        self.fine |= beyond != 0;
    }
}
