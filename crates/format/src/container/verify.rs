//! Checking every checksum in a file, including those that no scan would reach.

use super::{FileReader, Page};
use crate::{
    Error, Result, Source,
    decode::scratch,
    page::{Layout, Reading},
};

/// How much of a buffer is held at once.
const STEP: u64 = 4 << 20;

impl FileReader {
    /// An error for each damaged page, statistic or attachment. No values are decoded, so a file
    /// without checksums has only its page lists checked.
    pub fn verify(&self, source: &dyn Source) -> Vec<Error> {
        let mut damage: Vec<_> = self
            .attachments
            .keys()
            .filter_map(|name| self.attachment(source, name).err())
            .collect();
        for index in 0..self.columns.len() as u32 {
            let mut note = |result: Result<()>| {
                damage.extend(
                    result.err().map(|error| error.within(format_args!("file column {index}"))),
                )
            };
            match self.pages(index) {
                Err(error) => note(Err(error)),
                Ok(_) if !self.is_sealed() => {}
                Ok(column) => {
                    column.zones.iter().for_each(|zones| note(zones.read_all(source).map(drop)));
                    for (number, page) in column.pages.iter().enumerate() {
                        note(
                            self.verify_page(source, page)
                                .map_err(|error| error.within(format_args!("page {number}"))),
                        );
                    }
                }
            }
        }
        damage
    }

    fn verify_page(&self, source: &dyn Source, page: &Page) -> Result<()> {
        for buffer in &page.buffers {
            if buffer.chunk_sums(0).is_some() {
                Layout::of(page, self)?.verify_chunks(Reading {
                    file: self,
                    buffers: &page.buffers,
                    source,
                })?;
                continue;
            }
            for start in (0..buffer.len()).step_by(STEP as usize) {
                scratch::with(|bytes| {
                    buffer.read(source, start..buffer.len().min(start + STEP), bytes)
                })?;
            }
        }
        Ok(())
    }
}
