//! The containers behind the paged forms. Cloning one shares its pages; a write copies one page.

pub mod deque;
pub mod strip;
pub mod table;
pub mod tree;
