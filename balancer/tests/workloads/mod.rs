//! The benchmark table as the planner sees it.

use foldsmith_balancer::{Machine, Operands, Plan, Problem, SymbolicSize, Traits, Tuple, Work};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Axis {
    pub len: usize,
    /// `None` on every axis of a row-major input.
    pub stride: Option<isize>,
    pub reduced: bool,
    pub dynamic: bool,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: &'static str,
    pub axes: Vec<Axis>,
    pub traits: Traits,
    pub memory_order: bool,
}

impl Case {
    pub fn new(name: &'static str, traits: Traits, shape: &[usize], reduced: &[usize]) -> Self {
        let axis = |(position, &len)| Axis { len, reduced: reduced.contains(&position), ..Axis::default() };
        Self { name, axes: shape.iter().enumerate().map(axis).collect(), traits, memory_order: false }
    }

    pub fn plan(&self, machine: Machine) -> Plan {
        let len = |number: usize| match self.axes[number] {
            Axis { dynamic: true, .. } => SymbolicSize::variable(number),
            Axis { len, .. } => SymbolicSize::constant(len as isize),
        };
        let numbers = || 0..self.axes.len();
        let dense = |number: usize, counts: fn(&Axis) -> bool| {
            let inner = numbers().filter(|&inner| inner > number && counts(&self.axes[inner]));
            if counts(&self.axes[number]) {
                inner.map(len).fold(SymbolicSize::ONE, SymbolicSize::times)
            } else {
                SymbolicSize::ZERO
            }
        };
        let axis = |number: usize| foldsmith_balancer::Axis { len: len(number), reduced: self.axes[number].reduced };
        let input = |number: usize| self.axes[number].stride.map_or(dense(number, |_| true), SymbolicSize::constant);
        let problem = Problem {
            axes: numbers().map(axis).collect(),
            bounds: self.axes.iter().map(|axis| axis.len).collect(),
            is_dynamic: self.axes.iter().any(|axis| axis.dynamic),
            input: numbers().map(input).collect(),
            output: numbers().map(|number| dense(number, |axis| !axis.reduced)).collect(),
            operands: Operands::default(),
            memory_order: self.memory_order,
            work: Work::Reduce,
            traits: self.traits,
            operations: 0,
        };
        Plan::new(&problem, machine)
    }
}

/// Traits like those of a built-in reducer. The real ones come from its definition, which the planner never sees.
pub fn traits(op: &str, dtype: &str) -> Traits {
    let element_bytes = dtype.trim_start_matches(char::is_alphabetic).parse().map_or(1, |bits: usize| bits / 8);
    let sum_bytes = if dtype.contains('f') { element_bytes.max(4) } else { 8 };
    let (words, word_bytes, passes, element_cost, merge_cost, exact) = match op {
        "sum" | "mean" | "sumsq" => (1, sum_bytes, 1, 1, 1, !dtype.contains('f')),
        "l2" => (1, 8, 1, 2, 1, false),
        "max" | "absmax" | "any" => (1, element_bytes, 1, 2, 2, true),
        "argmax" => (2, 8, 2, 7, 6, true),
        "mean_var" => (5, sum_bytes, 2, 4, 50, false),
        "logsumexp" => (2, sum_bytes, 2, 18, 24, false),
        _ => panic!("no traits for {op}"),
    };
    let state = Tuple { words, word_bytes };
    Traits {
        element: Tuple { words: 1, word_bytes: element_bytes },
        state,
        working: state,
        lane_bytes: if exact { element_bytes } else { word_bytes },
        passes,
        rereads: op.starts_with("arg") || op == "logsumexp",
        retries: op == "mean_var",
        element_cost,
        merge_cost,
        exact,
        positional: op == "argmax",
        idempotent: ["max", "absmax", "argmax", "any"].contains(&op),
        ranks_blocks: op == "argmax",
        joins_commute: true,
        steps_by_merging: passes == 1 && !["sumsq", "l2"].contains(&op),
    }
}

pub fn table() -> Vec<Case> {
    let case = |line: &'static str| {
        let fields: Vec<&str> = line.split(',').collect();
        let numbers = |field: &str| -> Vec<usize> { field.split(['x', ' ']).map(|n| n.parse().unwrap()).collect() };
        Case::new(fields[0], traits(fields[1], fields[2]), &numbers(fields[3]), &numbers(fields[5]))
    };
    include_str!("../../../cli/workloads.csv").lines().skip(1).map(case).collect()
}
