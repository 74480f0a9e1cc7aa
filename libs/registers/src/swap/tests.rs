#![allow(clippy::unwrap_used)]

use serde_json::json;

use super::*;

const TEMPHUM_5: &str = "(D030)0005002900050000000001 00000001";
const AIR_OF_5: &str = "(D030)0005002A00050C 02CB 01E0";

fn hear(network: &mut Network, line: &str, now: i64) -> Result<String, Skip> {
    Ok(match network.hear(format!("{}\r\n", line.replace(' ', "")).as_bytes(), now)? {
        Heard::Readings { node, readings } => {
            readings.iter().fold(node.to_string(), |text, one| format!("{text} {}={}", one.name, one.value))
        }
        other => format!("{other:?}"),
    })
}

#[test]
fn a_node_is_decoded_by_its_product_code_in_either_address_size() {
    let network = &mut Network::default();
    assert_eq!(hear(network, "(D030)0005000100050C 02CB 01E0", 0), Err(Skip::NoProductCode(5)));
    for (line, heard) in [
        (TEMPHUM_5, "NewProductCode"),
        (AIR_OF_5, "5 temperature=21.5 humidity=48"),
        ("(D030)0005002B00050B 0C1C", "5 battery=3100"),
        ("(D030)0005002C00050A 003C", "Nothing"),
        ("(D030)0501000001 05 0C", "Nothing"),
        ("(1A2F)0000 00 01 80 0102 0102 00 00000001 0000000E", "NewProductCode"),
        ("(1A2F)0000 10 02 80 0009 0102 0C 0200 0155", "258 moisture_raw_1=512 moisture_raw_2=341"),
    ] {
        assert_eq!(hear(network, line, 0).as_deref(), Ok(heard));
    }
    assert_eq!(network.hear(b"\0Modem ready!\r\n", 0), Ok(Heard::Nothing));
}

#[test]
fn a_repeaters_copy_is_dropped_but_not_the_same_nonce_later() {
    let network = &mut Network::new(Vec::new(), BTreeMap::from([(5, Product::TempHum)]));
    assert!(hear(network, AIR_OF_5, 0).is_ok());
    assert_eq!(hear(network, "(1A2F)0009102A00050C 02CB 01E0", 2_500), Err(Skip::Duplicate));
    assert!(hear(network, "(D030)0005002B00050C 02CB 01E0", 2_600).is_ok());
    assert!(hear(network, AIR_OF_5, 60_000).is_ok());
}

#[test]
fn what_cannot_be_decoded_gives_its_cause_and_no_number() {
    let network = &mut Network::default();
    hear(network, TEMPHUM_5, 0).unwrap();
    hear(network, "(D030)0007000100070000000002 00000009", 0).unwrap();
    for (line, words) in [
        ("(D030)0005022A00050C 02CB 01E0", "encrypted"),
        ("(D030)0005042A9FE1B3 77C2 0D14", "encrypted"),
        ("(D030)0005002A00050C 02CB 01", "has 3 bytes"),
        ("(D030)0005002A00050C 02CB 01E0 00", "has 5 bytes"),
        ("(D030)0005002A00050C 02CB 01E", "not a SWAP packet"),
        ("(D030)0005002A8005", "not a SWAP packet"),
        ("moisture,41", "not a SWAP packet"),
        ("(D030)0007000200070C 0001", "node 7 is product 9 of manufacturer 2"),
    ] {
        let cause = hear(network, line, 0).unwrap_err().to_string();
        assert!(cause.contains(words), "{line}: {cause}");
    }
}

#[test]
fn a_users_list_comes_before_the_product_for_the_nodes_that_it_names() {
    let fields =
        json!([{"name": "soil", "register": 12, "byte": 2, "type": "u16", "scale": 0.1, "nodes": [6]}]);
    let network = &mut Network::new(serde_json::from_value(fields).unwrap(), BTreeMap::new());
    hear(network, TEMPHUM_5, 0).unwrap();
    assert_eq!(hear(network, "(1A2F)0009100700060C 0200 0155", 0).unwrap(), "6 soil=34.1");
    assert_eq!(hear(network, AIR_OF_5, 0).unwrap(), "5 temperature=21.5 humidity=48");
    assert!(hear(network, "(1A2F)0009100800060C 0200 01", 0).is_err());
}

#[test]
fn the_irrigation_scenario_takes_no_other_product_for_soil_and_no_short_value() {
    let sensors: serde_json::Value =
        serde_json::from_str(include_str!("../../../../scenarios/irrigation/agent/sensors.json")).unwrap();
    let fields = serde_json::from_value(sensors[0]["registers"].clone()).unwrap();
    let network = &mut Network::new(fields, BTreeMap::from([(6, Product::SoilMoisture)]));
    assert_eq!(hear(network, "(D030)0005000100050C 02CB 01E0", 0), Err(Skip::NoProductCode(5)));
    hear(network, TEMPHUM_5, 0).unwrap();
    assert_eq!(hear(network, AIR_OF_5, 0).unwrap(), "5 temperature=21.5 humidity=48");
    assert_eq!(hear(network, "(1A2F)0009100700060C 0200 0155", 0).unwrap(), "6 soil_moisture=25.6");
    assert!(hear(network, "(1A2F)0009100800060C 00 0155", 0).is_err());
}
