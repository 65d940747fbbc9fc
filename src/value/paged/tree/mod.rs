//! A counted B+tree of shared pages: an ordered set of `(key, bytes)`, addressed by value or rank.
//!
//! A clone shares every page, and a write copies the pages on one path from the root.

mod branch;
mod builder;
mod floor;
mod leaf;
#[cfg(test)]
mod tests;

use std::ops::Range;

use branch::{Branch, Node};
pub use builder::TreeBuilder;
use leaf::Elements;

/// Elements are ordered by key, then by bytes.
pub type Element<'a> = (u64, &'a [u8]);

#[derive(Clone, Default)]
pub struct Tree {
    root: Branch,
    len: usize,
}

impl Tree {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// In constant time.
    pub fn heap_bytes(&self) -> usize {
        self.root.heap_bytes()
    }

    /// Whether the element is new.
    pub fn insert(&mut self, key: u64, bytes: &[u8]) -> bool {
        let added = self.root.insert((key, bytes));
        self.len += usize::from(added);
        self.root.settle_root();
        added
    }

    /// Whether the element was there.
    pub fn remove(&mut self, key: u64, bytes: &[u8]) -> bool {
        let removed = self.root.remove((key, bytes));
        self.len -= usize::from(removed);
        self.root.settle_root();
        removed
    }

    /// The rest of the element that starts with `head`, to be changed in place. Only for a tree in
    /// which a key and a head of this length have always told any two elements apart.
    pub fn tail_mut(&mut self, key: u64, head: &[u8]) -> Option<&mut [u8]> {
        self.root.tail_mut((key, head))
    }

    /// Removes those of the ranks that exist.
    pub fn remove_range(&mut self, ranks: Range<usize>) {
        let ranks = ranks.start..ranks.end.min(self.len);
        if !ranks.is_empty() {
            self.len -= ranks.len();
            self.root.remove_ranks(ranks);
            self.root.settle_root();
        }
    }

    pub fn rank(&self, key: u64, bytes: &[u8]) -> Option<usize> {
        self.root.search((key, bytes)).ok()
    }

    /// How many elements are less than this one: the rank of the first that is not.
    pub fn lower_bound(&self, key: u64, bytes: &[u8]) -> usize {
        self.root.search((key, bytes)).unwrap_or_else(|rank| rank)
    }

    #[inline]
    pub fn descent<'b>(&self, key: u64, bytes: &'b [u8]) -> Option<Descent<'_, 'b>> {
        Some(Descent { node: self.root.child_for((key, bytes))?, element: (key, bytes) })
    }

    pub fn get(&self, rank: usize) -> Option<Element<'_>> {
        let (leaf, index) = (rank < self.len).then(|| self.root.leaf_at(rank))?;
        Some(leaf.get(index))
    }

    /// The first element that is not less than this one.
    pub fn first_from(&self, key: u64, bytes: &[u8]) -> Option<Element<'_>> {
        let mut descent = self.descent(key, bytes)?;
        while descent.step() {}
        let Node::Leaf(leaf) = descent.node else { unreachable!("no branch is empty") };
        match leaf.search((key, bytes)) {
            Ok(index) | Err(index) if index < leaf.len() => Some(leaf.get(index)),
            _ => self.get(self.lower_bound(key, bytes)),
        }
    }

    /// Follows one pointer per level, without searching.
    pub fn first(&self) -> Option<Element<'_>> {
        self.get(0)
    }

    /// The elements at those of the ranks that exist.
    pub fn range(&self, ranks: Range<usize>) -> Iter<'_> {
        let unvisited = ranks.start..ranks.end.min(self.len);
        Iter { root: &self.root, unvisited, front: Elements::default(), back: Elements::default() }
    }

    pub fn iter(&self) -> Iter<'_> {
        self.range(0..self.len)
    }
}

/// The way from the root to an element, for loading it ahead of a search.
pub struct Descent<'a, 'b> {
    node: &'a Node,
    element: Element<'b>,
}

impl Descent<'_, '_> {
    #[inline]
    pub fn touch(&self) {
        match self.node {
            Node::Leaf(leaf) => leaf.touch(),
            Node::Branch(branch) => branch.touch(),
        }
    }

    /// Goes down a level, if there is one.
    #[inline]
    pub fn step(&mut self) -> bool {
        let Node::Branch(branch) = self.node else { return false };
        branch.child_for(self.element).map(|child| self.node = child).is_some()
    }
}

/// Elements in order, from either end.
#[derive(Clone)]
pub struct Iter<'a> {
    root: &'a Branch,
    front: Elements<'a>,
    /// The ranks between `front` and `back`.
    unvisited: Range<usize>,
    back: Elements<'a>,
}

impl<'a> Iterator for Iter<'a> {
    type Item = Element<'a>;

    #[inline]
    fn next(&mut self) -> Option<Element<'a>> {
        if self.front.len() == 0 && !self.unvisited.is_empty() {
            let (leaf, index) = self.root.leaf_at(self.unvisited.start);
            self.front = leaf.elements(index..leaf.len().min(index + self.unvisited.len()));
            self.unvisited.start += self.front.len();
        }
        self.front.next().or_else(|| self.back.next())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.front.len() + self.unvisited.len() + self.back.len();
        (len, Some(len))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.len() == 0 && !self.unvisited.is_empty() {
            let (leaf, index) = self.root.leaf_at(self.unvisited.end - 1);
            self.back = leaf.elements((index + 1).saturating_sub(self.unvisited.len())..index + 1);
            self.unvisited.end -= self.back.len();
        }
        self.back.next_back().or_else(|| self.front.next_back())
    }
}

impl ExactSizeIterator for Iter<'_> {}
