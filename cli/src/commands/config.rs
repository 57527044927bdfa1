//! `perfcore config`.

use std::io::Write;
use std::path::PathBuf;

use perfcore_core::escape::Text;
use perfcore_linux::output::{OutputFile, Replace};

use crate::failure::{Failure, Result};
use crate::options::config::{self, ConfigFile, SYSTEM_FILE, Setting, is_name};
use crate::options::{Arguments, Command, Flag, settings};
use crate::output::{self, file::unwritable, file::write_whole};

pub const COMMAND: Command = Command {
    name: "config",
    summary: "Show or change the settings in ~/.perfconfig, which Linux perf shares",
    operands: "[SECTION.NAME[=VALUE]]...",
    runs_program: false,
    flags: &[&[
        Flag::new("list", "Show every setting (the default)").short('l'),
        Flag::new("user", "Only ~/.perfconfig"),
        Flag::new("system", "Only /etc/perfconfig"),
    ]],
    run,
};

fn run(arguments: &Arguments) -> Result<u8> {
    let own = || {
        let homeless = "there is no $HOME to keep .perfconfig in; name a file with $PERF_CONFIG";
        config::user_file().ok_or(Failure::NoResult(homeless.into()))
    };
    let chosen = match (arguments.has("user"), arguments.has("system")) {
        (true, true) => return Err(arguments.wrong_call("choose one of --user and --system")),
        (true, false) => Some(own()?),
        (false, system) => system.then(|| PathBuf::from(SYSTEM_FILE)),
    };
    if arguments.has("list") && !arguments.operands.is_empty() {
        return Err(arguments.wrong_call("--list takes no names"));
    }
    // All are checked before any is changed.
    let (mut asked, mut changes) = (Vec::new(), Vec::new());
    for word in &arguments.operands {
        let text = word.to_str().unwrap_or("");
        let (key, value) = text.split_once('=').map_or((text, None), |it| (it.0, Some(it.1)));
        let is_sound = key.rsplit_once('.').is_some_and(|it| is_name(it.0) && is_name(it.1));
        if !is_sound || value.is_some_and(|value| value.contains('\r')) {
            let word = Text(word.as_encoded_bytes());
            return Err(arguments.wrong_call(format_args!("'{word}' is not SECTION.NAME[=VALUE]")));
        }
        match value {
            Some(value) => changes.push((key.to_ascii_lowercase(), value)),
            None => asked.push(key.to_ascii_lowercase()),
        }
    }
    if !changes.is_empty() {
        change(chosen.clone().map_or_else(own, Ok)?, &changes)?;
    }
    if changes.is_empty() || !asked.is_empty() {
        show(chosen.map_or_else(config::files, |path| vec![path]), &asked)?;
    }
    Ok(0)
}

fn change(path: PathBuf, changes: &[(String, &str)]) -> Result<()> {
    let mut file = ConfigFile::read(&path)?;
    if file.text().contains(char::REPLACEMENT_CHARACTER) {
        return Err(Failure::about(
            &path,
            "it is not UTF-8, and would be damaged; save it as that first",
        ));
    }
    for (key, value) in changes {
        let (section, name) = key.rsplit_once('.').unwrap_or_default();
        file = file.with(section, name, value);
        if !settings::is_known(key) {
            output::warn(format_args!(
                "perfcore lacks the setting {key}, so only Linux perf obeys it"
            ));
        }
    }
    let Ok(old) = path.metadata() else {
        return OutputFile::write_public(&path, Replace::Outputs, file.text().as_bytes())
            .map_err(unwritable(&path));
    };
    write_whole(&path, Replace::Outputs, &mut |new| {
        let kept =
            if old.is_file() { new.file().set_permissions(old.permissions()) } else { Ok(()) };
        kept.and_then(|()| new.write_all(file.text().as_bytes())).map_err(unwritable(&path))
    })
}

/// With nothing `asked`, shows all.
fn show(paths: Vec<PathBuf>, asked: &[String]) -> Result<()> {
    let mut shown: Vec<Setting> = Vec::new();
    for path in paths {
        let file = ConfigFile::read(&path)?;
        for &line in &file.malformed {
            output::warn(format_args!(
                "{}: not `name = value` below a `[section]`",
                file.place(line)
            ));
        }
        for setting in file.settings {
            match shown.iter_mut().find(|old| old.key == setting.key) {
                Some(old) => *old = setting,
                None => shown.push(setting),
            }
        }
    }
    let mut out = output::stdout();
    for Setting { key, value, .. } in
        shown.iter().filter(|it| asked.is_empty() || asked.contains(&it.key))
    {
        writeln!(out, "{}={}", Text(key.as_bytes()), Text(value.as_bytes()))?;
    }
    Ok(out.flush()?)
}
