//! Buffers next to a page that may not be touched, so that a stray access crashes the test.

use region::{Allocation, Protection};

/// The end of a buffer that meets the guard page.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Start,
    End,
}

/// Zeroed pages between two guard pages. They cost no memory until they are written.
pub struct Guarded {
    pages: Allocation,
    capacity: usize,
}

impl Guarded {
    pub fn new(capacity: usize) -> Self {
        let page = region::page::size();
        let capacity = capacity.max(1).next_multiple_of(page);
        let pages = region::alloc(capacity + 2 * page, Protection::READ_WRITE).unwrap();
        for offset in [0, page + capacity] {
            // SAFETY: the page is part of a fresh allocation, and `at` never hands it out.
            unsafe { region::protect(pages.as_ptr::<u8>().add(offset), page, Protection::NONE) }.unwrap();
        }
        Self { pages, capacity }
    }

    pub fn at(&mut self, edge: Edge, bytes: usize) -> &mut [u8] {
        let first = self.pages.as_mut_ptr::<u8>().wrapping_add(region::page::size());
        // SAFETY: these are the writable pages between the guards, borrowed through `self`.
        let usable = unsafe { std::slice::from_raw_parts_mut(first, self.capacity) };
        match edge {
            Edge::Start => &mut usable[..bytes],
            Edge::End => &mut usable[self.capacity - bytes..],
        }
    }
}
