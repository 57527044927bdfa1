//! Prints the functions whose share differs between two recordings by more than noise.

use perfcore::{Key, Query, Recording};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, before, after] = &Vec::from_iter(std::env::args_os())[..] else {
        return Err("usage: diff BASELINE OTHER".into());
    };
    let mut before = Recording::open(before)?;
    let mut after = Recording::open(after)?;
    let diff = perfcore::diff(&mut before, &mut after, Query::by([Key::Module, Key::Function]))?;
    for row in diff.rows().filter(|row| !row.is_noise()) {
        let [was, is] = row.shares();
        println!("{was:5.1}% -> {is:5.1}% {} {}", row.name(Key::Module), row.function());
    }
    let warnings = before.warnings().chain(after.warnings()).chain(diff.warnings());
    warnings.for_each(|warning| eprintln!("{warning:#}"));
    Ok(())
}
