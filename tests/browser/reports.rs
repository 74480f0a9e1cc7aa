//! Opening a report from the dashboard.

use swale_events::Timestamp;

use crate::{Run, go_to, looks};

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn a_report_of_any_date_opens_with_its_styles_and_one_that_there_cant_be_says_why() {
    let run = Run::live("reports", 360, &[("Report/cold", "{every: Week, inputs: [{quantity: t}]}")], &[]);
    let browser = &run.browser;
    go_to(browser, "reports");
    browser.sees(".report", "The first report comes");
    looks::check(browser, "reports");
    browser.evaluate(
        "(() => { const open = window.open; window.open = () => (window.tab = open.call(window)); })()",
    );
    let open = |date: &str| {
        browser.evaluate(&format!("document.querySelector('.report [name=date]').value = '{date}'"));
        browser.tap(".report form button");
    };

    open("8000-01-01");
    browser.sees(".report [role=status]", "has not begun");
    open(&(Timestamp::now() - 30 * 86_400_000).to_string()[..10]);
    browser.waits_until(
        "tab.document.title.includes('cold') && tab.document.adoptedStyleSheets[0]?.cssRules.length > 0",
    );
}
