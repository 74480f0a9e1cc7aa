//! Each problem once, with its device, its count and its cure.

use std::process::Command;

use serde_json::json;
use swale_events::Timestamp;
use swale_tests::{free_port, reading};

use crate::{HOT, Run, WIDTHS, go_to, looks};

const PROMPT: (&str, &str) =
    ("WindowedAverage/prompt", "{quantity: t, groupBy: Node, window: {size: 1s, grace: 1s, lateness: 0s}}");

#[test]
#[ignore = "needs Chromium: tests/run browser"]
fn rubbish_unknown_names_and_late_readings_each_take_a_row_however_noisy_a_device_is() {
    for (width, log) in WIDTHS.into_iter().zip([&[][..], &["--data=data"]]) {
        let coap = format!("127.0.0.1:{}", free_port());
        let run = Run::live("rejected", width, &[HOT, PROMPT], &[&["--coap-listen", &coap], log].concat());
        let Run { browser, gateway, .. } = &run;
        go_to(browser, "rejected");
        browser.sees("main", "Nothing has been rejected");
        let named = |node: &str, name: &str, unit: &str| json!({"nodeGroupId": "g", "nodeId": node, "measurements": [{"name": name, "value": 1, "unit": unit}]});
        gateway.post(&[
            named("quiet", "t", "lux"),
            named("new", "co2", "ppm"),
            named("new", "Soil Temp", "celsius"),
        ]);
        gateway.post(&[0, 5_000].map(|ago| reading("g", "slow", 20.0, Some(Timestamp::now().0 - ago))));
        (0..300).for_each(|_| assert_eq!(gateway.try_post("{rubbish"), Some(400)));
        assert_eq!(gateway.try_post("PASSKEY=secret&tempf"), Some(400));
        let url = format!("coap://{coap}/api/v1/sensor-telemetry-events?node=radio");
        assert!(
            Command::new("coap-client-notls")
                .args(["-m", "post", "-e", "{", &url])
                .status()
                .unwrap()
                .success()
        );
        (0..8).for_each(|_| gateway.post(&vec![named("noisy", "t", "lux"); 1_000]));

        for (key, text) in [
            ("UnknownUnit g / noisy", "8,000 times"),
            ("UnknownUnit g / quiet", "1 time since"),
            (
                "UnknownQuantity g / new",
                "- {name: \"soil_temp\", aliases: [\"Soil Temp\"]}\n- {name: \"co2\"}",
            ),
            ("Late g / slow", "WindowedAverage/prompt"),
            ("Undecodable 127.0.0.1", "301 times"),
            ("Undecodable default / radio", "gateway"),
        ] {
            browser.sees(&format!("[data-key='{key}']"), text);
        }
        assert!(browser.texts(".cure").iter().map(|cure| !cure.is_empty()).eq([true; 6]));
        assert!(!browser.texts("main")[0].contains("secret"));
        looks::check(browser, "rejected");
        browser.type_into("input[type=search]", "noisy");
        browser.sees("h1", "1 problem");
    }
}
