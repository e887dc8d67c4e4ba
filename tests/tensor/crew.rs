//! A host's workers each run their part of every kind of kernel.

use std::hash::{DefaultHasher, Hasher};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex};
use std::time::Duration;
use std::{panic, thread};

use foldsmith::{
    CopyRanges, Crew, DType, Error, ErrorKind, Expr, Fuse, Op, Pool, RangeRequest, Ranges, Reduce, Segments, Softmax,
    Spmv,
};

const PARTS: usize = 3;
const SHAPE: [usize; 2] = [128, 1024];
const LEN: usize = SHAPE[0] * SHAPE[1];

type Step = Box<dyn Fn(&[f32], &mut [f32], &dyn Pool) -> Result<(), Error> + Sync>;

/// Each reads `LEN` elements, and writes at most as many.
fn steps(threads: usize) -> Result<[Step; 4], Error> {
    let request = RangeRequest { peer: 0, source: 0, destination: 0, size: LEN };
    let (ranges, copier) =
        (Ranges::new(&[LEN], LEN, [request])?, CopyRanges::new(DType::F32).threads(threads).compile()?);
    let fuse = Fuse::new().input(DType::F32, &SHAPE).axes(&[1]).threads(threads);
    let softmax = fuse.write(Softmax::new(Expr::input(0)).logarithms()).compile()?;
    let offsets: Vec<u32> = (0..=LEN as u32).step_by(2).collect();
    let indices: Vec<u32> = (0..LEN as u32).rev().collect();
    let (pattern, spmv) =
        (Segments::new(&offsets)?.gathering(&indices, LEN)?, Spmv::new(DType::F32).threads(threads).compile()?);
    let variance = Reduce::new(Op::Var, DType::F32, &[LEN]).threads(threads).compile()?;
    Ok([
        Box::new(move |x, y, pool| copier.call(&ranges).input(x).output(y).pool(pool).run()),
        Box::new(move |x, y, pool| softmax.call().input(x).output(y).pool(pool).run()),
        Box::new(move |x, y, pool| spmv.call(&pattern).input(x).input(x).output(y).pool(pool).run()),
        Box::new(move |x, y, pool| variance.call().input(x).output(y).pool(pool).run()),
    ])
}

/// Has `schedule` run each part of a chain of calls, with no barrier, and returns a hash of all that each part then
/// saw.
fn chain(crew: &Crew, steps: &[Step], schedule: impl FnOnce(&(dyn Fn(usize) + Sync))) -> Vec<u64> {
    let buffers: Vec<_> = (0..=steps.len()).map(|_| Mutex::new(vec![0f32; LEN])).collect();
    buffers[0].lock().unwrap().iter_mut().enumerate().for_each(|(at, x)| *x = (at * at % 1009) as f32 / 300.);
    let (calls, seen) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    schedule(&|part| {
        for (step, pair) in steps.iter().zip(buffers.windows(2)) {
            let call = |pool: &dyn Pool| {
                calls.fetch_add(1, Ordering::Relaxed);
                step(&pair[0].lock().unwrap(), &mut pair[1].lock().unwrap(), pool)
            };
            crew.run_part(part, call).unwrap();
        }
        let mut hasher = DefaultHasher::new();
        buffers.iter().for_each(|buffer| buffer.lock().unwrap().iter().for_each(|x| hasher.write_u32(x.to_bits())));
        seen.lock().unwrap().push(hasher.finish());
    });
    assert_eq!(calls.into_inner(), steps.len());
    seen.into_inner().unwrap()
}

fn at_once(work: &(dyn Fn(usize) + Sync)) {
    thread::scope(|scope| (0..PARTS).for_each(|part| drop(scope.spawn(move || work(part)))));
}

#[test]
fn any_schedule_of_parts_gives_the_bits_of_one_thread() -> Result<(), Error> {
    let alone = chain(&Crew::new(1)?, &steps(1)?, |work| work(0))[0];
    let (crew, steps) = (Crew::new(PARTS)?, steps(PARTS)?);
    for order in [[0, 1, 2], [2, 0, 1]] {
        assert_eq!(chain(&crew, &steps, |work| order.into_iter().for_each(work)), [alone; PARTS]);
        assert_eq!(chain(&crew, &steps, at_once), [alone; PARTS]);
    }
    Ok(())
}

#[test]
fn every_part_helps_with_each_task_even_after_sleeping() {
    let (crew, everyone) = (Crew::<Error>::new(PARTS).unwrap(), Barrier::new(PARTS));
    at_once(&|part| {
        for pause in [0, 5, 0] {
            let call = |pool: &dyn Pool| {
                for _ in 0..2 {
                    thread::sleep(Duration::from_millis(pause));
                    let helpers = Mutex::new(Vec::new());
                    pool.run(PARTS, &|| {
                        let mut helpers = helpers.lock().unwrap();
                        if !helpers.contains(&thread::current().id()) {
                            helpers.push(thread::current().id());
                            drop(helpers);
                            everyone.wait();
                        }
                    });
                    assert_eq!(helpers.into_inner().unwrap().len(), PARTS);
                }
                Ok(())
            };
            crew.run_part(part, call).unwrap();
        }
    });
}

#[test]
fn each_part_gets_each_calls_own_outcome() {
    let crew = Crew::new(PARTS).unwrap();
    let outcome =
        |number: usize| if number.is_multiple_of(3) { Crew::<Error>::new(number << 20).map(drop) } else { Ok(()) };
    let work =
        |part| (0..2000).for_each(|number| assert_eq!(crew.run_part(part, |_| outcome(number)), outcome(number)));
    (0..PARTS).rev().for_each(work);
    at_once(&work);
    assert_eq!(crew.run_part(PARTS, |_| Ok(())).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn a_panic_is_an_error_for_every_part_and_the_crew_goes_on() {
    let crew = Crew::<Error>::new(2).unwrap();
    let panicking = |pool: &dyn Pool| {
        pool.run(2, &|| panic::resume_unwind(Box::new(())));
        Ok(())
    };
    let error = crew.run_part(1, panicking).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Internal);
    assert_eq!(crew.run_part(0, |_| Ok(())), Err(error));
    assert_eq!([0, 1].map(|part| crew.run_part(part, |_| Ok(()))), [Ok(()), Ok(())]);
}
