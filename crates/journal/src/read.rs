//! Reading, a block at a time.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
    ops::ControlFlow,
};

use serde::{Deserialize, Serialize};

use crate::{Error, FORMAT, Journal, Record, present};

const BLOCK: u64 = 1 << 18;

/// Where to go on reading. The default is the beginning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub(crate) file: u64,
    pub(crate) offset: u64,
}

impl Journal {
    /// Gives `each` the records from `position` on, moving it past each one. Returns how many lines were no records.
    pub fn records(
        &self,
        position: &mut Position,
        mut each: impl FnMut(Record) -> ControlFlow<()>,
    ) -> Result<u64, Error> {
        let mut unreadable = 0;
        self.lines(position, |_, line| match str::from_utf8(line).map(serde_json::from_str::<Record>) {
            Ok(Ok(record)) if record.v == FORMAT => each(record),
            _ => {
                unreadable += 1;
                ControlFlow::Continue(())
            }
        })
        .map_err(|cause| self.error(cause))?;
        Ok(unreadable)
    }

    /// The bytes in all of its files.
    pub fn size(&self) -> Result<u64, Error> {
        let files = self.files().map_err(|cause| self.error(cause))?;
        Ok(files.into_iter().filter_map(|file| self.file(file).metadata().ok()).map(|metadata| metadata.len()).sum())
    }

    /// Gives `each` the file and the text of every line. The end of the newest file may be being written, so it counts
    /// only once it has its newline.
    pub(crate) fn lines(
        &self,
        position: &mut Position,
        mut each: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let (files, from) = (self.files()?, *position);
        let mut block = Vec::new();
        for &number in files.iter().filter(|&&number| number >= from.file) {
            let Some(mut file) = present(File::open(self.file(number)))? else { continue };
            *position = Position { file: number, offset: if number == from.file { from.offset } else { 0 } };
            file.seek(SeekFrom::Start(position.offset))?;
            block.clear();
            loop {
                let old = block.len();
                if (&mut file).take(BLOCK).read_to_end(&mut block)? == 0 {
                    if old == 0 || Some(&number) == files.last() {
                        break;
                    }
                    block.push(b'\n');
                }
                let mut start = 0;
                for end in memchr::memchr_iter(b'\n', &block[old..]).map(|end| old + end) {
                    position.offset += (end + 1 - start) as u64;
                    if each(number, &block[start..end]).is_break() {
                        return Ok(());
                    }
                    start = end + 1;
                }
                block.drain(..start);
            }
        }
        Ok(())
    }
}
