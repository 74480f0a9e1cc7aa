use serde_json::{Value, json};

use crate::{Syntax, Template};

fn render(source: &str) -> Result<String, String> {
    Template::new(source, Syntax::Plain)?.render(&json!({"x": "ab", "n": 3, "value": 2.5, "empty": ""}))
}

/// Does `step` to `ns.a` so many times.
fn repeated(times: usize, first: &str, step: &str) -> String {
    format!("{{% set ns = namespace(a={first}) %}}{{% for _ in range({times}) %}}{step}{{% endfor %}}")
}

#[test]
fn a_value_that_grows_with_each_step_fails_the_template() {
    for (first, next) in [
        ("x", "ns.a ~ ns.a"),
        ("x", "ns.a + ns.a"),
        ("x", "ns.a * 2"),
        ("x", "[ns.a, ns.a] | join"),
        ("x", "ns.a | replace('a', 'aa')"),
        ("x", "'%s%s' | format(ns.a, ns.a)"),
        ("x", "ns.a | tojson"),
        ("x", "ns.a | pprint"),
        ("x", "[ns.a, ns.a]"),
        ("x", "{'l': ns.a, 'r': ns.a}"),
        ("x", "dict(l=ns.a, r=ns.a)"),
        ("[1]", "ns.a + ns.a"),
        ("[1]", "ns.a | chain(ns.a)"),
        ("[1]", "ns.a | zip(ns.a)"),
    ] {
        let cause = render(&repeated(60, first, &format!("{{% set ns.a = {next} %}}"))).unwrap_err();
        assert!(cause.contains(" MiB"), "{next}: {cause}");
    }
    let json = repeated(60, "x", "{% set ns.a = [ns.a, ns.a] | tojson %}");
    assert!(Template::new(&json, Syntax::Json).unwrap().render(&json!({})).unwrap_err().contains(" MiB"));
    let captured = "{% set twice %}{{ ns.a }}{{ ns.a }}{% endset %}{% set ns.a = twice %}";
    assert!(render(&repeated(60, "x", captured)).unwrap_err().contains(" MiB"));
    assert!(render(&"{% set x = x ~ x %}".repeat(60)).unwrap_err().contains(" MiB"));
}

#[test]
fn a_step_that_would_take_too_much_is_not_taken() {
    for expression in [
        "'ab' * 40000000 ~ 'ab' * 40000000",
        "1 in [0] * 10 ** 15",
        "(10 ** 15 * []) | list",
        "(x * 400000) | replace('', x * 400000)",
        "(x * 400000) | join(x * 400000)",
        "(x * 400000) | trim('c' * 400000 ~ x)",
        "x | indent(10 ** 12)",
        "x | indent(width=10 ** 12)",
        "[x] | tojson(10 ** 12)",
        "[x] | tojson(indent=10 ** 12)",
        "'%999999999999s' | format(x)",
        "'%(a)0999999999999d' | format({'a': 1})",
        "('%(a)s' * 100000) | format({'a': x * 400000})",
        "x | batch(10 ** 12)",
        "x | slice(10 ** 12)",
        "[x] | map('indent', 10 ** 12)",
        "range(30000) | select('in', range(30000))",
    ] {
        let cause = render(&format!("{{{{ {expression} }}}}")).unwrap_err();
        assert!(cause.contains(" MiB"), "{expression}: {cause}");
    }
}

#[test]
fn steps_that_are_small_enough_each_are_limited_together() {
    let own_text = "a".repeat(100_000);
    for step in ["{{ ns.a }}", "{% if 'c' in ns.a %}{% endif %}", &own_text] {
        assert!(render(&repeated(5_000, "x * 400000", step)).unwrap_err().contains("over 16 MiB"));
    }
    assert!(render(&repeated(2, "x * 400000", "{{ ns.a }}")).unwrap_err().contains("over 1 MiB"));
}

#[test]
fn lazy_values_hide_no_work() {
    for (first, next, wanted) in
        [("{'k': 1}", "ns.a | chain(ns.a)", "1"), ("[]", "ns.a + ns.a", "0"), ("[1]", "(ns.a * 9)[8:]", "1")]
    {
        let source =
            repeated(60, first, &format!("{{% set ns.a = {next} %}}")) + "{{ ns.a | list | length }}";
        assert_eq!(render(&source).as_deref(), Ok(wanted), "{next}");
    }
}

#[test]
fn what_would_overflow_the_stack_or_leak_or_panic_fails_the_template() {
    for (source, cause) in [
        (repeated(9_000, "1", "{% set ns.a = [ns.a] %}"), "deep"),
        (repeated(1, "1", "{% set ns.a = [ns] %}"), "can't hold"),
        (repeated(1, "1", "{% set ns.a = loop %}"), "can't hold"),
        ("{% for a in [1] recursive %}{{ loop([1]) }}{% endfor %}".into(), "recursion"),
        ("{{ x | map(*(['map'] * 9000)) }}".into(), "arguments"),
        (format!("{{{{ n{} }}}}", " + 1".repeat(50_000)), "too long"),
        (format!("{{{{ {}n }}}}", "not ".repeat(50_000)), "too long"),
        (format!("{{% if n %}}{}{{% endif %}}", "{% elif n %}".repeat(50_000)), "elif"),
        ("{{ empty[::-1] }}".into(), "can't be rendered"),
    ] {
        let error = render(&source).unwrap_err();
        assert!(error.contains(cause), "{source:.80}: {error}");
    }
    for longest in [
        format!("{{{{ n{} }}}}", " + 0".repeat(499)),
        format!("{{{{ n{} }}}}", " | abs".repeat(499)),
        format!("{{% if 0 %}}{}{{% else %}}3{{% endif %}}", "{% elif 0 %}".repeat(300)),
    ] {
        assert_eq!(render(&longest).as_deref(), Ok("3"));
    }
}

#[test]
fn the_limits_change_nothing_in_an_ordinary_template() {
    let variables =
        json!({"x": "ab", "n": 3, "value": 2.5, "rows": [{"k": "b", "v": 1}, {"k": "a", "v": 2}]});
    for source in [
        "é * {{ value * 9 / 5 + 32 }} {{ -n*2**2 }} {{ 7 // 2 * 3 % 4 }} {{ '-' * n }} {{ 2 * [n] }} {# * #}{{ '*' }}",
        "{% for a in range(9) if a is odd %}{{ loop.index }}{{ loop.cycle(*x) }}{% else %}no{% endfor %}",
        "{% for a in [] %}{% else %}none{% endfor %}{{ 'y' if 1 < n < 5 and not gone or x else 'n' }}{{ 1 if gone }}",
        "{% for a in [[1, [2]], 3] recursive %}{{ loop(a) if a is iterable else a }}{% endfor %}",
        "{% set ns = namespace(t='') %}{% for a in range(300) %}{% set ns.t = ns.t ~ a %}{% endfor %}{{ ns.t }}",
        "{% for a in range(9000) %}{{ a }} {% endfor %}",
        "{% filter upper %}{{ x }}c{% endfilter %}{% with (a, b) = [1, 2] %}{{ b }}{% endwith %}{{ gone.a | default(1) }}",
        "{{ rows | sort(attribute='k', reverse=false) | map(attribute='v') | join(', ') }} {{ x[::-1] }} {{ rows[1:] }}",
        "{% for group in rows | groupby('k') %}{{ group.grouper }}{{ group.list | length }}{% endfor %}",
        "{{ '%5.1f%% 0123456789, call 0123456789' | format(value) }} {{ x | replace('a', n) | indent(2, true) | trim }}",
        "{{ rows | selectattr('v', 'gt', 1) | list | tojson(indent=2) }} {{ x | zip(x) | list }} {{ x | batch(3, 0) }}",
        "{{ rows[0] | chain({'z': 1}) | dictsort }} {{ rows | chain([1]) | last }} {{ rows[0] | items | list }}",
    ] {
        let mut unlimited = minijinja::Environment::new();
        unlimited.set_undefined_behavior(minijinja::UndefinedBehavior::Chainable);
        let given = Template::new(source, Syntax::Plain).unwrap().render(&variables);
        assert_eq!(given, Ok(unlimited.render_str(source, &variables).unwrap()), "{source}");
    }
}

#[test]
fn the_plain_message_of_a_greedy_template_is_limited_too_and_keeps_the_other_fields() {
    let sent = |greedy: &str| {
        let source = format!(r#"{{"text": "{greedy}", "to": "{{{{ x }}}}"}}"#);
        let body =
            Template::new(&source, Syntax::Json).unwrap().render_or(&json!({"x": "a"}), |_| "cold".into());
        serde_json::from_str::<Value>(&body).unwrap()
    };
    assert_eq!(sent("{{ x | indent(10 ** 12) }}"), json!({"text": "cold", "to": "a"}));
    assert_eq!(sent(&"{{ x * 900000 }}".repeat(2))["text"], "cold");
    assert_eq!(sent(&"{{ x * 900000 }}".repeat(5_000))["text"], "cold");
}
