//! Narrows a tracepoint to some of its hits.

use std::fs::{self, File};
use std::io;

use super::{Event, field_declarations};
use crate::measure::{Error, Result, is_in_pid_namespace, sys, thread_name};

impl Event {
    /// Lets only the hits count that also pass `filter`, such as `count > 200`.
    pub fn add_filter(&mut self, filter: &str) -> Result<()> {
        if self.tracepoint.is_none() {
            let name = &self.name;
            return Err(Error::Invalid(format!(
                "{name} is no tracepoint, so it cannot be filtered"
            )));
        }
        self.filter = Some(match &self.filter {
            Some(earlier) => format!("({earlier}) && ({filter})"),
            None => filter.to_owned(),
        });
        Ok(())
    }

    /// Leaves out the hits in this process. The kernel drops those of the calling thread, and a
    /// sampler those of the others.
    pub fn exclude_self(&mut self) -> Result<()> {
        self.excludes_self = true;
        // Fields have the kernel's own IDs, which a process in a container does not know.
        let name = thread_name(sys::own_tid()).filter(|_| is_in_pid_namespace());
        self.add_filter(&match name {
            Some(name) => format!("comm != \"{}\"", String::from_utf8_lossy(&name)),
            None => format!("common_pid != {}", sys::own_tid()),
        })
    }

    /// Gives a new descriptor the filter. The error has no number, since no other attribute would help.
    pub(in crate::measure) fn apply_filter(&self, file: &File) -> io::Result<()> {
        let (Some(filter), Some(tracepoint)) = (&self.filter, &self.tracepoint) else {
            return Ok(());
        };
        sys::set_filter(file, filter).map_err(|_| {
            let format = fs::read_to_string(tracepoint.file("format")).unwrap_or_default();
            let names = field_declarations(&format).filter_map(|text| text.rsplit([' ', '*']).next()?.split('[').next());
            let names = Vec::from_iter(names).join(", ");
            io::Error::other(format!(
                "the kernel refuses the filter '{filter}'; compare fields as in 'a > 1 && b ~ \"x*\"', from: {names}"
            ))
        })
    }
}
