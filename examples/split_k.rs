//! A matrix product with a small result and a long inner dimension. Its tiles are too few for the threads, so groups of
//! threads split the inner dimension and merge their partial products.

use std::ops::Range;
use std::thread;

use foldsmith::{DType, Error, GroupReduce, Op, Tiling};

const M: usize = 24;
const N: usize = 50;
const K: usize = 20_000;
const TILE: [usize; 2] = [32, 32];
const THREADS: usize = 8;

/// Sets `buffer` to one tile of `a[:, terms] * b[terms, :]`.
fn multiply_tile(a: &[f32], b: &[f32], [rows, columns]: [Range<usize>; 2], terms: Range<usize>, buffer: &mut [f32]) {
    buffer.fill(0.0);
    for (row, sums) in rows.zip(buffer.chunks_mut(TILE[1])) {
        for k in terms.clone() {
            for (sum, factor) in sums.iter_mut().zip(&b[k * N..][columns.clone()]) {
                *sum += a[row * K + k] * factor;
            }
        }
    }
}

fn multiply(a: &[f32], b: &[f32]) -> Result<Vec<f32>, Error> {
    let tiling = Tiling::new([M, N], TILE)?;
    let reducer = GroupReduce::tiled(Op::Sum, DType::F32, tiling, K).threads(THREADS).compile()?;
    let balance = reducer.balance();
    println!("{} tiles for {} groups of {} threads", tiling.tiles(), balance.groups(), balance.threads_per_group());

    let (mut product, mut scratch) = (vec![0.0; M * N], vec![0.0; reducer.scratch_len()]);
    let run = reducer.start(&mut product, &mut scratch)?;
    let work = |thread: usize| {
        run.compute(thread, |assignment, buffers| {
            let tiles = assignment.jobs().filter_map(|job| tiling.tile(job));
            for (tile, buffer) in tiles.zip(buffers.chunks_mut(tiling.tile_len())) {
                multiply_tile(a, b, tile, assignment.reduction(), buffer);
            }
        })?;
        run.wait(thread)?;
        run.merge(thread)
    };
    thread::scope(|scope| {
        let threads: Vec<_> = (0..THREADS).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("the work does not panic"))
    })?;
    run.finish()?;
    Ok(product)
}

fn main() -> Result<(), Error> {
    // Sums of these small integers are exact in any order, so the check can ask for equality.
    let a: Vec<f32> = (0..M * K).map(|index| (index % 11) as f32 - 4.0).collect();
    let b: Vec<f32> = (0..K * N).map(|index| (index % 13) as f32 - 5.0).collect();
    let product = multiply(&a, &b)?;

    for (index, &found) in product.iter().enumerate() {
        let (row, column) = (index / N, index % N);
        let expected: f32 = (0..K).map(|k| a[row * K + k] * b[k * N + column]).sum();
        assert_eq!(found, expected, "at row {row}, column {column}");
    }
    println!("the {M} x {N} product over {K} terms equals that of a plain loop");
    Ok(())
}
