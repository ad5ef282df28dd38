//! Storing the blobs of one new data file, each where its size calls for.

use std::{
    collections::{HashMap, VecDeque},
    io::Read,
    ops::Range,
    sync::Arc,
};

use arrow_array::{ArrayRef, RecordBatch};
use pennon_format::{Field, Schema};
use pennon_store::Store;
use uuid::Uuid;

use super::{
    BlobFile, ExternalBlobs,
    checksums::{DIRECTORY, Sums},
    descriptor::{Descriptor, Kind},
    external::External,
    loan::Lent,
    locate::Locator,
    nested::{Owners, replace_blobs},
    sidecar::{Append, Sidecar, Sidecars},
    values::{Value, Values},
};
use crate::{
    Error, ErrorKind, Result, interrupt,
    manifest::Manifest,
    snapshot::permit::{Permit, Written, below},
};

/// The bytes of other files and streams that are held at once. A multiple of 64.
const CHUNK: u64 = 8 << 20;

/// How a write treats blobs, apart from what each column's metadata says.
#[derive(Debug, Clone, Default)]
pub(crate) struct BlobSettings {
    pub external: ExternalBlobs,
    /// Takes the place of each column's limit on the size of a shared sidecar.
    pub pack_bytes: Option<u64>,
    /// The table's bases that external blobs may lie under: id and location.
    pub bases: Vec<(u32, String)>,
    /// Is told of the URIs that the resulting dataset may follow.
    written: Arc<Written>,
}

impl BlobSettings {
    pub(crate) fn new(table: Option<&Manifest>, permit: &Permit) -> Self {
        let bases = table.iter().flat_map(|manifest| &manifest.head.bases);
        let bases = bases.filter(|base| !base.is_table && base.id != 0);
        let bases = bases.map(|base| (base.id, base.path.clone())).collect();
        Self { bases, written: permit.written.clone(), ..Self::default() }
    }
}

/// The largest sizes that a column's blobs and shared sidecars have.
#[derive(Clone, Copy)]
struct Limits {
    inline: u64,
    packed: u64,
    pack: u64,
}

impl Limits {
    fn of(field: &Field, settings: &BlobSettings) -> Result<Self> {
        if field.is_blob_v1() {
            return Ok(Self { inline: u64::MAX, packed: u64::MAX, pack: 0 });
        }
        let setting = |name: &str, default: u64| {
            let key = format!("lance-encoding:blob-{name}-size-threshold");
            let Some(text) = field.setting(&key) else { return Ok(default) };
            text.parse().map_err(|_| {
                Error::invalid(format!("{key} must be a number of bytes, not {text:?}"))
            })
        };
        let pack = settings.pack_bytes.unwrap_or(setting("pack-file", 1 << 30)?);
        Ok(Self {
            inline: setting("inline", 64 << 10)?,
            packed: setting("dedicated", 4 << 20)?,
            pack,
        })
    }
}

/// What must be done for one slot.
enum Task<'a> {
    Record(Descriptor),
    Store(&'a [u8]),
    Copy(BlobFile),
    Stream(Box<dyn Read + Send>),
}

/// Takes a blob's bytes in order, and whether they are its last. All but the last are a whole
/// number of `CHUNK`s.
type Take<'a> = dyn FnMut(&[u8], bool) -> Result<()> + 'a;

pub(crate) struct BlobWriter {
    store: Store,
    fields: Vec<Field>,
    settings: BlobSettings,
    sidecars: Sidecars,
    pack: Option<Sidecar>,
    /// By the token of each table's loan.
    lenders: HashMap<Uuid, Locator>,
    rows: usize,
}

impl BlobWriter {
    /// A writer for the data file at `path`, unless `schema` has no blobs.
    pub(crate) fn new(
        store: &Store,
        path: &str,
        schema: &Schema,
        settings: &BlobSettings,
    ) -> Option<Self> {
        schema.walk().any(Field::is_blob).then(|| Self {
            store: store.clone(),
            fields: schema.fields.clone(),
            settings: settings.clone(),
            sidecars: Sidecars::new(store, path),
            pack: None,
            lenders: HashMap::new(),
            rows: 0,
        })
    }

    /// Stores the blobs of `batch`, and returns it with their descriptors in their place.
    pub(crate) fn write(
        &mut self,
        batch: &RecordBatch,
        append: &mut Append,
    ) -> Result<RecordBatch> {
        let (schema, fields) = (batch.schema(), std::mem::take(&mut self.fields));
        let columns = fields.iter().zip(schema.fields()).zip(batch.columns()).map(
            |((field, arrow), array)| {
                replace_blobs(field, arrow, array, &mut |field, blobs, owners| {
                    Ok((
                        field.in_file().stored_field()?,
                        self.write_array(field, blobs, owners, append)?,
                    ))
                })
            },
        );
        let columns = columns.collect::<Result<(Vec<_>, Vec<_>)>>();
        (self.fields, self.rows) = (fields, self.rows + batch.num_rows());
        let (fields, columns) = columns?;
        Ok(RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(fields)), columns)?)
    }

    /// Completes the sidecars, and returns what must be attached to the data file.
    pub(crate) fn finish(mut self, append: &mut Append) -> Result<(&'static str, Vec<u8>)> {
        if let Some(pack) = self.pack.take() {
            self.sidecars.close(pack, append)?;
        }
        Ok((DIRECTORY, self.sidecars.finish()?))
    }

    fn write_array(
        &mut self,
        field: &Field,
        array: &ArrayRef,
        owners: &Owners,
        append: &mut Append,
    ) -> Result<ArrayRef> {
        let (values, first_row) = (Values::new(field, array)?, self.rows);
        let in_column = |error: Error| error.within(format!("blob column {:?}", field.name));
        let tasks = owners.iter().enumerate().map(|(slot, row)| {
            let Some(row) = row else { return Ok(Task::Record(Descriptor::default())) };
            let task = values.get(slot).and_then(|value| self.task(field, value));
            task.map_err(|error| in_column(error.within(format!("row {}", first_row + row))))
        });
        let tasks = tasks.collect::<Result<_>>()?;
        let stored =
            Limits::of(field, &self.settings).and_then(|limits| self.run(tasks, limits, append));
        Descriptor::array(field, &stored.map_err(in_column)?, array.logical_nulls())
    }

    fn task<'a>(&mut self, field: &Field, value: Option<Value<'a>>) -> Result<Task<'a>> {
        let ingest = self.settings.external == ExternalBlobs::Ingest;
        let file = match value {
            None => return Ok(Task::Record(Descriptor::default())),
            Some(Value::Bytes(bytes)) => return Ok(Task::Store(bytes)),
            Some(Value::Lent(Lent::Stream(stream))) => return Ok(Task::Stream(stream)),
            Some(Value::Uri(uri, range)) if ingest => {
                External::file(&self.store, uri.into(), range, None)
            }
            Some(Value::Uri(uri, range)) => {
                let anywhere = self.settings.external == ExternalBlobs::Anywhere;
                return self.refer(field, uri, range, anywhere, true);
            }
            Some(Value::Lent(Lent::File(file))) => file,
            Some(Value::Lent(Lent::InTable { snapshot, token, fragment, field: from, blob })) => {
                let lender = self.lenders.entry(token).or_insert_with(|| Locator::new(&snapshot));
                let apart = blob.kind.is_managed() || blob.kind == Kind::External && !ingest;
                if apart
                    && field.is_blob_v2()
                    && lender.snapshot().root.store.uri() == self.store.uri()
                {
                    return lender.portable(fragment, from, &blob).map(Task::Record);
                }
                lender.locate(fragment, from, &blob)?
            }
        };
        match file.external() {
            // The table that it comes from has admitted it already. A copy earns no right to it.
            Some((uri, range)) if !ingest => {
                self.refer(field, uri, range, true, file.is_permitted())
            }
            _ => Ok(Task::Copy(file)),
        }
    }

    /// Records a URI: relative to the nearest base if it has one, or else if `anywhere` as it is.
    /// `may_follow` says whether the dataset that the write returns may read it.
    fn refer(
        &self,
        field: &Field,
        uri: &str,
        range: Option<Range<u64>>,
        anywhere: bool,
        may_follow: bool,
    ) -> Result<Task<'static>> {
        const INGEST: &str = "external_blob_mode=\"ingest\" copies the bytes into the table";
        if field.is_blob_v1() {
            return Err(Error::invalid(format!("a v1 blob cannot be a URI; {INGEST}")));
        }
        let url = || Ok::<_, Error>(self.store.open_other(uri)?.url());
        let (id, recorded) = match self.base_of(uri)? {
            Some(relative) => relative,
            None if !anywhere => {
                return Err(Error::invalid(format!(
                    "the URI {uri:?} is outside the table's bases; in a write or an insert, \
                     allow_external_blob_outside_bases=True stores it all the same, and {INGEST}"
                )));
            }
            None if uri.get(..6).is_some_and(|it| it.eq_ignore_ascii_case("file:/"))
                && !uri[6..].starts_with('/') =>
            {
                (0, url()?)
            }
            None if uri.contains("://") => (0, uri.into()),
            None if std::path::Path::new(uri).is_absolute() => (0, url()?),
            None => {
                let message = format!("{uri:?} is neither a URI nor an absolute path");
                return Err(Error::invalid(message));
            }
        };
        if may_follow {
            self.settings.written.add(&if id == 0 { recorded.clone() } else { url()? }, &range);
        }
        let (position, size) = range.map_or((0, 0), |range| (range.start, range.end - range.start));
        Ok(Task::Record(Descriptor { kind: Kind::External, position, size, id, uri: recorded }))
    }

    fn base_of(&self, uri: &str) -> Result<Option<(u32, String)>> {
        if self.settings.bases.is_empty() {
            return Ok(None);
        }
        let mut place = self.store.open_other(uri)?;
        let bases = self
            .settings
            .bases
            .iter()
            .map(|(id, path)| Ok((*id, self.store.open_other(path)?.url())));
        let (mut bases, mut names) = (bases.collect::<Result<Vec<_>>>()?, VecDeque::new());
        bases.retain(|(_, base)| below(&place.url(), base).is_some());
        while let Some((folder, name)) = place.parent() {
            names.push_front(name);
            if let Some((id, _)) = bases.iter().find(|(_, base)| *base == folder.url()) {
                return Ok(Some((*id, names.make_contiguous().join("/"))));
            }
            place = folder;
        }
        Ok(None)
    }

    fn run(
        &mut self,
        mut tasks: VecDeque<Task>,
        limits: Limits,
        append: &mut Append,
    ) -> Result<Vec<Descriptor>> {
        let (mut stored, mut fetched) = (Vec::with_capacity(tasks.len()), Vec::new().into_iter());
        while let Some(task) = tasks.pop_front() {
            interrupt::check()?;
            stored.push(match task {
                Task::Record(descriptor) => descriptor,
                Task::Store(bytes) => self.put_bytes(bytes, limits, append)?,
                Task::Stream(stream) => self.put_stream(stream, limits, append)?,
                Task::Copy(file) if file.size()? > CHUNK => self.put_file(&file, limits, append)?,
                Task::Copy(file) => {
                    if fetched.len() == 0 {
                        fetched =
                            BlobFile::read_many(&next_small_files(&file, &tasks)?)?.into_iter();
                    }
                    let bytes = fetched.next().expect("the files read begin with this one");
                    self.put_bytes(&bytes, limits, append)?
                }
            });
        }
        Ok(stored)
    }

    fn put_bytes(
        &mut self,
        bytes: &[u8],
        limits: Limits,
        append: &mut Append,
    ) -> Result<Descriptor> {
        if bytes.is_empty() {
            return Ok(Descriptor::default());
        }
        self.put(bytes.len() as u64, limits, append, &mut |take| {
            let mut chunks = bytes.chunks(CHUNK as usize).peekable();
            while let Some(chunk) = chunks.next() {
                take(chunk, chunks.peek().is_none())?;
            }
            Ok(())
        })
    }

    fn put_file(
        &mut self,
        file: &BlobFile,
        limits: Limits,
        append: &mut Append,
    ) -> Result<Descriptor> {
        let size = file.size()?;
        self.put(size, limits, append, &mut |take| {
            (0..size).step_by(CHUNK as usize).try_for_each(|start| {
                take(&file.read_range(start..size.min(start + CHUNK))?, start + CHUNK >= size)
            })
        })
    }

    /// A stream's size is not known ahead, so one longer than a chunk is taken for a huge one.
    fn put_stream(
        &mut self,
        mut stream: impl Read,
        limits: Limits,
        append: &mut Append,
    ) -> Result<Descriptor> {
        let mut chunk = Vec::new();
        let mut refill = |chunk: &mut Vec<u8>| {
            chunk.clear();
            let read = stream.by_ref().take(CHUNK).read_to_end(chunk);
            read.map_err(|error| Error::caused_by(ErrorKind::Input, error))
        };
        if (refill(&mut chunk)? as u64) < CHUNK {
            return self.put_bytes(&chunk, limits, append);
        }
        self.put(u64::MAX, limits, append, &mut |take| {
            while chunk.len() as u64 == CHUNK {
                take(&chunk, false)?;
                refill(&mut chunk)?;
            }
            take(&chunk, true)
        })
    }

    /// Stores the bytes that `give` hands over, where a blob of `size` belongs.
    fn put(
        &mut self,
        size: u64,
        limits: Limits,
        append: &mut Append,
        give: &mut dyn FnMut(&mut Take) -> Result<()>,
    ) -> Result<Descriptor> {
        if size <= limits.inline.min(limits.packed) {
            return put_inline(append, give);
        }
        let shared = size <= limits.packed;
        if let Some(full) =
            self.pack.take_if(|pack| shared && pack.size().saturating_add(size) > limits.pack)
        {
            self.sidecars.close(full, append)?;
        }
        let mut sidecar =
            self.pack.take_if(|_| shared).map_or_else(|| self.sidecars.create(), Ok)?;
        let position = sidecar.size();
        give(&mut |bytes, _| interrupt::check().and_then(|()| sidecar.append(bytes)))?;
        let (kind, size) =
            (if shared { Kind::Packed } else { Kind::Dedicated }, sidecar.size() - position);
        let descriptor = Descriptor { kind, position, size, id: sidecar.id, uri: String::new() };
        match shared {
            true => self.pack = Some(sidecar),
            false => self.sidecars.close(sidecar, append)?,
        }
        Ok(descriptor)
    }
}

fn put_inline(
    append: &mut Append,
    give: &mut dyn FnMut(&mut Take) -> Result<()>,
) -> Result<Descriptor> {
    let (mut sums, mut blob) = (Sums::default(), Descriptor::default());
    give(&mut |bytes, last| {
        sums.update(bytes);
        let position = append(&[bytes, if last { sums.finish() } else { &[] }])?;
        (blob.position, blob.size) = (position - blob.size, blob.size + bytes.len() as u64);
        interrupt::check()
    })?;
    Ok(blob)
}

/// `first`, and the small files that `tasks` copy next, as far as they fit a chunk.
fn next_small_files<'a>(
    first: &'a BlobFile,
    tasks: &'a VecDeque<Task>,
) -> Result<Vec<&'a BlobFile>> {
    let (mut files, mut total) = (vec![first], first.size()?);
    for task in tasks {
        let Task::Copy(file) = task else { continue };
        total += file.size()?;
        if total > CHUNK {
            break;
        }
        files.push(file);
    }
    Ok(files)
}
