//! Finds the instructions that a scalar function takes in a loop.

use std::ops::Range;

use super::{Builder, Capabilities, Inst, Op, Value};
use crate::scalar::Function;

/// Sums `weight` over the arithmetic instructions of one further step of a loop that applies `function` to vectors of
/// `lanes`. Its first `carried` parameters get the previous step's results, and those in `unchanging` are the same in all
/// steps. What the builder hoists or cancels between steps therefore does not count.
pub fn weigh_step(
    function: &Function,
    (carried, unchanging): (usize, Range<usize>),
    lanes: usize,
    capabilities: Capabilities,
    weight: impl Fn(&Inst) -> usize,
) -> usize {
    let of_steps = |steps: usize| -> usize {
        let mut b = Builder::new(capabilities);
        let address = b.argument(0);
        let address = b.in_register(address);
        let load = |b: &mut Builder, position: usize| b.load_whole(address, function.parameters()[position], lanes);
        let hoisted =
            b.hoist_function(function, lanes, |b, position| unchanging.contains(&position).then(|| load(b, position)));
        let mut fold: Vec<Value> = (0..carried).map(|position| load(&mut b, position)).collect();
        for _ in 0..steps {
            let argument =
                |b: &mut Builder, _, position: usize| fold.get(position).copied().unwrap_or_else(|| load(b, position));
            fold = b.call_hoisted(function, lanes, &[&hoisted], argument).remove(0);
            fold.drain(carried..).for_each(|result| b.store_whole(address, result));
        }
        fold.into_iter().for_each(|word| b.store_whole(address, word));
        b.finish().insts.iter().filter(|inst| is_arithmetic(inst.op)).map(&weight).sum()
    };
    of_steps(2) - of_steps(1)
}

fn is_arithmetic(op: Op) -> bool {
    use Op::{Binary, Compare, Convert, Fma, Ordered, Select, Shift, Shuffle, Unary};
    matches!(op, Unary(_) | Binary(_) | Shift(..) | Compare(_) | Ordered | Fma | Select | Convert(_) | Shuffle(_))
}
