//! Marks the places where a secret may be, at a few instructions a byte.
//!
//! It is the shift-and algorithm, run for sixteen groups of four-byte prefixes at once: each 16-bit lane of the state
//! holds the groups whose first one, two, three or four bytes have just been read.

use crate::{
    context::{NAMES, PROGRAMS},
    formats::FORMATS,
};

#[derive(Clone, Copy)]
pub enum Lead {
    Token,
    Name,
    Url,
    Program,
}

const WIDTH: usize = 4;
const TOKEN_GROUPS: usize = 10;
const NAME_GROUPS: usize = 4;
const URL_GROUP: usize = 14;
const PROGRAM_GROUP: usize = 15;
const GROUPS: [(u64, Lead); 4] = [
    ((1 << TOKEN_GROUPS) - 1, Lead::Token),
    (((1 << NAME_GROUPS) - 1) << TOKEN_GROUPS, Lead::Name),
    (1 << URL_GROUP, Lead::Url),
    (1 << PROGRAM_GROUP, Lead::Program),
];

static TABLE: [u64; 256] = {
    let mut table = [0; 256];
    let mut i = 0;
    while i < FORMATS.len() {
        // A short prefix takes any byte in its last lanes, which would blunt the longer ones of its group.
        let prefix = FORMATS[i].prefix.as_bytes();
        let group = if prefix.len() < WIDTH { i % 2 } else { 2 + prefix[0] as usize % (TOKEN_GROUPS - 2) };
        add(&mut table, group, prefix, false);
        i += 1;
    }
    i = 0;
    while i < NAMES.len() {
        let word = NAMES[i].0.as_bytes();
        let group = if word.len() < WIDTH { 0 } else { 1 + word[0] as usize % (NAME_GROUPS - 1) };
        add(&mut table, TOKEN_GROUPS + group, word, true);
        i += 1;
    }
    i = 0;
    while i < PROGRAMS.len() {
        add(&mut table, PROGRAM_GROUP, PROGRAMS[i].0.as_bytes(), false);
        i += 1;
    }
    add(&mut table, URL_GROUP, b"://", false);
    table
};

const fn add(table: &mut [u64; 256], group: usize, prefix: &[u8], any_case: bool) {
    let mut cell = 0;
    while cell < 256 * WIDTH {
        let (lane, byte) = (cell / 256, (cell % 256) as u8);
        if lane >= prefix.len() || prefix[lane] == if any_case { byte.to_ascii_lowercase() } else { byte } {
            table[byte as usize] |= 1 << (16 * lane + group);
        }
        cell += 1;
    }
}

/// Calls `look` with each offset at which a lead may start, in order.
pub fn leads(text: &[u8], mut look: impl FnMut(usize, Lead)) {
    let mut state = 0_u64;
    for (end, &byte) in text.iter().enumerate() {
        state = (state << 16 | 0xffff) & TABLE[usize::from(byte)];
        let complete = state >> 48;
        if complete != 0 {
            GROUPS.iter().filter(|(mask, _)| complete & mask != 0).for_each(|&(_, lead)| look(end + 1 - WIDTH, lead));
        }
    }
}
