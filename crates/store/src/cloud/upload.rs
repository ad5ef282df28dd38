//! A streamed upload: one request for a small file, and parts in parallel for a large one.

use std::{
    collections::VecDeque,
    mem,
    sync::{Mutex, PoisonError},
};

use object_store::{MultipartUpload, ObjectStoreExt, PutPayloadMut, path::Path};

use super::{
    Link,
    runtime::{Runtime, Task},
    settings::Settings,
};
use crate::{Error, Result, backend::Sink};

const PART: usize = 8 << 20;
/// Parts double in size after this many, so that S3's 10,000 of them hold half a terabyte.
const PARTS_PER_SIZE: usize = 1250;
const PARTS_IN_FLIGHT: usize = 8;

pub struct Upload {
    link: Link,
    path: Path,
    part: PutPayloadMut,
    parts_sent: usize,
    size: u64,
    in_flight: VecDeque<Task<Result<()>>>,
    /// The lock is never taken; it only makes the upload shareable.
    multipart: Mutex<Option<Box<dyn MultipartUpload>>>,
}

impl Upload {
    pub fn new(link: Link, path: Path) -> Self {
        let (in_flight, multipart) = Default::default();
        Self { link, path, part: empty_part(), parts_sent: 0, size: 0, in_flight, multipart }
    }

    fn runtime(&self) -> Result<&'static Runtime> {
        let ours = Some(self.link.runtime).filter(|runtime| runtime.is_ours());
        ours.ok_or_else(|| Error::invalid("an upload cannot go on in a forked process"))
    }

    fn multipart(&mut self) -> &mut Option<Box<dyn MultipartUpload>> {
        self.multipart.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    fn send_part(&mut self) -> Result<()> {
        let runtime = self.runtime()?;
        self.wait_until(PARTS_IN_FLIGHT - 1)?;
        let mut multipart = match self.multipart().take() {
            Some(multipart) => multipart,
            None => {
                let (link, path) = (self.link.clone(), self.path.clone());
                let begin =
                    async move { link.until_whole(|| link.service.put_multipart(&path)).await };
                runtime.spawn(begin).wait()??
            }
        };
        let sending = multipart.put_part(mem::replace(&mut self.part, empty_part()).freeze());
        *self.multipart() = Some(multipart);
        let link = self.link.clone();
        self.in_flight.push_back(runtime.spawn(async move { link.ours(sending.await) }));
        self.parts_sent += 1;
        Ok(())
    }

    fn wait_until(&mut self, in_flight: usize) -> Result<()> {
        let excess = self.in_flight.len().saturating_sub(in_flight);
        self.in_flight.drain(..excess).try_for_each(|part| part.wait()?)
    }
}

fn part_size(number: usize, settings: &Settings) -> usize {
    let doublings = (number / PARTS_PER_SIZE).min(6);
    if doublings > 0 && !settings.needs_equal_parts() { PART << doublings } else { PART }
}

fn empty_part() -> PutPayloadMut {
    PutPayloadMut::new().with_block_size(256 << 10)
}

impl Sink for Upload {
    fn write(&mut self, parts: &[&[u8]]) -> Result<()> {
        for mut bytes in parts.iter().copied() {
            self.size += bytes.len() as u64;
            while !bytes.is_empty() {
                let full = part_size(self.parts_sent, &self.link.settings);
                if self.part.content_length() == full {
                    self.send_part()?;
                    continue;
                }
                let (now, later) =
                    bytes.split_at(bytes.len().min(full - self.part.content_length()));
                self.part.extend_from_slice(now);
                bytes = later;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if self.parts_sent > 0 {
            self.send_part()?;
            self.wait_until(0)?;
        }
        let runtime = self.runtime()?;
        let (link, path, size) = (self.link.clone(), self.path.clone(), self.size);
        let (multipart, whole) = (self.multipart().take(), mem::take(&mut self.part).freeze());
        let finish = async move {
            let Some(mut multipart) = multipart else {
                return link.ours(link.service.put(&path, whole).await).map(drop);
            };
            let Err(error) = multipart.complete().await else { return Ok(()) };
            // A completion that is repeated after a lost answer finds its upload gone.
            if link.service.head(&path).await.is_ok_and(|found| found.size == size) {
                return Ok(());
            }
            let _ = multipart.abort().await; // The failure to complete is the one to report.
            link.ours(Err(error))
        };
        runtime.spawn(finish).wait()?
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let (in_flight, multipart) = (mem::take(&mut self.in_flight), self.multipart().take());
        let Ok(runtime) = self.runtime() else {
            return mem::forget((in_flight, multipart, self.link.clone()));
        };
        drop(in_flight);
        if let Some(mut multipart) = multipart {
            let patience = std::time::Duration::from_secs(5);
            let abort = async move { tokio::time::timeout(patience, multipart.abort()).await };
            // Parts that stay behind are in no file, and a bucket's lifecycle rule removes them.
            let _ = runtime.spawn(abort).wait_patiently();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cloud::keys::Cloud;

    #[test]
    fn parts_grow_except_where_they_must_be_equal() {
        let last_part = |key: &str, value: &str| {
            let options = [(key, value)].into_iter().collect();
            part_size(9_999, &Settings::given(Cloud::S3, "s3://tables".into(), &options))
        };
        assert_eq!(last_part("region", "eu-west-1"), 512 << 20);
        assert_eq!(last_part("endpoint", "https://account.eu.r2.cloudflarestorage.com"), PART);
        assert_eq!(last_part("use_constant_size_upload_parts", "True"), PART);
    }
}
