//! What values weigh, and how much of that one rendering may handle.

use std::cell::Cell;

use minijinja::value::ValueKind;
use minijinja::{Error, Value};

use super::invalid;
use crate::Json;

/// Of one value, and of the text that a template gives.
const MAX_VALUE_BYTES: usize = 1 << 20;
/// Of all the values that a rendering handles, each as often as it is used.
const MAX_TOTAL_BYTES: usize = 16 << 20;
/// What any value weighs, apart from its text or its items.
pub(super) const ITEM_BYTES: usize = 32;
/// MiniJinja prints, compares and drops values by recursion.
const MAX_DEPTH: usize = 64;

thread_local! {
    /// MiniJinja has no cheap way to hand a filter the state of its rendering, which never leaves its thread.
    static SPENT_BYTES: Cell<usize> = const { Cell::new(0) };
}

pub(crate) fn renew_budget() {
    SPENT_BYTES.set(0);
}

pub(crate) fn charge(bytes: usize) -> Result<(), Error> {
    let spent = SPENT_BYTES.get().saturating_add(bytes);
    if spent > MAX_TOTAL_BYTES {
        return Err(invalid(format!("it handles over {} MiB of text and lists", MAX_TOTAL_BYTES >> 20)));
    }
    SPENT_BYTES.set(spent);
    Ok(())
}

pub(crate) fn check_size(bytes: usize) -> Result<(), Error> {
    if bytes > MAX_VALUE_BYTES {
        return Err(invalid(format!("it makes a text or a list of over {} MiB", MAX_VALUE_BYTES >> 20)));
    }
    Ok(())
}

/// Charges for `value`, and hands it on. A lazy sequence is made a list, since it could hide any amount of work.
pub(super) fn weigh(value: &Value) -> Result<Value, Error> {
    weight(value)?;
    match value.kind() {
        ValueKind::Iterable => Ok(value.try_iter()?.collect()),
        _ => Ok(value.clone()),
    }
}

/// Charges for `value` too, even if it is too large, since it has been made by now.
pub(super) fn weight(value: &Value) -> Result<usize, Error> {
    let mut bytes = 0;
    let weighed = visit(value, 0, &mut |part| {
        let json = part.downcast_object_ref::<Json>().map(|json| json.0.as_str());
        bytes += ITEM_BYTES + part.as_str().or(json).map_or(0, str::len);
        check_size(bytes)
    });
    charge(bytes).inspect_err(|_| SPENT_BYTES.set(MAX_TOTAL_BYTES))?;
    weighed.map(|()| bytes)
}

/// `*` repeats a text or a list.
pub(super) fn check_product(factors: &Value) -> Result<Value, Error> {
    let (left, right) = (factors.get_item_by_index(0)?, factors.get_item_by_index(1)?);
    for (repeated, times) in [(&left, &right), (&right, &left)] {
        let bytes = match repeated.as_str() {
            Some(text) => text.len(),
            None if repeated.as_object().is_some() => weight(repeated)?,
            None => continue,
        };
        check_size(bytes.saturating_mul(times.as_usize().unwrap_or(0)))?;
    }
    Ok(factors.clone())
}

/// A namespace that came to hold itself would never be freed. MiniJinja doesn't export these two types.
pub(super) fn check_stored(value: &Value) -> Result<Value, Error> {
    visit(value, 0, &mut |part| {
        let name = part.as_object().map_or("", |object| object.type_name());
        if name.ends_with("::Namespace") || name.ends_with("::Loop") {
            return Err(invalid("a namespace can't hold a namespace or `loop`; store their fields"));
        }
        Ok(())
    })?;
    Ok(value.clone())
}

/// Shows `look` the value and all that is in it.
fn visit(
    value: &Value,
    depth: usize,
    look: &mut impl FnMut(&Value) -> Result<(), Error>,
) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        return Err(invalid(format!("it nests values over {MAX_DEPTH} deep")));
    }
    look(value)?;
    let Some(object) = value.as_object() else { return Ok(()) };
    if value.kind() == ValueKind::Map {
        for (key, item) in object.try_iter_pairs().into_iter().flatten() {
            visit(&key, depth + 1, look)?;
            visit(&item, depth + 1, look)?;
        }
        return Ok(());
    }
    object.try_iter().into_iter().flatten().try_for_each(|item| visit(&item, depth + 1, look))
}
