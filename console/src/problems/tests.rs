use serde_json::{Value, json};
use swale_crds::{API_VERSION, Resource};

use super::*;

const MINUTE: i64 = 60_000;

/// What a console knows of the node `g/a`.
struct Site {
    problems: Problems,
    nodes: Nodes,
    quantities: Vec<Value>,
}

impl Site {
    fn new() -> Self {
        let temperature =
            json!({"name": "temperature", "unit": "celsius", "aliases": ["air"], "range": {"max": 60.0}});
        let quantities = vec![temperature, json!({"name": "pm1"}), json!({"name": "wind_direction"})];
        let mut site = Self { problems: Problems::default(), nodes: Nodes::of_readings(8), quantities };
        site.follow(&json!([]));
        site
    }

    /// Puts a cure's lines into the Ingestion, which must then still be valid.
    fn follow(&mut self, lines: &Value) {
        let before = self.quantities.len();
        for line in lines.as_array().unwrap() {
            let [entry]: [Value; 1] = serde_yaml::from_str(line.as_str().unwrap()).unwrap();
            match self.quantities[..before].iter_mut().find(|one| one["name"] == entry["name"]) {
                Some(earlier) => *earlier = entry,
                None => self.quantities.push(entry),
            }
        }
        let spec = json!({"quantities": self.quantities});
        let manifest =
            json!({"apiVersion": API_VERSION, "kind": "Ingestion", "metadata": {"name": "a"}, "spec": spec});
        let stage = swale_crds::plan(&[Resource::decode(&manifest).unwrap()], "").remove(0).outcome.unwrap();
        self.problems.adopt(&[ResourceSummary::of(&stage)]);
    }

    fn read(&mut self, name: &str, received_at: i64, lag: i64) {
        let reading = json!({"value": 1, "nodeGroupId": "g", "nodeId": "a", "timestamp": received_at - lag, "receivedAt": received_at});
        let head = Head::read(reading.to_string().as_bytes()).unwrap();
        self.nodes.on_event(&name.into(), &head, 0, Timestamp(received_at));
    }

    fn count(&mut self, reason: &str, names: &[&str], time: i64) {
        let device = Device { node_group_id: Some("g".into()), node_id: Some("a".into()), sender: None };
        let cause = Cause { source: "Ingestion/a".into(), reason: reason.into(), device };
        let names = names.iter().map(|name| (Name::from(*name), Timestamp(time))).collect();
        self.problems.add(Rejection { names, ..Rejection::once(cause, Timestamp(time)) });
    }

    fn refuse_word(&mut self, name: &str, time: i64) {
        let original = json!({"nodeGroupId": "g", "nodeId": "a", "states": [{"name": name, "word": "ERR"}]});
        let letter = json!({"reason": "UnknownState", "source": "Ingestion/a", "original": original.to_string(), "receivedAt": time});
        self.problems.add_event(&Head::read(letter.to_string().as_bytes()).unwrap(), &letter);
    }

    fn first_row(&self, now: i64) -> Value {
        json!(self.problems.page((&self.nodes, Timestamp(now)), |_, _| true, 0, 10))["problems"][0].clone()
    }
}

#[test]
fn following_the_cure_for_unknown_names_gives_each_its_right_quantity_and_cures_the_problem() {
    let cases: [&[(&str, &str)]; 8] = [
        &[("temp", "temperature")],
        &[("Temp (°F)", "temperature")],
        &[("temprature", "temperature")],
        &[("温度", "wen_du"), ("湿度", "shi_du")],
        &[("温", "wen"), ("時", "shi"), ("湿", "shi_2"), ("%", "reading")],
        &[("soil_temp", "soil_temp"), ("Soil Temp", "soil_temp_2"), ("SOIL_TEMP", "soil_temp")],
        &[("pm10", "pm10"), ("wind", "wind"), ("temperature_in", "temperature_in")],
        &[("a\"}\n- {name: b", "a_name_b"), ("no", "no")],
    ];
    for case in cases {
        let mut site = Site::new();
        site.count("UnknownQuantity", &Vec::from_iter(case.iter().map(|(name, _)| *name)), 0);
        let row = site.first_row(0);
        assert_eq!(row["state"], "Ongoing", "{case:?}");
        site.follow(&row["yaml"]);
        for (name, quantity) in case {
            assert_eq!(site.problems.vocabulary.meaning(name), Some(*quantity), "{row}");
        }
        assert_eq!(site.problems.vocabulary.meaning("air"), Some("temperature"));
        assert_eq!(site.quantities[0]["range"]["max"], 60.0);
        let row = site.first_row(0);
        assert_eq!([&row["state"], &row["cure"]], ["Cured", ""]);
    }
}

#[test]
fn no_cure_mixes_a_second_sensor_into_a_quantity_or_makes_a_pattern() {
    let mut site = Site::new();
    site.read("temperature", 0, 0);
    site.count("UnknownQuantity", &["temp", "*"], 0);
    assert_eq!(site.first_row(0)["yaml"], json!([r#"- {name: "temp"}"#]));
}

#[test]
fn a_name_that_another_ingestion_takes_is_no_problem() {
    let mut site = Site::new();
    site.count("UnknownQuantity", &["AIR", "pm1"], 0);
    assert_eq!(site.first_row(0), Value::Null);
}

#[test]
fn a_problem_is_cured_once_that_very_sensor_has_read_well_for_some_turns() {
    let mut site = Site::new();
    (0..10).for_each(|minute| site.refuse_word("air", minute * MINUTE));
    site.read("temperature", 10 * MINUTE, 0);
    site.read("pm1", 13 * MINUTE, 0);
    assert_eq!(site.first_row(13 * MINUTE)["state"], "Ongoing");
    assert_eq!(site.first_row(30 * MINUTE)["state"], "Quiet");
    site.read("temperature", 31 * MINUTE, 0);
    assert_eq!(site.first_row(31 * MINUTE)["state"], "Cured");
    site.refuse_word("air", 32 * MINUTE);
    assert_eq!(site.first_row(32 * MINUTE)["state"], "Ongoing");
}

#[test]
fn a_problem_is_not_taken_for_cured_between_two_of_its_counts() {
    let (mut site, mut tally) = (Site::new(), swale_events::Tally::default());
    let device = Device { node_group_id: Some("g".into()), node_id: Some("a".into()), sender: None };
    let cause = Cause { source: "Splitter/a".into(), reason: "BadQuality".into(), device };
    for now in (0..3_600).map(|second| second * 1_000) {
        site.read("temperature", now, 0);
        tally.add(Rejection::once(cause.clone(), Timestamp(now)));
        tally.take_due(Timestamp(now)).into_iter().for_each(|count| site.problems.add(count));
        assert_eq!(site.first_row(now)["state"], "Ongoing", "at {now}");
    }
}

#[test]
fn late_readings_from_a_slow_clock_say_so_until_it_is_set() {
    let mut site = Site::new();
    for time in (0..5).map(|minute| minute * MINUTE) {
        site.read("temperature", time, 2 * HOUR);
        site.count("Late", &["temperature"], time);
    }
    let row = site.first_row(5 * MINUTE);
    assert_eq!([&row["clockLag"], &row["cure"]], [&json!(2 * HOUR), &json!(cures::SET_THE_CLOCK)]);
    site.read("temperature", 20 * MINUTE, 0);
    let row = site.first_row(20 * MINUTE);
    assert_eq!([&row["clockLag"], &row["state"]], [&Value::Null, &json!("Cured")]);
}
