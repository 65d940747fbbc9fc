//! A sequence of shared pages, quick at both ends.
//!
//! - Pages stand on shelves, and both are shared between clones. A clone copies a pointer per
//!   shelf; the next write copies one shelf of pointers and one page.
//! - No page and no shelf is empty.
//! - Item counts are kept beside the pointers, so finding an index reads no page but its own.

use std::collections::VecDeque;
use std::iter;

use triomphe::Arc;

use super::COUNTER_BYTES;

const SHELF_PAGES: usize = if cfg!(test) { 4 } else { 256 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Front,
    Back,
}

impl End {
    pub fn opposite(self) -> Self {
        match self {
            Self::Front => Self::Back,
            Self::Back => Self::Front,
        }
    }

    /// Takes the item at this end.
    #[inline]
    pub fn next_of<I: DoubleEndedIterator>(self, items: &mut I) -> Option<I::Item> {
        match self {
            Self::Front => items.next(),
            Self::Back => items.next_back(),
        }
    }

    fn index_in(self, len: usize) -> Option<usize> {
        let last = len.checked_sub(1)?;
        Some(if self == Self::Front { 0 } else { last })
    }

    fn index_beside(self, index: usize, len: usize) -> Option<usize> {
        match self {
            Self::Front => index.checked_sub(1),
            Self::Back => Some(index + 1).filter(|&next| next < len),
        }
    }
}

pub trait Page: Clone {
    fn items(&self) -> usize;
    fn heap_bytes(&self) -> usize;
}

/// Where a page stands, until a page is added or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    shelf: usize,
    slot: usize,
}

#[derive(Clone)]
struct Counted<T> {
    items: usize,
    shared: Arc<T>,
}

type Shelf<P> = VecDeque<Counted<P>>;

#[derive(Clone)]
pub struct Deque<P> {
    shelves: VecDeque<Counted<Shelf<P>>>,
    items: usize,
    pages: usize,
    page_heap_bytes: usize,
}

impl<P> Default for Deque<P> {
    fn default() -> Self {
        Self { shelves: VecDeque::new(), items: 0, pages: 0, page_heap_bytes: 0 }
    }
}

impl<P: Page> Deque<P> {
    pub fn items(&self) -> usize {
        self.items
    }

    pub fn page_count(&self) -> usize {
        self.pages
    }

    pub fn heap_bytes(&self) -> usize {
        let pointer_bytes = size_of::<Counted<P>>() + COUNTER_BYTES;
        self.page_heap_bytes
            + self.pages * (pointer_bytes + size_of::<P>())
            + self.shelves.len() * (pointer_bytes + size_of::<Shelf<P>>())
    }

    #[inline]
    pub fn get(&self, place: Place) -> &P {
        &self.shelves[place.shelf].shared[place.slot].shared
    }

    #[inline]
    pub fn end(&self, end: End) -> Option<Place> {
        self.end_of_shelf(end.index_in(self.shelves.len())?, end)
    }

    #[inline]
    fn end_of_shelf(&self, shelf: usize, end: End) -> Option<Place> {
        Some(Place { shelf, slot: end.index_in(self.shelves[shelf].shared.len())? })
    }

    pub fn beside(&self, place: Place, side: End) -> Option<Place> {
        if let Some(slot) = side.index_beside(place.slot, self.shelves[place.shelf].shared.len()) {
            return Some(Place { slot, ..place });
        }
        self.end_of_shelf(side.index_beside(place.shelf, self.shelves.len())?, side.opposite())
    }

    /// The page at `first`, then those between it and the end `toward`.
    pub fn walk(&self, first: Option<Place>, toward: End) -> impl Iterator<Item = &P> {
        iter::successors(first, move |&place| self.beside(place, toward)).map(|at| self.get(at))
    }

    pub fn pages(&self) -> impl Iterator<Item = &P> {
        self.walk(self.end(End::Front), End::Back)
    }

    /// The page that holds item `index`, and the item's index within it.
    pub fn locate(&self, index: usize) -> Option<(Place, usize)> {
        let (shelf, index) = locate_in(&self.shelves, self.items, index)?;
        let Counted { items, shared } = &self.shelves[shelf];
        let (slot, index) = locate_in(shared, *items, index)?;
        Some((Place { shelf, slot }, index))
    }

    /// The first page for which `is_before` is false. It must be true for a prefix of the pages.
    pub fn search(&self, is_before: impl Fn(&P) -> bool) -> Option<Place> {
        let is_before = |page: &Counted<P>| is_before(&page.shared);
        let shelf = self.shelves.partition_point(|it| it.shared.back().is_some_and(is_before));
        Some(Place { shelf, slot: self.shelves.get(shelf)?.shared.partition_point(is_before) })
    }

    /// Changes a page, copying it first if it is shared. The page must keep an item.
    #[inline]
    pub fn edit<R>(&mut self, place: Place, change: impl FnOnce(&mut P) -> R) -> R {
        let shelf = &mut self.shelves[place.shelf];
        let slot = &mut Arc::make_mut(&mut shelf.shared)[place.slot];
        self.page_heap_bytes -= slot.shared.heap_bytes();
        let page = Arc::make_mut(&mut slot.shared);
        let result = change(page);
        debug_assert_ne!(page.items(), 0);
        self.page_heap_bytes += page.heap_bytes();
        self.items = self.items - slot.items + page.items();
        shelf.items = shelf.items - slot.items + page.items();
        slot.items = page.items();
        result
    }

    pub fn push(&mut self, end: End, page: P) {
        let with_room =
            self.end(end).filter(|at| self.shelves[at.shelf].shared.len() < SHELF_PAGES);
        if let Some(place) = with_room {
            return self.insert(place, end, page);
        }
        let shelf = if end == End::Front { 0 } else { self.shelves.len() };
        if self.shelves.capacity() == 0 {
            self.shelves.reserve_exact(1);
        }
        self.shelves.insert(shelf, Counted { items: 0, shared: Arc::new(Shelf::with_capacity(1)) });
        self.insert(Place { shelf, slot: 0 }, End::Front, page);
    }

    /// Adds a page on one side of the page at `place`.
    pub fn insert(&mut self, place: Place, side: End, page: P) {
        let items = page.items();
        debug_assert_ne!(items, 0);
        self.items += items;
        self.pages += 1;
        self.page_heap_bytes += page.heap_bytes();
        let shelf = &mut self.shelves[place.shelf];
        shelf.items += items;
        let slots = Arc::make_mut(&mut shelf.shared);
        let slot = place.slot + usize::from(side == End::Back);
        slots.insert(slot, Counted { items, shared: Arc::new(page) });
        if slots.len() > SHELF_PAGES {
            let moved = slots.split_off(SHELF_PAGES / 2);
            slots.shrink_to_fit();
            let items = moved.iter().map(|page| page.items).sum();
            shelf.items -= items;
            self.shelves.insert(place.shelf + 1, Counted { items, shared: Arc::new(moved) });
        }
    }

    /// Removes a page without copying it, and tells where the page behind it now stands.
    pub fn remove(&mut self, place: Place) -> Option<Place> {
        let page = self.get(place);
        let (items, heap_bytes) = (page.items(), page.heap_bytes());
        self.items -= items;
        self.pages -= 1;
        self.page_heap_bytes -= heap_bytes;
        let shelf = &mut self.shelves[place.shelf];
        shelf.items -= items;
        let mut next = place;
        if shelf.items == 0 {
            remove_from(&mut self.shelves, place.shelf);
        } else {
            remove_from(Arc::make_mut(&mut shelf.shared), place.slot);
            if place.slot == shelf.shared.len() {
                next = Place { shelf: place.shelf + 1, slot: 0 };
            }
        }
        (next.shelf < self.shelves.len()).then_some(next)
    }

    /// Takes whole shelves off one end, so that their pages can be freed elsewhere. `may_go` is
    /// shown how many items that would make, and the last page to go. `None` if no shelf went.
    #[inline]
    pub fn split_off(&mut self, end: End, may_go: impl Fn(usize, &P) -> bool) -> Option<Self> {
        let mut taken = Self::default();
        while self.shelves.len() > 1
            && let Some(index) = end.index_in(self.shelves.len())
            && let Some(last) = self.end_of_shelf(index, end.opposite())
            && may_go(taken.items + self.shelves[index].items, self.get(last))
            && let Some(shelf) = self.shelves.remove(index)
        {
            taken.items += shelf.items;
            taken.pages += shelf.shared.len();
            taken.page_heap_bytes +=
                shelf.shared.iter().map(|it| it.shared.heap_bytes()).sum::<usize>();
            taken.shelves.insert(if end == End::Front { taken.shelves.len() } else { 0 }, shelf);
        }
        self.items -= taken.items;
        self.pages -= taken.pages;
        self.page_heap_bytes -= taken.page_heap_bytes;
        (taken.pages > 0).then_some(taken)
    }
}

/// The part that holds item `index` of `total`, searched from the nearer end, and the index in it.
fn locate_in<T>(
    parts: &VecDeque<Counted<T>>,
    total: usize,
    index: usize,
) -> Option<(usize, usize)> {
    let mut counts = parts.iter().map(|part| part.items).enumerate();
    if index < total / 2 {
        let mut end = 0;
        counts.find_map(|(at, items)| {
            end += items;
            (index < end).then(|| (at, index + items - end))
        })
    } else if index < total {
        let mut start = total;
        counts.rev().find_map(|(at, items)| {
            start -= items;
            Some((at, index.checked_sub(start)?))
        })
    } else {
        None
    }
}

fn remove_from<T>(parts: &mut VecDeque<T>, index: usize) {
    parts.remove(index);
    if parts.len() < parts.capacity() / 4 {
        parts.shrink_to(parts.len() * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Page for Vec<u32> {
        fn items(&self) -> usize {
            self.len()
        }
        fn heap_bytes(&self) -> usize {
            self.capacity() * 4
        }
    }

    fn assert_holds(deque: &Deque<Vec<u32>>, model: &[Vec<u32>], seed: u64) {
        assert!(deque.pages().eq(model), "seed {seed}");
        assert!(deque.walk(deque.end(End::Back), End::Front).eq(model.iter().rev()), "seed {seed}");
        let located = (0..).map_while(|index| deque.locate(index));
        let items = located.map(|(place, index)| deque.get(place)[index]);
        assert!(items.eq(model.concat()), "seed {seed}");
        assert_eq!((deque.items(), deque.page_count()), (model.concat().len(), model.len()));
    }

    #[test]
    fn random_edits_match_a_model_and_leave_clones_alone() {
        for seed in 0..20 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut deque, mut model) = (Deque::default(), Vec::new());
            let mut clones = Vec::new();
            for step in 0..300 {
                let page = vec![step; rng.usize(1..4)];
                let (side, behind) = [(End::Front, 0), (End::Back, 1)][rng.usize(..2)];
                let at = rng.usize(..=model.len());
                match (deque.locate(model[..at].iter().map(Vec::len).sum()), rng.u8(..6)) {
                    (None, _) | (_, 0) => {
                        deque.push(side, page.clone());
                        model.insert(behind * model.len(), page);
                    }
                    (Some((place, _)), 1 | 2) => {
                        deque.insert(place, side, page.clone());
                        model.insert(at + behind, page);
                    }
                    (Some((place, _)), 3) => {
                        deque.edit(place, |page| page.push(step));
                        model[at].push(step);
                    }
                    (Some((place, _)), _) => {
                        model.remove(at);
                        let next = deque.remove(place);
                        assert_eq!(next.map(|it| deque.get(it)), model.get(at), "seed {seed}");
                    }
                }
                if step % 30 == 0 {
                    clones.push((deque.clone(), model.clone()));
                }
            }
            while let Some(place) = deque.end(End::Front) {
                deque.remove(place);
            }
            assert_eq!(deque.heap_bytes(), 0, "seed {seed}");
            clones.iter().for_each(|(deque, model)| assert_holds(deque, model, seed));
        }
    }

    #[test]
    fn splitting_off_takes_whole_shelves_and_no_more_than_it_may() {
        let model: Vec<_> = (0..30).map(|number| vec![number; 2]).collect();
        for (end, limit) in
            [End::Front, End::Back].into_iter().flat_map(|end| (0..70).map(move |n| (end, n)))
        {
            let mut deque = Deque::default();
            model.iter().for_each(|page| deque.push(End::Back, page.clone()));
            let heap_bytes = deque.heap_bytes();
            let taken = deque.split_off(end, |items, _| items <= limit).unwrap_or_default();
            assert!(taken.items() <= limit && taken.items() + 2 * SHELF_PAGES >= limit.min(60));
            let (front, back) = if end == End::Front { (&taken, &deque) } else { (&deque, &taken) };
            assert_holds(front, &model[..front.page_count()], limit as u64);
            assert_holds(back, &model[front.page_count()..], limit as u64);
            assert_eq!(taken.heap_bytes() + deque.heap_bytes(), heap_bytes);
        }
    }

    #[test]
    fn a_search_finds_the_first_page_that_is_not_before() {
        let mut deque = Deque::default();
        (0..30).for_each(|number| deque.push(End::Back, vec![number]));
        for wanted in 0..32 {
            let found = deque.search(|page| page[0] < wanted).map(|place| deque.get(place)[0]);
            assert_eq!(found, (wanted < 30).then_some(wanted));
        }
    }
}
