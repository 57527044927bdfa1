//! Sorting in little code.

/// A heapsort. Each use of the standard sort adds about 6 KiB to the binary, and this a twentieth
/// of that. It is two to three times slower, so long lists on a hot path keep the standard one.
pub trait CompactSort<T> {
    /// Sorts by `key`. Items with equal keys end up in an order that depends only on the input.
    fn sort_compactly_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K);

    /// The same by a comparison.
    fn sort_compactly_by(&mut self, compare: &dyn Fn(&T, &T) -> core::cmp::Ordering);

    /// Sorts the items by their own order.
    fn sort_compactly(&mut self)
    where
        T: Ord;
}

/// The standard sort, in one copy for all who can put their keys in this form.
#[inline(never)]
pub fn sort_pairs(pairs: &mut [(u64, usize)]) {
    pairs.sort_unstable();
}

impl<T> CompactSort<T> for [T] {
    fn sort_compactly_by_key<K: Ord>(&mut self, key: impl Fn(&T) -> K) {
        heapsort(self, &|a, b| key(a) < key(b));
    }

    fn sort_compactly_by(&mut self, compare: &dyn Fn(&T, &T) -> core::cmp::Ordering) {
        heapsort(self, &|a, b| compare(a, b).is_lt());
    }

    fn sort_compactly(&mut self)
    where
        T: Ord,
    {
        heapsort(self, &T::lt);
    }
}

#[inline(never)]
fn heapsort<T>(items: &mut [T], is_less: &dyn Fn(&T, &T) -> bool) {
    let len = items.len();
    // The steps from `len` up build the heap, and the others take its greatest item.
    for step in (0..len + len / 2).rev() {
        if step < len {
            items.swap(0, step);
        }
        let (heap, mut at) = (&mut items[..step.min(len)], step.saturating_sub(len));
        while let Some(left) = heap.get(2 * at + 1) {
            let takes_right = heap.get(2 * at + 2).is_some_and(|right| is_less(left, right));
            let child = 2 * at + 1 + usize::from(takes_right);
            if !is_less(&heap[at], &heap[child]) {
                break;
            }
            heap.swap(at, child);
            at = child;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_standard_sort() {
        let mut random = fastrand::Rng::with_seed(2);
        for len in 0..200 {
            let mut items: std::vec::Vec<u8> = (0..len).map(|_| random.u8(..50)).collect();
            let mut expected = items.clone();
            expected.sort_unstable();
            items.sort_compactly();
            assert_eq!(items, expected);
        }
    }
}
