//! The hash chain, and the head file that holds its two ends.
//!
//! A line ends in `,"seq":N,"hash":"H"}`. H is BLAKE2b-128 of the hash before it, followed by the line up to `,"hash"`.

use std::{fs::File, io, os::unix::fs::FileExt, thread, time::Duration};

use crate::FORMAT;

type Hash = [u8; 32];

const SEQ_KEY: &[u8] = b",\"seq\":";
const HASH_KEY: &[u8] = b",\"hash\":\"";
const DIGITS: usize = 12;

/// 32 hexadecimal digits that stand for `parts`.
pub fn digest(parts: &[&[u8]]) -> String {
    hash(parts).into_iter().map(char::from).collect()
}

fn hash(parts: &[&[u8]]) -> Hash {
    let mut state = blake2b_simd::Params::new().hash_length(16).to_state();
    for part in parts {
        state.update(part);
    }
    let sum = state.finalize();
    std::array::from_fn(|i| b"0123456789abcdef"[usize::from(sum.as_bytes()[i / 2] >> (4 - i % 2 * 4) & 15)])
}

/// `number` at a fixed width. `format!` would page in the formatting code, for every tool call.
pub fn decimal(number: u64) -> String {
    (0..DIGITS as u32).rev().map(|place| char::from(b'0' + (number / 10_u64.pow(place) % 10) as u8)).collect()
}

fn number(digits: &[u8]) -> Option<u64> {
    let step = |sum: u64, digit: &u8| sum.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    digits.iter().try_fold(0, step).filter(|_| !digits.is_empty())
}

/// A record's place in the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    pub seq: u64,
    pub hash: Hash,
}

impl Link {
    pub const ORIGIN: Self = Self { seq: 0, hash: [b'0'; 32] };

    /// Makes a JSON object the line after this one.
    pub fn seal(self, object: &mut Vec<u8>) -> Self {
        let seq = self.seq + 1;
        object.pop();
        object.extend_from_slice(SEQ_KEY);
        object.extend_from_slice(decimal(seq).trim_start_matches('0').as_bytes());
        let hash = hash(&[&self.hash, object]);
        for part in [HASH_KEY, &hash, b"\"}\n"] {
            object.extend_from_slice(part);
        }
        Self { seq, hash }
    }

    /// What a line, without its newline, says of itself, and the part that its hash covers.
    pub fn claimed(line: &[u8]) -> Option<(Self, &[u8])> {
        let (rest, &hash) = line.strip_suffix(b"\"}")?.split_last_chunk()?;
        let covered = rest.strip_suffix(HASH_KEY)?;
        let (before, digits) = covered.split_at(covered.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
        before.ends_with(SEQ_KEY).then_some((Self { seq: number(digits)?, hash }, covered))
    }

    pub fn leads_to(self, next: Self, covered: &[u8]) -> bool {
        next.seq == self.seq + 1 && next.hash == hash(&[&self.hash, covered])
    }
}

/// One line of fixed width, overwritten in place: that is atomic against a kill, and needs no free space.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    /// The last record that retention has dropped.
    pub dropped: Link,
    pub last: Link,
    /// The newest file, the day on which it was started, and its length after `last`.
    pub file: u64,
    pub day: u64,
    pub length: u64,
}

impl Head {
    pub fn read(file: &File) -> io::Result<Option<Self>> {
        let mut buffer = [0; 256];
        let length = file.read_at(&mut buffer, 0)?;
        let mut fields = buffer[..length].split(u8::is_ascii_whitespace);
        match fields.next().and_then(number) {
            Some(format) if format > FORMAT.into() => Err(io::Error::other("a newer Hardrail wrote it; upgrade")),
            _ => Ok(Self::parse(fields)),
        }
    }

    fn parse<'f>(mut fields: impl Iterator<Item = &'f [u8]>) -> Option<Self> {
        let mut link = || Some(Link { seq: number(fields.next()?)?, hash: fields.next()?.try_into().ok()? });
        let (dropped, last) = (link()?, link()?);
        let mut numbers = fields.map_while(number);
        Some(Self { dropped, last, file: numbers.next()?, day: numbers.next()?, length: numbers.next()? })
    }

    pub fn write(&self, file: &File) -> io::Result<()> {
        let mut line = Vec::with_capacity(256);
        let mut field = |bytes: &[u8]| line.extend(bytes.iter().chain(b" "));
        field(decimal(FORMAT.into()).as_bytes());
        for link in [self.dropped, self.last] {
            field(decimal(link.seq).as_bytes());
            field(&link.hash);
        }
        for number in [self.file, self.day, self.length] {
            field(decimal(number).as_bytes());
        }
        line.pop();
        line.push(b'\n');
        file.write_all_at(&line, 0)
    }
}

/// Takes the lock on the head, until it is closed. A holder that hangs must not hang every agent with it.
pub fn lock(head: &File) -> io::Result<()> {
    const PAUSE: Duration = Duration::from_micros(250);
    const PAUSES: u32 = 8000;
    for _ in 0..PAUSES {
        match head.try_lock() {
            Err(std::fs::TryLockError::WouldBlock) => thread::sleep(PAUSE),
            locked => return Ok(locked?),
        }
    }
    Err(io::Error::new(io::ErrorKind::TimedOut, "another process keeps it locked"))
}
