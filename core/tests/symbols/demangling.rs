use perfcore_core::Heap;
use perfcore_core::collections::Vec;
use perfcore_core::symbols::{demangle, verbatim_part};

fn demangled(name: &str) -> Option<String> {
    let mut out = Vec::new(&Heap::global());
    demangle(name.as_bytes(), &mut out).unwrap().then(|| String::from_utf8(out.to_vec()).unwrap())
}

#[test]
fn rust_names_lose_their_hashes() {
    for (mangled, expected) in [
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.1234", "core::fmt::write"),
        ("_ZN13_$LT$a..B$GT$1f17h0123456789abcdefE.cold", "<a::B>::f"),
        ("_RNvCs1234_7mycrate4main.llvm.1.warm", "mycrate::main"),
        ("_RNvCs1234_7mycrate4main", "mycrate::main"),
    ] {
        assert_eq!(demangled(mangled).as_deref(), Some(expected));
    }
    assert_eq!(["main", "_Z", "_Run"].map(demangled), [None, None, None]);
}

#[test]
#[cfg(feature = "cpp-demangle")]
fn cpp_names_lose_their_parameters() {
    for (mangled, expected) in [
        ("_ZN4llvm5Value7getNameEv", "llvm::Value::getName"),
        ("_Z3maxIiET_S0_S0_", "max<int>"),
        ("_ZN1a1bEi.cold", "a::b"),
        ("_ZN1aILj8ELln2EJEE1fEv", "a<8u, -2l>::f"),
        ("_ZZ4mainENK3$_0clEv", "main::$_0::operator()"),
        ("_Znwm@plt", "operator new@plt"),
    ] {
        assert_eq!(demangled(mangled).as_deref(), Some(expected));
    }
}

#[test]
fn ocaml_names_are_paths_of_modules() {
    for (mangled, expected) in [
        ("camlStdlib__List__map_236", "Stdlib.List.map_236"),
        ("camlStdlib__List.map_334", "Stdlib.List.map_334"),
        ("camlLwt__$3e$3e$3d_1203", "Lwt.>>=_1203"),
        ("camlA__b$zz$4", "A.b$zz$4"),
    ] {
        assert_eq!(demangled(mangled).as_deref(), Some(expected));
    }
    assert_eq!(["caml_apply2", "camlInit", "caml"].map(demangled), [None, None, None]);
}

#[test]
#[cfg(feature = "cpp-demangle")]
fn only_functions_with_different_signatures_get_parameters() {
    use crate::builder::{Builder, GLOBAL_FUNCTION, TEXT_OFFSET};
    for (stored, expected) in [
        (["_Z1fi", "_Z1fd", "_Z1fi.cold"], ["f(int)", "f(double)", "f(int)"]),
        (["_ZN1aC1Ei", "_ZN1aC2Ei", "_Z1fi"], ["a::a", "a::a", "f"]),
        (["_ZN1a1fEv", "_ZNK1a1fEv", "g"], ["a::f()", "a::f() const", "g"]),
        (["_Z1fi", "f", "_Z1fd"], ["f(int)", "f", "f(double)"]),
    ] {
        let symbols = [0, 1, 2].map(|at| (stored[at], at as u64, 1, GLOBAL_FUNCTION));
        let (mut scene, library) = crate::elf_files::scene(Builder::new().full(&symbols));
        let offsets = [0, 1, 2].map(|at| TEXT_OFFSET + at);
        scene.at(library, offsets);
        for (offset, expected) in offsets.into_iter().zip(expected) {
            let symbol = scene.lookup(crate::frame(library, offset)).symbol.unwrap();
            assert_eq!(
                str::from_utf8(scene.symbolizer.distinct_name(symbol).unwrap()),
                Ok(expected)
            );
        }
    }
}

#[test]
fn a_name_that_doubles_at_every_step_stays_mangled() {
    let doubling: String = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY"
        .chars()
        .skip(1)
        .map(|step| format!("S0_IS{step}_S{step}_E"))
        .collect();
    assert_eq!(demangled(&format!("_Z1fI1pIiiE{doubling}Evv")), None);
    assert_eq!(demangled(&format!("_Z1fI{}iEvv", "P".repeat(5000))), None);
}

#[test]
#[cfg(feature = "cpp-demangle")]
fn the_part_by_which_a_name_is_sought_is_in_its_mangled_form() {
    for (mangled, expected) in [
        ("_ZN4llvm5Value7getNameEv", Some("getName")),
        ("_Z3maxIiET_S0_S0_", Some("max")),
        ("_ZNSaIcEC2Ev", None),
        ("_ZNSs6appendEPKc", Some("append")),
        ("_ZNSoD1Ev", None),
        ("_Znwm@plt", None),
        ("_Zli2_xy", None),
        ("_ZN1acvbEv", Some("a")),
        ("_ZN12_GLOBAL__N_11fEv", Some("f")),
        ("_ZThn8_N1a2cdEv", Some("cd")),
        ("_ZN13_$LT$a..B$GT$3fmt17h0123456789abcdefE", Some("fmt")),
        ("_RNCNvCs1234_2my4main0B3_", Some("main")),
        ("camlLwt__$3e$3e$3d_1203", Some("Lwt")),
    ] {
        let shown = demangled(mangled).unwrap();
        assert_eq!(verbatim_part(shown.as_bytes()), expected.map(str::as_bytes), "{shown}");
        assert!(expected.is_none_or(|part| mangled.contains(part)));
    }
}
