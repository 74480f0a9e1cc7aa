//! Named steps. Each is compiled once for an expression, and computed at most once for a value, when it is first needed.

use std::cell::Cell;

use crate::{Compiled, Compiler, MAX_STEPS, Scope, Typed, parse};

/// The steps that an expression uses, directly or through others.
#[derive(Default)]
pub(crate) struct Steps {
    /// Each comes after those that it uses. A condition gives 1 or 0.
    compiled: Vec<Compiled<f64>>,
    /// The name of each of those, and whether it is a condition.
    done: Vec<(String, bool)>,
    /// Those that are being compiled, each of which uses the next. After an error the last is at fault.
    pub(crate) open: Vec<String>,
}

impl Compiler<'_> {
    pub(crate) fn step(&mut self, name: &str, source: &str) -> Result<Typed, String> {
        let nth = match self.steps.done.iter().position(|(done, _)| done == name) {
            Some(nth) => nth,
            None => self.compile_step(name, source)?,
        };
        let place = self.names.numbers.len() + nth;
        Ok(if self.steps.done[nth].1 {
            Typed::Truth(Box::new(move |scope| scope.number(place) == 1.0))
        } else {
            Typed::Number(Box::new(move |scope| scope.number(place)))
        })
    }

    /// Gives its place among the steps.
    fn compile_step(&mut self, name: &str, source: &str) -> Result<usize, String> {
        let Steps { open, done, .. } = &mut self.steps;
        if let Some(first) = open.iter().position(|other| other == name) {
            return Err(format!(
                "no step may depend on itself, as in {} → {name}",
                open[first..].join(" → ")
            ));
        }
        if open.len() + done.len() == MAX_STEPS {
            return Err(format!("there are over {MAX_STEPS} steps; give some a Formula of their own"));
        }
        open.push(name.into());
        let (compiled, is_condition): (Compiled<f64>, _) = match self.compile(&parse(source)?)? {
            Typed::Number(number) => (number, false),
            Typed::Truth(holds) => (Box::new(move |scope| f64::from(holds(scope))), true),
            Typed::Text(_) => return Err("gives text; a step is a number or a comparison".into()),
        };
        self.steps.open.pop();
        self.steps.done.push((name.into(), is_condition));
        self.steps.compiled.push(compiled);
        Ok(self.steps.done.len() - 1)
    }
}

impl Steps {
    /// Makes an `expression` that uses them one that needs only the scope's own numbers, of which there are `first_place`.
    pub(crate) fn bind(self, expression: Typed, first_place: usize) -> Typed {
        match expression {
            _ if self.compiled.is_empty() => expression,
            Typed::Number(number) => Typed::Number(self.around(number, first_place)),
            Typed::Truth(truth) => Typed::Truth(self.around(truth, first_place)),
            Typed::Text(text) => Typed::Text(self.around(text, first_place)),
        }
    }

    fn around<T: 'static>(self, expression: Compiled<T>, first_place: usize) -> Compiled<T> {
        let steps = self.compiled;
        Box::new(move |outer| {
            let values = [const { Cell::new(None) }; MAX_STEPS];
            expression(&WithSteps { outer, first_place, steps: &steps, values })
        })
    }
}

/// A scope whose numbers are followed by the steps.
struct WithSteps<'a> {
    outer: &'a dyn Scope,
    first_place: usize,
    steps: &'a [Compiled<f64>],
    values: [Cell<Option<f64>>; MAX_STEPS],
}

impl Scope for WithSteps<'_> {
    fn number(&self, place: usize) -> f64 {
        let Some(nth) = place.checked_sub(self.first_place) else { return self.outer.number(place) };
        let value = self.values[nth].get().unwrap_or_else(|| self.steps[nth](self));
        self.values[nth].set(Some(value));
        value
    }

    fn text(&self, place: usize) -> &str {
        self.outer.text(place)
    }

    fn compared_nan(&self) {
        self.outer.compared_nan();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Names;

    /// Its one number is 3.
    #[derive(Default)]
    struct Counting {
        reads: Cell<u32>,
        has_compared_nan: Cell<bool>,
    }

    impl Scope for Counting {
        fn number(&self, _: usize) -> f64 {
            self.reads.set(self.reads.get() + 1);
            3.0
        }

        fn compared_nan(&self) {
            self.has_compared_nan.set(true);
        }
    }

    fn names<T: ToString>(steps: impl IntoIterator<Item = (T, T)>) -> Names {
        let steps = steps.into_iter().map(|(name, source)| (name.to_string(), source.to_string())).collect();
        Names { numbers: vec!["t".into()], texts: vec!["nodeId".into()], steps }
    }

    #[test]
    fn a_step_is_computed_once_however_often_it_is_named() {
        let doublings = (1..MAX_STEPS).map(|nth| (format!("s{nth}"), format!("s{0} + s{0}", nth - 1)));
        let names = names(doublings.chain([("s0".into(), "t".into())]));
        let (scope, last) = (Counting::default(), names.number("s31").unwrap());
        assert_eq!((last(&scope), scope.reads.get()), (3.0 * 2_f64.powi(31), 1));
        assert_eq!(names.used_in("s31"), ["t"]);
    }

    #[test]
    fn a_step_that_is_not_needed_is_not_computed() {
        let (names, scope) = (names([("odd", "sqrt(-t) > 1"), ("warm", "t > 2")]), Counting::default());
        assert!(names.condition("warm || odd").unwrap()(&scope) && !scope.has_compared_nan.get());
        assert!(!names.condition("warm && odd").unwrap()(&scope) && scope.has_compared_nan.get());
    }

    #[test]
    fn a_mistake_names_the_step_that_has_it() {
        for (source, wanted) in [
            ("a + 1", "no step may depend on itself, as in a → b → a"),
            ("u", "`u` is not known here; use t, nodeId, a, b"),
            ("nodeId", "gives text"),
            ("t +", "is not CEL"),
            ("previous(a)", "`previous` takes the name of"),
        ] {
            let (step, error) = names([("a", "b * 2"), ("b", source)]).check_steps().unwrap_err();
            assert!(step == "b" && error.contains(wanted), "{source}: {step}: {error}");
        }
    }
}
