//! What every page must meet, whatever it shows.

use std::fs;

use serde_json::json;
use swale_tests::{Browser, scratch};

use crate::{Run, WIDTHS, go_to};

const AXE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/.cache/axe/node_modules/axe-core/axe.min.js");
/// The rule on skip links takes any link to a view for one, once it is scrolled out of sight.
const VIOLATIONS: &str = "axe.run({ resultTypes: ['violations'], rules: { 'skip-link': { enabled: false } } }).then(({ violations }) => violations.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary]))";
const SMALL_TARGETS: &str = "[...document.querySelectorAll('a, button, input, select, summary')]
  .filter((one, _, __, { width, height } = one.getBoundingClientRect()) => one.checkVisibility() && Math.min(width, height) < 43.9)
  .map((one) => one.outerHTML)";

/// Checks the page in both themes, and saves a screenshot of each.
#[track_caller]
pub(crate) fn check(browser: &Browser, name: &str) {
    browser.waits_until("!document.querySelector('[aria-busy=true]')");
    if browser.evaluate("!window.axe") == true {
        browser.devtools("Runtime.evaluate", json!({"expression": fs::read_to_string(AXE).unwrap()}));
    }
    for theme in ["dark", "light"] {
        browser.evaluate("document.querySelector('header button').click()");
        browser.waits_until(&format!("document.documentElement.dataset.theme === '{theme}'"));
        browser.screenshot(&format!("{name}-{theme}"), 1_100);
        assert_eq!(browser.evaluate(VIOLATIONS), json!([]), "{name}, {theme}");
    }
    assert_eq!(browser.evaluate(SMALL_TARGETS), json!([]), "{name}");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth <= screen.width"), true, "{name}");
}

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn each_view_of_the_greenhouse_is_accessible_in_both_themes_and_fits_a_phone() {
    let scenario = concat!(env!("CARGO_MANIFEST_DIR"), "/../scenarios/greenhouse");
    let input = format!("--input={scenario}/readings.csv");
    let run = Run::start(scratch("browser-greenhouse"), WIDTHS[0], &[scenario, &input, "--serve"]);
    let browser = &run.browser;
    browser.sees("[data-key='WindowedAverage/temperature-majority']", "limit 28");
    browser.sees("[data-key='WindowedAverage/temperature-all']", "too few sensors");
    for width in WIDTHS {
        browser.resize(width);
        for view in ["sensors", "alerts", "actuators", "log", "pipeline", "rejected", "overview"] {
            go_to(browser, view);
            check(browser, &format!("{view}-{width}"));
        }
    }
}
