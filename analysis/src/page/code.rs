//! An annotated function, as the page's script reads it.

use std::io;

use perfcore_core::escape::Text;

use super::functions::PageFunctions;
use crate::annotate::{Annotation, Name};
use crate::json::Json;

/// A longer function keeps only the instructions near its samples.
const MOST_WHOLE_INSTRUCTIONS: usize = 1000;
const NEAR: usize = 8;

/// As a terminal would show it, which is also how the flame graph names it.
pub fn write_text(json: &mut Json<'_>, text: &[u8]) -> io::Result<()> {
    json.string(Text(text).to_string())
}

/// Each instruction comes with the source lines that go before it, which are of its own file.
pub fn write(
    json: &mut Json<'_>,
    annotation: &Annotation,
    functions: &PageFunctions<'_>,
) -> io::Result<()> {
    let instructions = &annotation.instructions;
    let is_kept = |index: usize| {
        let near =
            &instructions[index.saturating_sub(NEAR)..instructions.len().min(index + NEAR + 1)];
        instructions.len() <= MOST_WHOLE_INSTRUCTIONS
            || near.iter().any(|one| one.weights[0].samples != 0)
    };
    let (mut files, mut last_kept) = (Vec::new(), None);
    let kept = instructions.iter().enumerate().filter(|&(index, _)| is_kept(index));
    json.key("instructions")?.array(kept, |json, (index, one)| {
        json.object(&mut |json| {
            json.key("address")?.string(format!("{:x}", one.address))?;
            json.key("text")?.string(&one.text)?;
            let skipped = index - last_kept.replace(index).map_or(0, |last| last + 1);
            let numbers = [("skipped", skipped as u64), ("period", one.weights[0].period)];
            for (key, number) in numbers.into_iter().filter(|&(_, number)| number != 0) {
                json.key(key)?.literal(number)?;
            }
            if let Some(target) = &one.target {
                json.key("target")?.string(format!("{:x}", target.address))?;
                let index_of =
                    |(_, name): &(_, Name)| functions.index_of(name, &annotation.module_name);
                if let Some(callee) = target.function.as_ref().and_then(index_of) {
                    json.key("callee")?.literal(callee)?;
                }
            }
            let Some(line) = &one.line else { return Ok(()) };
            let file = files.iter().position(|file| *file == line.file).unwrap_or_else(|| {
                files.push(line.file.clone());
                files.len() - 1
            });
            json.key("file")?.literal(file)?;
            json.key("line")?.literal(line.number)?;
            json.key("source")?.object(&mut |json| {
                let mut lines = one.context.iter();
                lines.try_for_each(|(at, text)| write_text(json.key(&at.to_string())?, text))
            })
        })
    })?;
    json.key("files")?.array(files, |json, file| write_text(json, &file))
}
