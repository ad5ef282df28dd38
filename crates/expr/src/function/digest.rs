//! Hashes of text and bytes.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, StringArray, cast::AsArray};
use arrow_schema::DataType;

use super::Call;
use crate::{Error, Result, node::Node, types::Family};

pub(super) fn call(call: &Call) -> Result<Option<Node>> {
    Ok(Some(match call.name {
        "md5" => hash::<_, StringArray>(call, |bytes| format!("{:x}", md5::compute(bytes)))?,
        "sha256" => hash::<_, BinaryArray>(call, hmac_sha256::Hash::hash)?,
        _ => return Ok(None),
    }))
}

fn hash<T: 'static, A>(call: &Call, of: fn(&[u8]) -> T) -> Result<Node>
where
    A: arrow_array::Array + FromIterator<Option<T>> + 'static,
{
    let [value] = call.exactly()?;
    let given = &value.data_type;
    if !(given.is_null() || matches!(Family::of(given), Family::Text | Family::Binary)) {
        return Err(Error::invalid(format!("{} takes text or bytes, not {given}", call.name)));
    }
    Node::call(vec![value], move |args| {
        if args.rows > i32::MAX as usize / 32 {
            return Err(Error::evaluation("the hashes of one batch exceed 2 GiB"));
        }
        let values = args.array_as(0, &DataType::LargeBinary)?;
        let hashes: A = values.as_binary::<i64>().iter().map(|bytes| bytes.map(of)).collect();
        Ok(Arc::new(hashes) as ArrayRef)
    })
}
