//! The drawing of a large pipeline.

use serde_json::json;

use crate::{HOT, Run, VENT, WIDTHS, go_to, looks};

const ESCAPE: &str = "\u{e00c}";

/// The boxes that a line passes through, or whose names are cut short, and the lines that leave the picture.
const FAULTS: &str = "(() => {
  const boxes = [...document.querySelectorAll('foreignObject')];
  const crossed = [...document.querySelectorAll('.edge')].flatMap((edge) => {
    const points = Array.from({ length: edge.getTotalLength() / 8 }, (_, nth) => edge.getPointAtLength(8 * nth));
    return boxes.filter((box, _, __, { x, y, width, height } = box.getBBox()) =>
      points.some((at) => at.x > x + 1 && at.x < x + width - 1 && at.y > y && at.y < y + height));
  });
  const cut = boxes.filter((box) => box.firstChild.scrollHeight > box.getBBox().height);
  const { width, height } = document.querySelector('.graph').viewBox.baseVal;
  const outside = [...document.querySelectorAll('.edge')].map((edge) => edge.getBBox())
    .filter((line) => line.y < 0 || line.x + line.width > width - 4 || line.y + line.height > height - 4);
  return [...crossed, ...cut].map((box) => box.dataset.key).concat(outside.map(() => 'a line'));
})()";

/// Whether the details are on screen, and nothing lies over any corner of the chosen box.
const BOTH_SHOW: &str = "(() => {
  const [chosen, sheet] = ['.stage[aria-current]', '.sheet'].map((part) => document.querySelector(part));
  const [{ left, right, top, bottom }, details] = [chosen, sheet].map((part) => part.getBoundingClientRect());
  const corners = [left + 9, right - 9].flatMap((x) => [top + 9, bottom - 9].map((y) => document.elementFromPoint(x, y)));
  return corners.every((found) => chosen.contains(found)) && details.top >= 0 && details.bottom <= innerHeight + 1;
})()";

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn sixty_resources_are_drawn_with_no_line_behind_a_box_and_each_is_explained_on_screen() {
    let mut specs = Vec::new();
    for nth in 1..=18 {
        let name = format!("the-mean-temperature-of-the-propagation-house-{nth}");
        specs.extend([
            (format!("WindowedAverage/{name}"), format!("{{quantity: t, window: {{size: {nth}m}}}}")),
            (
                format!("Formula/excess-{nth}"),
                format!("{{name: excess{nth}, expression: now - mean, inputs: {{now: {{quantity: t}}, mean: {{from: WindowedAverage/{name}, hold: 1h}}}}}}"),
            ),
            (format!("Threshold/jump-{nth}"), format!("{{from: Formula/excess-{nth}, above: 3, hysteresis: 0.5}}")),
        ]);
    }
    let sink = "{inputs: [{quantity: t}, {from: Threshold/jump-1}, {from: Actuator/vent}, {deadLetters: true}], webhook: {urlFrom: {name: hook, key: url}}}";
    let more = [HOT, VENT, ("Sink/all", sink), ("Pattern/quiet", "{quantity: t, silentFor: 5m}")];
    let resources = Vec::from_iter(specs.iter().map(|(id, spec)| (id.as_str(), spec.as_str())).chain(more));
    for width in WIDTHS {
        let run = Run::live("pipeline", width, &resources, &[]);
        let (browser, shown) = (&run.browser, if width < 500 { ".stages" } else { ".graph" });
        go_to(browser, "pipeline");
        if width < 500 {
            browser.sees(
                ".stages [data-key='Formula/excess-18']",
                "Reads Splitter/site, WindowedAverage/the-mean",
            );
            browser.sees(
                ".stages [data-key='Sink/all']",
                "Reads Actuator/vent, Ingestion/site, Threshold/jump-1, dead letters",
            );
        } else {
            assert_eq!((browser.texts("foreignObject").len(), browser.texts(".edge").len()), (61, 80));
            assert_eq!(browser.evaluate(FAULTS), json!([]));
            browser.sees(".graph [data-key='Sink/all']", "dead letters");
        }
        for (id, text, is_closed_by_key) in [
            ("Formula/excess-18", "now - mean", false),
            ("Threshold/jump-18", "until it is 0.5 back inside", true),
        ] {
            browser.tap(&format!("{shown} [data-key='{id}'] a"));
            browser.sees(".sheet", text);
            browser.waits_until(BOTH_SHOW);
            if is_closed_by_key {
                browser.type_into(".sheet", ESCAPE);
            } else {
                browser.tap(".sheet a");
            }
            browser.waits_until("!document.querySelector('.sheet')");
        }
        browser.tap(&format!("{shown} [data-key='Splitter/site'] a"));
        browser.sees(".sheet", "Forwards");
        looks::check(browser, "pipeline");
    }
}
