//! The lines in docs/devices.md that tell a device its file.

use crate::support::{Guest, Sandbox};

fn documented_script() -> &'static str {
    let page = include_str!("../../../docs/devices.md");
    page.split("```")
        .find_map(|block| block.strip_prefix("sh\n").filter(|it| it.contains("uname -m")))
        .unwrap()
}

#[test]
fn each_device_is_told_a_file_that_it_can_run() {
    const LITTLE: &[u8] = b"\x7fELF\x01\x01\x01";
    const BIG: &[u8] = b"\x7fELF\x01\x02\x01";
    for (machine, cpuinfo, shell, target) in [
        ("x86_64", "flags : fpu sse2", LITTLE, "x86_64-unknown-linux-musl"),
        ("i686", "flags : fpu sse sse2 ss", LITTLE, "i686-unknown-linux-musl"),
        ("i686", "flags : fpu mmx sse", LITTLE, "none"),
        ("aarch64", "Features : fp asimd", LITTLE, "aarch64-unknown-linux-musl"),
        (
            "armv8l",
            "Features : half thumb vfp edsp neon vfpv3 tls",
            LITTLE,
            "armv7-unknown-linux-musleabihf",
        ),
        (
            "armv7l",
            "Features : half thumb vfp edsp vfpv3 vfpv3d16",
            LITTLE,
            "armv7-unknown-linux-musleabihf",
        ),
        (
            "armv7l",
            "Features : half thumb fastmult edsp tls",
            LITTLE,
            "armv5te-unknown-linux-musleabi",
        ),
        (
            "armv6l",
            "Features : half thumb fastmult vfp edsp java tls",
            LITTLE,
            "armv5te-unknown-linux-musleabi",
        ),
        (
            "armv5tejl",
            "Features : swp half thumb fastmult edsp java",
            LITTLE,
            "armv5te-unknown-linux-musleabi",
        ),
        ("armv5teb", "Features : swp half thumb fastmult edsp", BIG, "none"),
        ("armv4tl", "Features : swp half thumb", LITTLE, "none"),
        ("riscv64", "isa : rv64imafdc_zicsr", LITTLE, "riscv64gc-unknown-linux-musl"),
        ("riscv64", "isa : rv64imac_zfinx_zdinx", LITTLE, "none"),
        ("mips", "isa : mips1 mips2 mips32r1 mips32r2", LITTLE, "mipsel-unknown-linux-musl"),
        ("mips64", "isa : mips1 mips32r1 mips32r2 mips64r2", LITTLE, "mipsel-unknown-linux-musl"),
        ("mips", "isa : mips1 mips2 mips32r1 mips32r2", BIG, "none"),
        ("mips", "isa : mips1 mips2 mips32r1", LITTLE, "none"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("cpuinfo", format!("processor : 0\n{cpuinfo}\n"));
        sandbox.write("exe", shell);
        let script = documented_script().replace("/proc/self/", "").replace("/proc/", "");
        let told = sandbox.shell(&format!("set +e; uname() {{ echo {machine}; }}\n{script}")).ok();
        assert_eq!(told.trim(), target, "{machine} {cpuinfo}");
    }
}

#[test]
#[ignore = "needs riscv64-guest, mipsel-guest, armhf-guest"]
fn the_guests_are_told_their_own() {
    for guest in [Guest::Riscv64, Guest::Mipsel, Guest::Armhf] {
        let told = Sandbox::new().in_guest(guest, documented_script()).ok();
        assert_eq!(told.trim(), guest.rust_target());
    }
}
