//! Another Rust static library, which allocates and unwinds beside libperfcore.

#[unsafe(no_mangle)]
pub extern "C" fn neighbour_survives_a_panic() -> bool {
    std::panic::catch_unwind(|| std::panic::resume_unwind(Box::new(vec![1; 100]))).is_err()
}
