//! Linux perf's files of settings, such as `~/.perfconfig`. They have the syntax of Git's.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use perfcore_linux::file::{FileSource, shown};

use crate::failure::{Failure, Result};

pub const SYSTEM_FILE: &str = "/etc/perfconfig";
const SIZE_LIMIT: u64 = 64 << 10;

/// One line of a file.
#[derive(Debug, PartialEq, Eq)]
pub struct Setting {
    /// The section, a dot and the name, in lower case.
    pub key: String,
    pub value: String,
    /// The index of the line.
    pub line: usize,
}

/// One file's text, and the settings in it.
pub struct ConfigFile {
    pub path: PathBuf,
    text: String,
    pub settings: Vec<Setting>,
    /// The indexes of the lines that are neither settings, sections nor comments.
    pub malformed: Vec<usize>,
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The user's own file, which is the one that `$PERF_CONFIG` names if that is set.
pub fn user_file() -> Option<PathBuf> {
    variable("PERF_CONFIG").or_else(|| Some(variable("HOME")?.join(".perfconfig")))
}

/// The files that count, with the one that wins last.
pub fn files() -> Vec<PathBuf> {
    let is_off = |name| std::env::var(name).is_ok_and(|value| truth(&value) == Some(true));
    let is_only = variable("PERF_CONFIG").is_some();
    let system = (!is_only && !is_off("PERF_CONFIG_NOSYSTEM")).then(|| SYSTEM_FILE.into());
    let own = user_file().filter(|_| is_only || !is_off("PERF_CONFIG_NOGLOBAL"));
    system.into_iter().chain(own).collect()
}

/// `None` if the value is no word for yes or no.
pub fn truth(value: &str) -> Option<bool> {
    match &*value.to_ascii_lowercase() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" | "" => Some(false),
        number => number.parse::<i64>().ok().map(|number| number != 0),
    }
}

/// Whether a section or a setting can have this name.
pub fn is_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_.".contains(&it))
}

impl ConfigFile {
    /// A file that is not there is empty.
    pub fn read(path: &Path) -> Result<ConfigFile> {
        let mut bytes = Vec::new();
        let refuse = |problem| Err(Failure::about(path, problem));
        match FileSource::open(path) {
            // `PERF_CONFIG=/dev/null` is perf's way to have no settings.
            Err(_) if !path.exists() || path == Path::new("/dev/null") => {}
            Err(error) => return Err(Failure::io(path)(error)),
            Ok(source) => {
                let found = source.file().metadata().map_err(Failure::io(path))?;
                // SAFETY: it only returns a number.
                let user = unsafe { libc::geteuid() };
                // A setting can name a program to run, and sudo may keep another user's $HOME.
                if found.uid() != 0 && found.uid() != user {
                    return refuse("it belongs to another user; copy it to your own home");
                }
                if found.len() > SIZE_LIMIT {
                    return refuse("it is larger than 64 KiB; move it away");
                }
                source
                    .file()
                    .take(SIZE_LIMIT)
                    .read_to_end(&mut bytes)
                    .map_err(Failure::io(path))?;
            }
        }
        if bytes.contains(&0) {
            return refuse("it is not UTF-8 text; save it as that");
        }
        Ok(ConfigFile::parse(path, String::from_utf8_lossy(&bytes).into()))
    }

    fn parse(path: &Path, text: String) -> ConfigFile {
        let (mut settings, mut malformed, mut section) = (Vec::new(), Vec::new(), None);
        for (index, line) in lines(&text).enumerate() {
            let joined = ["\\\r\n", "\\\n", "\\\r"]
                .iter()
                .fold(line.trim_end().to_owned(), |it, end| it.replace(end, ""));
            let mut line = joined.trim_start_matches('\u{feff}').trim();
            if let Some((name, rest)) = line.strip_prefix('[').and_then(|it| it.split_once(']')) {
                let words: Vec<&str> =
                    name.split_whitespace().map(|it| it.trim_matches('"')).collect();
                (section, line) = (Some(words.join(".")), rest.trim_start());
            }
            if line.is_empty() || line.starts_with(['#', ';']) {
                continue;
            }
            let end = line.find(['=', '#', ';']).unwrap_or(line.len());
            let name = line[..end].trim_end();
            // A name alone says yes.
            let value = line[end..].strip_prefix('=').map_or(Some("true".into()), unquoted);
            match section.as_ref().zip(value).filter(|_| is_name(name)) {
                Some((section, value)) => {
                    let key = format!("{section}.{name}").to_ascii_lowercase();
                    settings.push(Setting { key, value, line: index });
                }
                None => malformed.push(index),
            }
        }
        ConfigFile { path: path.into(), text, settings, malformed }
    }

    /// The file and a line of it, for a message.
    pub fn place(&self, line: usize) -> String {
        let before: usize =
            lines(&self.text).take(line).map(|it| it.split_inclusive(line_end(it)).count()).sum();
        format!("{}, line {}", shown(&self.path), before + 1)
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Gives a setting a value. All else stays as it is, comments too.
    pub fn with(self, section: &str, name: &str, value: &str) -> ConfigFile {
        let key = format!("{section}.{name}");
        let mut lines: Vec<String> = lines(&self.text).map(str::to_owned).collect();
        let end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        lines.iter_mut().filter(|line| !line.ends_with(['\r', '\n'])).for_each(|line| *line += end);
        let new = format!("\t{name} = {}{end}", quoted(value));
        let last = |is_it: &dyn Fn(&str) -> bool| self.settings.iter().rfind(|it| is_it(&it.key));
        let is_beside = |other: &str| other.rsplit_once('.').is_some_and(|it| it.0 == section);
        match (last(&|other| other == key), last(&is_beside)) {
            // A setting may follow its section's heading on one line.
            (Some(old), _)
                if lines[old.line].split('=').next().is_some_and(|it| it.contains('[')) =>
            {
                lines[old.line] = format!("[{section}]{end}{new}");
            }
            (Some(old), _) => lines[old.line] = new,
            (None, Some(neighbour)) => lines.insert(neighbour.line + 1, new),
            (None, None) => lines.push(format!("[{section}]{end}{new}")),
        }
        ConfigFile::parse(&self.path, lines.concat())
    }
}

/// The last letter of each line in a text from any system.
fn line_end(text: &str) -> char {
    if text.contains('\n') { '\n' } else { '\r' }
}

/// Each line with its end. A setting that ends in a backslash goes on in the next.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    let (mut pieces, mut rest) = (text.split_inclusive(line_end(text)), text);
    std::iter::from_fn(move || {
        let mut len = 0;
        for piece in pieces.by_ref() {
            len += piece.len();
            let backslashes =
                piece.trim_end_matches(['\r', '\n']).bytes().rev().take_while(|&it| it == b'\\');
            if backslashes.count() % 2 == 0 || rest.trim_start().starts_with(['#', ';']) {
                break;
            }
        }
        let line;
        (line, rest) = rest.split_at(len);
        (len != 0).then_some(line)
    })
}

/// A value without its quotes, escapes and comment. `None` if a quote or an escape is left open.
fn unquoted(text: &str) -> Option<String> {
    let (mut value, mut kept, mut is_quoted) = (String::new(), 0, false);
    let mut letters = text.trim_start().chars();
    while let Some(letter) = letters.next() {
        match letter {
            '#' | ';' if !is_quoted => break,
            '"' => is_quoted = !is_quoted,
            '\\' => value.push(match letters.next()? {
                'n' => '\n',
                't' => '\t',
                same => same,
            }),
            _ => value.push(letter),
        }
        if is_quoted || !letter.is_whitespace() {
            kept = value.len();
        }
    }
    value.truncate(kept);
    (!is_quoted).then_some(value)
}

fn quoted(value: &str) -> String {
    let escaped = value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let is_plain = value.trim() == value && !value.contains(['#', ';']);
    if is_plain { escaped } else { format!("\"{escaped}\"") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(text: &str) -> ConfigFile {
        ConfigFile::parse(Path::new("x"), text.into())
    }

    fn pairs(file: &ConfigFile) -> Vec<String> {
        file.settings.iter().map(|it| format!("{}={}", it.key, it.value)).collect()
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        let text =
            "# mine\n[Report]\n\tChildren = false ; why\n\n group\n[a \"b\"] c = \" d # \" e\n";
        let marked = format!("\u{feff}{text}");
        for text in [text, &text.replace('\n', "\r\n"), &text.replace('\n', "\r"), &marked] {
            let file = parsed(text);
            assert_eq!(
                pairs(&file),
                ["report.children=false", "report.group=true", "a.b.c= d #  e"]
            );
            assert_eq!(file.malformed, [0; 0]);
        }
        let continued = parsed("# C:\\\n[a]\nb = c,\\\r\nd\ne\n");
        assert_eq!(pairs(&continued), ["a.b=c,d", "a.e=true"]);
        assert_eq!(continued.place(continued.settings[1].line), "x, line 5");
        assert_eq!(pairs(&continued.with("a", "b", "f")), ["a.b=f", "a.e=true"]);
        assert_eq!(parsed("a = 1\n[b]\nc d\ne = \"f\n[g\n").malformed, [0, 2, 3, 4]);
    }

    #[test]
    fn any_value_is_read_back_and_the_rest_is_kept() {
        let mut random = fastrand::Rng::with_seed(22);
        for _ in 0..500 {
            let letter = |_| random.choice(" \t\n\"\\#;=[]an".chars().collect::<Vec<_>>()).unwrap();
            let value: String = (0..5).map(letter).collect();
            let file = parsed("# note\n[a] x = 1\n[b]\ny = 2")
                .with("a", "x", &value)
                .with("b", "z", &value)
                .with("c", "x", "3");
            let expected =
                [format!("a.x={value}"), "b.y=2".into(), format!("b.z={value}"), "c.x=3".into()];
            assert_eq!(pairs(&file), expected, "{}", file.text());
            assert!(file.text().starts_with("# note\n"));
        }
    }
}
