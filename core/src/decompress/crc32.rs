//! The CRC of gzip, zip and `.gnu_debuglink`.

const POLYNOMIAL: u32 = 0xedb8_8320;

/// Eight tables take eight bytes at a step. A build with no gzip is a small one, and saves 7 kB.
const TABLE_COUNT: usize = if cfg!(feature = "gzip") { 8 } else { 1 };

/// `TABLES[n][byte]` is the remainder of `byte` followed by `n` zero bytes.
static TABLES: [[u32; 256]; TABLE_COUNT] = {
    let mut tables = [[0; 256]; TABLE_COUNT];
    let mut byte = 0;
    while byte < 256 {
        let (mut remainder, mut bit) = (byte as u32, 0);
        while bit < 8 * TABLE_COUNT {
            remainder = (remainder >> 1) ^ ((remainder & 1) * POLYNOMIAL);
            tables[bit / 8][byte] = remainder;
            bit += 1;
        }
        byte += 1;
    }
    tables
};

/// The CRC-32 of `bytes`.
pub fn crc32(bytes: &[u8]) -> u32 {
    extend(0, bytes)
}

/// The CRC-32 of the bytes that gave `crc`, followed by `bytes`.
pub(crate) fn extend(crc: u32, bytes: &[u8]) -> u32 {
    let (words, rest) = if TABLE_COUNT == 8 { bytes.as_chunks::<8>() } else { (&[][..], bytes) };
    let crc = words.iter().fold(!crc, |crc, word| {
        let word = (u64::from_le_bytes(*word) ^ u64::from(crc)).to_be_bytes();
        TABLES.iter().zip(word).fold(0, |sum, (table, byte)| sum ^ table[usize::from(byte)])
    });
    !rest.iter().fold(crc, |crc, byte| (crc >> 8) ^ TABLES[0][usize::from(crc as u8 ^ byte)])
}
