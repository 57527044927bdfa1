//! `perfcore annotate`.

mod json;
mod text;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use perfcore::annotate::{Annotator, only_named};
use perfcore::{Input, Key, Query};
use perfcore_core::profile::Needs;

use crate::describe::dump;
use crate::failure::Result;
use crate::listing::{self, ListingStyle};
use crate::options::{Arguments, Command, Flag};
use crate::viewers::{self, Viewer};
use crate::{output, recording, table};
use text::ListingWriter;

const FLAGS: &[Flag] = &[
    Flag::new("symbol", "Only this function").short('s').value("NAME"),
    Flag::new("dsos", "Only code in these modules").short('d').value("LIST"),
    Flag::new("percent-limit", "Only functions with at least this share").value("PERCENT"),
    Flag::new("group", "Show all events side by side; --no-group lists each on its own"),
    Flag::new("skip-missing", "Go past functions whose binary is missing"),
];

pub const COMMANDS: &[&Command] = &[&COMMAND];

static COMMAND: Command = Command {
    name: "annotate",
    summary: "Show the hot instructions and source lines of functions",
    operands: "[FILE...] [SYMBOL]",
    runs_program: false,
    flags: &[
        recording::INPUT_FLAGS,
        FLAGS,
        recording::SELECTION_FLAGS,
        listing::STYLE_FLAGS,
        listing::CODE_FLAGS,
        recording::SYMBOL_FLAGS,
        dump::FLAGS,
        viewers::FLAGS,
        &[Flag::new("quiet", "Give no warnings").short('q'), Flag::ignored("modules").short('m')],
    ],
    run,
};

/// The recordings and the symbols. After `-i`, the shell may have made operands of more recordings.
/// A function may have the name of a file, as `main` often has, but hardly that of a recording.
fn split_operands(arguments: &Arguments) -> (Vec<&Path>, Vec<&OsStr>) {
    let (mut paths, mut symbols) = (Vec::new(), Vec::new());
    paths.extend(arguments.values("input").map(Path::new));
    let exists = |word: &OsString| Path::new(word).exists();
    let may_be_symbol = !arguments.has("symbol") && arguments.operands.iter().all(exists);
    for (word, left) in arguments.operands.iter().zip((0..arguments.operands.len()).rev()) {
        let path = Path::new(word);
        let is_recording = || path.is_file() && Input::may_be_at(path);
        match !paths.is_empty() && exists(word) && (left != 0 || !may_be_symbol || is_recording()) {
            true => paths.push(path),
            false => symbols.push(&**word),
        }
    }
    (paths, symbols)
}

fn run(arguments: &Arguments) -> Result<u8> {
    let (paths, symbols) = split_operands(arguments);
    let open = || recording::with_input(recording::joined(arguments, &paths)?, arguments);
    if arguments.has("dump-raw-trace") {
        return dump::run(open()?);
    }
    let style = ListingStyle::parse(arguments)?;
    let viewer = viewers::choose(arguments, &["stdio-color", "verbose"])?;
    let name = match symbols[..] {
        [] => arguments.value("symbol").map(OsStrExt::as_bytes),
        [name] if !arguments.has("symbol") => Some(name.as_bytes()),
        _ => return Err(arguments.wrong_call("annotate takes one symbol at most")),
    };
    let limit =
        arguments.converted("percent-limit", "a number from 0 to 100", table::parse_percent)?;
    let mut options = listing::options(arguments)?;
    options.percent_limit = limit.unwrap_or(0.0);
    options.skip_missing = arguments.has("skip-missing") || viewer.is_some();
    options.lines = style.names_lines || arguments.has("json");
    let mut recording = open()?;
    let mut query = recording::narrow(arguments, &mut recording, query(arguments, viewer))?;
    query = name.filter(|_| viewer.is_none()).into_iter().try_fold(query, only_named)?;
    recording.read(&query)?;

    // JSON and the viewers take the events one by one.
    let is_text = viewer.is_none() && !arguments.has("json");
    let ungrouped = Query::default();
    let tables = if is_text { &query } else { &ungrouped }.tables(recording.metadata())?;
    let most = if viewer.is_some() { 1 } else { usize::MAX };
    let mut annotator = Annotator::new(&options, &recording.files);
    let chosen = annotator.choose(&mut recording, &query, name, (&tables, most));
    #[cfg(any(feature = "tui", feature = "html"))]
    if let (Some(viewer), Ok(samples)) = (viewer, &chosen) {
        let first =
            annotator.annotations(&mut recording.session.view(&query)?, samples, &tables).next();
        let start = first.transpose()?.map(|annotation| annotation.start);
        annotator.finish(&recording)?;
        let warnings = annotator.warnings_of(&recording).map(|it| it.to_string()).collect();
        return viewer.show(arguments, (recording, query), warnings, annotator, start).map(|()| 0);
    }
    let mut out = output::stdout();
    let outcome = chosen.map_err(Into::into).and_then(|samples| {
        if !is_text {
            return json::write(
                &mut out,
                &style,
                (&mut recording, &query),
                &mut annotator,
                &samples,
            );
        }
        let view = &mut recording.session.view(&query)?;
        let metadata = view.metadata;
        for annotation in annotator.annotations(view, &samples, &tables) {
            ListingWriter { out: &mut out, style: &style, annotation: &annotation? }
                .write(metadata)?;
        }
        Ok(annotator.finish(&recording)?)
    });
    out.flush()?;
    if !arguments.has("quiet") {
        annotator.warnings_of(&recording).chain(annotator.gaps.warnings()).for_each(output::warn);
    }
    outcome.map(|()| 0)
}

fn query(arguments: &Arguments, viewer: Option<Viewer>) -> Query {
    let mut query = match viewer {
        None => Query::default().keeping(Needs::ADDRESSES),
        // Only a flame graph has a use for callers.
        Some(page) if viewers::wants_page(arguments) => {
            Query::default().call_graphs(true).keeping(page.needs())
        }
        Some(browser) => Query::by([Key::Module, Key::Function]).keeping(browser.needs()),
    };
    query.grouping = arguments.switch("group");
    query
}
