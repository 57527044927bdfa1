//! The core lays out an attribute by hand. This compares it with the kernel's own header.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use perf_event_open_sys::bindings::{self as kernel, perf_event_attr, perf_event_mmap_page};
use perfcore_core::Endian;
use perfcore_core::format::{Attr, AttrFlags, ReadFormat, SampleType};

fn parsed(attr: &mut perf_event_attr) -> Attr {
    attr.size = Attr::KNOWN_SIZE as u32;
    // SAFETY: the structure starts as zeros, and is plain numbers with no padding.
    let bytes =
        unsafe { std::slice::from_raw_parts((&raw const *attr).cast::<u8>(), size_of_val(attr)) };
    let parsed = Attr::parse(bytes, Endian::NATIVE).expect("a whole attribute");
    assert_eq!(parsed.to_bytes(Endian::NATIVE), bytes[..Attr::KNOWN_SIZE]);
    parsed
}

#[test]
fn each_field_is_where_the_kernel_has_it() {
    macro_rules! same_fields {
        ($($theirs:ident = $($ours:tt).+),*) => {$(
            let mut attr = perf_event_attr::default();
            attr.$theirs = 0x1234;
            assert_eq!(parsed(&mut attr).$($ours).+, 0x1234, stringify!($theirs));
        )*};
    }
    same_fields!(
        type_ = kind,
        config = config,
        sample_period = period_or_frequency,
        sample_type = sample_type.0,
        read_format = read_format.0,
        wakeup_events = wakeup,
        bp_type = breakpoint_type,
        config1 = config1,
        config2 = config2,
        branch_sample_type = branch_sample_type.0,
        sample_regs_user = sample_regs_user,
        sample_stack_user = sample_stack_user,
        clockid = clock_id,
        sample_regs_intr = sample_regs_intr,
        aux_watermark = aux_watermark,
        sample_max_stack = sample_max_stack,
        aux_sample_size = aux_sample_size,
        sig_data = sig_data,
        config3 = config3
    );
}

#[test]
fn each_flag_is_the_kernels_bit() {
    macro_rules! same_flags {
        ($($setter:ident = $flag:ident),*) => {$(
            let mut attr = perf_event_attr::default();
            attr.$setter(1);
            assert_eq!(parsed(&mut attr).flags, AttrFlags::$flag);
        )*};
    }
    same_flags!(
        set_disabled = DISABLED,
        set_inherit = INHERIT,
        set_pinned = PINNED,
        set_exclusive = EXCLUSIVE,
        set_exclude_user = EXCLUDE_USER,
        set_exclude_kernel = EXCLUDE_KERNEL,
        set_exclude_hv = EXCLUDE_HV,
        set_exclude_idle = EXCLUDE_IDLE,
        set_mmap = MMAP,
        set_comm = COMM,
        set_freq = FREQ,
        set_enable_on_exec = ENABLE_ON_EXEC,
        set_task = TASK,
        set_sample_id_all = SAMPLE_ID_ALL,
        set_exclude_host = EXCLUDE_HOST,
        set_exclude_guest = EXCLUDE_GUEST,
        set_exclude_callchain_user = EXCLUDE_CALLCHAIN_USER,
        set_mmap2 = MMAP2,
        set_comm_exec = COMM_EXEC,
        set_context_switch = CONTEXT_SWITCH,
        set_ksymbol = KSYMBOL,
        set_build_id = BUILD_ID
    );
    let mut attr = perf_event_attr::default();
    attr.set_precise_ip(2);
    assert_eq!(parsed(&mut attr).flags.precise_ip(), 2);
}

#[test]
fn constants_and_the_rings_positions_are_the_kernels() {
    assert_eq!(SampleType::IDENTIFIER.0, kernel::PERF_SAMPLE_IDENTIFIER as u64);
    assert_eq!(SampleType::STACK_USER.0, kernel::PERF_SAMPLE_STACK_USER as u64);
    assert_eq!(ReadFormat::LOST.0, kernel::PERF_FORMAT_LOST as u64);
    assert_eq!(std::mem::offset_of!(perf_event_mmap_page, data_head), 1024);
    assert_eq!(std::mem::offset_of!(perf_event_mmap_page, data_tail), 1032);
}
