use serde_json::json;

use crate::{NOW, message, states};

#[test]
fn each_text_format_is_recognised() {
    for text in [
        r#"{"measurements": [{"name": "t", "value": 20.5}]}"#,
        r#"[{"n": "t", "bv": 20, "v": 0.5}, {"n": "label", "vs": "shed"}]"#,
        r#"{"t": "20.5", "on": true, "time": "2026-06-01T12:00:00"}"#,
        r#"{"value": 20.5}"#,
        "t,20.5,GOOD\r\n",
        "t value=20.5,note=\"a b\"",
        " 20.5\n",
    ] {
        assert_eq!(message(json!({"node": "a", "group": "g", "name": "t"}), text), ["g/a t=20.5"], "{text}");
    }
}

#[test]
fn senml_bases_carry_on_and_small_times_count_from_now() {
    let pack = json!([
        {"bn": "urn:dev:mac:01:", "bt": 1_780_000_000, "bu": "V", "n": "battery", "v": 3.1},
        {"n": "battery", "t": -1.5, "v": 3.2},
        {"bn": "urn:dev:mac:02", "bt": 0, "u": "Cel", "t": -60, "v": 4},
    ]);
    assert_eq!(
        message(json!({}), pack.to_string()),
        [
            "urn:dev:mac:01 battery=3.1 V @2026-05-28T20:26:40Z",
            "urn:dev:mac:01 battery=3.2 V @2026-05-28T20:26:38.5Z",
            "urn:dev:mac:02 temperature=4 Cel @2026-06-01T09:59:00Z",
        ]
    );
}

#[test]
fn an_objects_numbers_are_named_by_their_paths_and_keep_their_units() {
    let tasmota =
        r#"{"Time": "2026-06-01T12:00:00", "AM2301": {"Id": "01AB", "Temperature": 70.7}, "TempUnit": "F"}"#;
    assert_eq!(
        message(json!({"node": "a", "timezone": "Europe/Berlin"}), tasmota),
        ["a AM2301.Temperature=70.7 F @2026-06-01T10:00:00Z"]
    );
    let pointers = json!({"nodePointer": "/meta/id", "timePointer": "/meta/at", "valuesPointer": "/data"});
    let nested = r#"{"meta": {"id": 7, "at": 1780308000}, "data": {"soil": ["31 %"]}}"#;
    assert_eq!(message(pointers, nested), ["7 soil.0=31 % @2026-06-01T10:00:00Z"]);
    let uplink = json!({"deviceInfo": {"devEui": "0a"}, "time": "2026-06-01T10:00:00Z", "fCnt": 4, "object": {"t": 1}});
    assert_eq!(message(json!({}), uplink.to_string()), ["0a t=1 @2026-06-01T10:00:00Z"]);
}

#[test]
fn what_cannot_be_read_says_why() {
    for (options, text, cause) in [
        (json!({}), "t,20,GOOD", "`?node=`"),
        (json!({"node": "a"}), "20.5", "`{name}`"),
        (json!({"node": "a"}), "20,5", "`20` is a number"),
        (json!({"node": "a"}), "t,20,5", "`5` is not GOOD, BAD or UNKNOWN"),
        (json!({"node": "a"}), "t,01/02/2026,5,GOOD", "not surely a time"),
        (json!({"node": "a", "name": "t"}), "21..5", "not a number"),
        (json!({"node": "a"}), r#"{"state": null}"#, "holds no number"),
        (json!({"nodePointer": "/id"}), r#"{"t": 1}"#, "/id: the message has nothing"),
        (
            json!({}),
            r#"{"end_device_ids": {"device_id": "a"}, "uplink_message": {"f_cnt": 1}}"#,
            "payload formatter",
        ),
        (json!({}), r#"[{"n": "a:t", "v": 1, "new_": 1}]"#, "new_: must be understood"),
        (json!({"format": "influx"}), "air t=", "not the line protocol"),
        (json!({"format": "protobuf"}), "\n\u{1}a\"\u{3}\n\u{1}t", "measurements[0].value: is missing"),
    ] {
        let said = message(options, text);
        assert!(said.len() == 1 && said[0].contains(cause), "{text}: {said:?}");
    }
}

#[test]
fn every_text_format_has_states() {
    for (text, word) in [
        (r#"{"measurements": [{"name": "door", "value": true}]}"#, "true"),
        (r#"{"measurements": [{"name": "door", "value": "open"}]}"#, "open"),
        (r#"[{"n": "door", "vb": false}]"#, "false"),
        (r#"[{"n": "door", "vs": "ajar"}]"#, "ajar"),
        (r#"{"door": "ON"}"#, "ON"),
        ("door,open,GOOD", "open"),
        ("shed door=t", "true"),
        ("door=open&node=a", "open"),
        ("OFF", "OFF"),
    ] {
        let decoder: swale_formats::Decoder =
            serde_json::from_value(json!({"node": "a", "name": "door"})).unwrap();
        assert_eq!(states(decoder.decode(text.as_bytes(), NOW)), [format!("door={word}")], "{text}");
    }
}

#[test]
fn each_record_of_an_array_keeps_its_own_time() {
    let log = json!({"node": "a", "battery": 3, "log": [{"time": 1_780_300_800, "t": 1}, {"time": 1_780_300_860, "t": 2}]});
    assert_eq!(
        message(json!({}), log.to_string()),
        ["a log.0.t=1 @2026-06-01T08:00:00Z", "a log.1.t=2 @2026-06-01T08:01:00Z", "a battery=3"]
    );
}

#[test]
fn an_uplink_with_an_unset_gps_clock_takes_a_radio_gateways_time() {
    let uplink = json!({
        "deviceInfo": {"devEui": "0a"}, "time": "1980-01-09T04:00:00Z", "object": {"measurement": 1},
        "rxInfo": [{"gwTime": "1980-01-09T04:00:00Z", "nsTime": "2026-06-01T09:59:00Z"}],
    });
    assert_eq!(message(json!({}), uplink.to_string()), ["0a measurement=1 @2026-06-01T09:59:00Z"]);
}

#[test]
fn a_weather_stations_form_has_fixed_units_and_its_secrets_are_no_readings() {
    let form =
        "ID=roof&PASSWORD=1234&dateutc=2026-06-01+09:00:00&tempf=50&windgustmph=3&dailyrainin=0.5&uv=-9999";
    let wanted = ["tempf=50 °F", "windgustmph=3 mph", "dailyrainin=0.5 in"];
    assert_eq!(
        message(json!({}), form),
        wanted.map(|reading| format!("roof {reading} @2026-06-01T09:00:00Z"))
    );
}

#[test]
fn a_stations_record_as_json_has_its_time_and_units_and_no_secret_is_a_state() {
    let record = json!({"node": "a", "dateutc": 1_780_300_800_000_i64, "time": 1_780_272_000, "temp2f": 50, "apiKey": "x1"});
    assert_eq!(message(json!({}), record.to_string())[1], "a temp2f=50 °F @2026-06-01T08:00:00Z");
    assert!(states(swale_formats::Decoder::default().decode(record.to_string().as_bytes(), NOW)).is_empty());
}

#[test]
fn a_bridges_cached_values_are_dated_when_it_last_heard_from_the_device() {
    for times in [
        json!({"last_seen": "2026-06-01T08:00:00.000Z"}),
        json!({"last_seen": "2026-06-01T10:00:00+02:00"}),
        json!({"last_seen": 1_780_300_800_000_u64}),
        json!({"lastSeen": 1_780_300_800}),
        json!({"last_seen": "2026-06-01T08:00:00Z", "timestamp": "2026-06-01T10:00:00Z"}),
        json!({"last_seen": "2026-06-01T10:00:00Z", "timestamp": "2026-06-01T08:00:00Z"}),
        json!({"last_updated": "2026-06-01T08:00:00+00:00"}),
        json!({"last_updated": "2025-01-01T00:00:00Z", "time": "2026-06-01T08:00:00Z"}),
        json!({"lastseen": "2026-06-01T09:59Z", "state": {"lastupdated": "2026-06-01T08:00:00.000"}}),
    ] {
        let mut object = times;
        object["t"] = json!(1);
        assert_eq!(
            message(json!({"node": "a"}), object.to_string()),
            ["a t=1 @2026-06-01T08:00:00Z"],
            "{object}"
        );
    }
    assert_eq!(message(json!({"node": "a"}), r#"{"t": 1, "last_seen": null}"#), ["a t=1"]);
    assert_eq!(message(json!({"node": "a"}), r#"{"LastSeen": 25}"#), ["a LastSeen=25"]);
}

#[test]
fn a_unit_is_taken_from_wherever_a_message_states_it() {
    for (text, wanted) in [
        ("°F,entity_id=porch value=41,battery=80", &["°F=41 °F", "battery=80"][..]),
        ("W,entity_id=pump value=41", &["W=41 W"]),
        ("meter value=41", &["meter=41"]),
        ("temp_f probe1=41,rssi=-70", &["probe1=41 f", "rssi=-70"]),
        ("air,unit=F temperature=41,humidity=50", &["temperature=41 F", "humidity=50"]),
        ("air,unit=ahu2 temperature=41", &["temperature=41"]),
        ("state value=41,unit_of_measurement_str=\"°F\"", &["state=41 °F"]),
        ("t1=41&t2=42&battery=3&unit=F", &["t1=41 F", "t2=42 F", "battery=3"]),
        (r#"{"temperature": 41, "humidity": 50, "scale": "F"}"#, &["humidity=50", "temperature=41 F"]),
        (r#"{"t": 41, "unit": "Fahr."}"#, &["t=41 Fahr."]),
        (r#"{"humidity": 41, "unit": "F"}"#, &["humidity=41"]),
        (r#"{"value": 41, "unit_of_measurement": "°F"}"#, &["value=41 °F"]),
        (r#"{"state": "41", "attributes": {"unit_of_measurement": "°F"}}"#, &["state=41 °F"]),
        (
            r#"{"temp": 41, "temp_c": 5, "temp_offset": 1, "temperature_unit": "F"}"#,
            &["temp=41 F", "temp_c=5 c", "temp_offset=1"],
        ),
        (
            r#"{"temperature": 5, "temperature_unit": "fahrenheit", "linkquality": 9}"#,
            &["linkquality=9", "temperature=5"],
        ),
        (
            r#"{"TX23": {"Dir": {"Deg": 9}, "Speed": {"Avg": 4}}, "SpeedUnit": "km/h"}"#,
            &["TX23.Dir.Deg=9", "TX23.Speed.Avg=4 km/h"],
        ),
        (
            r#"{"DHT11": {"DewPoint": 3, "HeatIndex": 4, "Humidity": 5}, "TempUnit": "F"}"#,
            &["DHT11.DewPoint=3 F", "DHT11.HeatIndex=4 F", "DHT11.Humidity=5"],
        ),
        (r#"{"now": {"rain": 1}, "now_units": {"rain": "inch"}}"#, &["now.rain=1 inch"]),
        (r#"{"data": {"wind": 1}, "units": {"wind": "mph"}}"#, &["data.wind=1 mph"]),
        (r#"{"temp": 41, "hum": 50, "units": "imperial"}"#, &["hum=50", "temp=41 imperial"]),
        (r#"{"temp": 5, "units": "metric"}"#, &["temp=5"]),
        (
            "PASSKEY=A&vpd=0.1&soil_ec_temp2=50&wbgt=60&bgtbatt=3&depth_ch1=9",
            &["vpd=0.1 inHg", "soil_ec_temp2=50 °F", "wbgt=60 °F", "bgtbatt=3", "depth_ch1=9 mm"],
        ),
    ] {
        let wanted = Vec::from_iter(wanted.iter().map(|reading| format!("a {reading}")));
        assert_eq!(message(json!({"node": "a"}), text), wanted, "{text}");
    }
}

#[test]
fn a_bare_nan_is_one_missing_reading_and_the_rest_counts() {
    for word in ["nan", "NaN", "-nan", "inf", "-Infinity", "+INF", "ovf", "-nan(ind)", "-1.#IND00", "None"] {
        for text in [
            r#"{"dead": WORD, "t": 1}"#,
            r#"{"measurements": {"dead": [WORD,WORD]}, "t": 1}"#,
            r#"{"nodeId": "a", "measurements": [{"name": "dead", "value": WORD}, {"name": "t", "value": 1}]}"#,
            r#"[{"n": "dead", "v": WORD}, {"n": "t", "v": 1}]"#,
            "air dead=WORD,t=1",
            "air,note=WORD t=1,dead=WORD",
        ] {
            assert_eq!(message(json!({"node": "a"}), text.replace("WORD", word)), ["a t=1"], "{word} {text}");
        }
    }
    let file = "{\"t\": 1, \"h\": nan, \"info\": \"a \\\" nan\"}\n{\"t\": 2, \"h\": nan}\n{\"t\": nano}\n";
    assert_eq!(crate::show(crate::entries(file, ""))[..2], ["f t=1", "f t=2"]);
    assert!(crate::show(crate::entries(file, ""))[2].contains("line 3"));
    assert_eq!(states(crate::entries(file.lines().next().unwrap(), "")), ["info=a \" nan"]);
}

#[test]
fn an_uplink_is_known_again_by_its_session_counter_and_payload() {
    let identity = |uplink: &serde_json::Value| {
        let entries = swale_formats::Decoder::default().decode(uplink.to_string().as_bytes(), NOW).unwrap();
        entries[0].event.as_ref().map(|event| event.sequence).unwrap()
    };
    let chirpstack = json!({
        "deviceInfo": {"devEui": "0a"}, "time": "2026-06-01T09:00:00Z", "devAddr": "01", "fCnt": 5, "data": "AQ==", "object": {"t": 1},
    });
    let things = json!({
        "end_device_ids": {"device_id": "a"}, "received_at": "2026-06-01T09:00:00Z",
        "uplink_message": {"session_key_id": "k", "f_cnt": 5, "frm_payload": "AQ==", "decoded_payload": {"t": 1}},
    });
    let helium = json!({"node": "a", "dev_eui": "0a", "fcnt": 5, "payload": "AQ==", "reported_at": 1});
    for (uplink, pointer, value, is_same) in [
        (&helium, "/reported_at", json!(2), true),
        (&helium, "/fcnt", json!(6), false),
        (&chirpstack, "/time", json!("2026-06-01T09:00:40Z"), true),
        (&chirpstack, "/fCnt", json!(6), false),
        (&chirpstack, "/devAddr", json!("02"), false),
        (&chirpstack, "/data", json!("Ag=="), false),
        (&things, "/received_at", json!("2026-06-01T09:00:40Z"), true),
        (&things, "/uplink_message/f_cnt", json!(6), false),
        (&things, "/uplink_message/session_key_id", json!("l"), false),
    ] {
        let mut next = uplink.clone();
        *next.pointer_mut(pointer).unwrap() = value;
        assert!(identity(uplink).is_some() && (identity(uplink) == identity(&next)) == is_same, "{pointer}");
    }
    let mut exported = things;
    exported["uplink_message"].as_object_mut().unwrap().remove("f_cnt");
    assert_eq!(identity(&exported), None);
}

#[test]
fn a_lorawan_servers_other_events_are_no_fault() {
    let device = json!({"devEui": "0a"});
    for event in [
        json!({"deviceInfo": device, "devAddr": "01"}),
        json!({"deviceInfo": device, "margin": 7, "batteryLevel": 88.5}),
        json!({"deviceInfo": device, "acknowledged": true, "fCntDown": 3}),
        json!({"deviceInfo": device, "fCnt": 3, "fPort": 0, "data": "", "rxInfo": []}),
        json!({"end_device_ids": {"device_id": "a"}, "join_accept": {"session_key_id": "k"}}),
    ] {
        assert_eq!(message(json!({}), event.to_string()), [""; 0], "{event}");
    }
}
