//! A recording on disk.

use std::io;
use std::path::{Path, PathBuf};

use perfcore_core::collections::CompactSort;

/// The file at `path`, or for a folder its `data` and then `data.0`, `data.1` and so on.
pub fn recording_files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut numbered = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix("data.")?.parse::<u32>().ok());
        numbered.extend(number.map(|number| (Some(number), entry.path())));
    }
    numbered.push((None, path.join("data")));
    numbered.sort_compactly();
    Ok(numbered.into_iter().map(|(_, path)| path).collect())
}
