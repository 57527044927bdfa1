//! Lists the sampled instructions of one function: `annotate perf.data main`.

use perfcore::{AnnotateOptions, Recording};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut words = std::env::args().skip(1);
    let (path, name) = words.next().zip(words.next()).ok_or("usage: annotate FILE FUNCTION")?;
    let mut recording = Recording::open(path)?;
    for function in recording.annotate(name, &AnnotateOptions::default())? {
        println!("{} in {}", function.function(), function.module());
        for one in function.instructions.iter().filter(|one| one.weight().samples != 0) {
            let line = one.line.as_ref().map(|line| format!("{}:{}", line.path(), line.number));
            let (samples, line) = (one.weight().samples, line.unwrap_or_default());
            println!("{samples:8} {:8x}  {:40} {line}", one.address, one.text);
        }
        function.warnings().for_each(|warning| eprintln!("{warning}"));
    }
    Ok(())
}
