//! `perfcore buildid-list`.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use perfcore_core::BuildId;
use perfcore_core::escape::Text;
use perfcore_core::format::{AttrFlags, Feature};
use perfcore_core::module::{KERNEL_NAME, ModuleKind};
use perfcore_linux::locate;

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::output::{self, json::Json};
use crate::recording::{self, INPUT_FLAGS};
use perfcore::Recording;

pub static COMMAND: Command = Command {
    name: "buildid-list",
    summary: "List the build IDs in a recording, or that of an ELF file",
    operands: recording::OPERANDS,
    runs_program: false,
    flags: &[
        INPUT_FLAGS,
        &[
            Flag::new("with-hits", "List only modules that a sample or its stack is in").short('H'),
            Flag::new("kernel", "Show the running kernel's build ID").short('k'),
            Flag::new("json", "Write JSON"),
            Flag::ignored("verbose").short('v'),
        ],
    ],
    run,
};

type Listed = (Option<BuildId>, Vec<u8>);

fn run(arguments: &Arguments) -> Result<u8> {
    let mut warnings = Vec::new();
    let single = single_binary(arguments)?;
    let listed = match &single {
        Some(binary) => vec![binary.clone()],
        None => {
            let mut recording = recording::open(arguments)?;
            let listed = list(&mut recording, arguments.has("with-hits"))?;
            warnings = recording::warnings(&recording, arguments);
            listed
        }
    };
    let mut out = output::stdout();
    if arguments.has("json") {
        write_json(&mut out, &listed, &warnings)?;
    } else {
        for (build_id, path) in &listed {
            let build_id = build_id.map(|build_id| build_id.to_string()).unwrap_or_default();
            match single {
                Some(_) => writeln!(out, "{build_id}")?,
                None => writeln!(out, "{build_id:40} {}", Text(path))?,
            }
        }
    }
    out.flush()?;
    warnings.iter().for_each(output::warn);
    Ok(0)
}

fn single_binary(arguments: &Arguments) -> Result<Option<Listed>> {
    if arguments.has("kernel") {
        let missing =
            || Failure::about(Path::new("/sys/kernel/notes"), "no build ID; is sysfs mounted?");
        let build_id = locate::kernel_build_id().ok_or_else(missing)?;
        return Ok(Some((Some(build_id), KERNEL_NAME.into())));
    }
    let of_file = |path: &Path| {
        Some((Some(locate::build_id_of(path)?), path.as_os_str().as_encoded_bytes().into()))
    };
    Ok(match recording::paths(arguments)[..] {
        [path] => of_file(path),
        _ => None,
    })
}

fn list(recording: &mut Recording, only_hits: bool) -> Result<Vec<Listed>> {
    let mut has_whole_table = false;
    if !only_hits {
        has_whole_table = recording.input.read_file_metadata(&mut recording.session.reader)?;
        let metadata = recording.metadata();
        has_whole_table &= metadata.feature(Feature::BUILD_ID).is_some()
            && !metadata.events().iter().any(|event| event.attr().flags.has(AttrFlags::BUILD_ID));
    }
    let mut is_hit = HashSet::new();
    if !has_whole_table {
        is_hit.extend(recording.sampled_modules()?);
    }
    let table = recording.metadata().build_ids().filter(|_| !only_hits);
    let mut listed: Vec<Listed> =
        table.map(|entry| (Some(entry.build_id), entry.path.into())).collect();
    let tabled: HashSet<_> = listed.iter().map(|(build_id, _)| *build_id).collect();
    let modules = recording.session.machine().modules();
    for id in modules.ids().filter(|&id| !matches!(modules[id].kind, ModuleKind::Unmapped(_))) {
        let build_id = modules.build_id(id);
        let is_only_in_mapping = build_id.is_some() && !tabled.contains(&build_id);
        if only_hits && is_hit.contains(&id) || !only_hits && is_only_in_mapping {
            listed.push((build_id, modules.path(id).into()));
        }
    }
    let mut seen = HashSet::new();
    listed.retain(|entry| seen.insert(entry.clone()));
    Ok(listed)
}

fn write_json(out: &mut dyn Write, listed: &[Listed], warnings: &[String]) -> std::io::Result<()> {
    Json::document(out, &mut |json| {
        json.key("modules")?.array(listed, |json, (build_id, path)| {
            json.object(&mut |json| {
                match build_id {
                    Some(build_id) => json.key("build_id")?.string(build_id.to_string())?,
                    None => json.key("build_id")?.literal("null")?,
                }
                json.key("path")?.string(path)
            })
        })?;
        json.key("warnings")?.array(warnings, Json::string)
    })
}
