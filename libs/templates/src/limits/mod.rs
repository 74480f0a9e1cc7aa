//! Bounds on the memory and the time of one rendering, so that a greedy template fails and the process goes on.
//!
//! MiniJinja's fuel counts instructions, and one instruction can double a string. So each value that an instruction gives
//! is weighed, and charged to the rendering's `budget`. That bounds every step whose cost is linear in what it is given.
//! The others are `*` and a few `filters`, which are charged before they run. The limits count bytes and not time, so that
//! a replay fails just where a live run did.

mod budget;
mod filters;
mod source;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};

use minijinja::machinery::{Instruction, Instructions, Vm, get_compiled_template, make_string_output};
use minijinja::{Environment, Error, ErrorKind, Value};

pub(crate) use self::budget::{charge, check_size, renew_budget};
pub(crate) use self::filters::{indented_json, limited};
pub(crate) use self::source::safe_to_compile;

/// Instructions for one rendering, with those that weigh values.
const FUEL: u64 = 200_000;
// Filters whose names no template can spell.
const WEIGH: &str = "@weigh";
const CHARGE: &str = "@charge";
const CHECK_PRODUCT: &str = "@product";
const CHECK_STORED: &str = "@stored";

pub(crate) fn install(environment: &mut Environment<'static>) {
    environment.set_fuel(Some(FUEL));
    environment.add_filter(WEIGH, budget::weigh);
    environment.add_filter(CHARGE, charge);
    environment.add_filter(CHECK_PRODUCT, budget::check_product);
    environment.add_filter(CHECK_STORED, budget::check_stored);
    filters::install(environment);
}

/// Renders `template` on what is left of the budget.
pub(crate) fn render<'a>(
    environment: &'a Environment<'a>,
    template: &minijinja::Template<'a, 'a>,
    variables: Value,
) -> Result<String, Error> {
    let compiled = get_compiled_template(template);
    let instructions = with_checks(&compiled.instructions);
    let mut text = String::new();
    let run = AssertUnwindSafe(|| {
        let mut output = make_string_output(&mut text);
        Vm::new(environment)
            .eval(&instructions, variables, &compiled.blocks, &mut output, compiled.initial_auto_escape)
            .map(drop)
    });
    // MiniJinja panics at some values, as when `[::-1]` reverses an empty text.
    catch_unwind(run).unwrap_or_else(|_| Err(invalid("it can't be rendered with these values")))?;
    check_size(text.len())?;
    Ok(text)
}

fn invalid(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.into())
}

fn with_checks<'a>(plain: &Instructions<'a>) -> Instructions<'a> {
    let mut checked = Instructions::new(plain.name(), plain.source());
    // Where each of the plain instructions now begins.
    let mut moved_to = Vec::with_capacity(plain.len() + 1);
    for (nth, instruction) in (0..).map_while(|nth| Some((nth, plain.get(nth)?))) {
        moved_to.push(checked.len() as u32);
        let line = plain.get_line(nth).unwrap_or_default() as u16;
        expand(instruction, plain.get(nth + 1), |step| {
            checked.add_with_line(step, line);
        });
    }
    moved_to.push(checked.len() as u32);
    for nth in 0..checked.len() as u32 {
        if let Some(
            Instruction::Iterate(target)
            | Instruction::Jump(target)
            | Instruction::JumpIfFalse(target)
            | Instruction::JumpIfFalseOrPop(target)
            | Instruction::JumpIfTrueOrPop(target),
        ) = checked.get_mut(nth)
        {
            *target = moved_to[*target as usize];
        }
    }
    checked
}

/// Gives `add` the instruction, with the checks before and after it.
fn expand<'a>(
    instruction: &Instruction<'a>,
    next: Option<&Instruction<'a>>,
    mut add: impl FnMut(Instruction<'a>),
) {
    use Instruction::*;
    // The last field says that the filter has no place in MiniJinja's cache.
    let apply = |filter| ApplyFilter(filter, Some(1), u8::MAX);
    match instruction {
        EmitRaw(text) => {
            [LoadConst(text.len().into()), apply(CHARGE), DiscardTop].into_iter().for_each(&mut add)
        }
        Mul => [BuildList(Some(2)), apply(CHECK_PRODUCT), UnpackList(2), Swap].into_iter().for_each(&mut add),
        SetAttr(_) => [Swap, apply(CHECK_STORED), Swap].into_iter().for_each(&mut add),
        _ => {}
    }
    add(instruction.clone());
    match instruction {
        // To reach one field costs the same, however large the others are.
        Lookup(_) | GetAttr(_) if matches!(next, Some(GetAttr(_) | SetAttr(_))) => {}
        Lookup(_) | GetAttr(_) | GetItem | Slice | LoadConst(_) | BuildMap(_) | BuildList(_) | Add | Mul
        | StringConcat | EndCapture | ApplyFilter(..) | CallFunction(..) | CallMethod(..) | CallObject(_) => {
            add(apply(WEIGH))
        }
        _ => {}
    }
}
