//! Prints the hottest functions: `cargo run --release --example top_functions -- perf.data`.

use perfcore::{Key, Query, Recording};

fn main() -> perfcore::Result<()> {
    let path = std::env::args_os().nth(1).unwrap_or("perf.data".into());
    let mut recording = Recording::open(path)?;
    let report = recording.report(&Query::by([Key::Module, Key::Function]))?;
    for row in report.rows().take(10) {
        println!("{:5.1}%  {:24}  {}", row.self_percent(), row.module(), row.function());
    }
    recording.warnings().for_each(|warning| eprintln!("warning: {warning}"));
    Ok(())
}
