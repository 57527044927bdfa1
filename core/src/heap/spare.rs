//! Writes into the spare room of an array, faster than its own methods do.

use allocator_api2::vec::Vec;

use super::HeapAllocator;

/// Copies as much of `items` as fits in the spare room, with one `memcpy`. The crate's own
/// `extend_from_slice` goes item by item, since stable Rust lacks specialisation.
#[inline]
pub(crate) fn append_reserved<T: Copy>(array: &mut Vec<T, HeapAllocator>, items: &[T]) {
    let len = array.len();
    let count = items.len().min(array.capacity() - len);
    // SAFETY: there is room for `count` items, which cannot overlap the borrowed `items`.
    unsafe {
        array.as_mut_ptr().add(len).copy_from_nonoverlapping(items.as_ptr(), count);
        array.set_len(len + count);
    }
}

/// Adds `item` if there is spare room. The crate's own `push` brings a second way to grow.
#[inline(always)]
pub(crate) fn push_reserved<T>(array: &mut Vec<T, HeapAllocator>, item: T) {
    let len = array.len();
    if let Some(slot) = array.spare_capacity_mut().first_mut() {
        slot.write(item);
        // SAFETY: the item after the last was just written.
        unsafe { array.set_len(len + 1) };
    }
}

/// Adds `words` and then `bytes`, if both fit in the spare room. This is the copy that every record
/// gets, so it checks once, and calls nothing for the length of a plain sample.
#[inline(always)]
pub(crate) fn append_record<const N: usize>(
    array: &mut Vec<u8, HeapAllocator>,
    words: [u64; N],
    bytes: &[u8],
) {
    let (len, size) = (array.len(), 8 * N + bytes.len());
    if array.capacity() - len < size {
        return;
    }
    // SAFETY: all `size` bytes are written, in spare room that cannot overlap the borrowed `bytes`.
    unsafe {
        let start = array.as_mut_ptr().add(len).cast::<u64>();
        for (index, word) in words.into_iter().enumerate() {
            start.add(index).write_unaligned(word);
        }
        let body = start.add(N).cast::<u8>();
        match (bytes.first_chunk::<32>(), bytes.last_chunk::<32>()) {
            (Some(&first), Some(&last)) if bytes.len() <= 64 => {
                body.cast::<[u8; 32]>().write(first);
                body.add(bytes.len() - 32).cast::<[u8; 32]>().write(last);
            }
            _ => body.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()),
        }
        array.set_len(len + size);
    }
}
