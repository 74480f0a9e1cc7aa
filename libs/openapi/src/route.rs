//! A handler together with its description, so that neither changes without the other.

use axum::Json;
use axum::extract::{Path, State};
use axum::handler::Handler;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{MethodFilter, MethodRouter, on};
use schemars::JsonSchema;

use crate::operation::{Answer, Content, Operation};

pub struct Route<S> {
    pub path: &'static str,
    pub handler: MethodRouter<S>,
    pub operation: Operation,
}

impl<S: Clone + Send + Sync + 'static> Route<S> {
    /// Adds to `operation` what the handler's arguments take, and what it returns.
    pub fn new<H, T: 'static, Arguments>(operation: Operation, handler: H) -> Self
    where
        H: Handler<T, S> + Signature<Arguments>,
    {
        let method = MethodFilter::try_from(operation.method.clone()).expect("the method is a standard one");
        Self { path: operation.path, handler: on(method, handler), operation: H::describe(operation) }
    }
}

/// An argument of a handler.
pub trait Input {
    fn describe(operation: Operation) -> Operation;
}

/// What a handler returns when it succeeds.
pub trait Output {
    fn content() -> Content;
}

impl<S> Input for State<S> {
    fn describe(operation: Operation) -> Operation {
        operation
    }
}

impl Input for HeaderMap {
    fn describe(operation: Operation) -> Operation {
        operation
    }
}

impl<T: JsonSchema> Input for Path<T> {
    fn describe(operation: Operation) -> Operation {
        operation.path::<T>()
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn content() -> Content {
        Content::json::<T>()
    }
}

/// A type doesn't tell which statuses its failures have, so the [`Operation`] lists those.
impl<T: Output, Failure> Output for Result<T, Failure> {
    fn content() -> Content {
        T::content()
    }
}

/// An async function whose arguments are [`Input`]s, and whose result is an [`Output`].
pub trait Signature<Arguments> {
    fn describe(operation: Operation) -> Operation;
}

macro_rules! signature {
    ($($argument:ident),+) => {
        impl<F, Returned, $($argument: Input),+> Signature<($($argument,)+)> for F
        where
            F: Fn($($argument),+) -> Returned,
            Returned: Future<Output: Output>,
        {
            fn describe(operation: Operation) -> Operation {
                $(let operation = $argument::describe(operation);)+
                operation.answer(StatusCode::OK, Answer::new("The answer", Returned::Output::content()))
            }
        }
    };
}

signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);
