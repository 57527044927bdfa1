//! The three layouts of counts: for people, CSV and JSON lines. Each is that of perf.

use std::io::{self, Write};

use perfcore::stat::{Aggregation, CountRow, CountTable, SiteGroup};
use perfcore_core::counter::{Metric, Reading, Spread, Unit};
use perfcore_core::escape::{NoFormula, Text};
use perfcore_linux::measure::Exit;

use crate::output::format_width;
use crate::output::json::Json;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CountFormat {
    Text { thousands: bool },
    Csv { separator: String },
    Json,
}

/// Writes the rows of a [`CountTable`] in one format.
pub struct CountPrinter {
    pub out: io::BufWriter<Box<dyn Write>>,
    pub layout: CountFormat,
    /// Whether runs are repeated, so that rows have an error.
    pub shows_error: bool,
    /// Whether to leave out what counted nothing, as most of a machine's threads do.
    pub hides_zeros: bool,
    pub intervals_printed: u64,
    /// The nanoseconds of each run, if they are listed.
    pub runs: Option<Vec<u64>>,
    /// Whether totals in CSV have a word in the column of the intervals' times.
    pub marks_summary: bool,
}

impl CountPrinter {
    /// Prints the counts of one interval, which ended `time` nanoseconds after the start.
    pub fn interval(&mut self, table: &CountTable, time: u64) -> io::Result<()> {
        if matches!(self.layout, CountFormat::Text { .. })
            && self.intervals_printed.is_multiple_of(25)
        {
            let columns = match table.aggregation {
                Aggregation::All => "",
                Aggregation::Cpu => " CPU       ",
                Aggregation::Socket => " socket cpus",
                Aggregation::Die => " die          cpus",
                Aggregation::Core => " core            cpus",
                Aggregation::Node => " node   cpus",
                Aggregation::Cluster => " cluster              cpus",
                Aggregation::Cache(_) => " cache                cpus",
                Aggregation::Thread => "             comm-pid     ",
            };
            writeln!(self.out, "#           time{columns}             counts unit events")?;
        }
        self.intervals_printed += 1;
        self.rows(table, Some(&format!("{:6}.{:09}", time / 1_000_000_000, time % 1_000_000_000)))?;
        self.out.flush()
    }

    /// Prints the counts of a whole run, or the means of several.
    pub fn total(
        &mut self,
        table: &CountTable,
        title: &[u8],
        exit: Option<Exit>,
    ) -> io::Result<()> {
        let is_text = matches!(self.layout, CountFormat::Text { .. });
        if is_text {
            let runs = self.shows_error.then(|| format!(" ({} runs)", table.elapsed.count()));
            let runs = runs.unwrap_or_default();
            write!(self.out, "\n Performance counter stats for {}{runs}:\n\n", Text(title))?;
        }
        let is_marked = self.marks_summary && matches!(self.layout, CountFormat::Csv { .. });
        let shown = self.rows(table, is_marked.then_some("         summary"))?;
        if is_text {
            self.out.write_all(if shown > 0 { b"\n" } else { b"" })?;
            self.footer(&table.elapsed, exit)?;
        }
        self.out.flush()
    }

    /// Prints what the kernel gave for one counter.
    pub fn reading(&mut self, event: &str, cpu: Option<u32>, reading: Reading) -> io::Result<()> {
        let name = match &self.layout {
            CountFormat::Csv { separator } => csv_name(event.as_bytes(), separator),
            _ => Text(event.as_bytes()).to_string(),
        };
        let cpu = cpu.map(|cpu| format!("{cpu}: ")).unwrap_or_default();
        let Reading { value, enabled, running } = reading;
        writeln!(self.out, "{name}: {cpu}{value} {enabled} {running}")
    }

    fn footer(&mut self, elapsed: &Spread, exit: Option<Exit>) -> io::Result<()> {
        let (mean, error) = (elapsed.mean().unwrap_or(0.0) / 1e9, elapsed.error() / 1e9);
        if self.shows_error {
            // Three digits of the error.
            let digits = 2 + std::iter::successors(Some(error), |error| Some(error * 10.0))
                .take(7)
                .take_while(|&error| error < 1.0)
                .count();
            if let Some(runs) = self.runs.take().filter(|_| cfg!(feature = "drop-in")) {
                self.list_runs(&runs, mean, digits)?;
            }
            let percent = 100.0 * elapsed.relative_error();
            return write!(
                self.out,
                " {mean:17.digits$} +- {error:.digits$} seconds time elapsed  ( +-{percent:6.2}% )\n\n"
            );
        }
        write!(self.out, " {mean:17.9} seconds time elapsed\n\n")?;
        let Some(exit) = exit else { return Ok(()) };
        let (user, system) = (exit.user_time.as_secs_f64(), exit.system_time.as_secs_f64());
        write!(self.out, " {user:17.9} seconds user\n {system:17.9} seconds sys\n\n\n")
    }

    /// Each run has a bar, with a mark for every 5% that it lies from the mean.
    fn list_runs(&mut self, runs: &[u64], mean: f64, digits: usize) -> io::Result<()> {
        let indent = 18usize.saturating_sub(format!("{mean:.digits$}").len());
        writeln!(self.out, "{:indent$}# Table of individual measurements:", "")?;
        for run in runs.iter().map(|&nanoseconds| nanoseconds as f64 / 1e9) {
            let bar = "#".repeat(1 + ((20.0 * (run - mean).abs() / run) as usize).min(99));
            writeln!(self.out, " {run:17.digits$} ({:+.digits$}) {bar}", run - mean)?;
        }
        writeln!(self.out, "\n{:indent$}# Final result:", "")
    }

    fn rows(&mut self, table: &CountTable, time: Option<&str>) -> io::Result<usize> {
        let mut rows = table.rows();
        rows.retain(|row| !self.hides_zeros || row.value.is_ok_and(|value| value > 0.0));
        let has_cgroups = rows.iter().any(|row| row.event.cgroup.is_some());
        let unit_width =
            rows.iter().map(|row| format_width(row.event.unit.len())).fold(4, usize::max);
        for row in &rows {
            let cgroup =
                row.event.cgroup.as_ref().map(|it| it.name().as_os_str().as_encoded_bytes());
            let cgroup =
                (cfg!(feature = "always-on") && has_cgroups).then(|| cgroup.unwrap_or_default());
            match &self.layout {
                CountFormat::Text { .. } => self.text_row(row, time, cgroup, unit_width)?,
                CountFormat::Csv { separator } => {
                    self.csv_row(row, time, cgroup, separator.clone())?
                }
                CountFormat::Json => self.json_row(row, time, cgroup)?,
            }
        }
        Ok(rows.len())
    }

    /// `width` is that of the units.
    fn text_row(
        &mut self,
        row: &CountRow,
        time: Option<&str>,
        cgroup: Option<&[u8]>,
        width: usize,
    ) -> io::Result<()> {
        let out = &mut self.out;
        time.iter().try_for_each(|time| write!(out, "{time} "))?;
        let (site, cpus) = (&row.group.first, row.group.sites.len());
        let label = label(row.group).map(|(_, label)| label).unwrap_or_default();
        let label = Text(&label);
        match row.group.aggregation {
            Aggregation::All => Ok(()),
            Aggregation::Cpu => write!(out, "CPU{label:<7} "),
            Aggregation::Socket | Aggregation::Node => write!(out, "{label:<6} {cpus:4} "),
            Aggregation::Cluster | Aggregation::Cache(_) => write!(out, "{label:<20} {cpus:4} "),
            Aggregation::Die => write!(out, "{label:<12} {cpus:4} "),
            Aggregation::Core => write!(out, "{label:<15} {cpus:4} "),
            Aggregation::Thread => {
                write!(out, "{:>16}-{:<8} ", Text(&site.thread_name), site.tid.unwrap_or(0))
            }
        }?;
        let has_commas = self.layout == CountFormat::Text { thousands: true } && row.value.is_ok();
        let value = if has_commas { with_thousands(&value_text(row)) } else { value_text(row) };
        let (unit, name) = (Text(row.event.unit.as_bytes()), Text(row.event.name.as_bytes()));
        write!(out, "{value:>18} {unit:<width$} {name:<32}")?;
        cgroup.iter().try_for_each(|name| write!(out, " {}", Text(name)))?;
        match row.metric.map(metric_text) {
            Some((value, sign, words)) => write!(out, " # {:>8} {words:<23}", value + sign),
            None => write!(out, "{:35}", ""),
        }?;
        if self.shows_error && row.error_percent > 0.0 {
            write!(out, "  ( +-{:6.2}% )", row.error_percent)?;
        }
        if row.running_percent < 100.0 {
            write!(out, "  ({:.2}%)", row.running_percent)?;
        }
        writeln!(out)
    }

    fn csv_row(
        &mut self,
        row: &CountRow,
        time: Option<&str>,
        cgroup: Option<&[u8]>,
        separator: String,
    ) -> io::Result<()> {
        let name = |name: &[u8]| csv_name(name, &separator);
        let mut fields: Vec<String> = time.iter().map(|&time| time.to_owned()).collect();
        let prefix = if row.group.aggregation == Aggregation::Cpu { "CPU" } else { "" };
        fields.extend(label(row.group).map(|(_, label)| format!("{prefix}{}", name(&label))));
        fields.extend(cpu_count(row.group).map(|count| count.to_string()));
        fields.extend([
            value_text(row),
            name(row.event.unit.as_bytes()),
            name(row.event.name.as_bytes()),
        ]);
        fields.extend(cgroup.map(name));
        fields.extend(self.shows_error.then(|| format!("{:.2}%", row.error_percent)));
        let (metric, _, words) = row.metric.map(metric_text).unwrap_or_default();
        fields.extend([
            row.running_time.to_string(),
            format!("{:.2}", row.running_percent),
            metric,
            words.to_owned(),
        ]);
        writeln!(self.out, "{}", fields.join(&separator))
    }

    fn json_row(
        &mut self,
        row: &CountRow,
        time: Option<&str>,
        cgroup: Option<&[u8]>,
    ) -> io::Result<()> {
        Json::document(&mut self.out, &mut |json| {
            time.iter().try_for_each(|time| json.key("interval")?.literal(time.trim()))?;
            if let Some((key, label)) = label(row.group) {
                json.key(key)?.string(label)?;
            }
            if let Some(count) = cpu_count(row.group) {
                json.key("aggregate-number")?.literal(count)?;
            }
            json.key("counter-value")?
                .string(row.value.map_or_else(str::to_owned, |value| format!("{value:.6}")))?;
            json.key("unit")?.string(&row.event.unit)?;
            json.key("event")?.string(&row.event.name)?;
            cgroup.iter().try_for_each(|name| json.key("cgroup")?.string(name))?;
            if self.shows_error {
                json.key("variance")?.literal(format_args!("{:.2}", row.error_percent))?;
            }
            json.key("event-runtime")?.literal(row.running_time)?;
            json.key("pcnt-running")?.literal(format_args!("{:.2}", row.running_percent))?;
            json.key("metric-value")?
                .literal(format_args!("{:.6}", row.metric.map_or(0.0, |metric| metric.value)))?;
            json.key("metric-unit")?.string(row.metric.map_or("", |metric| metric_text(metric).2))
        })
    }
}

fn csv_name(name: &[u8], separator: &str) -> String {
    let shown = NoFormula { text: &Text(name).to_string(), separator }.to_string();
    let needs_quotes = shown.contains(separator) || shown.contains('"');
    if needs_quotes { format!("\"{}\"", shown.replace('"', "\"\"")) } else { shown }
}

/// What kind of thing a group is, and which one.
fn label(group: &SiteGroup) -> Option<(&'static str, Vec<u8>)> {
    let (site, place) = (&group.first, group.first.topology);
    let (key, label) = match group.aggregation {
        Aggregation::All => return None,
        Aggregation::Cpu => ("cpu", site.cpu.unwrap_or(0).to_string()),
        Aggregation::Socket => ("socket", format!("S{}", place.socket)),
        Aggregation::Die => ("die", format!("S{}-D{}", place.socket, place.die)),
        Aggregation::Core => ("core", format!("S{}-D{}-C{}", place.socket, place.die, place.core)),
        Aggregation::Node => ("node", format!("N{}", site.domain.1)),
        Aggregation::Cluster => (
            "cluster",
            format!("S{}-D{}-CLS{}", place.socket, place.die, site.domain.1.cast_signed()),
        ),
        Aggregation::Cache(_) => (
            "cache",
            format!("S{}-D{}-L{}-ID{}", place.socket, place.die, site.domain.0, site.domain.1),
        ),
        Aggregation::Thread => {
            let tid = format!("-{}", site.tid.unwrap_or(0));
            return Some(("thread", [&site.thread_name, tid.as_bytes()].concat()));
        }
    };
    Some((key, label.into_bytes()))
}

fn cpu_count(group: &SiteGroup) -> Option<usize> {
    (!matches!(group.aggregation, Aggregation::All | Aggregation::Cpu | Aggregation::Thread))
        .then_some(group.sites.len())
}

fn value_text(row: &CountRow<'_>) -> String {
    let decimals = if row.event.scale.is_some_and(|scale| scale.fract() != 0.0) { 2 } else { 0 };
    row.value.map_or_else(str::to_owned, |value| format!("{value:.decimals$}"))
}

/// The number, what directly follows it in text, and the words.
fn metric_text(Metric { value, unit }: Metric) -> (String, &'static str, &'static str) {
    match unit {
        Unit::Rate(words) => (format!("{value:.3}"), "", words),
        Unit::Ratio(words) => (format!("{value:.2}"), " ", words),
        Unit::Percent(words) => (format!("{value:.2}"), "%", words),
    }
}

fn with_thousands(number: &str) -> String {
    let mut text = number.to_owned();
    let digits = number.find('.').unwrap_or(number.len());
    for at in (1..digits.saturating_sub(2)).rev().step_by(3) {
        text.insert(at, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_counted_from_the_point() {
        assert_eq!(
            ["999", "1000", "123456.78", "1234567"].map(with_thousands),
            ["999", "1,000", "123,456.78", "1,234,567"]
        );
    }
}
