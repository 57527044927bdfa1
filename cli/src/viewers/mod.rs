//! The flags that send `report` and `annotate` to the terminal browser or to a page.

#[cfg(feature = "html")]
mod destination;
#[cfg(any(feature = "tui", feature = "html"))]
mod show;

use perfcore_core::profile::Needs;

use crate::failure::Result;
use crate::options::{Arguments, Flag};

pub const FLAGS: &[Flag] = &[
    Flag::new("tui", "Browse the result (the default on a terminal)"),
    Flag::new("stdio", "Write plain text"),
    Flag::new("json", "Write JSON"),
    Flag::new("html", "Write one page with a timeline, flame graphs, the functions and their code")
        .value("FILE"),
    Flag::new("gtk", "Write that page, and open it in a web browser"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Viewer {
    #[cfg(feature = "tui")]
    Terminal,
    #[cfg(feature = "html")]
    Page,
}

impl Viewer {
    /// Both show the code of any function, and zoom in on any thread.
    pub fn needs(self) -> Needs {
        match self {
            #[cfg(feature = "tui")]
            Viewer::Terminal => Needs::ADDRESSES | Needs::ALL_CODE | Needs::THREAD_IDS,
            #[cfg(feature = "html")]
            Viewer::Page => perfcore::page::needs(),
        }
    }
}

pub fn wants_page(arguments: &Arguments) -> bool {
    arguments.has("html") || arguments.has("gtk")
}

/// `None` for text or JSON. The flags of `for_text` make text the default on a terminal too.
pub fn choose(arguments: &Arguments, for_text: &[&str]) -> Result<Option<Viewer>> {
    let wants_page = wants_page(arguments);
    let wants_text = arguments.has("stdio") || arguments.has("json");
    if [wants_page, wants_text, arguments.has("tui")].into_iter().filter(|&is| is).count() > 1 {
        return Err(
            arguments.wrong_call("choose one of --tui, --stdio or --json, and --html or --gtk")
        );
    }
    let wants_browser = arguments
        .switch("tui")
        .unwrap_or(!wants_text && !for_text.iter().any(|flag| arguments.has(flag)));
    match (wants_page, wants_browser) {
        #[cfg(feature = "html")]
        (true, _) => Ok(Some(Viewer::Page)),
        #[cfg(not(feature = "html"))]
        (true, _) => Err(arguments.wrong_call("this build lacks the feature `html`")),
        #[cfg(feature = "tui")]
        (_, true) if crate::ui::Terminal::is_there() => Ok(Some(Viewer::Terminal)),
        (_, true) if arguments.has("tui") => {
            let lack =
                if cfg!(feature = "tui") { "a terminal" } else { "a build with that feature" };
            crate::output::warn(format_args!("--tui needs {lack}, so this is plain text"));
            Ok(None)
        }
        _ => Ok(None),
    }
}
