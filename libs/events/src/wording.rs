//! Serde's messages in words that need no knowledge of Rust, for manifests and devices' messages alike.

const FIELDS: &str = "a set of fields";

/// What is wrong with a value, to follow the name of its field. A message of another sort stays as it is.
pub fn in_plain_words(message: &str) -> String {
    let reworded = || {
        // A quoted value may hold these words too, so the last of them counts.
        let (found, wanted) = message.rsplit_once(", expected ")?;
        if let Some(word) = found.strip_prefix("unknown variant ") {
            return Some(format!("is {word}, and must be {wanted}"));
        }
        if let Some(length) = found.strip_prefix("invalid length ") {
            let wanted = if wanted.starts_with("fewer elements") { "shorter" } else { sort_wanted(wanted) };
            return Some(format!("is a list of {length}, and must be {wanted}"));
        }
        let found = found.strip_prefix("invalid type: ").or_else(|| found.strip_prefix("invalid value: "))?;
        let is_number_as_text = found.starts_with("string ") && matches!(wanted, "f32" | "f64");
        let advice =
            if is_number_as_text { "; write it like 21.5, with no quotes, comma or unit" } else { "" };
        Some(format!("is {}, and must be {}{advice}", value_found(found), sort_wanted(wanted)))
    };
    reworded().unwrap_or_else(|| message.into())
}

fn value_found(found: &str) -> String {
    if let Some(text) = found.strip_prefix("string ") {
        return format!("the text {text}");
    }
    match (found, found.split('`').nth(1)) {
        (_, Some(value)) => value.into(),
        ("sequence", _) => "a list".into(),
        ("map", _) => FIELDS.into(),
        ("null" | "unit value", _) => "empty".into(),
        _ => found.into(),
    }
}

fn sort_wanted(wanted: &str) -> &str {
    match wanted {
        "f32" | "f64" => "a number",
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "u32" => "a whole number from 0 to 4294967295",
        "u64" | "usize" => "a whole number, 0 or more",
        "i32" | "i64" => "a whole number",
        "a string" | "a borrowed string" => "text",
        "a boolean" => "true or false",
        "a sequence" => "a list",
        "a map" => FIELDS,
        "string or map" | "variant identifier" | "map with a single key" | "unit" => "one word",
        _ if wanted.starts_with("struct ") => FIELDS,
        _ if wanted.starts_with("enum ") => "one word",
        _ => wanted,
    }
}
