//! The colours of frames. All are light enough for dark text.

use core::fmt;

use crate::decompress::crc32;
use crate::export::{Kind, NodeLabel};

#[derive(Clone, Copy)]
pub struct Color([u8; 3]);

// Each range is given by its two ends.
const USER: [Color; 2] = [Color([0xf5, 0x8c, 0x5a]), Color([0xfb, 0xc8, 0x62])];
const KERNEL: [Color; 2] = [Color([0x7f, 0xb2, 0xe5]), Color([0xa9, 0xd6, 0xee])];
const INLINED: [Color; 2] = [Color([0xf7, 0xdc, 0xa8]), Color([0xfb, 0xec, 0xc0])];
const GREW: [Color; 2] = [Color([0xfb, 0xd5, 0xcd]), Color([0xf0, 0x6a, 0x5a])];
const SHRANK: [Color; 2] = [Color([0xd0, 0xe2, 0xf7]), Color([0x5c, 0x9c, 0xe6])];
const GROUP: Color = Color([0xc4, 0xdb, 0xc0]);
pub const NOISE: Color = Color([0xd9, 0xdb, 0xde]);

pub const KIND_LEGEND: &[(Color, &str)] = &[
    (GROUP, "thread"),
    (USER[0], "user"),
    (INLINED[0], "inlined"),
    (KERNEL[0], "kernel"),
    (NOISE, "no name"),
];
pub const CHANGE_LEGEND: &[(Color, &str)] =
    &[(GREW[1], "grew"), (SHRANK[1], "shrank"), (NOISE, "within noise")];

impl Color {
    /// A function has the same colour in every picture, and seldom that of its neighbour.
    pub fn of_label(label: &NodeLabel<'_>) -> Color {
        let range = match label.kind {
            Kind::Group => return GROUP,
            Kind::Unknown(_) => return NOISE,
            Kind::User | Kind::Range => USER,
            Kind::Kernel => KERNEL,
            Kind::Inlined => INLINED,
        };
        Color::within(range, f64::from(crc32(label.name)) / f64::from(u32::MAX))
    }

    /// `change` lies between -1 and 1.
    pub fn of_change(change: f64) -> Color {
        Color::within(if change > 0.0 { GREW } else { SHRANK }, change.abs())
    }

    fn within([Color(from), Color(to)]: [Color; 2], part: f64) -> Color {
        let mix = |at: usize| f64::from(from[at]) * (1.0 - part) + f64::from(to[at]) * part;
        Color([0, 1, 2].map(|at| mix(at) as u8))
    }
}

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}
