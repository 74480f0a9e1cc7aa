//! What one method of one path takes and gives.

use std::collections::BTreeMap;

use axum::http::{Method, StatusCode};
use schemars::{JsonSchema, Schema, SchemaGenerator};

/// A schema is made only for a document, so a server's start doesn't pay for it.
pub(crate) type MakeSchema = fn(&mut SchemaGenerator) -> Schema;

#[derive(Clone)]
pub struct Operation {
    pub(crate) method: Method,
    pub(crate) path: &'static str,
    pub(crate) id: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) description: Option<&'static str>,
    /// Each is a place, such as `query`, and a struct whose fields are the parameters in that place.
    pub(crate) parameters: Vec<(&'static str, MakeSchema)>,
    pub(crate) bodies: Vec<Content>,
    pub(crate) answers: BTreeMap<StatusCode, Answer>,
}

/// The body of a request or of an answer.
#[derive(Clone, Copy)]
pub struct Content {
    pub(crate) media_type: &'static str,
    pub(crate) schema: Option<MakeSchema>,
}

#[derive(Clone)]
pub struct Answer {
    pub(crate) description: &'static str,
    pub(crate) content: Option<Content>,
    pub(crate) headers: Vec<(&'static str, MakeSchema)>,
}

impl Operation {
    /// Generators of clients name their functions after `id`.
    pub fn new(method: Method, path: &'static str, id: &'static str, summary: &'static str) -> Self {
        Self {
            method,
            path,
            id,
            summary,
            description: None,
            parameters: Vec::new(),
            bodies: Vec::new(),
            answers: BTreeMap::new(),
        }
    }

    pub fn description(mut self, text: &'static str) -> Self {
        self.description = Some(text);
        self
    }

    /// The fields of `T` are the parameters in the path.
    pub fn path<T: JsonSchema>(mut self) -> Self {
        self.parameters.push(("path", T::json_schema));
        self
    }

    /// The fields of `T` are parameters in the query.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        self.parameters.push(("query", T::json_schema));
        self
    }

    /// The fields of `T` are headers of the request.
    pub fn headers<T: JsonSchema>(mut self) -> Self {
        self.parameters.push(("header", T::json_schema));
        self
    }

    /// Adds one of the media types that the request's body may have.
    pub fn body(mut self, content: Content) -> Self {
        self.bodies.push(content);
        self
    }

    pub fn answer(mut self, status: StatusCode, answer: Answer) -> Self {
        self.answers.insert(status, answer);
        self
    }
}

impl Content {
    pub fn of<T: JsonSchema>(media_type: &'static str) -> Self {
        Self { media_type, schema: Some(SchemaGenerator::subschema_for::<T>) }
    }

    pub fn json<T: JsonSchema>() -> Self {
        Self::of::<T>("application/json")
    }

    /// For a format that JSON Schema can't describe.
    pub fn binary(media_type: &'static str) -> Self {
        Self { media_type, schema: None }
    }
}

impl Answer {
    pub fn new(description: &'static str, content: Content) -> Self {
        Self { description, content: Some(content), headers: Vec::new() }
    }

    pub fn empty(description: &'static str) -> Self {
        Self { description, content: None, headers: Vec::new() }
    }

    /// Adds a header that the answer always has.
    pub fn header<T: JsonSchema>(mut self, name: &'static str) -> Self {
        self.headers.push((name, SchemaGenerator::subschema_for::<T>));
        self
    }
}
