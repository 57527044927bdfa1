//! Says which samples a query leaves out, for the heading of a picture or a page.

use core::fmt::{self, Write};

use super::Query;
use crate::escape::{is_unprintable, write_escaped, write_visibly};

/// A list from a file may have thousands of names.
const MOST_LISTED: usize = 8;

/// The filters of a query, as the flags that ask for them in a shell. It displays as nothing if it
/// has none.
#[derive(Clone, Copy, Debug)]
pub struct Filters<'a>(pub(super) &'a Query);

struct Seconds(u64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 | u64::MAX => Ok(()),
            time => write!(f, "{}.{:09}", time / 1_000_000_000, time % 1_000_000_000),
        }
    }
}

/// Quotes a name that a shell would act on.
fn write_word(out: &mut dyn Write, name: &[u8]) -> fmt::Result {
    let is_plain =
        name.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.+-/:@".contains(byte));
    let quote = if is_plain { "" } else { "'" };
    out.write_str(quote)?;
    write_escaped(
        out,
        name,
        |c| c == '\'' || is_unprintable(c),
        |out, c| match c {
            '\'' => out.write_str(r"'\''"),
            _ => write_visibly(out, c),
        },
    )?;
    out.write_str(quote)
}

/// Writes flags with a space between each two.
struct FlagWriter<'a> {
    out: &'a mut dyn Write,
    gap: &'static str,
}

type WriteItem<'a> = dyn Fn(&mut dyn Write, usize) -> fmt::Result + 'a;

impl FlagWriter<'_> {
    /// Writes nothing for an empty list.
    fn list(
        &mut self,
        flag: &str,
        len: usize,
        separator: &str,
        item: &WriteItem<'_>,
    ) -> fmt::Result {
        for index in 0..len.min(MOST_LISTED) {
            match index {
                0 => write!(self.out, "{}--{flag}", core::mem::replace(&mut self.gap, " "))?,
                _ => self.out.write_str(separator)?,
            }
            item(self.out, index)?;
        }
        match len.saturating_sub(MOST_LISTED) {
            0 => Ok(()),
            more => write!(self.out, " and {more} more"),
        }
    }
}

impl fmt::Display for Filters<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Query { filter, times, cpus, max_stack, .. } = self.0;
        let mut flags = FlagWriter { out: f, gap: "" };
        flags.list("time ", times.len(), r"\ ", &|out, at| {
            write!(out, "{},{}", Seconds(*times[at].start()), Seconds(*times[at].end()))
        })?;
        flags.list(
            "cpu ",
            cpus.len(),
            ",",
            &|out, at| match (cpus[at].start(), cpus[at].end()) {
                (first, last) if first == last => write!(out, "{first}"),
                (first, last) => write!(out, "{first}-{last}"),
            },
        )?;
        for (flag, ids) in [("pid ", &filter.pids), ("tid ", &filter.tids)] {
            flags
                .list(flag, ids.len(), ",", &|out, at| write!(out, "{}", ids[at].cast_signed()))?;
        }
        let lists =
            [("comms ", &filter.comms), ("dsos ", &filter.dsos), ("symbols ", &filter.symbols)];
        for (flag, names) in lists {
            // The first string of each is the empty one.
            let len = names.iter().count().saturating_sub(1);
            flags.list(flag, len, ",", &|out, at| write_word(out, names.at(at as u32 + 1)))?;
        }
        flags.list("hide-unresolved", filter.hides_unknown.into(), "", &|_, _| Ok(()))?;
        let is_cut = *max_stack != usize::MAX;
        flags.list("max-stack ", is_cut.into(), "", &|out, _| write!(out, "{max_stack}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::string::ToString;

    #[test]
    fn each_filter_is_named() -> crate::Result<()> {
        assert_eq!(Query::default().filters().to_string(), "");
        let query =
            Query::default().only_times(0..=1_500_000_000)?.only_cpus(2..=3)?.only_tid(7)?;
        let query = query.only_cpus(5..=5)?.only_comm("a\n")?.only_comm("b's")?.max_stack(2);
        assert_eq!(
            (1..=10).try_fold(query, Query::only_pid)?.filters().to_string(),
            "--time ,1.500000000 --cpu 2-3,5 --pid 1,2,3,4,5,6,7,8 and 2 more --tid 7 \
             --comms 'a\\n','b'\\''s' --max-stack 2"
        );
        Ok(())
    }
}
