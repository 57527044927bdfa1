//! Where a page goes, and who opens it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use perfcore_linux::file::shown;
use perfcore_linux::output::{OutputFile, Replace};

use crate::failure::{Failure, Result, unless_closed};
use crate::options::Arguments;
use crate::output::{self, file::unwritable, file::write_whole};

pub fn deliver(page: &[u8], arguments: &Arguments) -> Result<()> {
    let path = match arguments.path("html") {
        Some(path) => {
            let failed = unwritable(&path);
            let mut write = |file: &mut OutputFile| file.write_all(page).map_err(failed);
            unless_closed(write_whole(&path, Replace::Outputs, &mut write))?;
            path.clone()
        }
        None => {
            let written =
                write_new(&std::env::temp_dir(), page).or_else(|_| write_new(".".as_ref(), page));
            written.map_err(|error| {
                Failure::NoResult(format!(
                    "cannot write the page: {}; give --html FILE",
                    output::cause(&error)
                ))
            })?
        }
    };
    if arguments.has("gtk") && path != Path::new("-") {
        let mut out = output::stdout();
        let path = std::path::absolute(&path).unwrap_or(path);
        writeln!(out, "{}", shown(&path))?;
        out.flush()?;
        open(&path);
    }
    Ok(())
}

fn write_new(folder: &Path, page: &[u8]) -> io::Result<PathBuf> {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let path = folder.join(format!("perfcore-{now}-{}.html", std::process::id()));
    let mut file = OutputFile::create_here(&path, Replace::Nothing)?;
    file.write_all(page)?;
    file.commit().map(|()| path)
}

fn open(path: &Path) {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    if !is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY") {
        return output::say("there is no desktop; open that file in a web browser");
    }
    // It may last as long as the browser does, so it is not waited for.
    let mut opener = Command::new("xdg-open");
    if let Err(error) = opener.arg(path).stdin(Stdio::null()).stdout(Stdio::null()).spawn() {
        let cause = output::cause(&error);
        output::say(format_args!("cannot run xdg-open: {cause}; open that file in a web browser"));
    }
}
