//! The part of CEL that formulas and patterns use. The `cel` crate parses it; its interpreter would find a wrong
//! type or name only at a reading, and refuse `value + 32`. So the tree is checked and compiled here, where every
//! number is a double and nothing loops.

mod functions;
mod steps;

use std::collections::BTreeMap;
use std::thread;

use cel::common::ast::{CallExpr, Expr, LiteralValue, operators as op};
use cel::parser::Parser;

use self::functions::{FUNCTIONS, clamp, comparison, of_one_number, of_two_numbers, of_two_texts};
use self::steps::Steps;

pub const MAX_LENGTH: usize = 1_024;
pub const MAX_STEPS: usize = 32;

/// The values of an expression's variables, each by its place among those of its type.
pub trait Scope {
    fn number(&self, place: usize) -> f64;
    fn text(&self, _place: usize) -> &str {
        ""
    }

    /// Hears that a comparison has met NaN, as from `0 / 0`, and so means nothing.
    fn compared_nan(&self) {}
}

/// The names that an expression may use, such as `value`, `hot.value` or `previous(t)`. Of two alike, the first counts.
#[derive(Default)]
pub struct Names {
    pub numbers: Vec<String>,
    pub texts: Vec<String>,
    /// Further names, each for an expression that may use the others. They come before the numbers and texts.
    pub steps: BTreeMap<String, String>,
}

pub type Compiled<T> = Box<dyn Fn(&dyn Scope) -> T + Send>;

enum Typed {
    Number(Compiled<f64>),
    Truth(Compiled<bool>),
    Text(Compiled<String>),
}

/// Compiles one expression, and notes the names that it uses.
struct Compiler<'a> {
    names: &'a Names,
    used: Vec<String>,
    steps: Steps,
}

impl Names {
    pub fn number(&self, source: &str) -> Result<Compiled<f64>, String> {
        self.read(source)?.0.number()
    }

    pub fn condition(&self, source: &str) -> Result<Compiled<bool>, String> {
        self.read(source)?.0.truth()
    }

    /// A condition counts as 1 or 0.
    pub fn number_or_condition(&self, source: &str) -> Result<Compiled<f64>, String> {
        match self.read(source)?.0 {
            Typed::Truth(holds) => Ok(Box::new(move |scope| f64::from(holds(scope)))),
            other => other.number(),
        }
    }

    /// The numbers and texts that an expression and its steps name, from left to right. There are none if it can't be compiled.
    pub fn used_in(&self, source: &str) -> Vec<String> {
        self.read(source).map(|(_, used)| used).unwrap_or_default()
    }

    /// The error is the name of the first step with a mistake, and what that is.
    pub fn check_steps(&self) -> Result<(), (String, String)> {
        let mut at_fault = None;
        let checked = with_large_stack(|| {
            let mut compiler = self.compiler();
            let checked =
                self.steps.iter().try_for_each(|(name, source)| compiler.step(name, source).map(drop));
            at_fault = compiler.steps.open.pop();
            checked
        });
        checked.map_err(|error| (at_fault.unwrap_or_default(), error))
    }

    fn read(&self, source: &str) -> Result<(Typed, Vec<String>), String> {
        with_large_stack(|| {
            let mut compiler = self.compiler();
            let expression = compiler.compile(&parse(source)?)?;
            Ok((compiler.steps.bind(expression, self.numbers.len()), compiler.used))
        })
    }

    fn compiler(&self) -> Compiler<'_> {
        Compiler { names: self, used: Vec::new(), steps: Steps::default() }
    }
}

/// Runs `read` on a thread of its own, since the parser needs more stack for deep brackets than a thread usually has.
fn with_large_stack<T: Send>(read: impl FnOnce() -> Result<T, String> + Send) -> Result<T, String> {
    thread::scope(|scope| {
        let reader = thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, read);
        reader.map_err(|error| error.to_string())?.join().unwrap_or_else(|_| Err("is not CEL".into()))
    })
}

impl Compiler<'_> {
    fn compile(&mut self, expr: &Expr) -> Result<Typed, String> {
        let constant = |number: f64| Typed::Number(Box::new(move |_| number));
        Ok(match expr {
            Expr::Literal(LiteralValue::Double(number)) => constant(**number),
            Expr::Literal(LiteralValue::Int(number)) => constant(**number as f64),
            Expr::Literal(LiteralValue::Boolean(truth)) => {
                let truth = **truth;
                Typed::Truth(Box::new(move |_| truth))
            }
            Expr::Literal(LiteralValue::String(text)) => {
                let text = text.to_string();
                Typed::Text(Box::new(move |_| text.clone()))
            }
            Expr::Ident(name) => self.variable(name)?,
            Expr::Select(select) if !select.test => match &select.operand.expr {
                Expr::Ident(name) => self.variable(&format!("{name}.{}", select.field))?,
                _ => return Err(format!("nothing there has a field `{}`", select.field)),
            },
            Expr::Call(call) if matches!(call.func_name.as_str(), "previous" | "elapsed") => {
                self.past(call)?
            }
            Expr::Call(call) => self.call(call)?,
            _ => {
                return Err(
                    "use numbers, text, names, operators and functions; not lists, maps or macros".into()
                );
            }
        })
    }

    fn variable(&mut self, name: &str) -> Result<Typed, String> {
        let Names { numbers, texts, steps } = self.names;
        if let Some(source) = steps.get(name) {
            return self.step(name, source);
        }
        let among = |names: &[String]| names.iter().position(|known| known == name);
        self.used.push(name.into());
        match (among(numbers), among(texts)) {
            (Some(place), _) => Ok(Typed::Number(Box::new(move |scope| scope.number(place)))),
            (_, Some(place)) => Ok(Typed::Text(Box::new(move |scope| scope.text(place).into()))),
            _ if name == "pi" => Ok(Typed::Number(Box::new(|_| std::f64::consts::PI))),
            _ => {
                let plain =
                    numbers.iter().chain(texts).chain(steps.keys()).filter(|name| !name.contains('('));
                Err(format!("`{name}` is not known here; use {}", Vec::from_iter(plain.cloned()).join(", ")))
            }
        }
    }

    /// `previous(x)` or `elapsed(x)`, which the scope gives as it does a variable.
    fn past(&mut self, CallExpr { func_name, args, .. }: &CallExpr) -> Result<Typed, String> {
        let advice = || format!("`{func_name}` takes the name of one of a Formula's or a Threshold's inputs");
        let [argument] = &args[..] else { return Err(advice()) };
        let Expr::Ident(input) = &argument.expr else { return Err(advice()) };
        self.variable(&format!("{func_name}({input})")).map_err(|_| advice())
    }

    fn call(&mut self, CallExpr { func_name, target, args }: &CallExpr) -> Result<Typed, String> {
        use Typed::{Number, Text, Truth};
        let target =
            target.as_deref().filter(|target| !matches!(&target.expr, Expr::Ident(name) if name == "math"));
        let given = target.into_iter().chain(args).map(|one| self.compile(&one.expr));
        let mut given = given.collect::<Result<Vec<_>, _>>()?.into_iter();
        let name = func_name.as_str();
        let misfit = || {
            format!(
                "there is no `{}` of such arguments; the functions are {FUNCTIONS}",
                name.trim_matches('_')
            )
        };
        Ok(match (given.next(), given.next(), given.next(), given.len()) {
            (Some(a), None, None, _) if name == op::LOGICAL_NOT => {
                let a = a.truth()?;
                Truth(Box::new(move |scope| !a(scope)))
            }
            (Some(a), None, None, _) => {
                let (apply, a) = (of_one_number(name).ok_or_else(misfit)?, a.number()?);
                Number(Box::new(move |scope| apply(a(scope))))
            }
            (Some(Number(a)), Some(Number(b)), None, _) => match (of_two_numbers(name), comparison(name)) {
                (Some(apply), _) => Number(Box::new(move |scope| apply(a(scope), b(scope)))),
                (_, holds) => compare(holds.ok_or_else(misfit)?, a, b),
            },
            (Some(Text(a)), Some(Text(b)), None, _) => test(of_two_texts(name).ok_or_else(misfit)?, a, b),
            (Some(Truth(a)), Some(Truth(b)), None, _) => match name {
                op::LOGICAL_AND => Truth(Box::new(move |scope| a(scope) && b(scope))),
                op::LOGICAL_OR => Truth(Box::new(move |scope| a(scope) || b(scope))),
                op::EQUALS => test(bool::eq, a, b),
                op::NOT_EQUALS => test(bool::ne, a, b),
                _ => return Err(misfit()),
            },
            (Some(Number(value)), Some(Number(low)), Some(Number(high)), 0) if name == "clamp" => {
                Number(Box::new(move |scope| clamp(value(scope), low(scope), high(scope))))
            }
            (Some(Truth(which)), Some(a), Some(b), 0) if name == op::CONDITIONAL => match (a, b) {
                (Number(a), Number(b)) => Number(choice(which, a, b)),
                (Truth(a), Truth(b)) => Truth(choice(which, a, b)),
                (Text(a), Text(b)) => Text(choice(which, a, b)),
                _ => return Err("the two sides of `:` have different types".into()),
            },
            _ => return Err(misfit()),
        })
    }
}

impl Typed {
    fn number(self) -> Result<Compiled<f64>, String> {
        if let Self::Number(number) = self { Ok(number) } else { Err("a number is needed here".into()) }
    }

    fn truth(self) -> Result<Compiled<bool>, String> {
        if let Self::Truth(truth) = self {
            Ok(truth)
        } else {
            Err("a comparison is needed here, such as value > 28".into())
        }
    }
}

fn parse(source: &str) -> Result<Expr, String> {
    if source.len() > MAX_LENGTH {
        return Err(format!("is {} bytes; the limit is {MAX_LENGTH}", source.len()));
    }
    let parsed = Parser::new().max_recursion_depth(100).parse(source);
    parsed.map(|tree| tree.expr).map_err(|all| {
        let first = all.errors.first().map(|error| format!(" at column {}: {}", error.pos.1, error.msg));
        format!("is not CEL{}", first.unwrap_or_default())
    })
}

fn test<T: 'static>(holds: fn(&T, &T) -> bool, a: Compiled<T>, b: Compiled<T>) -> Typed {
    Typed::Truth(Box::new(move |scope| holds(&a(scope), &b(scope))))
}

fn compare(holds: fn(&f64, &f64) -> bool, a: Compiled<f64>, b: Compiled<f64>) -> Typed {
    Typed::Truth(Box::new(move |scope| {
        let (a, b) = (a(scope), b(scope));
        if a.is_nan() || b.is_nan() {
            scope.compared_nan();
        }
        holds(&a, &b)
    }))
}

fn choice<T: 'static>(which: Compiled<bool>, a: Compiled<T>, b: Compiled<T>) -> Compiled<T> {
    Box::new(move |scope| if which(scope) { a(scope) } else { b(scope) })
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Scope for f64 {
        fn number(&self, place: usize) -> f64 {
            self + place as f64
        }

        fn text(&self, _: usize) -> &str {
            "pi-1"
        }
    }

    fn names() -> Names {
        Names {
            numbers: vec!["value".into(), "hot.value".into()],
            texts: vec!["nodeId".into()],
            ..Names::default()
        }
    }

    #[test]
    fn whole_numbers_and_doubles_mix() {
        for (source, wanted) in [
            ("value * 9 / 5 + 32", 68.0),
            ("1 / 2 - -1", 1.5),
            ("pow(2, 3) + sqrt(16) + ln(exp(1))", 13.0),
            ("clamp(value, 0, 10) + clamp(-1, 0, 10) + clamp(5, 0, 10)", 15.0),
            ("round((atan2(1, -1) + asin(1) + acos(-1)) * 180 / pi + tan(pi / 4))", 406.0),
            ("value < hot.value && nodeId.startsWith('pi') && !false ? max(1, 2) : 0", 2.0),
        ] {
            assert_eq!(names().number(source).unwrap()(&20.0), wanted, "{source}");
        }
    }

    #[test]
    fn a_mistake_is_found_before_any_reading() {
        for (source, cause) in [
            ("value >", "is not CEL at column"),
            ("cold.value > 1", "`cold.value` is not known here; use value, hot.value, nodeId"),
            ("log(value) > 1", "no `log`"),
            ("previous(value + 1) > 1", "`previous` takes the name of"),
            ("elapsed(value) > 1", "`elapsed` takes the name of"),
            ("nodeId > 1", "no `>`"),
            ("value", "a comparison is needed"),
            ("[1].all(x, x > 0)", "macros"),
            (&"(".repeat(900), "is not CEL"),
            (&format!("{}1", "1+".repeat(90)), "a comparison is needed"),
            ("", "is not CEL"),
        ] {
            let error = names().condition(source).err().unwrap();
            assert!(error.contains(cause), "{source}: {error}");
        }
    }
}
