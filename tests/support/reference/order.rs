//! The order: lanes, blocks, the tree over blocks, and runs.

pub const BLOCK: usize = 512;
const LANES: usize = 32;

pub trait Reducer<A> {
    type State: Copy;
    fn reduce_block(&self, block: &[A]) -> Self::State;
    fn merge(&self, a: Self::State, b: Self::State) -> Self::State;
}

/// The last state of `elements`, which are a row-major array whose axes are the `runs`.
pub fn reduce_runs<A, R: Reducer<A>>(reducer: &R, runs: &[usize], elements: &[A]) -> R::State {
    let merge = |a, b| reducer.merge(a, b);
    let (&innermost, outer) = runs.split_last().unwrap();
    let mut states: Vec<R::State> =
        elements.chunks(innermost).map(|line| reduce_line(line, |block| reducer.reduce_block(block), merge)).collect();
    for &run in outer.iter().rev() {
        let reduce_block = |block: &[R::State]| fold_lanes(block, |first| first, merge, merge);
        states = states.chunks(run).map(|line| reduce_line(line, reduce_block, merge)).collect();
    }
    states[0]
}

fn reduce_line<X, S: Copy>(line: &[X], reduce_block: impl Fn(&[X]) -> S, merge: impl Fn(S, S) -> S) -> S {
    let mut states: Vec<S> = line.chunks(BLOCK).map(reduce_block).collect();
    while states.len() > 1 {
        states = states.chunks(2).map(|pair| if let [a, b] = *pair { merge(a, b) } else { pair[0] }).collect();
    }
    states[0]
}

pub fn fold<X: Copy, S: Copy>(block: &[X], start: S, step: impl Fn(S, X) -> S, join: impl Fn(S, S) -> S) -> S {
    fold_lanes(block, |first| step(start, first), &step, join)
}

fn fold_lanes<X: Copy, S: Copy>(
    block: &[X],
    begin: impl Fn(X) -> S,
    step: impl Fn(S, X) -> S,
    join: impl Fn(S, S) -> S,
) -> S {
    let mut lanes: Vec<S> = block.iter().take(LANES).map(|&first| begin(first)).collect();
    for index in LANES..block.len() {
        lanes[index % LANES] = step(lanes[index % LANES], block[index]);
    }
    for half in [16, 8, 4, 2, 1] {
        for upper in half..lanes.len() {
            lanes[upper - half] = join(lanes[upper - half], lanes[upper]);
        }
        lanes.truncate(half);
    }
    lanes[0]
}
