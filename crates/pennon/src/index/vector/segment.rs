//! A segment's model, which is loaded at once, and its partitions, which are loaded as they are probed.

use std::sync::Arc;

use arrow_array::{
    Array, ArrayRef,
    cast::AsArray,
    types::{UInt32Type, UInt64Type},
};
use arrow_buffer::Buffer;
use pennon_expr::Test;
use pennon_vector::{
    Calibration, Centroids, Element, ExtraLayout, Graph, Level, Metric, Model, Partition, Product,
    Quantiser, Rabit, Rotation, Scalar, Shape,
};
use prost::Message;
use serde_json::{Value, json};

use super::{
    Codes, Details,
    layout::{self, GraphSummary, Partitions, Storage, Summary, Tensor},
};
use crate::{
    Error, Result,
    index::{
        IndexKind, Listed, Parameters,
        file::{FileColumn, SegmentFile},
        segment::{Probe, Reach, Segment},
    },
    interrupt, pool,
    session::Cached,
    snapshot::Snapshot,
};

/// The bytes of the partitions that are held at once, unless one alone has more.
const AT_ONCE: u64 = 32 << 20;
/// Loading so many bytes repays waking another thread.
const WORTH_A_THREAD: u64 = 256 << 10;

/// Some columns of a file, and the rows that each partition has there.
struct Stored {
    file: SegmentFile,
    columns: Vec<FileColumn>,
    partitions: Partitions,
}

pub(crate) struct Ivf {
    pub(super) model: Arc<Model>,
    /// Its centroids and any codebook as they are stored, if floats cannot hold them.
    pub(super) doubles: Vec<Tensor>,
    /// As the files show them.
    pub(super) details: Details,
    /// Whether a new segment could be written with its model.
    pub(super) is_current: bool,
    calibration: Option<Calibration>,
    rows: Stored,
    is_arranged: bool,
    graphs: Option<(Stored, Vec<GraphSummary>)>,
    statistics: Value,
}

impl Cached for Ivf {
    fn memory(&self) -> usize {
        let graphs =
            self.graphs.as_ref().map_or(0, |(own, each)| own.file.memory() + 128 * each.len());
        self.model.memory()
            + self.doubles.iter().map(Message::encoded_len).sum::<usize>()
            + self.rows.file.memory()
            + 12 * self.model.centroids.count()
            + graphs
    }
}

impl Cached for Partition {
    fn memory(&self) -> usize {
        self.memory()
    }
}

fn message<T: Message + Default>(file: &SegmentFile, reach: Reach, number: u32) -> Result<T> {
    let bytes = prost::bytes::Bytes::from(file.global_buffer(reach, number)?);
    T::decode(bytes).map_err(|error| file.blame(error.into()))
}

/// The quantiser, and whether the first column of codes is arranged as it would write it.
fn quantiser(
    (file, reach): (&SegmentFile, Reach),
    (codes, storage): (Codes, Storage),
    width: usize,
    layout: ExtraLayout,
) -> Result<(Quantiser, bool)> {
    let unknown = || Error::unsupported("its codes are of a kind or a size that is not supported");
    let tensor = |number| message::<Tensor>(file, reach, number)?.floats();
    Ok(match (codes, storage) {
        (Codes::Flat, _) => (Quantiser::Flat, true),
        (Codes::Scalar, Storage { num_bits: 8, bounds: Some(range), .. }) => {
            (Quantiser::Scalar(Scalar { start: range.start, end: range.end }), true)
        }
        (Codes::Product, own @ Storage { nbits: bits @ (4 | 8), num_sub_vectors: parts, .. }) => {
            let codebook = match own.codebook_position {
                0 => Tensor::decode(&own.codebook_tensor[..])?.floats()?,
                number => tensor(number)?,
            };
            let fits = width.is_multiple_of(parts) && (parts * bits as usize).is_multiple_of(8);
            if !fits || codebook.len() != width << bits {
                return Err(unknown());
            }
            (Quantiser::Product(Product::new(codebook, parts, bits)), own.transposed)
        }
        (Codes::Rabit, own @ Storage { num_bits: bits @ 1..=9, .. }) => {
            let rotation = match (&own.fast_rotation_signs, own.rotate_mat_position) {
                (Some(signs), _) if signs.len().is_multiple_of(4) => Rotation::of_signs(signs),
                (None, Some(number)) => Rotation::Matrix(tensor(number)?),
                _ => return Err(unknown()),
            };
            let rabit = match (own.query_estimator.as_deref(), rotation.width()) {
                _ if !width.is_multiple_of(8) => return Err(unknown()),
                (Some("raw_query"), own) if own == width => Rabit::new(rotation, bits, layout),
                (None | Some("residual_query"), own) if own == width * bits as usize => {
                    Rabit::of_residuals(rotation)
                }
                _ => return Err(unknown()),
            };
            (Quantiser::Rabit(rabit), own.packed)
        }
        _ => return Err(unknown()),
    })
}

impl Ivf {
    pub(in crate::index) fn open(reach: Reach) -> Result<Self> {
        // The oldest layout has the first file alone, which says that it is not supported.
        let files = SegmentFile::open_all(reach, &[layout::INDEX, layout::ROWS]);
        let mut files =
            files.or_else(|error| SegmentFile::open(reach, layout::INDEX).and(Err(error)))?;
        let (file, index, column) = (files.remove(1), files.remove(0), reach.data_type()?);
        let Summary { kind, distance_type } = index.json_key(layout::SUMMARY)?;
        let unknown = || {
            Error::unsupported(format!("{kind} with the metric {distance_type} is not supported"))
        };
        let (codes, has_graphs) =
            kind.parse().ok().and_then(IndexKind::codes).ok_or_else(unknown)?;
        let shape = Shape::of(&column).ok_or_else(unknown)?;
        let suits = |metric: &Metric| {
            let is_bits = *metric == Metric::Hamming;
            is_bits == (shape.usual_metric() == Metric::Hamming)
                && (!is_bits || codes == Codes::Flat)
        };
        let metric = distance_type.parse().ok().filter(suits).ok_or_else(unknown)?;
        let mut in_index: Partitions = message(&index, reach, index.json_key(layout::PARTITIONS)?)?;
        let partitions: Partitions = message(&file, reach, file.json_key(layout::PARTITIONS)?)?;
        let mut doubles = vec![in_index.centroids.take().ok_or_else(unknown)?];
        let centroids = doubles[0].floats()?;
        let (count, width) = (partitions.sizes.len(), shape.coordinates(metric));
        if count == 0
            || centroids.len() != count * width
            || !partitions.fit(count, file.believable_rows()?)
        {
            return Err(file.corrupt("its partitions do not fit its rows, or the column"));
        }
        let [storage]: [String; 1] = file.json_key(layout::STORAGE)?;
        let extra =
            if file.has_column("__ex_codes") { ExtraLayout::Stream } else { ExtraLayout::Blocked };
        let parameters: Storage = file.json(layout::STORAGE, storage.as_bytes())?;
        if shape.element != Element::F64 {
            doubles.clear();
        } else if parameters.codebook_position > 0 {
            doubles.push(message(&file, reach, parameters.codebook_position)?);
        }
        let (quantiser, is_arranged) =
            quantiser((&file, reach), (codes, parameters), width, extra)?;
        let model = Model { metric, shape, centroids: Centroids::new(centroids, width), quantiser };
        let fields = layout::code_columns(&model, layout::element_type(&column), extra);
        let columns = [layout::id_column()].into_iter().chain(fields);
        let columns = columns.map(|field| file.numbers_like(&field)).collect::<Result<_>>()?;
        let calibration = index.buffer(reach, layout::CALIBRATION)?;
        let calibration =
            calibration.map(|text| index.json(layout::CALIBRATION, &text)).transpose()?;
        let mut statistics = json!({
            "index_type": kind, "uuid": reach.index.uuid()?.to_string(), "uri": index.location(),
            "metric_type": metric.name(), "num_partitions": count, "loss": in_index.loss,
            "sub_index": file.json::<serde_json::Map<_, _>>(layout::STORAGE, storage.as_bytes())?,
            "index_file_version": "V3",
        });
        statistics["sub_index"]["index_type"] = kind.split('_').nth(1).into();
        statistics["sub_index"]["metric_type"] = metric.name().into();
        let graphs = has_graphs.then(|| graphs(index, in_index, count)).transpose()?;
        let (bits, parts, is_current) = match &model.quantiser {
            Quantiser::Product(product) => (product.bits, product.parts, true),
            Quantiser::Rabit(rabit) => {
                let is_fast = matches!(rabit.rotation, Rotation::Fast(_));
                (rabit.bits, 0, is_fast && !rabit.is_of_residuals && extra == ExtraLayout::Blocked)
            }
            _ => (8, 0, true),
        };
        let each = Some(Details::of(reach.index).partition_rows).filter(|rows| *rows > 0);
        let each = each.unwrap_or(file.rows().div_ceil(count as u64));
        let mut details = Details::new(metric, (codes, bits, parts), None, each);
        details.graph = graphs.as_ref().map(|(_, each)| {
            each.iter().find(|it| it.level_offsets.last() > Some(&0)).unwrap_or(&each[0]).params
        });
        details.graph.iter().for_each(|graph| statistics["sub_index"]["params"] = json!(graph));
        let (rows, model) = (Stored { file, columns, partitions }, Arc::new(model));
        Ok(Self {
            model,
            doubles,
            details,
            is_current,
            calibration,
            rows,
            is_arranged,
            graphs,
            statistics,
        })
    }

    fn bytes(&self, numbers: &[u32]) -> u64 {
        let rows =
            numbers.iter().map(|number| u64::from(self.rows.partitions.sizes[*number as usize]));
        rows.sum::<u64>() * self.model.fields().iter().sum::<usize>() as u64
    }

    fn read(&self, reach: Reach, numbers: &[u32]) -> Result<Vec<Partition>> {
        interrupt::check()?;
        if numbers.len() > 1 && !self.rows.file.is_remote() && self.bytes(numbers) > WORTH_A_THREAD
        {
            return pool::map(numbers, |number| Ok(self.read(reach, &[*number])?.remove(0)));
        }
        let walked = self.graphs.as_ref().filter(|_| self.model.walks_graphs());
        let read = |Stored { file, columns, partitions }: &Stored| {
            let pieces: Vec<_> = numbers.iter().map(|number| partitions.rows(*number)).collect();
            file.read_columns(reach, &Vec::from_iter(columns), &pieces)
        };
        let mut read = pool::map([&self.rows].into_iter().chain(walked.map(|it| &it.0)), read)?;
        let (rows, mut graphs) = (read.remove(0), read.into_iter().flatten());
        let load = |(number, columns): (&u32, Vec<ArrayRef>)| {
            let ids = self.rows.file.numbers::<UInt64Type>(&columns[0])?;
            let summary = walked.map(|(_, each)| &each[*number as usize]);
            let graph = summary.zip(graphs.next()).and_then(|(it, own)| graph(ids.len(), it, &own));
            let codes = columns[1..].iter().map(bytes_of).collect();
            Ok(self.model.partition(*number, ids, (codes, self.is_arranged), graph))
        };
        numbers.iter().zip(rows).map(load).collect()
    }

    /// Shows `visit` the partitions with these numbers, in order and a few at a time.
    fn visit(
        &self,
        reach: Reach,
        numbers: &[u32],
        mut visit: impl FnMut(&[Arc<Partition>]) -> Result<()>,
    ) -> Result<()> {
        let mut done = 0;
        while done < numbers.len() {
            let mut bytes = 0;
            let fits = |number: &&u32| {
                bytes += self.bytes(&[**number]);
                bytes <= AT_ONCE
            };
            let group = &numbers[done..][..numbers[done..].iter().take_while(fits).count().max(1)];
            visit(&reach.parts(group, |lacking| self.read(reach, lacking))?)?;
            done += group.len();
        }
        Ok(())
    }
}

fn graphs(
    file: SegmentFile,
    partitions: Partitions,
    count: usize,
) -> Result<(Stored, Vec<GraphSummary>)> {
    let summary = |text: &String| match text.is_empty() {
        true => Ok(GraphSummary {
            entry_point: 0,
            params: Default::default(),
            level_offsets: Vec::new(),
        }),
        false => file.json(layout::GRAPHS, text.as_bytes()),
    };
    let each = file
        .json_key::<Vec<String>>(layout::GRAPHS)?
        .iter()
        .map(summary)
        .collect::<Result<Vec<_>>>()?;
    if each.len() != count || !partitions.fit(count, file.believable_rows()?) {
        return Err(file.corrupt("its graphs do not fit its partitions"));
    }
    let columns = layout::graph_columns()[..2]
        .iter()
        .map(|it| file.numbers_like(it))
        .collect::<Result<_>>()?;
    Ok((Stored { file, columns, partitions }, each))
}

/// A partition whose graph is not as expected is searched without it.
fn graph(rows: usize, summary: &GraphSummary, columns: &[ArrayRef]) -> Option<Graph> {
    let (nodes, lists) =
        (columns[0].as_primitive::<UInt32Type>().values(), columns[1].as_list::<i32>());
    let level = |ends: &[usize]| {
        let count = nodes.get(ends[0]..ends[1])?.len();
        let neighbours = lists.values().as_primitive::<UInt32Type>().values().clone();
        Some(Level {
            nodes: nodes.slice(ends[0], count),
            ends: lists.offsets().slice(ends[0], count),
            neighbours,
        })
    };
    let levels = summary.level_offsets.windows(2).filter(|ends| ends[0] != ends[1]).map(level);
    Graph::new(rows, summary.entry_point, levels.collect::<Option<_>>()?)
}

/// Of numbers, or of lists of them of one size.
fn bytes_of(array: &ArrayRef) -> Buffer {
    let numbers = array.as_fixed_size_list_opt().map_or(array, |lists| lists.values()).to_data();
    let size = numbers.data_type().primitive_width().expect("the type was checked");
    numbers.buffers()[0].slice_with_length(numbers.offset() * size, numbers.len() * size)
}

impl Segment for Ivf {
    fn probe<'a>(self: Arc<Self>, _: Reach<'a>, _: &'a Test) -> Result<Option<Probe<'a>>> {
        Ok(None)
    }

    fn parameters(&self) -> Parameters {
        Parameters::default()
    }

    fn statistics(&self) -> Result<Value> {
        let (mut statistics, sizes) = (self.statistics.clone(), &self.rows.partitions.sizes);
        statistics["partitions"] = sizes.iter().map(|size| json!({"size": size})).collect();
        Ok(statistics)
    }

    fn warm(&self, reach: Reach) -> Result<()> {
        let sizes = (0..).zip(&self.rows.partitions.sizes);
        let numbers: Vec<_> =
            sizes.filter(|(_, size)| **size > 0).map(|(number, _)| number).collect();
        self.visit(reach, &numbers, |_| Ok(()))
    }
}

/// A segment of a vector index, as a search of one version uses it.
pub(crate) struct VectorSegment<'a> {
    pub listed: &'a Listed,
    pub(in crate::index) snapshot: &'a Snapshot,
    pub(in crate::index) loaded: Arc<Ivf>,
}

impl VectorSegment<'_> {
    pub(crate) fn model(&self) -> &Model {
        &self.loaded.model
    }

    /// What it measured of itself, if Pennon built it.
    pub(crate) fn calibration(&self) -> Option<&Calibration> {
        self.loaded.calibration.as_ref()
    }

    /// The rows in each partition, of which some may have left the table.
    pub(crate) fn sizes(&self) -> &[u32] {
        &self.loaded.rows.partitions.sizes
    }

    /// Shows `visit` the partitions with these numbers, in order and a few at a time.
    /// Those that the session lacks are read together.
    pub(crate) fn visit(
        &self,
        numbers: &[u32],
        visit: impl FnMut(&[Arc<Partition>]) -> Result<()>,
    ) -> Result<()> {
        let visited = self.loaded.visit(self.listed.reach(self.snapshot), numbers, visit);
        visited.map_err(|error| self.listed.blame(error))
    }
}
