//! The names that a template uses. MiniJinja itself looks for a filter only when a rendering gets to it.

use std::collections::BTreeSet;

use minijinja::machinery::{Instruction, get_compiled_template};

use crate::{NAME, Template};

/// For advice. They are parted by spaces.
pub const FILTERS: &str = "abs attr batch bool capitalize chain count default dictsort escape first float format groupby indent int \
    items join last length lines list lower map max min pprint reject rejectattr replace reverse round safe select selectattr \
    slack slice sort split string sum time title tojson trim unique upper zip";

/// A name that would make a rendering fail.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unknown {
    Filter(String),
    Test(String),
    Function(String),
    Method(String),
}

impl Template {
    /// The names that it takes from outside, but for those that it calls.
    pub fn variables(&self) -> BTreeSet<String> {
        let unknown = self.unknown_names();
        let mut used = self.undeclared(false);
        used.retain(|name| !self.is_global(name) && !unknown.contains(&Unknown::Function(name.clone())));
        used
    }

    /// Those names with the fields that it takes of them, such as `window.start`.
    pub fn paths(&self) -> BTreeSet<String> {
        self.undeclared(true)
    }

    fn undeclared(&self, with_fields: bool) -> BTreeSet<String> {
        let template = self.environment.get_template(NAME);
        template.into_iter().flat_map(|template| template.undeclared_variables(with_fields)).collect()
    }

    /// Those that its statements give values.
    pub(crate) fn assigned_names(&self) -> BTreeSet<String> {
        let Ok(template) = self.environment.get_template(NAME) else { return BTreeSet::new() };
        let instructions = &get_compiled_template(&template).instructions;
        let assigned = |instruction: &Instruction<'_>| match *instruction {
            Instruction::StoreLocal(name) => Some(name.to_owned()),
            _ => None,
        };
        (0..).map_while(|nth| instructions.get(nth)).filter_map(assigned).collect()
    }

    fn is_global(&self, name: &str) -> bool {
        self.environment.globals().any(|(global, _)| global == name)
    }

    pub fn unknown_names(&self) -> BTreeSet<Unknown> {
        let Ok(template) = self.environment.get_template(NAME) else { return BTreeSet::new() };
        let is = |sort: &str, name: &str| {
            let question = format!("{{{{ 'yes' if name is {sort} }}}}");
            self.environment
                .render_str(&question, minijinja::context!(name))
                .is_ok_and(|answer| answer == "yes")
        };
        let unknown = |instruction: &Instruction<'_>| match *instruction {
            Instruction::ApplyFilter(name, ..) if !is("filter", name) => Some(Unknown::Filter(name.into())),
            Instruction::PerformTest(name, ..) if !is("test", name) => Some(Unknown::Test(name.into())),
            Instruction::CallFunction(name, _) if !self.is_global(name) && name != "loop" => {
                Some(Unknown::Function(name.into()))
            }
            // Only `loop` has methods.
            Instruction::CallMethod(name, _) if !["cycle", "changed"].contains(&name) => {
                Some(Unknown::Method(name.into()))
            }
            _ => None,
        };
        let instructions = &get_compiled_template(&template).instructions;
        (0..).map_while(|nth| instructions.get(nth)).filter_map(unknown).collect()
    }
}

#[test]
fn an_unknown_name_is_found_in_any_branch_and_each_listed_filter_is_known() {
    let unknown =
        |source: &str| Vec::from_iter(Template::new(source, crate::Syntax::Json).unwrap().unknown_names());
    assert_eq!(
        unknown(
            "{% if x is hot %}{{ x | truncate(9) }}{% else %}{{ now() }}{{ x.upper() }}{{ range(2) }}{% endif %}"
        ),
        [
            Unknown::Filter("truncate".into()),
            Unknown::Test("hot".into()),
            Unknown::Function("now".into()),
            Unknown::Method("upper".into())
        ]
    );
    assert_eq!(unknown(&format!("{{{{ x is defined and x | {} }}}}", FILTERS.replace(' ', " | "))), []);
}
