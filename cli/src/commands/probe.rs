//! `perfcore probe`.

use std::io::Write;

use perfcore_core::escape::Text;
use perfcore_linux::file::shown;
use perfcore_linux::probe::{Definition, Place, Probe, Probes};

use crate::failure::{Failure, Result};
use crate::options::{Arguments, Command, Flag};
use crate::{measure, output};

pub const COMMAND: Command = Command {
    name: "probe",
    summary: "Make a tracepoint of a function's entry or return",
    operands: "[[[GROUP:]EVENT=]FUNCTION[%return] [ARGUMENT...]]",
    runs_program: false,
    flags: &[&[
        Flag::new("add", "Add this probe, which may also be given without the flag")
            .short('a')
            .value("PROBE"),
        Flag::new("exec", "The function is in this program or library, and not in the kernel")
            .short('x')
            .value("FILE"),
        Flag::new("module", "It is in this kernel module").short('m').value("NAME"),
        Flag::new("force", "If the name is taken, add a number to it").short('f'),
        Flag::new("del", "Delete the probes that fit [GROUP:]EVENT, where * is any text")
            .short('d')
            .value("PATTERN"),
        Flag::new("list", "List the probes, or those that fit")
            .short('l')
            .optional_value("PATTERN"),
        Flag::new("quiet", "Print only errors").short('q'),
        Flag::ignored("verbose").short('v'),
        Flag::ignored("no-inlines"),
    ]],
    run,
};

fn line(probe: &Probe) -> String {
    let (name, function) = (probe.name(), Text(probe.function.as_bytes()));
    let end = if probe.is_return { "%return" } else { "" };
    let file =
        probe.file.as_ref().map_or(String::new(), |(path, _)| format!(" in {}", shown(path)));
    let with = if probe.arguments.is_empty() { "" } else { " with " };
    let arguments = Text(probe.arguments.as_bytes());
    format!("  {:20} (on {function}{end}{file}{with}{arguments})\n", Text(name.as_bytes()))
}

fn run(arguments: &Arguments) -> Result<u8> {
    let operands = Vec::from_iter(arguments.operands.iter().map(|word| word.to_string_lossy()));
    let texts = arguments.values("add").map(|text| text.to_string_lossy().into_owned());
    let texts = texts.chain((!operands.is_empty()).then(|| operands.join(" ")));
    let definitions =
        texts.map(|text| Ok(Definition::parse(&text)?)).collect::<Result<Vec<_>>>()?;
    let changes = !definitions.is_empty() || arguments.has("del");
    if changes == arguments.has("list") {
        return Err(arguments.wrong_call("name a function to probe, or give one of -d and -l"));
    }
    let (program, module) =
        (arguments.path("exec"), arguments.value("module").map(|it| it.to_string_lossy()));
    let place = match (&program, &module) {
        (Some(_), Some(_)) => return Err(arguments.wrong_call("choose one of -x and -m")),
        (Some(path), None) => Place::Program(path),
        (None, module) => Place::Kernel(module.as_deref()),
    };
    let probes = Probes::open(&measure::system())?;
    let tell = |text: &str| {
        if !arguments.has("quiet") {
            output::to_stderr(text);
        }
    };

    if arguments.has("list") {
        let pattern = arguments.value("list").map_or("*".into(), |it| it.to_string_lossy());
        let mut out = output::stdout();
        for probe in probes.list()?.into_iter().filter(|probe| probe.matches(&pattern)) {
            out.write_all(line(&Probes::named(probe)).as_bytes())?;
        }
        out.flush()?;
    }
    for pattern in arguments.values("del").map(|pattern| pattern.to_string_lossy()) {
        let mut doomed = probes.list()?;
        doomed.retain(|probe| probe.matches(&pattern));
        // One event may have several probes.
        doomed.dedup_by_key(|probe| probe.name());
        if doomed.is_empty() && definitions.is_empty() {
            let pattern = Text(pattern.as_bytes());
            return Err(Failure::NoResult(format!(
                "no probe fits '{pattern}'; see `perfcore probe -l`"
            )));
        }
        for probe in doomed {
            probes.delete(&probe)?;
            tell(&format!("Removed event: {}\n", Text(probe.name().as_bytes())));
        }
    }
    let added = probes.add(&definitions, place, arguments.has("force"))?;
    if let Some(last) = added.last() {
        let (plural, lines) =
            (if added.len() > 1 { "s" } else { "" }, String::from_iter(added.iter().map(line)));
        tell(&format!(
            "Added new event{plural}:\n{lines}\nUse it as any other, and delete it with -d:\n\n\tperfcore record -e {} -a sleep 1\n\n",
            last.name()
        ));
    }
    Ok(0)
}
