//! lance-spark's options for indices, and the rows in which it shows them.

use std::collections::HashSet;

use pennon::{
    Dataset, IndexInfo, IndexKind, IndexOptions, IndexPlan, OptimizeOptions, Result,
    TokenizerOptions,
};
use pennon_format::schema::join_path;
use serde_json::{Value, json};

use crate::options::Options;

pub fn new(
    name: String,
    method: &str,
    path: &[String],
    mut given: Options,
) -> Result<IndexOptions> {
    let kind: IndexKind = method.parse()?;
    let mut options = IndexOptions::new(join_path(path), kind);
    options.name = Some(name);
    options.empty = given.take("train")? == Some(false);
    given.set("replace", &mut options.replace)?;
    if kind.is_vector() {
        let vector = &mut options.vector;
        vector.metric = given.metric()?;
        vector.partitions = given.take("num_partitions")?;
        vector.partition_rows = given.take("target_partition_size")?;
        vector.sub_vectors = given.take("num_sub_vectors")?;
        vector.bits = given.take("num_bits")?;
        vector.m = given.take("m")?;
        vector.ef_construction = given.take("ef_construction")?;
        vector.max_level = given.take("max_level")?;
    } else if kind == IndexKind::Inverted {
        options.text.tokenizer = tokenizer(&mut given)?;
        given.set("with_position", &mut options.text.with_position)?;
    } else {
        options.zone_rows = given
            .take("zone_size")?
            .or(given.take("rows_per_zone")?)
            .or(given.take("number_of_items")?);
        options.false_positive_rate = given.take("probability")?;
    }
    given.finish(&[
        "build_mode",
        "rows_per_range",
        "sample_rate",
        "max_iters",
        "prefetch_distance",
    ])?;
    Ok(options)
}

fn tokenizer(given: &mut Options) -> Result<TokenizerOptions> {
    let mut options =
        TokenizerOptions::new(given.take::<String>("base_tokenizer")?.unwrap_or("simple".into()));
    options.max_token_length = given.take("max_token_length")?.or(options.max_token_length);
    given.set("language", &mut options.language)?;
    given.set("lower_case", &mut options.lower_case)?;
    given.set("stem", &mut options.stem)?;
    given.set("remove_stop_words", &mut options.remove_stop_words)?;
    given.set("ascii_folding", &mut options.ascii_folding)?;
    given.set("min_ngram_length", &mut options.min_ngram_length)?;
    given.set("max_ngram_length", &mut options.max_ngram_length)?;
    given.set("prefix_only", &mut options.prefix_only)?;
    Ok(options)
}

pub fn update(mut given: Options) -> Result<OptimizeOptions> {
    let mut options = OptimizeOptions::default();
    options.segments_to_merge = given.take("num_indices_to_merge")?;
    given.set("retrain", &mut options.retrain)?;
    given.finish(&[]).map(|()| options)
}

/// What a plan has done, from the versions before and after it.
pub fn built(name: &str, plan: &IndexPlan, versions: [&Dataset; 2]) -> Result<Value> {
    let [before, after] = versions.map(|version| {
        let index = version.indices()?.into_iter().find(|index| index.name == name);
        Result::Ok(index.map_or(0, |index| index.segments.len()))
    });
    Ok(json!({
        "index_name": name,
        "fragments_indexed": plan.new_fragments,
        "segments_added": plan.tasks.len(),
        "segments_before": before?,
        "segments_after": after?,
    }))
}

pub fn show(dataset: &Dataset) -> Result<Vec<Value>> {
    let fragments = dataset.fragments()?;
    let row = |index: IndexInfo| {
        let named: HashSet<_> = index.segments.iter().flat_map(|it| &it.fragment_ids).collect();
        let covered = fragments.iter().filter(|it| named.contains(&it.id)).count();
        let hundredths =
            (index.indexed_rows * 10_000).checked_div(index.indexed_rows + index.unindexed_rows);
        json!({
            "name": index.name,
            "fields": index.columns,
            "index_type": index.type_name.to_lowercase(),
            "num_indexed_fragments": covered,
            "num_indexed_rows": index.indexed_rows,
            "num_unindexed_fragments": fragments.len() - covered,
            "num_unindexed_rows": index.unindexed_rows,
            "indexed_percent": hundredths.map(|it| it as f64 / 100.0),
            "num_segments": index.segments.len(),
            "size_bytes": index.bytes,
        })
    };
    Ok(dataset.indices()?.into_iter().map(row).collect())
}
