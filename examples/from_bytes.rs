//! Reports with `perfcore-core` alone, from files in memory, as a program without std would:
//! `cargo run --release --example from_bytes -- perf.data PROGRAM...`.

use std::{env, error::Error, fs};

use perfcore_core::{Heap, Key, Query, Session};

fn main() -> Result<(), Box<dyn Error>> {
    let paths: Vec<String> = env::args().skip(1).collect();
    let files = paths.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let (recording, binaries) = files.split_first().ok_or("name a recording")?;

    let mut session = Session::new(&Heap::with_limit(64 << 20)?)?;
    for (path, bytes) in paths[1..].iter().zip(binaries) {
        session.add_file(path.as_bytes(), bytes)?;
    }
    let query = Query::by([Key::Module, Key::Function]);
    session.read(&&recording[..], &query)?;
    for row in session.report(&query)?.rows().take(10) {
        println!("{:5.1}%  {:24}  {}", row.self_percent(), row.module(), row.function());
    }
    session.warnings().for_each(|warning| eprintln!("warning: {warning:#}"));
    Ok(())
}
