//! Building a segment: every vector is encoded, sorted by its partition, and written.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, FixedSizeBinaryArray, ListArray, RecordBatch, UInt32Array, UInt64Array,
    cast::AsArray,
    make_array,
    types::{Float32Type, UInt32Type},
};
use arrow_buffer::{Buffer, OffsetBuffer, ScalarBuffer};
use arrow_data::ArrayData;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use pennon_vector::{
    ExtraLayout, Graph, GraphShape, Level, Model, NewLevel, Quantiser, Scalar, Trial,
};
use prost::Message;
use serde_json::json;

use super::{
    Details, VectorPlan,
    layout::{self, GraphDetails, Partitions, Summary, Tensor},
    train::{Points, Trained, train, vectors_in},
};
use crate::{
    Error, Result,
    error::check_count,
    index::{
        IndexKind, IndexStage,
        build::{Build, NewFile},
        sort::Sorter,
    },
    manifest::IndexFile,
    pool::{self, with_workers},
};

/// A batch of so many stays in the processor's cache.
const CACHED_BYTES: usize = 2 << 20;

/// So many points stay in the processor's cache from their partitions to their codes.
const AT_ONCE: usize = 64;

/// The files, which are none if nothing could be trained; the details; and the format's version.
pub(in crate::index) fn build(
    build: &Build,
    plan: &VectorPlan,
) -> Result<(Vec<IndexFile>, Details, i32)> {
    let Some(trained) = train(build, plan)? else {
        return Ok((Vec::new(), plan.details(0, 1), plan.version()));
    };
    let (trained, mut sorter) = (Arc::new(trained), Sorter::new(build.recipe.memory_bytes()));
    let (mut sizes, shared) = (vec![0u32; trained.model.centroids.count()], trained.clone());
    for records in pool::stream(build.with_ids(CACHED_BYTES)?, move |batch| encode(&shared, &batch))
    {
        let records = records?;
        for partition in records.column(0).as_primitive::<UInt32Type>().values() {
            let size = &mut sizes[*partition as usize];
            let full =
                || Error::invalid("a partition has too many vectors; ask for more partitions");
            *size = Some(*size + 1).filter(|size| *size < 1 << 31).ok_or_else(full)?;
        }
        sorter.push(records)?;
    }
    let vectors = sizes.iter().copied().map(u64::from).sum();
    let trained = Arc::into_inner(trained).expect("the stream has ended");
    let (mut files, mut advance) =
        (Files::create(build, plan, trained, &sizes)?, build.stage(IndexStage::Writing, vectors));
    let (mut held, mut number) = (Vec::new(), 0);
    for records in sorter.finish()? {
        let (records, mut done) = (records?, 0);
        let partitions = records.column(0).as_primitive::<UInt32Type>().values();
        for own in partitions.chunk_by(|a, b| a == b) {
            if own[0] != number {
                files.add(number, std::mem::take(&mut held))?;
            }
            held.push(records.column(1).as_fixed_size_binary().slice(done, own.len()));
            (number, done) = (own[0], done + own.len());
        }
        advance(done);
    }
    files.add(number, held)?;
    check_count("an index of vectors", files.rows.writer.rows, vectors)?;
    let due = match build.fragments.is_empty() {
        true => build.snapshot.manifest.live_rows_in(build.sampled),
        false => vectors,
    };
    let details = plan.details(due, sizes.len());
    Ok((files.finish(sizes, &plan.doubles)?, details, plan.version()))
}

/// For each vector its partition, and a record: its id, the model's fields, and perhaps a sketch.
fn encode(
    Trained { model, trial, sketcher }: &Trained,
    batch: &RecordBatch,
) -> Result<RecordBatch> {
    let ((vectors, each), width) = (vectors_in(batch)?, model.centroids.width());
    let size = 8 + model.fields().iter().sum::<usize>() + sketcher.map_or(0, |_| width);
    let (mut partitions, mut records) = (Vec::new(), Vec::with_capacity(each.len() * size));
    for each in each.chunks(AT_ONCE) {
        let mut points = Points { values: Vec::with_capacity(AT_ONCE * width), ids: Vec::new() };
        let sound = each.iter().filter(|(at, id)| points.add((&vectors, *at), *id, model.metric));
        let (sound, own): (Vec<_>, _) = (sound.collect(), model.centroids.nearest(&points.values));
        trial.iter().for_each(|trial| trial.observe(&points.values, &points.ids, &own));
        for (((at, id), point), partition) in
            sound.into_iter().zip(points.values.chunks(width)).zip(&own)
        {
            records.extend(id.to_le_bytes());
            model.encode((&vectors, *at), point, *partition, &mut records);
            sketcher.iter().for_each(|scalar| scalar.encode(point, &mut records));
        }
        partitions.extend(own);
    }
    let records = FixedSizeBinaryArray::try_new(size as i32, Buffer::from_vec(records), None)?;
    let columns: [ArrayRef; 2] = [Arc::new(UInt32Array::from(partitions)), Arc::new(records)];
    Ok(RecordBatch::try_from_iter(["partition", "record"].into_iter().zip(columns))?)
}

/// The two files while their partitions are being written.
struct Files {
    model: Arc<Model>,
    trial: Option<Trial>,
    sketcher: Option<Scalar>,
    graph: Option<GraphShape>,
    rows: NewFile,
    index: NewFile,
    columns: [SchemaRef; 2],
}

impl Files {
    fn create(build: &Build, plan: &VectorPlan, trained: Trained, sizes: &[u32]) -> Result<Self> {
        let (Trained { model, trial, sketcher }, graph) = (trained, plan.graph);
        let (metric, element) =
            (model.metric.name().to_string(), layout::element_type(&build.data_type));
        let codes = layout::code_columns(&model, element, ExtraLayout::Blocked);
        let codes = Schema::new([vec![layout::id_column()], codes].concat());
        let storage = (layout::STORAGE, layout::listed([storage(&model).to_string()]));
        let partitions = (layout::PARTITIONS, "1".to_string());
        let rows = build.create(
            layout::ROWS,
            &codes,
            &[("distance_type", metric.clone()), partitions.clone(), storage],
        )?;
        let kind = IndexKind::of_codes(plan.codes, graph.is_some()).to_string();
        let summary = json!(Summary { kind, distance_type: metric }).to_string();
        let (nodes, key, each): (_, _, Vec<_>) = match graph {
            Some(graph) => {
                let each = sizes.iter().map(|size| graph_summary(graph, *size as usize));
                (Schema::new(layout::graph_columns().to_vec()), layout::GRAPHS, each.collect())
            }
            None => {
                let marker = Field::new("__flat_marker", DataType::UInt64, false);
                (Schema::new(vec![marker]), "lance:flat", vec![String::new(); sizes.len()])
            }
        };
        let keys = [
            (layout::SUMMARY, summary),
            partitions,
            (key, layout::listed(each)),
            (layout::CALIBRATION, "2".into()),
        ];
        let index = build.create(layout::INDEX, &nodes, &keys)?;
        Ok(Self {
            model,
            trial,
            sketcher,
            graph,
            rows,
            index,
            columns: [codes.into(), nodes.into()],
        })
    }

    /// Writes a partition from its records.
    fn add(&mut self, number: u32, records: Vec<FixedSizeBinaryArray>) -> Result<()> {
        let rows: usize = records.iter().map(arrow_array::Array::len).sum();
        if rows == 0 {
            return Ok(());
        }
        let (model, width) = (self.model.clone(), self.model.centroids.width());
        let sizes = [8].into_iter().chain(model.fields()).chain(self.sketcher.map(|_| width));
        let mut fields: Vec<_> =
            sizes.map(|size| (size, Vec::with_capacity(rows * size))).collect();
        for run in records {
            for mut record in run.iter().flatten() {
                for (size, field) in &mut fields {
                    field.extend_from_slice(record.split_off(..*size).expect("it has every field"));
                }
            }
        }
        let mut fields: Vec<_> = fields.into_iter().map(|(_, field)| field).collect();
        let sketches = self.sketcher.and_then(|scalar| Some((scalar, fields.pop()?)));
        fields[1] = model.arrange(std::mem::take(&mut fields[1]));
        let ids = fields.remove(0);
        let ids: ScalarBuffer<_> =
            ids.as_chunks().0.iter().map(|id| u64::from_le_bytes(*id)).collect();
        let codes: Vec<_> = fields.into_iter().map(Buffer::from_vec).collect();
        let arrays = self.columns[0].fields()[1..].iter().zip(&codes);
        let arrays =
            arrays.map(|(field, bytes)| Ok(make_array(array(field.data_type(), rows, bytes)?)));
        let first: ArrayRef = Arc::new(UInt64Array::new(ids.clone(), None));
        let arrays = [Ok(first)].into_iter().chain(arrays).collect::<Result<_>>()?;
        self.rows.writer.push(&RecordBatch::try_new(self.columns[0].clone(), arrays)?)?;
        let (shape, scalar, sketches) = match (self.graph, &sketches, &model.quantiser) {
            (Some(shape), Some((scalar, sketches)), _) => (shape, scalar, &sketches[..]),
            (Some(shape), None, Quantiser::Scalar(scalar)) => (shape, scalar, &codes[0][..]),
            _ => return Ok(()),
        };
        let levels =
            with_workers(|workers| shape.build((sketches, width), scalar.step(), workers))?;
        let graph = self.add_graph(rows, levels)?;
        match self.trial.as_mut().filter(|_| model.walks_graphs()) {
            Some(trial) => {
                let partition = model.partition(number, ids, (codes, true), graph);
                with_workers(|workers| trial.walk(&model, number, &partition, workers))
            }
            None => Ok(()),
        }
    }

    fn add_graph(&mut self, rows: usize, new: Vec<NewLevel>) -> Result<Option<Graph>> {
        let mut levels = Vec::new();
        for level in new.into_iter().filter(|level| !level.is_empty()) {
            let nodes: ScalarBuffer<u32> = level.iter().map(|(node, ..)| *node).collect();
            let too_many = |_| Error::invalid("a graph is too large; ask for more partitions");
            let ends = OffsetBuffer::try_from_lengths(level.iter().map(|(_, own, _)| own.len()))
                .map_err(too_many)?;
            let neighbours: ScalarBuffer<u32> =
                level.iter().flat_map(|(_, own, _)| own).copied().collect();
            let distances = level.into_iter().flat_map(|(.., own)| own);
            let distances = arrow_array::PrimitiveArray::<Float32Type>::from_iter_values(distances);
            let list = |items: ArrayRef| -> ArrayRef {
                let item = Field::new_list_field(items.data_type().clone(), true);
                Arc::new(ListArray::new(item.into(), ends.clone(), items, None))
            };
            let numbers = |own: &ScalarBuffer<u32>| Arc::new(UInt32Array::new(own.clone(), None));
            let columns =
                vec![numbers(&nodes), list(numbers(&neighbours)), list(Arc::new(distances))];
            self.index.writer.push(&RecordBatch::try_new(self.columns[1].clone(), columns)?)?;
            levels.push(Level { nodes, ends, neighbours });
        }
        Ok(Graph::new(rows, 0, levels))
    }

    fn finish(self, sizes: Vec<u32>, doubles: &[Tensor]) -> Result<Vec<IndexFile>> {
        let Self { model, trial, graph, mut rows, mut index, .. } = self;
        let calibrate =
            |trial: Trial| with_workers(|workers| trial.finish(&model, &sizes, workers));
        let calibration = trial.map(calibrate).transpose()?.unwrap_or_default();
        let tensor = |at: usize, values| {
            doubles
                .get(at)
                .cloned()
                .unwrap_or_else(|| Tensor::new(model.shape.element, values, model.shape.width))
        };
        let nodes =
            |size: &u32| graph.iter().flat_map(|it| it.sizes(*size as usize)).sum::<usize>() as u32;
        let mut graphs = Partitions::of(sizes.iter().map(nodes).collect());
        graphs.centroids = Some(tensor(0, model.centroids.values()));
        index.writer.add_global_buffer(graphs.encode_to_vec());
        index.writer.add_global_buffer(json!(calibration).to_string().into());
        rows.writer.add_global_buffer(Partitions::of(sizes).encode_to_vec());
        if let Quantiser::Product(product) = &model.quantiser {
            rows.writer.add_global_buffer(tensor(1, product.codebook()).encode_to_vec());
        }
        Ok(vec![rows.finish()?, index.finish()?])
    }
}

/// Numbers, or lists of them of one size, with no nulls.
fn array(data_type: &DataType, count: usize, bytes: &Buffer) -> Result<ArrayData> {
    let builder = ArrayData::builder(data_type.clone()).len(count).align_buffers(true);
    Ok(match data_type {
        DataType::FixedSizeList(item, width) => {
            builder.add_child_data(array(item.data_type(), count * *width as usize, bytes)?)
        }
        _ => builder.add_buffer(bytes.clone()),
    }
    .build()?)
}

fn storage(model: &Model) -> serde_json::Value {
    let width = model.shape.width;
    match &model.quantiser {
        Quantiser::Flat => json!({"dim": width}),
        Quantiser::Scalar(Scalar { start, end }) => {
            json!({"dim": width, "num_bits": 8, "bounds": {"start": start, "end": end}})
        }
        Quantiser::Product(product) => json!({
            "codebook_position": 2, "nbits": product.bits, "num_sub_vectors": product.parts,
            "dimension": width, "codebook_tensor": [], "transposed": true,
        }),
        Quantiser::Rabit(rabit) => json!({
            "rotate_mat_position": null, "fast_rotation_signs": rabit.rotation.signs(),
            "rotation_type": "fast", "code_dim": width, "num_bits": rabit.bits, "packed": true,
            "query_estimator": "raw_query",
        }),
    }
}

fn graph_summary(shape: GraphShape, rows: usize) -> String {
    let sizes = shape.sizes(rows);
    let offsets: Vec<usize> = (0..=sizes.len()).map(|level| sizes[..level].iter().sum()).collect();
    let mut params = json!(GraphDetails::of(shape));
    params["prefetch_distance"] = 2.into();
    json!({"entry_point": 0, "params": params, "level_offsets": offsets}).to_string()
}
