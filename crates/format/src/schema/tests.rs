use std::{collections::HashMap, sync::Arc};

use arrow_schema::{DataType as T, Field as ArrowField, IntervalUnit, TimeUnit};

use super::*;
use crate::{FileVersion::*, Result};

fn item(data_type: T) -> Arc<ArrowField> {
    Arc::new(ArrowField::new_list_field(data_type, true))
}

fn record(fields: &[(&str, T)]) -> T {
    T::Struct(fields.iter().map(|(name, t)| ArrowField::new(*name, t.clone(), true)).collect())
}

fn marked(data_type: T, key: &str, value: &str) -> ArrowField {
    ArrowField::new("c", data_type, true).with_metadata(HashMap::from([(key.into(), value.into())]))
}

/// The schema, after a trip through its messages.
fn stored(fields: Vec<ArrowField>, version: FileVersion) -> Result<Schema> {
    let schema = Schema::from_arrow(&arrow_schema::Schema::new(fields), version)?;
    assert_eq!(Schema::from_messages(schema.to_messages(), schema.metadata.clone())?, schema);
    Ok(schema)
}

fn column(data_type: &T, version: FileVersion) -> Result<Field> {
    Ok(stored(vec![ArrowField::new("c", data_type.clone(), true)], version)?.fields.remove(0))
}

#[test]
fn types_are_named_as_lance_names_them_and_come_back() {
    let zoned = T::Timestamp(TimeUnit::Second, Some("+01:00".into()));
    let structs = T::FixedSizeList(item(record(&[("a", T::Int8)])), 2);
    for (data_type, version, name) in [
        (T::FixedSizeList(item(zoned), 3), V2_0, "fixed_size_list:timestamp:s:+01:00:3"),
        (T::Decimal256(40, -2), V2_0, "decimal:256:40:-2"),
        (T::Dictionary(T::Int8.into(), T::Utf8.into()), V2_0, "dict:string:int8:false"),
        (T::LargeList(item(record(&[]))), V2_0, "large_list.struct"),
        (T::FixedSizeList(item(T::Utf8), 2), V2_2, "list"),
        (T::FixedSizeList(item(T::Int8), 0), V2_2, "list"),
        (structs.clone(), V2_1, "list.struct"),
        (structs, V2_2, "fixed_size_list:struct:2"),
    ] {
        let field = column(&data_type, version).unwrap();
        assert_eq!(field.logical_type, name);
        assert_eq!(field.to_arrow().unwrap(), ArrowField::new("c", data_type, true));
    }
}

#[test]
fn views_are_stored_as_offsets_at_any_depth() {
    let dictionary = |values: T| T::Dictionary(T::Int32.into(), values.into());
    let given = T::LargeListView(item(record(&[
        ("a", T::ListView(item(T::BinaryView))),
        ("b", dictionary(T::Utf8View)),
    ])));
    let expected =
        T::LargeList(item(record(&[("a", T::List(item(T::Binary))), ("b", dictionary(T::Utf8))])));
    assert_eq!(column(&given, V2_2).unwrap().stored_type().unwrap(), expected);
}

#[test]
fn what_lance_cannot_hold_is_refused_by_name() {
    let key = ArrowField::new("key", T::Utf8, false);
    let map = ArrowField::new_map("m", "entries", key, item(T::Int8), false, true);
    let deep = (0..MAX_DEPTH).fold(T::Int8, |inner, _| T::List(item(inner)));
    for (data_type, version, words) in [
        (
            record(&[("x", T::Interval(IntervalUnit::DayTime))]),
            V2_2,
            "\"c.x\": Lance cannot hold the type Interval",
        ),
        (T::Dictionary(T::Int8.into(), T::Date32.into()), V2_2, "Dictionary"),
        (T::FixedSizeBinary(0), V2_2, "FixedSizeBinary"),
        (map.data_type().clone(), V2_1, "Map type needs file version 2.2"),
        (record(&[("x", T::Int8), ("x", T::Int8)]), V2_2, "duplicate"),
        (deep, V2_2, "64 levels"),
    ] {
        let message = column(&data_type, version).unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_blob_is_declared_in_the_form_of_the_file_version() {
    let (v1, v2) = ("lance-encoding:blob", "lance-encoding:blob-v2");
    let declare = |marker, version| stored(vec![marked(T::Binary, marker, "true")], version);
    let (old, new) = (declare(v1, V2_1).unwrap(), declare(v1, V2_2).unwrap());
    assert!(old.fields[0].is_blob_v1() && new.fields[0].is_blob_v2());
    assert!(declare(v2, V2_2).unwrap().fields[0].is_blob_v2());
    assert!(declare(v2, V2_1).is_err());
    for schema in [old, new] {
        assert_eq!(schema.in_file().column_owners(V2_0), [0]);
        let of_file = Schema::from_messages(schema.in_file().to_messages(), BTreeMap::new());
        assert_eq!(of_file.unwrap().in_file(), schema.in_file());
    }
}

#[test]
fn a_primary_key_is_recorded() {
    let key = marked(T::Int8, "lance-schema:unenforced-primary-key", "True");
    assert!(stored(vec![key], V2_2).unwrap().to_messages()[0].primary_key);
}

#[test]
fn paths_reach_through_lists_and_quotes() {
    let inner = record(&[("x.`y", T::Int8), ("z", T::Int8)]);
    let fields =
        vec![ArrowField::new("n", T::Int8, true), ArrowField::new("l", T::List(item(inner)), true)];
    let schema = stored(fields, V2_2).unwrap();
    let ids = |schema: Schema| schema.walk().map(|field| field.id).collect::<Vec<_>>();
    assert_eq!(schema.path_of(3).unwrap(), "l.item.`x.``y`");
    assert_eq!(ids(schema.project(&["l.z", "n", "l.item.`x.``y`"]).unwrap()), [1, 2, 4, 3, 0]);
    assert_eq!(ids(schema.without(&[3, 4])), [0]);
    assert_eq!((schema.column_owners(V2_0).len(), schema.column_owners(V2_1)), (5, vec![0, 3, 4]));
    assert!(schema.resolve("l.w").unwrap_err().to_string().contains("\"z\""));
}

#[test]
fn damaged_field_lists_are_errors() {
    let message = |id, parent_id, name: &str| FieldMessage {
        id,
        parent_id,
        logical_type: name.into(),
        ..FieldMessage::default()
    };
    let endless = format!("{}int8{}", "fixed_size_list:".repeat(9999), ":1".repeat(9999));
    for messages in [
        vec![message(0, 0, "struct")],
        vec![message(0, -1, "int8"), message(0, -1, "int8")],
        vec![message(0, -1, "list")],
        vec![message(0, -1, "map"), message(1, 0, "int8")],
        vec![message(0, -1, "fixed_size_list:int64:2147483647")],
        vec![message(0, -1, &endless)],
        (0..100_000).map(|id| message(id, id - 1, "struct")).collect(),
    ] {
        let schema = Schema::from_messages(messages, BTreeMap::new());
        assert!(schema.and_then(|schema| schema.to_arrow()).is_err());
    }
}
