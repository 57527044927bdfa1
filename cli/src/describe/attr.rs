//! An event's attribute, field by field.

use perfcore_core::format::{Attr, AttrFlags};

/// The name and value of each field that is not zero.
fn fields(attr: &Attr) -> Vec<(String, String)> {
    let mut fields = Vec::new();
    let mut add = |name: &str, value: String| {
        if !matches!(value.as_str(), "" | "0" | "0x0") {
            fields.push((name.to_owned(), value));
        }
    };
    let joined = |names: &mut dyn Iterator<Item = &str>| names.collect::<Vec<_>>().join("|");
    let hex = |value: u64| format!("{value:#x}");
    add("type", attr.kind.to_string());
    add("size", attr.size.to_string());
    add("config", hex(attr.config));
    add("{ sample_period, sample_freq }", attr.period_or_frequency.to_string());
    add("sample_type", joined(&mut attr.sample_type.names()));
    add("read_format", joined(&mut attr.read_format.names()));
    // `precise_ip` is two bits among the others.
    let before_precision = AttrFlags(attr.flags.0 & (AttrFlags::WATERMARK.0 * 2 - 1));
    before_precision.names().for_each(|name| add(&name.to_ascii_lowercase(), "1".into()));
    add("precise_ip", attr.flags.precise_ip().to_string());
    let after_precision = AttrFlags(attr.flags.0 ^ before_precision.0);
    after_precision.names().for_each(|name| add(&name.to_ascii_lowercase(), "1".into()));
    add("{ wakeup_events, wakeup_watermark }", attr.wakeup.to_string());
    add("bp_type", attr.breakpoint_type.to_string());
    add("{ bp_addr, config1 }", hex(attr.config1));
    add("{ bp_len, config2 }", hex(attr.config2));
    add("branch_sample_type", joined(&mut attr.branch_sample_type.names()));
    add("sample_regs_user", hex(attr.sample_regs_user));
    add("sample_stack_user", attr.sample_stack_user.to_string());
    add("clockid", attr.clock_id.to_string());
    add("sample_regs_intr", hex(attr.sample_regs_intr));
    add("aux_watermark", attr.aux_watermark.to_string());
    add("sample_max_stack", attr.sample_max_stack.to_string());
    add("aux_sample_size", attr.aux_sample_size.to_string());
    add("sig_data", attr.sig_data.to_string());
    add("config3", hex(attr.config3));
    fields
}

/// The same on one line, with `equals` between each name and its value.
pub fn line(attr: &Attr, equals: &str) -> String {
    let fields = fields(attr).into_iter().map(|(name, value)| format!("{name}{equals}{value}"));
    fields.collect::<Vec<_>>().join(", ")
}

/// The same with a line for each, as `perf record -vv` has them.
pub fn block(attr: &Attr) -> String {
    let rule = "-".repeat(60);
    let lines: String =
        fields(attr).iter().map(|(name, value)| format!("  {name:32} {value}\n")).collect();
    format!("{rule}\nperf_event_attr:\n{lines}{rule}\n")
}
