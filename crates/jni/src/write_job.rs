//! A write as the driver and every task understand it alike: its schema, its options, its commit.

use std::sync::Arc;

use arrow_array::{cast::AsArray, new_empty_array};
use arrow_schema::{DataType, FieldRef, Fields, Schema, SchemaRef};
use pennon::{
    At, Dataset, EditOptions, Error, ErrorKind, NewFragment, Result, Transaction, WriteMode,
    WriteOptions, WrittenEdits,
};
use serde::{Deserialize, Serialize};

use crate::{
    condition::Condition,
    declare::Declarations,
    decode, from_spark, invalid, properties,
    references::BlobSources,
    row_edits::RowEdits,
    settings::{self, Settings, configure, is_known, new_schema},
    spark_types::{self, has_blobs},
    table::{Location, SESSION, Snapshot},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
enum Mode {
    Create {},
    Append {},
    Overwrite {},
    OverwriteWhere { filter: Condition },
    EditRows { assigned: Option<Vec<String>> },
    Backfill { adds: bool },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteTarget {
    pub location: Location,
    mode: Mode,
    base: Option<Snapshot>,
    schema: Option<String>,
    properties: Settings,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WriteJob {
    pub target: WriteTarget,
    pub input: String,
    options: Settings,
    pub sources: Vec<Snapshot>,
}

/// One batch of a streaming query.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Epoch {
    query: String,
    number: u64,
}

/// What a task has written, on its way to the driver. Only Rust looks into it.
#[derive(Serialize, Deserialize)]
pub enum Written {
    Fragments(Vec<Vec<u8>>),
    Edits(WrittenEdits),
}

fn gathered(results: &[String]) -> Result<(Vec<NewFragment>, Vec<WrittenEdits>)> {
    let (mut fragments, mut edits) = (Vec::new(), Vec::new());
    for result in results {
        match decode(result)? {
            Written::Fragments(own) => fragments.extend(own),
            Written::Edits(own) => edits.push(own),
        }
    }
    Ok((fragments.iter().map(|it| NewFragment::from_bytes(it)).collect::<Result<_>>()?, edits))
}

pub struct Resolved {
    /// Of the batches to write.
    pub schema: SchemaRef,
    pub options: EditOptions,
    /// The version that is changed, unless the write only makes fragments.
    pub edited: Option<Dataset>,
}

impl WriteJob {
    pub fn resolve(&self) -> Result<Resolved> {
        let (target, mut options) = (&self.target, EditOptions::default());
        let base = target.base.as_ref().map(Snapshot::open).transpose()?;
        options.write = self.write_options()?;
        let mut declarations = Declarations::among(target.properties.iter().chain(&self.options));
        let schema = match (&target.schema, &base) {
            (Some(columns), _) => {
                let inherited = base.as_ref().map(Dataset::file_version).transpose()?;
                let version = options.write.file_version.or(inherited).unwrap_or_default();
                new_schema(columns, &target.properties, declarations, version)?
            }
            (None, Some(base)) => {
                let (old, new) = (base.schema(), self.new_columns(base)?);
                let all: Fields = old.fields().iter().chain(&new).cloned().collect();
                declarations.confirm(&all, "")?;
                declarations.finish()?;
                options.new_columns = (!new.is_empty()).then(|| Schema::new(new));
                Schema::new_with_metadata(all, old.metadata().clone())
            }
            (None, None) => return Err(invalid("a new table needs columns")),
        };
        // A table's property lets all its writers store URIs, unless the write says otherwise.
        const EXTERNAL: &str = "allow_external_blob_outside_bases";
        if let Some(value) =
            schema.metadata().get(EXTERNAL).filter(|_| self.option(EXTERNAL).is_none())
        {
            configure(&mut options.write, EXTERNAL, value)?;
        }
        let is_edit = match &target.mode {
            Mode::Create {} | Mode::Overwrite {} => false,
            Mode::Append {} => options.new_columns.is_some(),
            Mode::OverwriteWhere { filter } => {
                options.delete_where = Some(filter.to_expr(schema.fields())?.into());
                true
            }
            Mode::EditRows { .. } | Mode::Backfill { .. } => true,
        };
        options.set_columns = self.set_columns(schema.fields())?;
        let fields: Vec<_> = schema.fields().iter().map(from_spark::written).collect();
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata));
        Ok(Resolved { schema, options, edited: base.filter(|_| is_edit) })
    }

    fn option(&self, name: &str) -> Option<&String> {
        self.options.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The columns of the rows that the table lacks, if it is to gain them.
    fn new_columns(&self, base: &Dataset) -> Result<Fields> {
        let merges = self.option("mergeSchema").map(|it| settings::parse("mergeSchema", it));
        if !matches!(self.target.mode, Mode::Backfill { adds: true })
            && merges.transpose()? != Some(true)
        {
            return Ok(Fields::empty());
        }
        let schema = base.schema();
        let is_new = |new: &&FieldRef| {
            !schema.fields().iter().any(|old| old.name().eq_ignore_ascii_case(new.name()))
        };
        let given = spark_types::parse(&self.input)?;
        let new =
            given.iter().filter(is_new).map(|field| field.as_ref().clone().with_nullable(true));
        Declarations::among(schema.metadata().iter().chain(&self.options)).apply(
            &new.collect(),
            "",
            base.file_version()?,
        )
    }

    fn assigned(&self, columns: &Fields) -> Vec<String> {
        match &self.target.mode {
            Mode::EditRows { assigned: Some(names) } => names.clone(),
            _ => columns.iter().map(|field| field.name().clone()).collect(),
        }
    }

    fn set_columns(&self, columns: &Fields) -> Result<Vec<String>> {
        let holds_none = |name: &String| columns.find(name).is_some_and(|(_, it)| !has_blobs(it));
        Ok(match self.target.mode {
            Mode::Backfill { .. } => {
                spark_types::parse(&self.input)?.iter().map(|it| it.name().clone()).collect()
            }
            Mode::EditRows { .. } => {
                self.assigned(columns).into_iter().filter(holds_none).collect()
            }
            _ => Vec::new(),
        })
    }

    /// What makes edits of Spark's rows, if they come with addresses.
    pub fn row_edits(&self, resolved: &Resolved) -> Option<RowEdits> {
        let is_backfill = matches!(self.target.mode, Mode::Backfill { .. });
        let is_addressed = is_backfill || matches!(self.target.mode, Mode::EditRows { .. });
        Some(RowEdits {
            base: resolved.edited.clone().filter(|_| is_addressed)?,
            schema: resolved.schema.clone(),
            assigned: self.assigned(resolved.schema.fields()),
            set_columns: resolved.options.set_columns.clone(),
            is_backfill,
        })
    }

    /// Refuses wrong options and columns before any task starts.
    pub fn check(&self) -> Result<()> {
        let Resolved { schema, options, edited } = self.resolve()?;
        let no_rows = new_empty_array(&DataType::Struct(spark_types::parse(&self.input)?));
        from_spark::convert_struct(
            no_rows.as_struct(),
            schema.fields(),
            &mut BlobSources::new(Vec::new()),
        )?;
        let Some(base) = edited else { return Ok(()) };
        if options.new_columns.is_some() && options.delete_where.is_some() {
            return Err(invalid("an overwrite by filter cannot add columns; add them first"));
        } else if let Mode::Backfill { .. } = self.target.mode {
            self.check_addresses(&base)?;
        }
        base.write_edits([], &options).map(drop)
    }

    /// A query that reads another version of the table has addresses of other rows, if the rows have
    /// been replaced since.
    fn check_addresses(&self, base: &Dataset) -> Result<()> {
        for read in self.sources.iter().filter(|source| source.root == base.uri()) {
            read.open()?;
            let since: Vec<_> = (read.version + 1..=base.version()).collect();
            let known = base.describe_versions(&since)?;
            let replaces = |kind: &str| ["Overwrite", "Restore", "Unknown"].contains(&kind);
            if known.len() < since.len() || known.iter().any(|it| replaces(&it.operation)) {
                let message = format!(
                    "the query reads version {} of the table, whose rows may have been replaced since; \
                     read the table again",
                    read.version
                );
                return Err(Error::new(ErrorKind::Conflict, message));
            }
        }
        Ok(())
    }

    /// An epoch that has been committed before is dropped.
    pub fn commit(&self, results: &[String], epoch: Option<Epoch>) -> Result<()> {
        let name = |epoch: &Epoch| format!("spark-{}", epoch.query);
        let is_done = || match (&epoch, self.target.location.open(At::Latest)) {
            (Some(epoch), Ok(latest)) => {
                Ok(latest.last_number(&name(epoch))? >= Some(epoch.number))
            }
            _ => Result::Ok(false),
        };
        if epoch.is_some() && is_done()? {
            return self.discard(results);
        }
        let committed = self.transaction(results).and_then(|change| match &epoch {
            Some(_)
                if change.rows_inserted() == 0
                    && change.read_version().is_some()
                    && matches!(self.target.mode, Mode::Append {}) =>
            {
                Ok(())
            }
            Some(epoch) => change.numbered(&name(epoch), epoch.number).commit().map(drop),
            None => change.commit().map(drop),
        });
        use ErrorKind::*;
        match committed {
            Err(error) if matches!(error.kind(), Conflict | RetryableConflict | AlreadyExists) => {
                _ = self.discard(results); // The conflict is what to report, and cleanup takes the rest.
                if epoch.is_some() && is_done()? { Ok(()) } else { Err(error) }
            }
            other => other,
        }
    }

    fn transaction(&self, results: &[String]) -> Result<Transaction> {
        let (Resolved { schema, options, edited }, (fragments, edits)) =
            (self.resolve()?, gathered(results)?);
        let WriteTarget { location, base, .. } = &self.target;
        let version = base.as_ref().map(|it| it.version);
        match edited {
            Some(base) => Transaction::of_edits(&base, &edits, &options),
            None => Transaction::of_fragments(
                &location.uri,
                fragments,
                Some(&schema),
                version,
                &options.write,
            ),
        }
    }

    pub fn discard(&self, results: &[String]) -> Result<()> {
        let ((fragments, edits), location) = (gathered(results)?, &self.target.location);
        match edits.is_empty() {
            true => Dataset::discard_fragments(&location.uri, &fragments, &self.write_options()?),
            false => location.open(At::Latest)?.discard_edits(&edits),
        }
    }

    fn write_options(&self) -> Result<WriteOptions> {
        let mut options = WriteOptions::from(match self.target.mode {
            Mode::Create {} => WriteMode::Create,
            Mode::Overwrite {} => WriteMode::Overwrite,
            _ => WriteMode::Append,
        });
        options.storage_options = self.target.location.storage.clone();
        options.session = Some(SESSION.clone());
        for (key, value) in &self.target.properties {
            configure(&mut options, key, value)?;
        }
        for (key, value) in &self.options {
            if !configure(&mut options, key, value)? && !is_known(key) {
                return Err(invalid(format!("there is no write option {key:?}")));
            }
            properties::check_setting(key)?;
        }
        Ok(options)
    }
}
