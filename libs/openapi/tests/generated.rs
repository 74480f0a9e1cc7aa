use axum::Json;
use axum::extract::Path;
use axum::http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use swale_openapi::{Operation, Route, document, typescript};

#[derive(Deserialize, JsonSchema)]
struct BedPath {
    /// The bed's name.
    bed: String,
}

#[derive(Serialize, JsonSchema)]
struct Bed {
    name: String,
    /// Null while it is fallow.
    crop: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    corner: Option<Corner>,
    yields: Vec<Option<u32>>,
}

#[derive(Serialize, JsonSchema)]
struct Corner(f64, f64);

async fn bed(Path(path): Path<BedPath>) -> Json<Bed> {
    Json(Bed { name: path.bed, crop: None, corner: Some(Corner(0.0, 0.0)), yields: Vec::new() })
}

fn beds() -> Value {
    let route = Route::<()>::new(Operation::new(Method::GET, "/beds/{bed}", "getBed", "One bed"), bed);
    document(json!({"title": "Beds", "version": "1"}), [route.operation])
}

#[test]
fn an_operation_has_the_parameters_and_the_answer_of_its_handler() {
    let operation = &beds()["paths"]["/beds/{bed}"]["get"];
    let schema = json!({"type": "string"});
    let parameter = json!({"name": "bed", "in": "path", "required": true, "description": "The bed's name.", "schema": schema});
    assert_eq!(operation["parameters"], json!([parameter]));
    let answer = &operation["responses"]["200"]["content"]["application/json"]["schema"];
    assert_eq!(answer["$ref"], "#/components/schemas/Bed");
}

#[test]
fn a_field_that_is_left_out_is_optional_and_one_that_is_sent_as_null_is_nullable() {
    let expected = "\
export interface Bed {
  corner?: Corner;
  /** Null while it is fallow. */
  crop: string | null;
  name: string;
  yields: (number | null)[];
}

export type Corner = [number, number];
";
    assert_eq!(typescript(&beds()), expected);
}
