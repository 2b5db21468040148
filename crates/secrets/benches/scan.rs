//! `cargo bench -p hardrail-secrets [-- FILE…]`: megabytes a second on the files, and on text made to be slow.

use std::{env, fs, hint::black_box, io, time::Instant};

const SIZE: usize = 8 << 20;

fn main() -> io::Result<()> {
    let mut samples = vec![("source code".to_owned(), include_str!("../src/formats.rs").to_owned())];
    samples.extend(["password=", "key-", "sk-ant-", "eyJ-", "curl ", "://"].map(|text| (text.into(), text.into())));
    for path in env::args().skip(1).filter(|argument| !argument.starts_with("--")) {
        samples.push((path.clone(), fs::read_to_string(path)?));
    }
    for (name, sample) in samples {
        let text = sample.repeat(SIZE.div_ceil(sample.len()));
        let start = Instant::now();
        let hits = hardrail_secrets::find(black_box(&text));
        let speed = text.len() as f64 / 1e6 / start.elapsed().as_secs_f64();
        println!("{speed:6.0} MB/s  {:6} hits  {name}", hits.len());
    }
    Ok(())
}
