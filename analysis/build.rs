//! Joins the page's style and script into one compressed piece of HTML, so that the binary stays
//! small and building it needs no Node.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=web");
    #[cfg(feature = "html")]
    viewer::write()?;
    Ok(())
}

#[cfg(feature = "html")]
mod viewer {
    use std::fs::read_to_string;
    use std::io;
    use std::path::Path;

    /// Appends a module after those that it imports. All end up in one scope, so their top-level
    /// names must differ, and an import must take one line and rename nothing.
    fn append(name: &str, seen: &mut Vec<String>, out: &mut String) -> io::Result<()> {
        if seen.iter().any(|other| other == name) {
            return Ok(());
        }
        seen.push(name.to_owned());
        let mut is_in_comment = false;
        for line in read_to_string(Path::new("web").join(name))?.lines().map(str::trim) {
            // Only comments that have whole lines to themselves are dropped.
            let is_block = is_in_comment || line.starts_with("/*");
            let after_block = line.split_once("*/").map(|(_, after)| after);
            is_in_comment = is_block && after_block.is_none();
            let is_comment =
                line.starts_with("//") || is_block && after_block.is_none_or(str::is_empty);
            if line.starts_with("import ") {
                append(line.split('"').nth(1).unwrap_or(line), seen, out)?;
            } else if !is_comment && !line.is_empty() {
                out.extend([line.strip_prefix("export ").unwrap_or(line), "\n"]);
            }
        }
        Ok(())
    }

    pub fn write() -> io::Result<()> {
        let (seen, mut html) = (&mut Vec::new(), String::from("<style>\n"));
        append("style.css", seen, &mut html)?;
        html += "</style>\n";
        append("body.html", seen, &mut html)?;
        html += "<script type=\"module\">\n";
        append("./main.js", seen, &mut html)?;
        html += "</script>\n";
        let path = Path::new(&std::env::var_os("OUT_DIR").unwrap_or_default()).join("viewer.zlib");
        std::fs::write(path, miniz_oxide::deflate::compress_to_vec_zlib(html.as_bytes(), 10))
    }
}
