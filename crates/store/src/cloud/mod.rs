//! S3, Google Cloud Storage and Azure, through the `object_store` crate.

mod aws;
mod claim;
mod connect;
mod expiring;
mod failure;
pub(crate) mod keys;
pub(crate) mod ranges;
mod runtime;
mod settings;
mod upload;
mod vended;

use std::{
    future::ready,
    hash::{Hash, Hasher},
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::{
    GetOptions, GetRange, ObjectMeta, ObjectStore, ObjectStoreExt,
    list::{PaginatedListOptions, PaginatedListStore},
    path::Path,
};
use ranges::Object;
use runtime::{Runtime, Task};
use settings::Settings;

use crate::{
    Entry, Error, ErrorKind, PerProcess, Result, StorageOptions,
    backend::{Backend, Put, Sink},
    file::Handle,
};

/// The most keys that a service returns in one page.
const PAGE: usize = 1000;
const BROKEN_REPLIES: usize = 3;
/// How long one open bucket goes on with a guess at its region. Any other asks again at once.
const GUESS_LASTS: Duration = Duration::from_secs(10);

pub(crate) trait Service: ObjectStore + PaginatedListStore {}

impl<T: ObjectStore + PaginatedListStore> Service for T {}

/// A bucket. It stays valid in a forked process, which makes its own connections.
#[derive(Clone)]
pub(crate) struct Bucket {
    settings: Arc<Settings>,
    guess: Arc<PerProcess<Guess>>,
}

/// A client for a region that S3 did not confirm, and when it was made.
type Guess = Mutex<Option<(Link, Instant)>>;

/// This process's connection to a bucket.
#[derive(Clone)]
struct Link {
    runtime: &'static Runtime,
    service: Arc<dyn Service>,
    settings: Arc<Settings>,
}

impl Bucket {
    pub fn open(scheme: &str, name: &str, options: &StorageOptions) -> Result<Self> {
        Ok(Self {
            settings: Arc::new(Settings::new(scheme, name, options)?),
            guess: Arc::default(),
        })
    }

    fn link(&self) -> Result<Link> {
        let guess = || self.guess.get().lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((link, _)) = guess().as_ref().filter(|(_, made)| made.elapsed() < GUESS_LASTS) {
            return Ok(link.clone());
        }
        let runtime = Runtime::get()?;
        let connect::Connection { service, is_guess } = runtime.client(&self.settings)?;
        let link = Link { runtime, service, settings: self.settings.clone() };
        if is_guess {
            *guess() = Some((link.clone(), Instant::now()));
        }
        Ok(link)
    }

    fn start<F>(&self, work: impl FnOnce(Link) -> F) -> Result<Task<F::Output>>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let link = self.link()?;
        Ok(link.runtime.spawn(work(link)))
    }

    /// The files and directories in `dir`, or `recursive`ly below it, until there are `limit` files.
    fn listing(
        &self,
        dir: &str,
        recursive: bool,
        limit: usize,
    ) -> Result<(Vec<Entry>, Vec<String>)> {
        let dir = path(dir)?;
        let limit = if self.settings.is_directory_bucket() { usize::MAX } else { limit };
        let prefix = (!dir.as_ref().is_empty()).then(|| format!("{dir}/"));
        let mut options = PaginatedListOptions {
            delimiter: (!recursive).then(|| "/".into()),
            max_keys: Some(limit.clamp(1, PAGE)),
            ..PaginatedListOptions::default()
        };
        let list = |link: Link| async move {
            let (mut files, mut directories) = (Vec::new(), Vec::new());
            loop {
                let request = || link.service.list_paginated(prefix.as_deref(), options.clone());
                let page = link.until_whole(request).await?;
                files.extend(page.result.objects.iter().filter_map(|found| entry(&dir, found)));
                directories
                    .extend(page.result.common_prefixes.iter().filter_map(|p| below(&dir, p)));
                if page.page_token.is_none() || files.len() >= limit {
                    return Ok((files, directories));
                }
                (options.page_token, options.max_keys) = (page.page_token, Some(PAGE));
            }
        };
        self.start(list)?.wait()?
    }
}

impl Link {
    fn ours<T>(&self, result: object_store::Result<T>) -> Result<T> {
        result.map_err(|error| failure::convert(error, &self.settings))
    }

    /// Repeats a request whose reply broke off, which the client does only for objects' contents.
    async fn until_whole<T, F>(&self, request: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = object_store::Result<T>>,
    {
        for _ in 0..BROKEN_REPLIES {
            match self.ours(request().await) {
                Err(error) if error.to_string().contains("response body") => {}
                result => return result,
            }
        }
        self.ours(request().await)
    }

    /// The bytes asked for, and the size of the whole object.
    async fn get(&self, path: &Path, options: GetOptions) -> Result<(Bytes, u64)> {
        let _turn = self.runtime.reads.acquire().await;
        let found = self.ours(self.service.get_opts(path, options).await)?;
        let size = found.meta.size;
        Ok((self.ours(found.bytes().await)?, size))
    }

    async fn tail(self, path: Path, limit: u64) -> Result<(Bytes, u64)> {
        let options = |range: Option<GetRange>| GetOptions::new().with_range(range);
        match self.get(&path, options((limit < u64::MAX).then_some(GetRange::Suffix(limit)))).await
        {
            // Azure has no suffix ranges, and an empty object has no range at all.
            Err(e) if matches!(e.kind(), ErrorKind::Unsupported | ErrorKind::Truncated) => {}
            tail => return tail,
        }
        let size = self.ours(self.service.head(&path).await)?.size;
        match size.saturating_sub(limit)..size {
            range if range.is_empty() => Ok((Bytes::new(), size)),
            range => self.get(&path, options(Some(range.into()))).await,
        }
    }
}

impl Backend for Bucket {
    fn hash_access(&self, mut into: &mut dyn Hasher) {
        self.settings.hash(&mut into);
    }

    fn open(&self, key: &str, size: Option<u64>) -> Result<(Handle, u64)> {
        let size = size.map_or_else(|| self.head(key).map(|found| found.size), Ok)?;
        Ok((Handle::Cloud(Object { bucket: self.clone(), path: path(key)? }), size))
    }

    fn tails(&self, keys: &[String], limit: u64) -> Vec<Result<(Bytes, u64)>> {
        let start =
            |key: &String| path(key).and_then(|path| self.start(|link| link.tail(path, limit)));
        let tasks: Vec<_> = keys.iter().map(start).collect();
        let mut interrupted: Option<Error> = None;
        let wait = |task: Result<Task<_>>| match &interrupted {
            Some(error) => Err(error.clone()),
            None => task?.wait().inspect_err(|error| interrupted = Some(error.clone()))?,
        };
        tasks.into_iter().map(wait).collect()
    }

    fn head(&self, key: &str) -> Result<Entry> {
        let path = path(key)?;
        let found = self
            .start(|link| async move { link.ours(link.service.head(&path).await) })?
            .wait()??;
        Ok(Entry { path: String::new(), size: found.size, modified: found.last_modified.into() })
    }

    fn create(&self, key: &str) -> Result<Box<dyn Sink>> {
        Ok(Box::new(upload::Upload::new(self.link()?, path(key)?)))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: Put) -> Result<()> {
        let (path, bytes) = (path(key)?, Bytes::copy_from_slice(bytes));
        if mode == Put::IfAbsent {
            let answer =
                self.start(|link| claim::put_if_absent(link, path, bytes))?.wait_patiently();
            return answer
                .map_err(|error| Error::new(ErrorKind::OutcomeUnknown, error.to_string()))?;
        }
        let put =
            |link: Link| async move { link.ours(link.service.put(&path, bytes.into()).await) };
        self.start(put)?.wait()?.map(drop)
    }

    fn sync_dir(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn list(&self, dir: &str) -> Result<Vec<Entry>> {
        Ok(self.listing(dir, true, usize::MAX)?.0)
    }

    fn names(&self, dir: &str, directories: bool) -> Result<Vec<String>> {
        let (files, dirs) = self.listing(dir, false, usize::MAX)?;
        Ok(if directories { dirs } else { files.into_iter().map(|file| file.path).collect() })
    }

    fn first(&self, dir: &str, limit: usize) -> Result<Vec<Entry>> {
        let (mut files, _) = self.listing(dir, false, limit)?;
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        files.truncate(limit);
        Ok(files)
    }

    fn delete(&self, keys: &[String]) -> Result<()> {
        let paths = keys.iter().map(|key| path(key)).collect::<Result<Vec<_>>>()?;
        let delete = |link: Link| async move {
            let request = || {
                let results =
                    link.service.delete_stream(stream::iter(paths.clone()).map(Ok).boxed());
                let gone = |result: &_| matches!(result, Err(object_store::Error::NotFound { .. }));
                results.filter(move |result| ready(!gone(result))).try_for_each(|_| ready(Ok(())))
            };
            link.until_whole(request).await
        };
        self.start(delete)?.wait_patiently()?
    }
}

/// A key as it stands, with nothing escaped.
fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|_| Error::invalid(format!("a bucket cannot hold the name {key:?}")))
}

/// `None` for `dir` itself, which consoles make as an empty object.
fn below(dir: &Path, path: &Path) -> Option<String> {
    let rest = path.as_ref().strip_prefix(dir.as_ref())?.trim_start_matches('/');
    (!rest.is_empty()).then(|| rest.into())
}

fn entry(dir: &Path, found: &ObjectMeta) -> Option<Entry> {
    let path = below(dir, &found.location)?;
    Some(Entry { path, size: found.size, modified: found.last_modified.into() })
}
