//! The operators and functions, by the names that the parser gives them.

use cel::common::ast::operators as op;

pub(crate) const FUNCTIONS: &str = "exp, ln, log10, sqrt, pow, abs, min, max, clamp, round, floor, ceil, sin, cos, tan, asin, acos, atan and atan2";

/// NaN if the limits are the wrong way round, where `f64::clamp` would panic.
pub(crate) fn clamp(value: f64, low: f64, high: f64) -> f64 {
    if low <= high { value.clamp(low, high) } else { f64::NAN }
}

pub(crate) fn of_one_number(name: &str) -> Option<fn(f64) -> f64> {
    Some(match name {
        op::NEGATE => |number| -number,
        "double" => |number| number,
        "exp" => f64::exp,
        "ln" => f64::ln,
        "log10" => f64::log10,
        "sqrt" => f64::sqrt,
        "abs" => f64::abs,
        "round" => f64::round,
        "floor" => f64::floor,
        "ceil" => f64::ceil,
        "sin" => f64::sin,
        "cos" => f64::cos,
        "tan" => f64::tan,
        "asin" => f64::asin,
        "acos" => f64::acos,
        "atan" => f64::atan,
        _ => return None,
    })
}

pub(crate) fn of_two_numbers(name: &str) -> Option<fn(f64, f64) -> f64> {
    Some(match name {
        op::ADD => |a, b| a + b,
        op::SUBSTRACT => |a, b| a - b,
        op::MULTIPLY => |a, b| a * b,
        op::DIVIDE => |a, b| a / b,
        op::MODULO => |a, b| a % b,
        "pow" => f64::powf,
        "atan2" => f64::atan2,
        // f64::min would hide a NaN.
        "min" => |a, b| if a < b || a.is_nan() { a } else { b },
        "max" => |a, b| if a > b || a.is_nan() { a } else { b },
        _ => return None,
    })
}

pub(crate) fn comparison<T: PartialOrd>(name: &str) -> Option<fn(&T, &T) -> bool> {
    Some(match name {
        op::EQUALS => T::eq,
        op::NOT_EQUALS => T::ne,
        op::LESS => T::lt,
        op::LESS_EQUALS => T::le,
        op::GREATER => T::gt,
        op::GREATER_EQUALS => T::ge,
        _ => return None,
    })
}

pub(crate) fn of_two_texts(name: &str) -> Option<fn(&String, &String) -> bool> {
    match name {
        "startsWith" => Some(|text, part| text.starts_with(part)),
        "endsWith" => Some(|text, part| text.ends_with(part)),
        "contains" => Some(|text, part| text.contains(part)),
        _ => comparison(name),
    }
}
