//! The life of every index: making one, keeping it up with its table, and dropping it.

pub(crate) mod segments;
pub(crate) mod tasks;
pub(crate) mod upkeep;

use std::sync::Arc;

use pennon_expr::{ColumnPath, Scope};

use crate::{
    Error, ErrorKind, Result,
    commit::{CreateIndex, Pending, Removed},
    file::Uncommitted,
    index::{
        Catalogue, IndexKind, IndexProgress, Parameters, Recipe, TextOptions, VectorOptions,
        VectorPlan, new_segment,
    },
    read::find_field,
    snapshot::Snapshot,
};
pub use tasks::{IndexPlan, IndexTask};
pub use upkeep::OptimizeOptions;

/// What index to build.
#[derive(Clone)]
#[non_exhaustive]
pub struct IndexOptions {
    /// A column, or the path of a field within structs.
    pub column: String,
    pub kind: IndexKind,
    /// By default the column's, followed by `_idx`, and by a number if another index has that.
    pub name: Option<String>,
    /// Whether it takes the place of an index of that name on the same column. True by default.
    pub replace: bool,
    /// Makes it cover no rows until [`optimize_indices`](crate::Dataset::optimize_indices).
    pub empty: bool,
    /// The rows in a page of a B-tree (4,096), or in a zone of a Bloom filter or zone map (8,192).
    pub zone_rows: Option<u64>,
    /// Of each zone of a Bloom filter. 0.00057 by default.
    pub false_positive_rate: Option<f64>,
    /// For the kinds of vectors.
    pub vector: VectorOptions,
    /// For an index of text.
    pub text: TextOptions,
    /// How much is sorted in memory before the system's temporary folder is used, or gathered into a
    /// partition of text. 256 MiB by default, and at most 1 GiB.
    pub memory_bytes: Option<usize>,
    /// Called on the building thread.
    pub progress: Option<Arc<dyn Fn(IndexProgress) + Send + Sync>>,
}

impl IndexOptions {
    pub fn new(column: impl Into<String>, kind: IndexKind) -> Self {
        let (name, empty, zone_rows, false_positive_rate, vector, text, memory_bytes, progress) =
            Default::default();
        let (column, replace) = (column.into(), true);
        Self {
            column,
            kind,
            name,
            replace,
            empty,
            zone_rows,
            false_positive_rate,
            vector,
            text,
            memory_bytes,
            progress,
        }
    }

    fn recipe(&self, snapshot: &Snapshot) -> Result<Recipe> {
        let Self { kind, zone_rows, false_positive_rate, memory_bytes: memory, .. } = *self;
        let (manifest, parameters) =
            (&snapshot.manifest, Parameters { zone_rows, false_positive_rate });
        manifest.check_writable()?;
        kind.check_parameters(parameters)?;
        let (path, field) = find_field(snapshot, &self.column)?;
        let chain = manifest.schema.resolve(&path)?;
        kind.check_field(&chain)?;
        let plan =
            || VectorPlan::new(kind, self.vector.clone(), &chain[chain.len() - 1].stored_type()?);
        let vector = kind.is_vector().then(plan).transpose()?;
        if vector.is_none() && self.vector != VectorOptions::default() {
            return Err(Error::invalid(format!(
                "a {kind} index has no metric, nor any other option of vectors"
            )));
        }
        let text = (kind == IndexKind::Inverted).then(|| self.text.clone());
        text.iter().try_for_each(TextOptions::check)?;
        if text.is_none() && self.text != TextOptions::default() {
            return Err(Error::invalid(format!("a {kind} index has no tokenizer, nor positions")));
        }
        let is_free = |name: &String| {
            let mut holders = manifest.indices.iter().filter(|index| index.name == *name);
            holders.all(|it| it.fields == [field] && kind.is_type_of(it))
        };
        let numbered = (2..).map(|number| format!("{path}_idx_{number}"));
        let default = || [format!("{path}_idx")].into_iter().chain(numbered).find(is_free);
        let name = self.name.clone().or_else(default).expect("some number is free");
        check_name(snapshot, &name, field, self.replace)?;
        Ok(Recipe {
            kind,
            name,
            field,
            parameters,
            vector,
            text,
            memory,
            progress: self.progress.clone(),
        })
    }
}

pub(crate) fn usual_kind(snapshot: &Snapshot, column: &str) -> Result<IndexKind> {
    let (_, field) = ColumnPath::find(column, &Scope::new(snapshot.schema.clone()))?;
    Ok(if pennon_vector::Shape::of(field.data_type()).is_some() {
        IndexKind::Vector
    } else {
        IndexKind::BTree
    })
}

fn check_name(snapshot: &Snapshot, name: &str, field: i32, replace: bool) -> Result<()> {
    if name.is_empty() || name.starts_with("__lance_") {
        return Err(Error::invalid(format!(
            "an index cannot be named {name:?}; choose another name"
        )));
    }
    let advice = match snapshot.manifest.indices.iter().find(|index| index.name == name) {
        Some(old) if old.fields != [field] => "it is of another column, so drop it",
        Some(_) if !replace => "replace it",
        _ => return Ok(()),
    };
    let message =
        format!("an index named {name:?} already exists; {advice}, or choose another name");
    Err(Error::new(ErrorKind::AlreadyExists, message))
}

pub(crate) fn create(snapshot: &Snapshot, options: &IndexOptions) -> Result<Pending> {
    let (recipe, all) = (options.recipe(snapshot)?, &Catalogue::of(snapshot)?.fragments);
    let fragments = if options.empty { &Default::default() } else { all };
    let (index, written) = new_segment(snapshot, &recipe, fragments)?;
    let change = CreateIndex { new: vec![index], removed: Removed::Index(recipe.name) };
    Ok(Pending::new(snapshot, change, written))
}

pub(crate) fn drop(snapshot: &Snapshot, name: &str) -> Result<Pending> {
    Catalogue::of(snapshot)?.named(name)?;
    let change = CreateIndex { new: Vec::new(), removed: Removed::Index(name.into()) };
    Ok(Pending::new(snapshot, change, Uncommitted::default()))
}
