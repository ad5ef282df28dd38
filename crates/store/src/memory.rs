//! Volumes in memory. They keep track of what a disk would have synced, and take each action as
//! a numbered step, so that [`crate::FaultyStore`] can fail any of them.

use std::{
    collections::BTreeMap,
    mem::MaybeUninit,
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::SystemTime,
};

use bytes::Bytes;

use crate::{
    Entry, Error, ErrorKind, Result,
    backend::{Backend, Put, Sink},
    faults::Plan,
    file::Handle,
};

#[derive(Clone)]
struct Stored {
    bytes: Bytes,
    modified: SystemTime,
    synced: bool,
}

#[derive(Default)]
pub(crate) struct State {
    files: BTreeMap<String, Stored>,
    /// For each name changed since its directory was synced, what a power cut would bring back.
    undo: BTreeMap<String, Option<Stored>>,
    pub plan: Plan,
}

impl State {
    fn set(&mut self, key: &str, file: Option<Stored>) {
        let old = match file {
            Some(file) => self.files.insert(key.into(), file),
            None => self.files.remove(key),
        };
        if self.plan.watched {
            self.undo.entry(key.into()).or_insert(old);
        }
    }

    fn store(&mut self, key: &str, bytes: Bytes, synced: bool) {
        self.set(key, Some(Stored { bytes, modified: SystemTime::now(), synced }));
    }

    fn get(&self, key: &str) -> Result<&Stored> {
        self.files.get(key).ok_or_else(Error::not_found)
    }

    fn below(&self, dir: &str) -> impl Iterator<Item = (&str, &Stored)> {
        let prefix = if dir.is_empty() { String::new() } else { format!("{dir}/") };
        let files = self.files.range(prefix.clone()..);
        files.map_while(move |(key, file)| Some((key.strip_prefix(&prefix)?, file)))
    }

    /// Empties unsynced files, and undoes each unsynced change of name that `survives` rejects.
    pub fn cut_power(&mut self, survives: impl Fn(&str) -> bool) {
        for (key, old) in std::mem::take(&mut self.undo) {
            if !survives(&key) {
                self.files.remove(&key);
                self.files.extend(old.map(|old| (key, old)));
            }
        }
        self.files.values_mut().filter(|file| !file.synced).for_each(|file| file.bytes.clear());
    }
}

#[derive(Clone, Default)]
pub(crate) struct Volume(Arc<Mutex<State>>);

impl Volume {
    /// The volume called `name`, which lasts as long as the process. An empty name makes a new
    /// volume, with a name of its own, which lasts as long as something uses it.
    pub fn named(name: &str) -> (String, Self) {
        struct Volumes {
            by_name: BTreeMap<String, Weak<Mutex<State>>>,
            lasting: Vec<Volume>,
            unnamed: u64,
        }
        static VOLUMES: Mutex<Volumes> =
            Mutex::new(Volumes { by_name: BTreeMap::new(), lasting: Vec::new(), unnamed: 0 });
        let mut volumes = VOLUMES.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(state) = volumes.by_name.get(name).and_then(Weak::upgrade) {
            return (name.into(), Self(state));
        }
        let (mut name, volume) = (name.to_string(), Self::default());
        if name.is_empty() {
            volumes.unnamed += 1;
            name = format!("unnamed-{}", volumes.unnamed);
        } else {
            volumes.lasting.push(volume.clone());
        }
        volumes.by_name.retain(|_, state| state.strong_count() > 0);
        volumes.by_name.insert(name.clone(), Arc::downgrade(&volume.0));
        (name, volume)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes one step, unless the plan fails it. A lost answer is an error of the kind `lost`.
    fn step_as<T>(&self, lost: ErrorKind, act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        let mut state = self.state();
        let answered = state.plan.step()?;
        let result = act(&mut state);
        if answered { result } else { Err(Error::new(lost, "injected fault: the answer was lost")) }
    }

    fn step<T>(&self, act: impl FnOnce(&mut State) -> Result<T>) -> Result<T> {
        self.step_as(ErrorKind::Io, act)
    }
}

fn entry((path, file): (&str, &Stored)) -> Entry {
    Entry { path: path.into(), size: file.bytes.len() as u64, modified: file.modified }
}

impl Backend for Volume {
    fn open(&self, key: &str, size: Option<u64>) -> Result<(Handle, u64)> {
        let bytes = self.step(|state| Ok(state.get(key)?.bytes.clone()))?;
        let size = size.unwrap_or(bytes.len() as u64);
        let watcher = self.state().plan.watched.then(|| self.clone());
        Ok((Handle::Memory(MemoryFile { bytes, watcher }), size))
    }

    fn tails(&self, keys: &[String], limit: u64) -> Vec<Result<(Bytes, u64)>> {
        let tail = |key: &String| {
            let bytes = self.step(|state| Ok(state.get(key)?.bytes.clone()))?;
            let size = bytes.len() as u64;
            Ok((bytes.slice(size.saturating_sub(limit) as usize..), size))
        };
        keys.iter().map(tail).collect()
    }

    fn head(&self, key: &str) -> Result<Entry> {
        self.step(|state| Ok(entry(("", state.get(key)?))))
    }

    fn create(&self, key: &str) -> Result<Box<dyn Sink>> {
        self.step(|_| Ok(()))?;
        Ok(Box::new(MemorySink { volume: self.clone(), key: key.into(), bytes: Vec::new() }))
    }

    fn put(&self, key: &str, bytes: &[u8], mode: Put) -> Result<()> {
        let lost = if mode == Put::IfAbsent { ErrorKind::OutcomeUnknown } else { ErrorKind::Io };
        self.step_as(lost, |state| {
            if mode == Put::IfAbsent && state.files.contains_key(key) {
                return Err(Error::already_exists());
            }
            state.store(key, Bytes::copy_from_slice(bytes), mode != Put::ReplaceUnsynced);
            Ok(())
        })
    }

    fn sync_dir(&self, dir: &str) -> Result<()> {
        self.step(|state| {
            state.undo.retain(|key, _| key.rsplit_once('/').map_or("", |(dir, _)| dir) != dir);
            Ok(())
        })
    }

    fn list(&self, dir: &str) -> Result<Vec<Entry>> {
        self.step(|state| Ok(state.below(dir).map(entry).collect()))
    }

    fn names(&self, dir: &str, directories: bool) -> Result<Vec<String>> {
        let name = |(path, _): (&str, &Stored)| match path.split_once('/') {
            Some((name, _)) => directories.then(|| name.to_string()),
            None => (!directories).then(|| path.to_string()),
        };
        let mut names: Vec<_> =
            self.step(|state| Ok(state.below(dir).filter_map(name).collect()))?;
        names.dedup();
        Ok(names)
    }

    fn first(&self, dir: &str, limit: usize) -> Result<Vec<Entry>> {
        self.step(|state| {
            let files = state.below(dir).filter(|(path, _)| !path.contains('/'));
            Ok(files.take(limit).map(entry).collect())
        })
    }

    fn delete(&self, keys: &[String]) -> Result<()> {
        keys.iter().try_for_each(|key| {
            self.step(|state| {
                state.set(key, None);
                Ok(())
            })
        })
    }
}

pub(crate) struct MemoryFile {
    bytes: Bytes,
    /// The volume, if it counts reads as steps.
    watcher: Option<Volume>,
}

impl MemoryFile {
    pub fn read_into(&self, position: u64, into: &mut [MaybeUninit<u8>]) -> Result<()> {
        if let Some(volume) = &self.watcher {
            volume.step(|_| Ok(()))?;
        }
        let end = position + into.len() as u64;
        let bytes = self.bytes.get(position as usize..end as usize);
        into.write_copy_of_slice(bytes.ok_or_else(|| Error::truncated(end))?);
        Ok(())
    }
}

struct MemorySink {
    volume: Volume,
    key: String,
    bytes: Vec<u8>,
}

impl Sink for MemorySink {
    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        self.volume.step(|_| Ok(()))?;
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.volume.step(|state| {
            state.store(&self.key, std::mem::take(&mut self.bytes).into(), true);
            Ok(())
        })
    }
}
