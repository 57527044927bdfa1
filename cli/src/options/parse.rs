//! Reads a command line against a command's tables, with the habits of perf's own parser.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use lexopt::{Arg, Parser};
use perfcore_core::escape::Text;

use super::{Arguments, Command, Flag, Occurrence, Value, did_you_mean, lacking};
use crate::failure::{Failure, Result};

/// `None` if help was asked for.
pub fn parse(command: &'static Command, words: Vec<OsString>) -> Result<Option<Arguments>> {
    let mut parser = Parser::from_args(words);
    let mut arguments = Arguments { command, occurrences: Vec::new(), operands: Vec::new() };
    // `-x=` names the separator `=`.
    parser.set_short_equals(false);
    let wrong = |error: lexopt::Error| command.wrong_call(Text(error.to_string().as_bytes()));
    while let Some(argument) = parser.next().map_err(wrong)? {
        #[cfg(feature = "android")]
        let argument = match super::simpleperf::meaning(command, &argument) {
            None => argument,
            Some("") => continue,
            Some(ours) => match ours.split_once('=') {
                None => Arg::Long(ours),
                Some((long, value)) => {
                    // It goes first, so that a value which the user gives wins.
                    let (flag, negated) = find_long(command, long)?;
                    let value = Some(value.into());
                    arguments.occurrences.insert(0, Occurrence::new(flag, negated, value));
                    continue;
                }
            },
        };
        let (flag, negated) = match argument {
            Arg::Short('h') | Arg::Long("help") => return Ok(None),
            Arg::Short(short) => (find_short(command, short)?, false),
            Arg::Long(long) => find_long(command, long)?,
            Arg::Value(operand) if command.operands.is_empty() => {
                let operand = Text(operand.as_bytes());
                return Err(command.wrong_call(format_args!("unexpected argument '{operand}'")));
            }
            Arg::Value(operand) => {
                arguments.operands.push(operand);
                if command.runs_program {
                    arguments.operands.extend(parser.raw_args().map_err(wrong)?);
                }
                continue;
            }
        };
        if let Some(feature) = flag.left_out.filter(|_| !negated) {
            return Err(command.wrong_call(format_args!(
                "--{} needs a build with the feature `{}`",
                flag.long,
                feature.name()
            )));
        }
        let value = match flag.value {
            Value::None => None,
            // What is wrong with it, or that it is missing, is said when it is read.
            Value::Ids => Some(with_further_ids(parser.value().unwrap_or_default(), &mut parser)),
            Value::Required => Some(parser.value().map_err(wrong)?),
            Value::Joined => parser.optional_value(),
            Value::Optional => parser.optional_value().or_else(|| {
                parser.try_raw_args()?.next_if(|next| !next.as_bytes().starts_with(b"-"))
            }),
        };
        arguments.occurrences.push(Occurrence::new(flag, negated, value));
    }
    Ok(Some(arguments))
}

/// Appends the arguments that are numbers to the value before them.
fn with_further_ids(mut ids: OsString, parser: &mut Parser) -> OsString {
    let is_id = |word: &OsStr| !word.is_empty() && word.as_bytes().iter().all(u8::is_ascii_digit);
    while let Some(id) = parser.try_raw_args().and_then(|mut rest| rest.next_if(is_id)) {
        ids.push(" ");
        ids.push(id);
    }
    ids
}

fn find_short(command: &Command, short: char) -> Result<&'static Flag> {
    let found = command.all_flags().find(|flag| flag.short == Some(short));
    found.ok_or_else(|| refuse(command, &format!("-{short}")))
}

/// Finds a flag by its name, its negation or an unambiguous prefix of either.
fn find_long(command: &Command, given: &str) -> Result<(&'static Flag, bool)> {
    let mut spellings = Vec::new();
    for flag in command.all_flags() {
        for name in flag.long_names() {
            spellings.push((name.to_owned(), flag, false));
            if flag.value == Value::None {
                let opposite = name.strip_prefix("no-").map_or(format!("no-{name}"), str::to_owned);
                spellings.push((opposite, flag, true));
            }
        }
    }
    // A flag that is itself named `no-NAME` goes before the negation of `NAME`.
    let exact = spellings.iter().filter(|(name, ..)| name == given).min_by_key(|found| found.2);
    let dashed = format!("--{given}");
    let mut begun = spellings.iter().filter(|(name, ..)| name.starts_with(given));
    let only = || {
        begun.next().filter(|first| {
            let mut lacked = lacking::of(command.name).flat_map(|row| row.0.split('/'));
            begun.all(|other| other.1.long == first.1.long)
                && !lacked.any(|name| name.starts_with(&dashed) && name[2..] != first.0)
        })
    };
    let Some(&(ref name, flag, negated)) = exact.or_else(only) else {
        return Err(refuse(command, &dashed));
    };
    // A flag may change nothing, while its opposite would.
    match negated.then(|| lacking::refusal(command.name, &format!("--{name}"))).flatten() {
        Some(refusal) => Err(command.wrong_call(refusal)),
        None => Ok((flag, negated)),
    }
}

fn refuse(command: &Command, given: &str) -> Failure {
    let positive = given.replacen("--no-", "--", 1);
    if let Some(refusal) =
        [given, &positive].iter().find_map(|it| lacking::refusal(command.name, it))
    {
        return command.wrong_call(refusal);
    }
    let long = command.all_flags().filter(|flag| !flag.long.is_empty());
    let known: Vec<String> = long.map(|flag| format!("--{}", flag.long)).collect();
    let hint = did_you_mean(given, known.iter().map(String::as_str));
    command.wrong_call(format_args!("unknown option {}{hint}", Text(given.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    static COMMAND: Command = Command {
        name: "script",
        summary: "",
        operands: "COMMAND",
        runs_program: true,
        flags: &[&[
            Flag::new("children", "x"),
            Flag::new("no-inherit", "x").short('i'),
            Flag::ignored("demangle-kernel"),
            Flag::new("sort", "x").short('s').value("KEYS"),
            Flag::new("call-graph", "x").short('g').optional_value("MODE"),
        ]],
        run: |_| Ok(0),
    };

    fn parsed(line: &str) -> Result<Arguments> {
        parse(&COMMAND, line.split(' ').map(OsString::from).collect()).map(Option::unwrap)
    }

    fn refusal(line: &str) -> String {
        match parsed(line) {
            Err(Failure::WrongCall(message)) => message,
            _ => panic!("{line} was accepted"),
        }
    }

    #[test]
    fn flags_are_spelt_as_in_perf() {
        let arguments = parsed("--no-child --inherit -g -scomm --sor=dso ls -s x").unwrap();
        assert_eq!(arguments.switch("children"), Some(false));
        assert_eq!(arguments.switch("no-inherit"), Some(false));
        assert!(arguments.has("call-graph") && arguments.value("call-graph").is_none());
        assert!(arguments.values("sort").eq(["comm", "dso"]));
        assert_eq!(arguments.operands, ["ls", "-s", "x"]);
        assert_eq!(parsed("-g none").unwrap().value("call-graph").unwrap(), "none");
    }

    #[test]
    fn refusals_name_the_flag() {
        assert!(refusal("-L").starts_with("perfcore lacks Linux perf's option -L/--Latency; use"));
        assert!(refusal("--no-demangle-k").contains("option --no-demangle-kernel; use"));
        assert!(refusal("--chlidren").contains("did you mean --children?"));
        assert!(refusal("--call").starts_with("unknown option --call"));
        assert!(refusal("--sort").contains("--sort"));
    }
}
