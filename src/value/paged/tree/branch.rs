//! The inner nodes.
//!
//! - A child's floor is above every element of the children before it, and not above any of its
//!   own. The first child's floor is never compared, and may be stale.
//! - All leaves are equally deep, and no child is empty.

use std::ops::Range;

use smallvec::SmallVec;
use triomphe::Arc;

use super::Element;
use super::floor::{Floor, FloorBytes};
use super::leaf::{self, Leaf};
use crate::value::paged::touch;

pub const MAX_CHILDREN: usize = 64;

/// Keys and counts lie apart from the children so that a descent reads few cache lines. An only
/// child is held in place, which makes a small tree a single allocation.
#[derive(Clone, Default)]
pub struct Branch {
    floor_keys: SmallVec<[u64; 1]>,
    counts: SmallVec<[usize; 1]>,
    children: SmallVec<[(Node, FloorBytes); 1]>,
    /// Of the whole subtree.
    heap_bytes: usize,
}

#[derive(Clone)]
pub enum Node {
    Leaf(Leaf),
    Branch(Arc<Branch>),
}

impl Node {
    fn len(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.len(),
            Self::Branch(branch) => branch.counts.iter().sum(),
        }
    }

    fn heap_bytes(&self) -> usize {
        match self {
            Self::Leaf(leaf) => leaf.heap_bytes(),
            Self::Branch(branch) => size_of::<Branch>() + branch.heap_bytes,
        }
    }

    fn is_sparse(&self) -> bool {
        match self {
            Self::Leaf(leaf) => leaf.is_sparse(),
            Self::Branch(branch) => branch.children.len() <= MAX_CHILDREN / 4,
        }
    }

    fn can_merge(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Leaf(left), Self::Leaf(right)) => left.can_merge(right),
            (Self::Branch(left), Self::Branch(right)) => {
                left.children.len() + right.children.len() <= MAX_CHILDREN
            }
            _ => unreachable!("siblings are equally deep"),
        }
    }
}

fn child_bytes((node, floor): &(Node, FloorBytes)) -> usize {
    size_of::<(u64, usize, Node, FloorBytes)>() + node.heap_bytes() + floor.heap_bytes()
}

impl FromIterator<(Floor, Node)> for Branch {
    fn from_iter<I: IntoIterator<Item = (Floor, Node)>>(children: I) -> Self {
        let children = children.into_iter();
        let mut branch = Self::default();
        branch.reserve(children.size_hint().0);
        children.for_each(|(floor, node)| branch.attach(branch.children.len(), floor, node));
        branch
    }
}

impl Branch {
    pub fn heap_bytes(&self) -> usize {
        self.heap_bytes
    }

    /// The child that holds the element, if any does.
    #[inline]
    fn route(&self, (key, bytes): Element) -> usize {
        let keys = &self.floor_keys[1..];
        let below = keys.partition_point(|&floor| floor < key);
        if keys.get(below) != Some(&key) {
            return below;
        }
        let tied = keys[below..].partition_point(|&floor| floor == key);
        below + self.children[below + 1..][..tied].partition_point(|child| child.1.get() <= bytes)
    }

    #[inline]
    pub fn child_for(&self, element: Element) -> Option<&Node> {
        (!self.children.is_empty()).then(|| &self.children[self.route(element)].0)
    }

    /// Loads what `search` reads before it knows the child.
    #[inline]
    pub fn touch(&self) {
        touch(&self.floor_keys);
        touch(&self.counts);
    }

    /// The element's rank, or the one it would get.
    pub fn search(&self, element: Element) -> Result<usize, usize> {
        let (mut branch, mut before) = (self, 0);
        while !branch.children.is_empty() {
            let at = branch.route(element);
            before += branch.counts[..at].iter().sum::<usize>();
            match &branch.children[at].0 {
                Node::Branch(child) => branch = child,
                Node::Leaf(leaf) => {
                    return leaf.search(element).map(|i| before + i).map_err(|i| before + i);
                }
            }
        }
        Err(0)
    }

    /// The child that holds an existing rank, and the rank within it.
    fn child_at(&self, mut rank: usize) -> (usize, usize) {
        let (counts, mut at) = (self.counts.as_slice(), 0);
        while rank >= counts[at] {
            rank -= counts[at];
            at += 1;
        }
        (at, rank)
    }

    /// The leaf that holds an existing rank, and the index within it.
    pub fn leaf_at(&self, rank: usize) -> (&Leaf, usize) {
        let (at, rank) = self.child_at(rank);
        match &self.children[at].0 {
            Node::Leaf(leaf) => (leaf, rank),
            Node::Branch(child) => child.leaf_at(rank),
        }
    }

    pub fn tail_mut(&mut self, start: Element) -> Option<&mut [u8]> {
        let at = (!self.children.is_empty()).then(|| self.route(start))?;
        match &mut self.children[at].0 {
            Node::Leaf(leaf) => leaf.tail_mut(start),
            Node::Branch(child) => Arc::make_mut(child).tail_mut(start),
        }
    }

    /// Whether the element is new. May leave this branch with too many children.
    pub fn insert(&mut self, element: Element) -> bool {
        if self.children.is_empty() {
            self.attach(0, Floor::default(), Node::Leaf(Leaf::single(element)));
            return true;
        }
        let at = self.route(element);
        let node = &mut self.children[at].0;
        let bytes_before = node.heap_bytes();
        let overfull = match node {
            Node::Branch(child) => {
                let child = Arc::make_mut(child);
                if !child.insert(element) {
                    return false;
                }
                child.children.len() > MAX_CHILDREN
            }
            Node::Leaf(leaf) => {
                let Err(index) = leaf.search(element) else { return false };
                // Starting a new leaf after a full one keeps pages full under ascending input.
                let appends = index == leaf.len() && !leaf.has_room(element.1);
                if appends || leaf::is_large(element.1) || leaf.holds_large() {
                    let (before, after) = (0..index, index..leaf.len());
                    let part =
                        |indexes: Range<_>| (!indexes.is_empty()).then(|| leaf.part(indexes));
                    let leaves = [part(before), Some(Leaf::single(element)), part(after)];
                    self.replace_leaf(at, leaves.into_iter().flatten());
                    return true;
                }
                leaf.insert(index, element);
                leaf.is_overfull()
            }
        };
        self.heap_bytes = self.heap_bytes + node.heap_bytes() - bytes_before;
        self.counts[at] += 1;
        if overfull {
            self.split(at);
        }
        true
    }

    /// Whether the element was there.
    pub fn remove(&mut self, element: Element) -> bool {
        if self.children.is_empty() {
            return false;
        }
        let at = self.route(element);
        let node = &mut self.children[at].0;
        let bytes_before = node.heap_bytes();
        match node {
            Node::Branch(child) => {
                if !Arc::make_mut(child).remove(element) {
                    return false;
                }
            }
            Node::Leaf(leaf) => match leaf.search(element) {
                Ok(index) if leaf.len() > 1 => leaf.remove(index..index + 1),
                Ok(_) => {}
                Err(_) => return false,
            },
        }
        self.heap_bytes = self.heap_bytes + node.heap_bytes() - bytes_before;
        self.counts[at] -= 1;
        if self.counts[at] == 0 {
            self.detach(at);
        }
        self.merge_around(at);
        true
    }

    /// Removes a non-empty range of existing ranks.
    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        let (first, mut start) = self.child_at(ranks.start);
        let (mut at, mut remaining) = (first, ranks.len());
        while remaining > 0 {
            let taken = remaining.min(self.counts[at] - start);
            if taken == self.counts[at] {
                self.detach(at);
            } else {
                let node = &mut self.children[at].0;
                self.heap_bytes -= node.heap_bytes();
                match node {
                    Node::Leaf(leaf) => leaf.remove(start..start + taken),
                    Node::Branch(child) => Arc::make_mut(child).remove_ranks(start..start + taken),
                }
                self.heap_bytes += node.heap_bytes();
                self.counts[at] -= taken;
                at += 1;
            }
            (start, remaining) = (0, remaining - taken);
        }
        self.merge_around(first + 1);
        self.merge_around(first);
    }

    /// Adds or drops levels at the root, whose size no parent looks after.
    pub fn settle_root(&mut self) {
        if self.children.len() > MAX_CHILDREN {
            let old = Node::Branch(Arc::new(std::mem::take(self)));
            self.attach(0, Floor::default(), old);
            self.split(0);
        }
        while let [(Node::Branch(only), _)] = &self.children[..] {
            *self = Branch::clone(only);
        }
    }

    fn reserve(&mut self, additional: usize) {
        self.floor_keys.reserve_exact(additional);
        self.counts.reserve_exact(additional);
        self.children.reserve_exact(additional);
    }

    fn attach(&mut self, at: usize, Floor(key, bytes): Floor, node: Node) {
        if self.children.len() == self.children.capacity() {
            self.reserve(1 + self.children.len() / 4);
        }
        self.floor_keys.insert(at, key);
        self.counts.insert(at, node.len());
        self.children.insert(at, (node, bytes));
        self.heap_bytes += child_bytes(&self.children[at]);
    }

    fn detach(&mut self, at: usize) -> (Floor, Node) {
        self.heap_bytes -= child_bytes(&self.children[at]);
        self.counts.remove(at);
        let (key, (node, bytes)) = (self.floor_keys.remove(at), self.children.remove(at));
        if self.children.len() * 2 < self.children.capacity() {
            self.floor_keys.shrink_to_fit();
            self.counts.shrink_to_fit();
            self.children.shrink_to_fit();
        }
        (Floor(key, bytes), node)
    }

    fn into_children(self) -> impl ExactSizeIterator<Item = (Floor, Node)> {
        let children = self.floor_keys.into_iter().zip(self.children);
        children.map(|(key, (node, bytes))| (Floor(key, bytes), node))
    }

    fn replace_leaf(&mut self, at: usize, leaves: impl Iterator<Item = Leaf>) {
        let (mut floor, _) = self.detach(at);
        let (mut leaves, mut end) = (leaves.peekable(), at);
        while let Some(leaf) = leaves.next() {
            let next_floor = leaves.peek().map(|next| Floor::between(&leaf, next));
            self.attach(end, floor, Node::Leaf(leaf));
            floor = next_floor.unwrap_or_default();
            end += 1;
        }
        self.merge_around(end - 1);
        self.merge_around(at);
    }

    fn split(&mut self, at: usize) {
        if let Node::Leaf(leaf) = &self.children[at].0 {
            let middle = leaf.middle();
            let halves = [leaf.part(0..middle), leaf.part(middle..leaf.len())];
            return self.replace_leaf(at, halves.into_iter());
        }
        let (floor, Node::Branch(child)) = self.detach(at) else { unreachable!("not a leaf") };
        let mut children = Arc::unwrap_or_clone(child).into_children();
        let left: Self = children.by_ref().take(MAX_CHILDREN / 2).collect();
        let right: Self = children.collect();
        let right_floor = Floor(right.floor_keys[0], right.children[0].1.clone());
        self.attach(at, floor, Node::Branch(Arc::new(left)));
        self.attach(at + 1, right_floor, Node::Branch(Arc::new(right)));
    }

    /// Joins the child at `at`, if there is one and it is sparse, to a neighbour with room.
    #[inline]
    fn merge_around(&mut self, at: usize) {
        let Some((node, _)) = self.children.get(at).filter(|child| child.0.is_sparse()) else {
            return;
        };
        let has_room = |at: usize| self.children.get(at).is_some_and(|c| c.0.can_merge(node));
        if at > 0 && has_room(at - 1) {
            self.merge(at - 1);
        } else if has_room(at + 1) {
            self.merge(at);
        }
    }

    fn merge(&mut self, at: usize) {
        let ((right_floor, right), (floor, left)) = (self.detach(at + 1), self.detach(at));
        let merged = match (left, right) {
            (Node::Leaf(left), Node::Leaf(right)) => {
                Node::Leaf(Leaf::of_small(left.all().chain(right.all())))
            }
            (Node::Branch(left), Node::Branch(right)) => {
                let mut right = Arc::unwrap_or_clone(right).into_children();
                let first = right.next().map(|(_, node)| (right_floor, node));
                let left = Arc::unwrap_or_clone(left).into_children();
                Node::Branch(Arc::new(left.chain(first).chain(right).collect()))
            }
            _ => unreachable!("siblings are equally deep"),
        };
        self.attach(at, floor, merged);
    }
}
