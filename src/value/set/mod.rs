//! The set type.

use super::{Layout, Malformed, Parts, View};

#[derive(Clone, Default)]
pub struct PagedSet;

impl Layout for PagedSet {
    fn encoding(_: View<'_, Self>) -> &'static str {
        "raw"
    }
    fn is_vacant(_: View<'_, Self>) -> bool {
        false
    }
    fn heap_bytes(&self) -> usize {
        0
    }
    fn check_packed(_: &[u8]) -> Result<(), Malformed> {
        Ok(())
    }
    fn write_parts(&self, _: &mut dyn FnMut(&[u8])) {}
    fn read_parts(_: &mut dyn Parts) -> Result<Self, Malformed> {
        Err(Malformed("not built yet"))
    }
}
