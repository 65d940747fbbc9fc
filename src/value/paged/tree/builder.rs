//! Builds a tree of full pages from sorted input, in linear time.

use std::ops::Range;

use triomphe::Arc;

use super::Tree;
use super::branch::{MAX_CHILDREN, Node};
use super::floor::Floor;
use super::leaf::{self, Leaf};
use crate::value::Malformed;

#[derive(Default)]
pub struct TreeBuilder {
    leaves: Vec<(Floor, Leaf)>,
    /// The next leaf's elements, as places in `pending_data`.
    pending: Vec<(u64, Range<usize>)>,
    pending_data: Vec<u8>,
    len: usize,
}

impl TreeBuilder {
    /// Adds an element, which must be greater than the one before.
    pub fn push(&mut self, key: u64, bytes: &[u8]) -> Result<(), Malformed> {
        let last = match self.pending.last() {
            Some((key, place)) => Some((*key, &self.pending_data[place.clone()])),
            None => self.leaves.last().map(|(_, leaf)| leaf.get(leaf.len() - 1)),
        };
        if last >= Some((key, bytes)) {
            return Err(Malformed("elements are out of order"));
        }
        self.len += 1;
        if leaf::is_large(bytes) {
            self.flush();
            self.push_leaf(Leaf::single((key, bytes)));
            return Ok(());
        }
        if !leaf::fits(self.pending.len() + 1, self.pending_data.len() + bytes.len()) {
            self.flush();
        }
        let start = self.pending_data.len();
        self.pending_data.extend_from_slice(bytes);
        self.pending.push((key, start..self.pending_data.len()));
        Ok(())
    }

    pub fn finish(mut self) -> Tree {
        self.flush();
        let leaves = self.leaves.into_iter().map(|(floor, leaf)| (floor, Node::Leaf(leaf)));
        let mut level: Vec<_> = leaves.collect();
        while level.len() > MAX_CHILDREN {
            let mut children = level.into_iter();
            level = Vec::new();
            while let Some((floor, _)) = children.as_slice().first() {
                let floor = floor.clone();
                let branch = children.by_ref().take(MAX_CHILDREN).collect();
                level.push((floor, Node::Branch(Arc::new(branch))));
            }
        }
        Tree { root: level.into_iter().collect(), len: self.len }
    }

    fn flush(&mut self) {
        if !self.pending.is_empty() {
            let places = self.pending.iter().cloned();
            let leaf = Leaf::of_small(places.map(|(key, place)| (key, &self.pending_data[place])));
            self.push_leaf(leaf);
            self.pending.clear();
            self.pending_data.clear();
        }
    }

    fn push_leaf(&mut self, leaf: Leaf) {
        let floor = self.leaves.last().map(|(_, before)| Floor::between(before, &leaf));
        self.leaves.push((floor.unwrap_or_default(), leaf));
    }
}
