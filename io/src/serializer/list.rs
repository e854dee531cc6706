//! Java's two layouts of a list.
//!
//! ```text
//! | 0 | count of nulls: 4 | index of each: 4 | count: 4 | the items that are not null |
//! | 1 | count: 4 | for each item, its length or -1: 4, and its bytes |
//! ```

use std::any::TypeId;
use std::borrow::Borrow;
use std::{fmt, mem};

use super::{
    BoxError, DoubleSerializer, FloatSerializer, IntegerSerializer, LongSerializer, Output,
    Serializer, ShortSerializer,
};

const FIXED_SIZE: u8 = 0;
const VARIABLE_SIZE: u8 = 1;
const NULL_LEN: i32 = -1;

/// A slice of `I`, each item written by another serializer.
///
/// ```
/// # use kuring::serializer::{ListSerializer, LongSerializer, StringSerializer};
/// # fn open(topic: kuring::Topic) {
/// let tagged: kuring::TypedTopic<[String], [Option<i64>]> =
///     topic.typed(ListSerializer::new(StringSerializer), ListSerializer::nullable(LongSerializer));
/// # }
/// ```
pub struct ListSerializer<I> {
    item: Box<dyn Serializer<I>>,
    is_null: fn(&I) -> bool,
    is_fixed_size: bool,
}

impl<I: 'static> ListSerializer<I> {
    /// For lists whose items `item` writes.
    pub fn new<T: ?Sized, S: Serializer<T>>(item: S) -> Self
    where
        I: Borrow<T>,
    {
        let write = move |data: &I, output: &mut Output<'_>| item.serialize(data.borrow(), output);
        Self { item: Box::new(write), is_null: |_| false, is_fixed_size: is_fixed_size::<S>() }
    }
}

impl<I: 'static> ListSerializer<Option<I>> {
    /// For lists in which `None` is a null item.
    pub fn nullable<T: ?Sized, S: Serializer<T>>(item: S) -> Self
    where
        I: Borrow<T>,
    {
        let write = move |data: &Option<I>, output: &mut Output<'_>| {
            data.as_ref().map_or(Ok(()), |data| item.serialize(data.borrow(), output))
        };
        Self {
            item: Box::new(write),
            is_null: Option::is_none,
            is_fixed_size: is_fixed_size::<S>(),
        }
    }
}

impl<I: 'static> Serializer<[I]> for ListSerializer<I> {
    fn serialize(&self, items: &[I], output: &mut Output<'_>) -> Result<(), BoxError> {
        if self.is_fixed_size {
            self.write_fixed_size(items, output)
        } else {
            self.write_variable_size(items, output)
        }
    }
}

impl<I: 'static> ListSerializer<I> {
    fn write_fixed_size(&self, items: &[I], output: &mut Output<'_>) -> Result<(), BoxError> {
        let nulls = (0..items.len()).filter(|index| (self.is_null)(&items[*index]));
        output.bytes.push(FIXED_SIZE);
        output.bytes.extend(int(nulls.clone().count())?);
        for index in nulls {
            output.bytes.extend(int(index)?);
        }
        output.bytes.extend(int(items.len())?);
        items.iter().try_for_each(|item| self.item.serialize(item, output))
    }

    fn write_variable_size(&self, items: &[I], output: &mut Output<'_>) -> Result<(), BoxError> {
        output.bytes.push(VARIABLE_SIZE);
        output.bytes.extend(int(items.len())?);
        for item in items {
            output.bytes.extend(NULL_LEN.to_be_bytes());
            let start = output.bytes.len();
            let list_is_null = mem::replace(&mut output.is_null, (self.is_null)(item));
            self.item.serialize(item, output)?;
            let len = output.bytes.len().checked_sub(start);
            let len = len.ok_or("an item's serializer removed bytes; it may only append")?;
            if mem::replace(&mut output.is_null, list_is_null) {
                output.bytes.truncate(start);
            } else {
                output.bytes[start - 4..start].copy_from_slice(&int(len)?);
            }
        }
        Ok(())
    }
}

impl<I> fmt::Debug for ListSerializer<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ListSerializer").finish_non_exhaustive()
    }
}

/// Java goes by the serializer's class and not by its output, so a boolean is not of fixed size.
fn is_fixed_size<S: 'static>() -> bool {
    [
        TypeId::of::<ShortSerializer>(),
        TypeId::of::<IntegerSerializer>(),
        TypeId::of::<LongSerializer>(),
        TypeId::of::<FloatSerializer>(),
        TypeId::of::<DoubleSerializer>(),
        #[cfg(feature = "uuid")]
        TypeId::of::<super::UuidSerializer>(),
    ]
    .contains(&TypeId::of::<S>())
}

fn int(number: usize) -> Result<[u8; 4], &'static str> {
    i32::try_from(number).map(i32::to_be_bytes).map_err(|_| "the list is too long; send less")
}
