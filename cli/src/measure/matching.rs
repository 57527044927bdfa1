//! `--name` and `-u`, which choose processes as they come.

use std::ffi::{CString, OsStr};

use perfcore_linux::measure::{Matcher, Scope};

use crate::failure::Result;
use crate::options::{Arguments, Flag};
use crate::output;

pub const NAME_FLAG: Flag = Flag::new("name", "Measure every process of this name, now and later")
    .value("NAME")
    .always_on();

pub const USER_FLAG: Flag = Flag::new("uid", "Measure every process of this user, now and later")
    .short('u')
    .value("USER")
    .always_on();

/// What those flags choose, if either is given.
pub fn chosen(arguments: &Arguments) -> Result<Option<Scope>> {
    if !(cfg!(feature = "always-on") && (arguments.has("name") || arguments.has("uid"))) {
        return Ok(None);
    }
    if let Some(other) = ["pid", "tid", "app", "cgroup"].iter().find(|flag| arguments.has(flag)) {
        return Err(
            arguments.wrong_call(format_args!("--name and -u cannot be used with --{other}"))
        );
    }
    let names =
        Vec::from_iter(arguments.values("name").map(|name| name.as_encoded_bytes().to_vec()));
    // Some of the kernel's threads have a slash further on.
    let is_wrong = |name: &&Vec<u8>| matches!(name[..], [] | [b'/', ..] | [b'.', b'/' | b'.', ..]);
    if let Some(name) = names.iter().find(is_wrong) {
        return Err(arguments.bad_value("name", name, "the name of a program, without its folder"));
    }
    let user = arguments.value("uid").map(|user| {
        let expected = "a number, or the name of a user of this machine";
        user_id(user).ok_or_else(|| arguments.bad_value("uid", user.as_encoded_bytes(), expected))
    });
    Ok(Some(Scope::Matching(Matcher::new(names, user.transpose()?))))
}

fn user_id(user: &OsStr) -> Option<u32> {
    let name = CString::new(user.as_encoded_bytes()).ok()?;
    user.to_str().and_then(|number| number.parse().ok()).or_else(|| {
        // SAFETY: the name is a C string, and no other thread asks for a user.
        unsafe { libc::getpwnam(name.as_ptr()).as_ref() }.map(|entry| entry.pw_uid)
    })
}

fn matcher(scope: &Scope) -> Option<&Matcher> {
    match scope {
        Scope::Matching(matcher) if cfg!(feature = "always-on") => Some(matcher),
        _ => None,
    }
}

/// What matches and is not measured, so far.
pub fn gaps(scope: &Scope) -> Vec<String> {
    matcher(scope).map(Matcher::gaps).unwrap_or_default()
}

/// A slip in a name should not show only after a week.
pub fn say_at_start(scope: &Scope, quiet: bool) {
    let Some(matcher) = matcher(scope).filter(|_| !quiet) else { return };
    if !matcher.has_matched() {
        output::say(format_args!("there is no process {matcher} yet"));
    }
    matcher.gaps().iter().for_each(output::warn);
}

/// Nothing in the result shows these, so they are always said. `prefix` goes before each.
pub fn warn_at_end(scope: &Scope, prefix: &str) {
    let nothing = matcher(scope).filter(|it| !it.has_matched()).map(|matcher| {
        format!("no process {matcher} was found, so nothing was measured; see `ps -e`")
    });
    for gap in gaps(scope).into_iter().chain(nothing) {
        output::to_stderr(&format!("{prefix}perfcore: warning: {gap}\n"));
    }
}
