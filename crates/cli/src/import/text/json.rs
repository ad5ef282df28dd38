//! JSON objects to batches: objects become structs, and arrays lists.

use std::{collections::HashMap, sync::Arc};

use arrow_array::{ArrayRef, ListArray, RecordBatch, StringArray, StructArray, cast::AsArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::{DataType, Field, FieldRef, Fields};
use compact_str::CompactString;
use pennon::Result;
use pennon_format::schema::item;

use super::{
    args::TextArgs,
    cell::Cell,
    decode::Lines,
    json_records::{Json, Records},
    limits::{BATCH_BYTES, BATCH_ROWS, MAX_COLUMNS},
    plan::ColumnPlan,
    survey::Survey,
};
use crate::{
    failure::invalid,
    import::{source::Source, stream::Stream},
    terminal::note,
};

/// An inner object with more keys than this, over all rows, is a map rather than a record.
const MAX_INNER_KEYS: usize = 1000;

/// `table` has the fields of the table being appended to, if any.
pub(in crate::import) fn read(
    sources: Vec<Source>,
    args: &TextArgs,
    table: &Fields,
) -> Result<Stream> {
    let mut top = Keys::default();
    for source in &sources {
        survey(&mut top, source, args).map_err(|error| error.within(source))?;
    }
    if top.shapes.is_empty() {
        return Err(invalid(format!("{}: the file is empty, or has no keys", sources[0])));
    }
    let builder = Arc::new(top.builder("", &|name| args.wanted(name, table)));
    let DataType::Struct(fields) = builder.data_type() else { unreachable!("keys make a struct") };
    let schema = args.schema(&fields)?;
    let (files, args) = (sources.into_iter().map(|source| (source, ())).collect(), args.clone());
    Ok(Stream::of_files(schema, files, move |source, ()| {
        let mut records = Records::new(Lines::open(source, &args)?);
        let (builder, args) = (builder.clone(), args.clone());
        Ok(std::iter::from_fn(move || batch(&mut records, &builder, &args).transpose()))
    }))
}

fn survey(top: &mut Keys, source: &Source, args: &TextArgs) -> Result<()> {
    let mut records = Records::new(Lines::open(source, args)?);
    while let Some(record) = records.next(args)? {
        let Json::Object(entries) = &record.object else { continue };
        let file_and_line = || format!("{source}, line {}", record.line);
        top.observe(entries, args, &file_and_line)
            .map_err(|e| e.within(format!("line {}", record.line)))?;
        if top.shapes.len() > MAX_COLUMNS {
            return Err(invalid(format!("there are more than {MAX_COLUMNS} different keys")));
        }
    }
    Ok(())
}

fn batch(records: &mut Records, builder: &Builder, args: &TextArgs) -> Result<Option<RecordBatch>> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    let width = if let Builder::Struct { fields, .. } = builder { fields.len() } else { 1 };
    while rows.len() < BATCH_ROWS && bytes < BATCH_BYTES {
        let Some(record) = records.next(args)? else { break };
        bytes += record.bytes + 16 * width;
        rows.push(record);
    }
    if rows.is_empty() {
        return Ok(None);
    }
    let values: Vec<_> = rows.iter().map(|record| (record.line, &record.object)).collect();
    Ok(Some(builder.build(&values, args)?.as_struct().into()))
}

fn cell<'a>(value: &'a Json, args: &TextArgs) -> Cell<'a> {
    match value {
        Json::Bool(value) => Cell::Bool(*value),
        Json::Number(digits) => Cell::Number(digits),
        Json::Text(text) if !args.is_null(text) => Cell::Text(text),
        _ => Cell::Null,
    }
}

/// What the values in one place have been so far.
enum Shape {
    Unknown,
    Scalar(Box<Survey>),
    List(Box<Shape>),
    Object(Keys),
    /// No one Arrow type holds them, as has been clear since this place.
    Mixed(String),
}

#[derive(Default)]
struct Keys {
    /// Each key, its values' shape, and the last object that had it.
    shapes: Vec<(String, Shape, u64)>,
    positions: HashMap<String, usize>,
    objects: u64,
}

impl Keys {
    fn observe(
        &mut self,
        entries: &[(CompactString, Json)],
        args: &TextArgs,
        file_and_line: &dyn Fn() -> String,
    ) -> Result<()> {
        self.objects += 1;
        for (key, value) in entries {
            let at = self.positions.get(key.as_str()).copied().unwrap_or_else(|| {
                self.positions.insert(key.to_string(), self.shapes.len());
                self.shapes.push((key.to_string(), Shape::Unknown, 0));
                self.shapes.len() - 1
            });
            let (_, shape, last) = &mut self.shapes[at];
            if std::mem::replace(last, self.objects) == self.objects {
                return Err(invalid(format!("the key {key:?} appears twice in one object")));
            }
            shape.observe(value, args, file_and_line)?;
        }
        Ok(())
    }

    fn builder<'a>(&self, prefix: &str, wanted: &dyn Fn(&str) -> Option<&'a DataType>) -> Builder {
        let children = self.shapes.iter();
        let children =
            children.map(|(key, shape, _)| shape.builder(&format!("{prefix}{key}"), wanted(key)));
        let children: Vec<Builder> = children.collect();
        let fields = self.shapes.iter().zip(&children);
        let fields =
            fields.map(|((key, ..), child)| Field::new(key, child.data_type(), true)).collect();
        Builder::Struct { fields, positions: self.positions.clone(), children }
    }
}

impl Shape {
    fn observe(
        &mut self,
        value: &Json,
        args: &TextArgs,
        file_and_line: &dyn Fn() -> String,
    ) -> Result<()> {
        match (&mut *self, value) {
            (Self::Mixed(_), _) | (_, Json::Null) => {}
            (_, Json::Text(text)) if args.is_null(text) => {}
            (Self::Unknown, _) => {
                *self = match value {
                    Json::List(_) => Self::List(Box::new(Self::Unknown)),
                    Json::Object(_) => Self::Object(Keys::default()),
                    _ => Self::Scalar(Box::new(Survey::of_json(args))),
                };
                self.observe(value, args, file_and_line)?;
            }
            (Self::Scalar(survey), Json::Bool(_) | Json::Number(_) | Json::Text(_)) => {
                survey.observe(cell(value, args), file_and_line);
            }
            (Self::List(shape), Json::List(items)) => {
                items.iter().try_for_each(|item| shape.observe(item, args, file_and_line))?;
            }
            (Self::Object(keys), Json::Object(entries))
                if entries.len().max(keys.shapes.len()) <= MAX_INNER_KEYS =>
            {
                keys.observe(entries, args, file_and_line)?;
            }
            _ => *self = Self::Mixed(file_and_line()),
        }
        Ok(())
    }

    fn builder(&self, path: &str, wanted: Option<&DataType>) -> Builder {
        match (self, wanted) {
            (Self::Unknown, _) => {
                Builder::Scalar(Survey::of_json(&TextArgs::default()).plan(path, wanted, None))
            }
            (Self::Scalar(survey), _) => Builder::Scalar(survey.plan(path, wanted, None)),
            (_, Some(wanted)) if wanted.is_string() => Builder::Text,
            (Self::List(shape), _) => {
                let item = shape.builder(path, wanted.and_then(item).map(|item| item.data_type()));
                Builder::List(Arc::new(Field::new_list_field(item.data_type(), true)), item.into())
            }
            (Self::Object(keys), _) if keys.shapes.is_empty() => Builder::Text,
            (Self::Object(keys), _) => keys.builder(&format!("{path}."), &|key| match wanted {
                Some(DataType::Struct(fields)) => fields.find(key).map(|(_, f)| f.data_type()),
                _ => None,
            }),
            (Self::Mixed(file_and_line), _) => {
                note(format_args!(
                    "{file_and_line}: column '{path}' changes shape, so it is kept as JSON text"
                ));
                Builder::Text
            }
        }
    }
}

enum Builder {
    Scalar(ColumnPlan),
    /// Any value, as its JSON text.
    Text,
    List(FieldRef, Box<Builder>),
    Struct {
        fields: Fields,
        positions: HashMap<String, usize>,
        children: Vec<Builder>,
    },
}

impl Builder {
    fn data_type(&self) -> DataType {
        match self {
            Self::Scalar(plan) => plan.data_type.clone(),
            Self::Text => DataType::Utf8,
            Self::List(item, _) => DataType::List(item.clone()),
            Self::Struct { fields, .. } => DataType::Struct(fields.clone()),
        }
    }

    /// Each value comes with its line.
    fn build(&self, values: &[(u64, &Json)], args: &TextArgs) -> Result<ArrayRef> {
        let is_nested =
            |(_, value): &(u64, &Json)| matches!(value, Json::List(_) | Json::Object(_));
        let nulls = || Some(NullBuffer::from_iter(values.iter().map(is_nested)));
        match self {
            Self::Scalar(plan) => plan
                .build(&values.iter().map(|(line, v)| (*line, cell(v, args))).collect::<Vec<_>>()),
            Self::Text => {
                let texts = values.iter().map(|(_, value)| match value {
                    Json::Null => None,
                    value => Some(value.to_string()),
                });
                Ok(Arc::new(texts.collect::<StringArray>()))
            }
            Self::List(field, builder) => {
                let lists = values.iter().map(|&(line, value)| match value {
                    Json::List(items) => (line, items.as_slice()),
                    _ => (line, [].as_slice()),
                });
                let offsets = OffsetBuffer::from_lengths(lists.clone().map(|(_, list)| list.len()));
                let items =
                    lists.flat_map(|(line, list)| list.iter().map(move |item| (line, item)));
                let items = builder.build(&items.collect::<Vec<_>>(), args)?;
                Ok(Arc::new(ListArray::try_new(field.clone(), offsets, items, nulls())?))
            }
            Self::Struct { fields, positions, children } => {
                let mut columns = vec![vec![(0, &Json::Null); values.len()]; fields.len()];
                for (row, &(line, value)) in values.iter().enumerate() {
                    let Json::Object(entries) = value else { continue };
                    for (key, value) in entries {
                        let at = positions
                            .get(key.as_str())
                            .ok_or_else(|| invalid("the file changed while it was read"))?;
                        columns[*at][row] = (line, value);
                    }
                }
                let arrays =
                    children.iter().zip(columns).map(|(child, values)| child.build(&values, args));
                Ok(Arc::new(StructArray::try_new(
                    fields.clone(),
                    arrays.collect::<Result<_>>()?,
                    nulls(),
                )?))
            }
        }
    }
}
