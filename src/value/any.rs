//! A value of any type, for the code that stores and moves values without looking inside.

use super::hash::PagedHash;
use super::list::PagedList;
use super::set::PagedSet;
use super::sorted_set::PagedSortedSet;
use super::stream::PagedStream;
use super::string::PagedString;
use super::{Layout, Malformed, Owned, Parts, View};

/// Ties a type's paged form to its place in [`Kind`] and [`Paged`].
pub trait Variant: Sized {
    const KIND: Kind;
    fn wrap(paged: Box<Self>) -> Paged;
    fn unwrap(paged: Paged) -> Option<Box<Self>>;
    fn peek(paged: &Paged) -> Option<&Self>;
}

macro_rules! data_types {
    ($($kind:ident = $code:literal, $name:literal, $layout:ty;)*) => {
        /// A data type. The numbers are stored in snapshots.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($kind = $code),* }

        /// A paged value of any type.
        #[derive(Clone)]
        pub enum Paged { $($kind(Box<$layout>)),* }

        impl Kind {
            pub const ALL: &[Kind] = &[$(Kind::$kind),*];

            #[inline]
            pub fn from_code(code: u8) -> Option<Self> {
                match code { $($code => Some(Self::$kind),)* _ => None }
            }

            /// The name that `TYPE` reports.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name),* }
            }

            #[inline]
            pub fn check_packed(self, bytes: &[u8]) -> Result<(), Malformed> {
                match self { $(Self::$kind => <$layout>::check_packed(bytes)),* }
            }

            pub fn read_parts(self, parts: &mut dyn Parts) -> Result<Paged, Malformed> {
                Ok(match self {
                    $(Self::$kind => Paged::$kind(Box::new(<$layout>::read_parts(parts)?))),*
                })
            }
        }

        impl Paged {
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind),* }
            }

            pub fn heap_bytes(&self) -> usize {
                match self { $(Self::$kind(paged) => size_of::<$layout>() + paged.heap_bytes()),* }
            }

            pub fn write_parts(&self, emit: &mut dyn FnMut(&[u8])) {
                match self { $(Self::$kind(paged) => paged.write_parts(emit)),* }
            }
        }

        impl ValueRef<'_> {
            pub fn encoding(self) -> &'static str {
                match self.kind() { $(Kind::$kind => <$layout>::encoding(self.typed())),* }
            }

            #[inline]
            pub fn is_vacant(self) -> bool {
                match self.kind() { $(Kind::$kind => <$layout>::is_vacant(self.typed())),* }
            }

            #[inline]
            pub fn next_deadline_ms(self) -> Option<u64> {
                match self.kind() { $(Kind::$kind => <$layout>::next_deadline_ms(self.typed())),* }
            }

            pub fn all_expired(self, now_ms: u64) -> bool {
                match self.kind() {
                    $(Kind::$kind => <$layout>::all_expired(self.typed(), now_ms)),*
                }
            }

            /// Whether a key with this value is gone, by its own deadline or by those of all its fields.
            pub fn has_expired(self, deadline_ms: Option<u64>, now_ms: u64) -> bool {
                deadline_ms.is_some_and(|deadline_ms| deadline_ms < now_ms)
                    || self.next_deadline_ms().is_some() && self.all_expired(now_ms)
            }
        }

        impl Value {
            pub fn remove_expired(self, now_ms: u64, limit: usize) -> (Self, Vec<Vec<u8>>) {
                match self.as_ref().kind() {
                    $(Kind::$kind => {
                        let mut value = self.into_owned().expect("the kind was matched");
                        let removed = <$layout>::remove_expired(&mut value, now_ms, limit);
                        (value.into(), removed)
                    })*
                }
            }
        }

        $(impl Variant for $layout {
            const KIND: Kind = Kind::$kind;

            fn wrap(paged: Box<Self>) -> Paged {
                Paged::$kind(paged)
            }

            fn unwrap(paged: Paged) -> Option<Box<Self>> {
                if let Paged::$kind(paged) = paged { Some(paged) } else { None }
            }

            fn peek(paged: &Paged) -> Option<&Self> {
                if let Paged::$kind(paged) = paged { Some(paged) } else { None }
            }
        })*
    };
}

data_types! {
    String = 0, "string", PagedString;
    List = 1, "list", PagedList;
    Set = 2, "set", PagedSet;
    SortedSet = 3, "zset", PagedSortedSet;
    Hash = 4, "hash", PagedHash;
    Stream = 5, "stream", PagedStream;
}

#[derive(Clone)]
pub enum Value {
    Packed(Kind, Vec<u8>),
    Paged(Paged),
}

#[derive(Clone, Copy)]
pub enum ValueRef<'a> {
    Packed(Kind, &'a [u8]),
    Paged(&'a Paged),
}

impl Value {
    #[inline]
    pub fn as_ref(&self) -> ValueRef<'_> {
        match self {
            Self::Packed(kind, bytes) => ValueRef::Packed(*kind, bytes),
            Self::Paged(paged) => ValueRef::Paged(paged),
        }
    }

    /// `None` if the value is of another type.
    #[inline]
    pub fn into_owned<L: Layout>(self) -> Option<Owned<L>> {
        match self {
            Self::Packed(kind, bytes) => (kind == L::KIND).then_some(Owned::Packed(bytes)),
            Self::Paged(paged) => L::unwrap(paged).map(Owned::Paged),
        }
    }
}

impl<L: Layout> From<Owned<L>> for Value {
    #[inline]
    fn from(value: Owned<L>) -> Self {
        match value {
            Owned::Packed(bytes) => Self::Packed(L::KIND, bytes),
            Owned::Paged(paged) => Self::Paged(L::wrap(paged)),
        }
    }
}

impl<'a> ValueRef<'a> {
    #[inline]
    pub fn kind(self) -> Kind {
        match self {
            Self::Packed(kind, _) => kind,
            Self::Paged(paged) => paged.kind(),
        }
    }

    /// `None` if the value is of another type.
    #[inline]
    pub fn view<L: Layout>(self) -> Option<View<'a, L>> {
        match self {
            Self::Packed(kind, bytes) => (kind == L::KIND).then_some(View::Packed(bytes)),
            Self::Paged(paged) => L::peek(paged).map(View::Paged),
        }
    }

    /// A value of its own, which shares any pages with this one.
    pub fn to_value(self) -> Value {
        match self {
            Self::Packed(kind, bytes) => Value::Packed(kind, bytes.to_vec()),
            Self::Paged(paged) => Value::Paged(paged.clone()),
        }
    }

    #[inline]
    fn typed<L: Layout>(self) -> View<'a, L> {
        self.view().expect("the kind was matched")
    }
}
