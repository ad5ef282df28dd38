//! What the expressions of one call are bound in: the columns, and the time.

use std::{
    cmp::Ordering,
    fmt,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use arrow_array::ArrayRef;
use arrow_schema::{FieldRef, SchemaRef};
use chrono::{DateTime, Utc};

use crate::{Result, path::find_field};

/// After this many searches through the columns, sorting them has paid for itself.
const SEARCHES_BEFORE_SORTING: usize = 32;

/// A schema whose columns are found quickly by name however many they are, and the time that
/// `now()` stands for.
#[derive(Debug, Clone)]
pub struct Scope {
    columns: Arc<Columns>,
    pub(crate) now: DateTime<Utc>,
    pub(crate) blob_sizes: Option<BlobSizes>,
}

type Measure = dyn Fn(&ArrayRef) -> Result<ArrayRef, String> + Send + Sync;

#[derive(Clone)]
pub(crate) struct BlobSizes(pub Arc<Measure>);

impl fmt::Debug for BlobSizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("BlobSizes")
    }
}

#[derive(Debug)]
struct Columns {
    schema: SchemaRef,
    searches: AtomicUsize,
    /// Positions, in the order of [`compare`].
    sorted: OnceLock<Vec<usize>>,
}

fn compare(a: &str, b: &str) -> Ordering {
    let lower = |byte: u8| byte.to_ascii_lowercase();
    a.bytes().map(lower).cmp(b.bytes().map(lower))
}

impl Scope {
    pub fn new(schema: SchemaRef) -> Self {
        let (searches, sorted) = Default::default();
        let columns = Arc::new(Columns { schema, searches, sorted });
        Self { columns, now: Utc::now(), blob_sizes: None }
    }

    /// The same columns, at the present time.
    pub fn renewed(&self) -> Self {
        Self { now: Utc::now(), ..self.clone() }
    }

    /// The same, with a blob's `size` asked of `measure`. That is given descriptors, which are
    /// null in the rows that a condition has already settled.
    pub fn with_blob_sizes(
        self,
        measure: impl Fn(&ArrayRef) -> Result<ArrayRef, String> + Send + Sync + 'static,
    ) -> Self {
        Self { blob_sizes: Some(BlobSizes(Arc::new(measure))), ..self }
    }

    pub fn schema(&self) -> &SchemaRef {
        &self.columns.schema
    }

    /// Where the column of exactly this name is.
    pub fn position(&self, name: &str) -> Option<usize> {
        let fields = self.schema().fields();
        match self.alike(name) {
            Some(alike) => alike.iter().copied().find(|&at| fields[at].name() == name),
            None => fields.find(name).map(|(at, _)| at),
        }
    }

    /// The column of this name, or else the only one that differs from it in case alone.
    pub(crate) fn field(&self, name: &str) -> Result<&FieldRef> {
        let fields = self.schema().fields();
        match self.alike(name) {
            Some(&[only]) => Ok(&fields[only]),
            _ => find_field(fields, name),
        }
    }

    /// The columns called `name` in any case, once they are sorted.
    fn alike(&self, name: &str) -> Option<&[usize]> {
        let Columns { schema, searches, sorted } = &*self.columns;
        let name_at = |at: &usize| schema.field(*at).name();
        if sorted.get().is_none() && searches.fetch_add(1, Relaxed) >= SEARCHES_BEFORE_SORTING {
            let mut positions: Vec<_> = (0..schema.fields().len()).collect();
            positions.sort_by(|a, b| compare(name_at(a), name_at(b)));
            sorted.get_or_init(|| positions);
        }
        let sorted = sorted.get()?;
        let rest = &sorted[sorted.partition_point(|at| compare(name_at(at), name).is_lt())..];
        Some(&rest[..rest.iter().take_while(|at| name_at(at).eq_ignore_ascii_case(name)).count()])
    }
}
