//! `memcpy` and `memmove` for x86-64. musl's start a string instruction for every length, which
//! takes ten times as long as copying a name or a sample does.
//!
//! With musl's, `script` on a 40 MB recording with call chains takes 0.97 s of CPU time on a virtual
//! Xeon, and with these 0.36 s. `report` gains 10% at most.

/// musl's `memmove` calls into its `memcpy`, so the two can only be replaced together.
#[cfg(target_env = "musl")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn memcpy(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    std::arch::naked_asm!("jmp {}", sym memmove)
}

/// Each length is covered by pieces from both of its ends, all loaded before any is stored.
#[unsafe(naked)]
#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
unsafe extern "C" fn memmove(to: *mut u8, from: *const u8, len: usize) -> *mut u8 {
    std::arch::naked_asm!(
        "mov rax, rdi",
        "cmp rdx, 16; jb 5f",
        "movups xmm0, [rsi]; movups xmm1, [rsi + rdx - 16]",
        "cmp rdx, 32; jbe 3f",
        "movups xmm2, [rsi + 16]; movups xmm3, [rsi + rdx - 32]",
        "cmp rdx, 64; ja 20f",
        "2: movups [rdi + 16], xmm2; movups [rdi + rdx - 32], xmm3",
        "3: movups [rdi], xmm0; movups [rdi + rdx - 16], xmm1",
        "4: ret",
        // Fewer than 16 bytes.
        "5: cmp edx, 8; jb 6f",
        "mov rcx, [rsi]; mov rsi, [rsi + rdx - 8]; mov [rdi], rcx; mov [rdi + rdx - 8], rsi; ret",
        "6: cmp edx, 4; jb 7f",
        "mov ecx, [rsi]; mov esi, [rsi + rdx - 4]; mov [rdi], ecx; mov [rdi + rdx - 4], esi; ret",
        "7: test edx, edx; jz 4b",
        "mov ecx, edx; shr ecx, 1",
        "movzx r8d, byte ptr [rsi]; movzx r9d, byte ptr [rsi + rcx]",
        "movzx esi, byte ptr [rsi + rdx - 1]",
        "mov [rdi], r8b; mov [rdi + rcx], r9b; mov [rdi + rdx - 1], sil; ret",
        // More than 64. The ends are in registers, and the middle goes in the safe direction.
        "20: mov rcx, rdi; sub rcx, rsi; cmp rcx, rdx; jb 23f",
        "cmp rdx, 2048; jae 25f",
        "21: mov ecx, 32; lea r8, [rdx - 32]",
        "22: movups xmm4, [rsi + rcx]; movups xmm5, [rsi + rcx + 16]",
        "movups [rdi + rcx], xmm4; movups [rdi + rcx + 16], xmm5",
        "add rcx, 32; cmp rcx, r8; jb 22b; jmp 2b",
        "23: lea rcx, [rdx - 64]",
        "24: movups xmm4, [rsi + rcx]; movups xmm5, [rsi + rcx + 16]",
        "movups [rdi + rcx], xmm4; movups [rdi + rcx + 16], xmm5",
        "sub rcx, 32; jg 24b; jmp 2b",
        // The string instruction goes byte by byte if the two are close.
        "25: cmp rcx, -64; jae 21b",
        "mov rcx, rdx; rep movsb; ret",
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_and_overlap_is_copied_exactly() {
        let mut random = fastrand::Rng::with_seed(1);
        let original: Vec<u8> = (0..2600).map(|_| random.u8(..)).collect();
        for len in (0..200).chain(2040..2056) {
            for to in 0..=420 {
                let (from, mut bytes) = (210, original.clone());
                let start = bytes.as_mut_ptr();
                // SAFETY: both ranges lie inside `bytes`.
                unsafe {
                    assert_eq!(super::memmove(start.add(to), start.add(from), len), start.add(to));
                }
                assert!(bytes[..to] == original[..to] && bytes[to + len..] == original[to + len..]);
                assert!(bytes[to..][..len] == original[from..][..len], "{len} bytes to {to}");
            }
        }
    }
}
