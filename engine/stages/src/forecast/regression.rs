//! A ridge regression that forgets.

use serde::{Deserialize, Serialize};

use super::course::{INPUTS, Inputs};

/// It remembers examples of about this total share.
const MEMORY: f64 = 200.0;
/// Draws the coefficients to the `PRIOR`, as much as this many examples would.
const PENALTY: f64 = 8.0;
/// Before it has any example, it expects most of the usual change, which is the first input.
const PRIOR: f64 = 0.9;

#[derive(Serialize, Deserialize)]
pub(super) struct Regression {
    /// The lower triangle of XᵀWX, row by row.
    products: Vec<f64>,
    /// XᵀWy.
    targets: Inputs,
    coefficients: Inputs,
}

fn dot(one: &[f64], other: &[f64]) -> f64 {
    one.iter().zip(other).map(|(one, other)| one * other).sum()
}

fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
}

impl Regression {
    pub(super) fn new() -> Self {
        Self { products: vec![0.0; row_start(INPUTS)], targets: [0.0; INPUTS], coefficients: [0.0; INPUTS] }
    }

    pub(super) fn predict(&self, inputs: &Inputs) -> f64 {
        dot(&self.coefficients, inputs)
    }

    /// `share` is how much of an independent example this is. It counts from the next [`solve`](Self::solve).
    pub(super) fn add(&mut self, inputs: &Inputs, target: f64, share: f64, weight: f64) {
        let kept = 1.0 - share / MEMORY;
        for (row, input) in inputs.iter().enumerate() {
            let weighted = share * weight * input;
            for (product, other) in self.products[row_start(row)..row_start(row + 1)].iter_mut().zip(inputs) {
                *product = *product * kept + weighted * other;
            }
            self.targets[row] = self.targets[row] * kept + weighted * target;
        }
    }

    /// Solves the normal equations by Cholesky's method. The penalty keeps them positive definite.
    pub(super) fn solve(&mut self) {
        let mut lower = [[0.0; INPUTS]; INPUTS];
        let mut solution = self.targets;
        solution[0] += PENALTY * PRIOR;
        for row in 0..INPUTS {
            let products = &self.products[row_start(row)..];
            for column in 0..row {
                let known = dot(&lower[row][..column], &lower[column]);
                lower[row][column] = (products[column] - known) / lower[column][column];
            }
            let before = &lower[row][..row];
            let diagonal = (products[row] + PENALTY - dot(before, before)).max(PENALTY).sqrt();
            solution[row] = (solution[row] - dot(before, &solution)) / diagonal;
            lower[row][row] = diagonal;
        }
        for row in (0..INPUTS).rev() {
            let known: f64 = (row + 1..INPUTS).map(|later| lower[later][row] * solution[later]).sum();
            solution[row] = (solution[row] - known) / lower[row][row];
        }
        self.coefficients = solution;
    }
}
