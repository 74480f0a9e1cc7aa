//! The filters that can cost far more than what they are given weighs. Each is charged before it runs.

use minijinja::value::{Rest, ValueKind};
use minijinja::{Environment, Error, State, Value, filters, functions};

use super::budget::{ITEM_BYTES, charge, weight};
use super::invalid;

/// `map` can call itself once for each of its arguments.
const MAX_ARGUMENTS: usize = 100;

/// In bytes, from the filtered value and the further arguments.
type Cost = fn(&Value, &[Value]) -> Result<usize, Error>;

pub(super) fn install(environment: &mut Environment<'static>) {
    let costly: [(&str, Value, Cost); 17] = [
        ("batch", Value::from_function(filters::batch), lists),
        ("chain", Value::from_function(chain), arguments),
        ("format", Value::from_function(filters::format), formatted),
        ("groupby", Value::from_function(filters::groupby), arguments_for_each_item),
        ("indent", Value::from_function(filters::indent), indented_lines),
        ("join", Value::from_function(filters::join), text_for_each_item),
        ("map", Value::from_function(filters::map), arguments_for_each_item),
        ("reject", Value::from_function(filters::reject), arguments_for_each_item),
        ("rejectattr", Value::from_function(filters::rejectattr), arguments_for_each_item),
        ("replace", Value::from_function(filters::replace), replacements),
        ("select", Value::from_function(filters::select), arguments_for_each_item),
        ("selectattr", Value::from_function(filters::selectattr), arguments_for_each_item),
        ("slice", Value::from_function(filters::slice), lists),
        ("sort", Value::from_function(filters::sort), arguments_for_each_item),
        ("trim", Value::from_function(filters::trim), trimmed),
        ("unique", Value::from_function(filters::unique), arguments_for_each_item),
        ("zip", Value::from_function(zip), arguments),
    ];
    for (name, filter, cost) in costly {
        environment.add_filter(name, limited(filter, cost));
    }
    // It prints every variable.
    environment.add_function("debug", |state: &State, shown: Rest<Value>| {
        for name in state.known_variables() {
            weight(&state.lookup(&name).unwrap_or_default())?;
        }
        Ok::<_, Error>(functions::debug(state, shown))
    });
}

pub(crate) fn limited(
    filter: Value,
    cost: Cost,
) -> impl Fn(&State, Rest<Value>) -> Result<Value, Error> + Send + Sync + 'static {
    move |state, given| {
        if given.len() > MAX_ARGUMENTS {
            return Err(invalid(format!("a filter has over {MAX_ARGUMENTS} arguments")));
        }
        if let [value, further @ ..] = &given[..] {
            charge(cost(value, further)?)?;
        }
        filter.call(state, &given)
    }
}

/// MiniJinja's own is lazy, and a chain of chains hides its work.
fn chain(state: &State, value: Value, others: Rest<Value>) -> Result<Value, Error> {
    let chained = filters::chain(state, value, others)?;
    weight(&chained)?;
    match chained.as_object().filter(|_| chained.kind() == ValueKind::Map) {
        Some(map) => Ok(map.try_iter_pairs().into_iter().flatten().collect()),
        None => Ok(chained.try_iter()?.collect()),
    }
}

fn zip(state: &State, value: Value, others: Rest<Value>) -> Result<Value, Error> {
    super::budget::weigh(&filters::zip(state, value, others)?)
}

fn arguments(_: &Value, further: &[Value]) -> Result<usize, Error> {
    further.iter().map(weight).sum()
}

fn arguments_for_each_item(value: &Value, further: &[Value]) -> Result<usize, Error> {
    Ok(value.len().unwrap_or(0).saturating_mul(arguments(value, further)?))
}

fn text_for_each_item(value: &Value, further: &[Value]) -> Result<usize, Error> {
    Ok(value.len().unwrap_or(0).saturating_mul(text(further, 0).len()))
}

fn trimmed(value: &Value, further: &[Value]) -> Result<usize, Error> {
    Ok(value.to_string().len().saturating_mul(text(further, 0).len()))
}

fn replacements(value: &Value, further: &[Value]) -> Result<usize, Error> {
    let count = value.to_string().matches(&text(further, 0)).count();
    Ok(count.saturating_mul(text(further, 1).len()))
}

fn lists(_: &Value, further: &[Value]) -> Result<usize, Error> {
    let count = further.first().and_then(Value::as_usize).unwrap_or(0);
    Ok(count.saturating_mul(4 * ITEM_BYTES))
}

fn indented_lines(value: &Value, further: &[Value]) -> Result<usize, Error> {
    let lines = value.to_string().split('\n').count();
    Ok(lines.saturating_mul(width(further, "width")))
}

/// Each item has a line of its own.
pub(crate) fn indented_json(value: &Value, further: &[Value]) -> Result<usize, Error> {
    Ok(weight(value)?.saturating_mul(width(further, "indent")))
}

/// Each `%` can repeat an argument, and pad it to any width or precision.
fn formatted(value: &Value, further: &[Value]) -> Result<usize, Error> {
    let format = value.to_string().replace("%%", "");
    charge(format.matches('%').count().saturating_mul(format.len() + arguments(value, further)?))?;
    let mut padding = 0_usize;
    for (at, _) in format.match_indices('%') {
        let mut field = &format[at + 1..];
        if field.starts_with('(') {
            field = field.split_once(')').map_or("", |(_, after_key)| after_key);
        }
        let options = field.split(char::is_alphabetic).next().unwrap_or_default();
        for digits in options.split(|one: char| !one.is_ascii_digit()).filter(|digits| !digits.is_empty()) {
            padding = padding.saturating_add(digits.parse().unwrap_or(usize::MAX));
        }
    }
    Ok(padding)
}

fn text(further: &[Value], nth: usize) -> String {
    further.get(nth).map(Value::to_string).unwrap_or_default()
}

/// The first argument, or the one of this `name`.
fn width(further: &[Value], name: &str) -> usize {
    let named = further.last().and_then(|keywords| keywords.get_attr(name).ok());
    let given = [further.first(), named.as_ref()];
    given.into_iter().flatten().filter_map(Value::as_usize).max().unwrap_or(0)
}
