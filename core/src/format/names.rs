//! Numbers of the format that have names.

/// Gives a type that wraps a number a constant for each name, and the way back to the name.
macro_rules! named_numbers {
    ($type:ident, $what:literal: $($name:ident = $number:literal),* $(,)?) => {
        impl $type {
            $(
                #[doc = concat!($what, " ", stringify!($number), ".")]
                pub const $name: $type = $type($number);
            )*

            /// The name of the constant, which is also the one that Linux perf shows.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}
pub(super) use named_numbers;
