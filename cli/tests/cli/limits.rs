//! Small inputs that would cost too much.

use serde_json::json;

use crate::{Ran, SITE, swale};

/// Of `SITE` and a ConfigMap with `data`.
fn plan(data: &str) -> Ran {
    swale(&[("a.yaml", &format!("{SITE}---\napiVersion: v1\nkind: ConfigMap\ndata:\n  {data}\n"))], "plan .")
}

fn aliased(value: &str, times: usize) -> String {
    format!("a: &a {value}\n  b: [{}]", "*a,".repeat(times))
}

fn nested(open: &str, close: &str, depth: usize) -> String {
    format!("{}1{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn aliases_may_add_only_so_much() {
    let list = format!("[{}]", "1,".repeat(999));
    plan(&aliased(&list, 100)).says(0, &["split_t"]);
    let laughs = (1..12).fold("l0: &l0 [ha]".to_owned(), |text, nth| {
        format!("{text}\n  l{nth}: &l{nth} [{}]", format!("*l{},", nth - 1).repeat(9))
    });
    for data in [
        aliased(&list, 110),
        aliased(&format!("!!seq {list}"), 110),
        aliased(&"x".repeat(10_000), 500),
        laughs,
    ] {
        plan(&data).says(2, &["a.yaml: aliases repeat too much", "100000 values and 4 MiB"]);
    }
}

#[test]
fn a_large_file_is_not_held_to_the_limits_of_aliases_nor_its_text_to_that_of_nesting() {
    plan(&format!("a: '*'\n  b: [{}]", "1,".repeat(110_000))).says(0, &["split_t"]);
    let brackets = "[{".repeat(200);
    plan(&format!("a: '{brackets}' # {brackets}\n  b: |\n    {brackets}")).says(0, &["split_t"]);
}

#[test]
fn yaml_may_be_nested_only_so_deep() {
    plan(&nested("[", "]", 120)).says(0, &["split_t"]);
    for data in [
        nested("[", "]", 50_000),
        nested("{a: ", "}", 20_000),
        nested("[']',", "]", 200),
        nested("- ", "", 200),
    ] {
        plan(&data).says(2, &["a.yaml: lists and maps are nested more than 128 deep"]);
    }
}

#[test]
fn the_gateways_configuration_has_the_same_limits() {
    let files = [("a.yaml", SITE), ("gateway.txt", &*nested("[", "]", 50_000))];
    swale(&files, "run a.yaml --listen 127.0.0.1:0 --gateway-config gateway.txt")
        .says(2, &["more than 128 deep"]);
}

#[test]
fn a_table_may_have_only_so_many_named_columns() {
    let run = |names: usize, empty: usize, flags: &str| {
        let header: String = (2..names).map(|nth| format!(",c{nth}")).collect();
        let csv =
            format!("time,t{header}{}\n1780300801,7{}\n", ",".repeat(empty), ",".repeat(names - 2 + empty));
        swale(&[("m.yaml", SITE), ("a.csv", &csv)], &format!("run . -i a.csv -o json{flags}"))
    };
    run(10_000, 0, "").says(2, &["a.csv: the table has 10000 columns, and the limit is 5000", "--columns"]);
    for ran in [run(5_000, 0, ""), run(2, 16_000, ""), run(10_000, 0, " --columns time,t")] {
        assert_eq!(ran.column("value"), json!([7.0]));
    }
}
