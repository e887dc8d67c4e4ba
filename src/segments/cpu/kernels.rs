//! The kernels that the walk calls.

use foldsmith_balancer::{Access, BLOCK, LANES, PADDING};
use foldsmith_jit::loops::{Gather, Kernel, Map, Operand, RaggedAcross, RaggedAlong, Role};
use foldsmith_jit::ragged::Ragged;
use foldsmith_jit::reducer::Pass;
use foldsmith_jit::scalar::{Expr, Function, Scalar, Type};

use crate::cpu::{KernelId, KernelList, Scales};

/// A block's rows are folded by the kernel for the first of these that none of them is longer than.
pub(super) const LONGEST: [usize; 4] = [8, 16, LANES, BLOCK];
/// The stream of the first output's previous contents, which a product with `beta` adds to.
pub(super) const ACCUMULATED: Role = Role::Further(0);

pub(super) fn output_role(number: usize) -> Role {
    Role::Further(1 + number as u8)
}

pub(super) struct Kernels {
    /// Makes a block's elements, unless those are the input as it lies. With features, it only collects the weights.
    pub gather: Option<KernelId>,
    pub passes: Vec<PassKernels>,
    /// From the last pass's folds of whole rows to the outputs.
    pub finish_rows: KernelId,
    /// Merges the two sources of `Input`.
    pub merge: KernelId,
    pub copy: KernelId,
    /// From a state, and a length in `Extra`, to the outputs.
    pub finish: KernelId,
}

pub(super) struct PassKernels {
    /// For each of [`LONGEST`].
    pub folds: [KernelId; LONGEST.len()],
    /// Also reads the rows' starts in `Extra`, and each one's first index in `Uniforms`.
    pub close: KernelId,
    /// For a retry.
    pub scales: Option<Scales>,
}

/// A row's length, from the low bits of its start and of its end.
fn row_len<'g>(starts: &[Expr<'g>]) -> Expr<'g> {
    (starts[1] - starts[0]).cast(Type::I32)
}

impl Kernels {
    pub fn new(ragged: &Ragged, lookups: &[Option<Type>], features: usize) -> (Self, KernelList) {
        let (reducer, mut list) = (&ragged.reducer, KernelList::default());
        let (last, state) = (reducer.passes.len() - 1, reducer.state_types());
        let feature_lanes = features.next_power_of_two();
        // A tile's columns are the features, and its rows the rows. Without features its columns are the rows.
        let (per_row, most_lanes) =
            if features == 1 { (Access::CONTIGUOUS, PADDING) } else { (Access::BROADCAST, feature_lanes) };
        let of_rows = |role, words, sources| Operand { access: per_row, sources, ..Operand::scratch(role, words) };
        let folded = |pass: usize| {
            let (folds, context) = (reducer.passes[pass].identity.len(), reducer.passes[pass].context.len());
            vec![
                Operand::scratch(Role::Input, folds),
                Operand::scratch(Role::Context, context),
                of_rows(Role::Extra, 1, 2),
            ]
        };
        let closing = |pass: usize, rest: &[Type]| {
            let own = &reducer.passes[pass];
            [&own.fold_types()[..], &own.context, &[Type::U16; 2], rest].concat()
        };

        let gathered = match (features, ragged.weights) {
            (1, 0) => lookups.iter().any(Option::is_some).then(|| (ragged.map.clone(), lookups)),
            (1, _) => Some((ragged.map.clone(), lookups)),
            (_, weights) => (weights > 0).then(|| (Function::identity(&ragged.map.parameters()[1..]), &lookups[1..])),
        };
        let gather = gathered.map(|(map, indices)| {
            list.add("gather", Kernel::Gather(Gather { map, words: ragged.words, indices: indices.to_vec() }))
        });
        let passes = reducer.passes.iter().enumerate().map(|(number, pass)| {
            let folds = if features == 1 {
                LONGEST.map(|longest| {
                    list.add(
                        "fold",
                        Kernel::RaggedAlong(RaggedAlong {
                            pass: pass.clone(),
                            longest,
                            prefetches: gather.is_none()
                                && Some(number) == reducer.passes.iter().rposition(Pass::is_full),
                        }),
                    )
                })
            } else {
                let across = RaggedAcross { pass: pass.clone(), index: lookups[0], most_lanes: feature_lanes };
                [list.add("fold", Kernel::RaggedAcross(across)); _]
            };
            let function = Function::new(&closing(number, &[Type::I64]), |graph, v| {
                let (own, rest) = v.split_at(v.len() - 3);
                ragged.close(number).call(graph, &[own, &[row_len(rest), rest[2]]].concat())
            });
            let inputs = [folded(number), vec![of_rows(Role::Uniforms, 1, 1)]].concat();
            let outputs = vec![Operand::scratch(Role::Output, function.results().len())];
            let close = list.add("close", Kernel::Map(Map { function, inputs, outputs, most_lanes }));
            PassKernels { folds, close, scales: Scales::of(pass) }
        });
        let passes = passes.collect();

        let values = |role, words| Operand::exact(role, words, Access::Step(ragged.words as isize));
        let given = vec![ragged.input; ragged.accumulated() + ragged.numbers];
        let finishing = |function, own: Vec<Operand>, most_lanes| {
            let numbers = Operand::exact(Role::Uniforms, ragged.numbers, Access::BROADCAST);
            let inputs = [own, vec![values(ACCUMULATED, ragged.accumulated()), numbers]].concat();
            let outputs = (0..ragged.outputs().len()).map(|number| values(output_role(number), ragged.words)).collect();
            Kernel::Map(Map { function, inputs, outputs, most_lanes })
        };
        let of_folds = Function::new(&closing(last, &given), |graph, v| {
            let (own, rest) = v.split_at(v.len() - 2 - given.len());
            let (len, first) = (row_len(rest), graph.constant(Scalar::from_bits(Type::I64, 0)));
            let state = ragged.close(last).call(graph, &[own, &[len, first]].concat());
            ragged.finish(Type::I32).call(graph, &[&state[..], &[len], &rest[2..]].concat())
        });
        let finish_rows = list.add("finish rows", finishing(of_folds, folded(last), most_lanes));

        let states = |role, sources| Operand { sources, ..Operand::exact(role, state.len(), Access::CONTIGUOUS) };
        let own = vec![states(Role::Input, 1), Operand::exact(Role::Extra, 1, Access::BROADCAST)];
        let finish = list.add("finish", finishing(ragged.finish(Type::I64), own, feature_lanes));
        let [merge, copy] = [("merge", reducer.merge.clone(), 2), ("copy", Function::identity(&state), 1)].map(
            |(name, function, sources)| {
                let (inputs, outputs) = (vec![states(Role::Input, sources)], vec![states(Role::Output, 1)]);
                list.add(name, Kernel::Map(Map { function, inputs, outputs, most_lanes: feature_lanes }))
            },
        );
        (Self { gather, passes, finish_rows, merge, copy, finish }, list)
    }
}
