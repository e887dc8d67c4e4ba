//! Batched ranges against a plain loop, bit for bit, in buffers that meet a guard page.

use fastrand::Rng;
use foldsmith::{CopyRanges, DType, ErrorKind, Input, Op, Output, RangeRequest, Ranges, Target};

use crate::case::Case;
use crate::support::compare::first_difference;
use crate::support::data::Data;
use crate::support::guarded::{Edge, Guarded};
use crate::support::pools::Serial;
use crate::support::settings;

fn request(peer: usize, source: usize, destination: usize, size: usize) -> RangeRequest {
    RangeRequest { peer, source, destination, size }
}

#[derive(Clone, Copy, Debug)]
struct Kind {
    from: DType,
    to: DType,
    accumulate: bool,
    coalesce: bool,
    target: Target,
}

impl Kind {
    fn of(dtype: DType, accumulate: bool, target: Target) -> Self {
        Self { from: dtype, to: dtype, accumulate, coalesce: true, target }
    }

    fn describe(self) -> CopyRanges {
        let Self { from, to, accumulate, coalesce, target } = self;
        CopyRanges::new(from).output_dtype(to).accumulate(accumulate).coalesce(coalesce).target(target)
    }

    fn expected(self, requests: &[RangeRequest], sources: &[Vec<u8>], mut result: Vec<u8>) -> Vec<u8> {
        let Self { from, to, accumulate, target, .. } = self;
        let each = Case { op: Op::Sum, from, to, sources: 1, distance: 0, row_steps: [0; 2], accumulate, target };
        for &RangeRequest { peer, source, destination, size } in requests {
            let read = &sources[peer][source * from.size()..][..size * from.size()];
            let written = &mut result[destination * to.size()..][..size * to.size()];
            if !accumulate && from == to && from != DType::Bool {
                written.copy_from_slice(read);
            } else {
                written.copy_from_slice(&each.expected(read, written, 1, size));
            }
        }
        result
    }

    /// Each buffer ends with the last element that a request names.
    fn check(self, rng: &mut Rng, peers: usize, requests: &[RangeRequest]) {
        let (mut lens, mut len) = (vec![0; peers], 0);
        for request in requests {
            lens[request.peer] = lens[request.peer].max(request.source + request.size);
            len = len.max(request.destination + request.size);
        }
        // A driver of wgpu may flush subnormals.
        let is_plain = self.target == Target::Wgpu || rng.bool();
        let data = if is_plain { Data::Ordinary } else { *rng.choice(Data::ALL).unwrap() };
        let sources: Vec<Vec<u8>> = lens.iter().map(|&len| data.generate(rng, self.from, len, 2)).collect();
        let before = data.generate(rng, self.to, len, 2);
        let mut pages: Vec<Guarded> = sources.iter().chain([&before]).map(|bytes| Guarded::new(bytes.len())).collect();
        let edge = if rng.usize(..4) == 0 { Edge::Start } else { Edge::End };
        let mut buffers = Vec::new();
        for (pages, bytes) in pages.iter_mut().zip(sources.iter().chain([&before])) {
            buffers.push(pages.at(edge, bytes.len()));
            buffers.last_mut().unwrap().copy_from_slice(bytes);
        }
        let (output, threads) = (buffers.pop().unwrap(), rng.usize(1..=4));

        settings::with_context(&(self, peers, requests.len(), data, edge, threads), || {
            let ranges = Ranges::new(&lens, len, requests.iter().copied()).unwrap();
            let copier = self.describe().threads(threads).compile().unwrap();
            assert_eq!(copier.target(), self.target);
            let inputs = buffers.iter().map(|bytes| Input::from_bytes(self.from, bytes));
            copier.run(&ranges, inputs, Output::from_bytes(self.to, output)).unwrap();
            let expected = self.expected(requests, &sources, before.clone());
            assert_eq!(first_difference(self.to, output, &expected), None, "the first wrong element");
        });
    }
}

/// Runs of adjacent requests, in any order. Sources and gaps are multiples of `unit`, and so are sizes below `most`.
fn random_requests(rng: &mut Rng, peers: usize, count: usize, [unit, most]: [usize; 2]) -> Vec<RangeRequest> {
    let (mut next, run) = (request(0, 0, 0, 0), [1, 4, 50][rng.usize(..3)]);
    let mut requests = Vec::new();
    for _ in 0..count {
        if rng.usize(..run) == 0 {
            match rng.usize(..3) {
                0 => next.peer = rng.usize(..peers),
                1 => next.source = unit * rng.usize(..100),
                _ => next.destination += unit * rng.usize(1..4),
            }
        }
        let size = unit * rng.usize(..=most / unit);
        requests.push(RangeRequest { size, ..next });
        next = request(next.peer, next.source + size, next.destination + size, 0);
    }
    rng.shuffle(&mut requests);
    requests
}

#[test]
fn every_type_copied_and_accumulated() {
    let mut rng = settings::rng("ranges of every type");
    let widening = [DType::F16, DType::BF16, DType::F8E4M3FN, DType::F8E5M2].map(|dtype| (dtype, DType::F32));
    let types = DType::ALL.iter().map(|&dtype| (dtype, dtype)).chain(widening);
    let kinds: Vec<_> = types.flat_map(|types| [false, true].map(|accumulate| (types, accumulate))).collect();
    for target in settings::targets() {
        for ((from, to), accumulate) in settings::sample(&mut rng, kinds.clone()) {
            let kind = Kind { from, to, accumulate, coalesce: rng.usize(..4) > 0, target };
            for sizes in [[1, 3], [1, 70], [16, 100]] {
                let requests = random_requests(&mut rng, 3, 150, sizes);
                kind.check(&mut rng, 3, &requests);
            }
        }
    }
}

#[test]
fn long_requests_alone_and_among_short_ones() {
    let mut rng = settings::rng("long ranges");
    for target in settings::targets() {
        let mixed = (0..200).map(|at| request(0, 2 * at, at, 1)).chain([request(0, 1, 202, 20_001)]).collect();
        for requests in [vec![request(0, 0, 0, 70_000)], vec![request(0, 3, 7, 40_001)], mixed] {
            let kind = Kind { coalesce: rng.bool(), ..Kind::of(DType::I32, true, target) };
            kind.check(&mut rng, 1, &requests);
        }
    }
}

#[test]
fn more_sources_than_one_launch_takes_and_none() {
    let mut rng = settings::rng("many sources");
    for target in settings::targets() {
        // Every third source is empty.
        let requests: Vec<_> = (0..260).map(|peer| request(peer, 0, 40 * peer, peer % 3 * 19)).collect();
        let kind = Kind::of(DType::F16, false, target);
        kind.check(&mut rng, 260, &requests);
        kind.check(&mut rng, 2, &[request(1, 5, 5, 0)]);
        kind.check(&mut rng, 0, &[]);
    }
}

#[test]
fn a_copy_keeps_every_bit_except_of_bools() {
    let ranges = Ranges::new(&[2], 2, [request(0, 0, 0, 2)]).unwrap();
    for target in settings::targets() {
        let copier = |dtype| CopyRanges::new(dtype).target(target).compile().unwrap();
        let (bits, mut floats, mut bools) = ([0xff80_0001, 0x8000_0001], [0f32; 2], [true; 2]);
        copier(DType::F32).run(&ranges, [&bits.map(f32::from_bits)], &mut floats).unwrap();
        assert_eq!(floats.map(f32::to_bits), bits);
        copier(DType::Bool).run(&ranges, [Input::from_bytes(DType::Bool, &[0, 2])], &mut bools).unwrap();
        assert_eq!(bools.map(u8::from), [0, 1]);
    }
}

#[test]
fn threads_share_ranges_and_may_bring_a_pool() {
    let source: Vec<i32> = (0..400_000).collect();
    let ranges = Ranges::new(&[400_000], 400_000, [request(0, 0, 1, 399_999)]).unwrap();
    let copier =
        CopyRanges::new(DType::I32).accumulate(true).threads(3).target(Target::available()[0]).compile().unwrap();
    let run = || {
        let (pool, mut sums) = (Serial::new(), vec![1; 400_000]);
        copier.call(&ranges).input(&source).output(&mut sums).pool(&pool).run().unwrap();
        assert!(pool.uses() == 1 && sums[0] == 1 && sums[1..] == source[1..]);
    };
    std::thread::scope(|scope| {
        scope.spawn(run);
        run();
    });
}

#[test]
fn a_bad_request_is_named() {
    let most = usize::MAX;
    for (bad, kind, message) in [
        (request(2, 0, 0, 0), ErrorKind::Argument, "request 2 names peer 2, but there are 2 source(s)".to_owned()),
        (request(1, 3, 20, 3), ErrorKind::Buffer, "request 2 reads 3 elements at 3, but source 1 has 5".to_owned()),
        (
            request(0, most, 20, 2),
            ErrorKind::Buffer,
            format!("request 2 reads 2 elements at {most}, but source 0 has 10"),
        ),
        (
            request(0, 1, 20, most),
            ErrorKind::Buffer,
            format!("request 2 reads {most} elements at 1, but source 0 has 10"),
        ),
        (
            request(0, 0, 28, 3),
            ErrorKind::Buffer,
            "request 2 writes 3 elements at 28, but the destination has 30".to_owned(),
        ),
        (
            request(1, 0, 7, 4),
            ErrorKind::Buffer,
            "requests 0 and 2 overlap: both write element 10 of the destination".to_owned(),
        ),
        (
            request(1, 0, 19, 1),
            ErrorKind::Buffer,
            "requests 0 and 2 overlap: both write element 19 of the destination".to_owned(),
        ),
    ] {
        // An empty request overlaps nothing.
        let error = Ranges::new(&[10, 5], 30, [request(0, 0, 10, 10), request(1, 5, 15, 0), bad]).unwrap_err();
        assert_eq!((error.kind(), error.to_string()), (kind, message));
    }
}

#[test]
fn limits_and_descriptions_are_checked() {
    assert!(Ranges::new(&vec![0; 65_536], (1 << 48) - 1, []).is_ok());
    assert_eq!(Ranges::new(&vec![0; 65_537], 0, []).unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!(Ranges::new(&[1 << 48], 0, []).unwrap_err().kind(), ErrorKind::Shape);
    assert_eq!(CopyRanges::new(DType::F32).output_dtype(DType::F16).compile().unwrap_err().kind(), ErrorKind::Type);
    assert_eq!(CopyRanges::new(DType::F32).threads(0).compile().unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn a_call_with_bad_buffers_writes_nothing() {
    let ranges = Ranges::new(&[2, 3], 4, [request(0, 0, 0, 2), request(1, 1, 2, 2)]).unwrap();
    for target in settings::targets() {
        let (copier, mut kept) = (CopyRanges::new(DType::U8).target(target).compile().unwrap(), [9u8; 4]);
        let (good, start) = (Input::from(&[1u8, 2, 3]), kept.as_mut_ptr());
        // SAFETY: the bytes are those of `kept`, and each call is refused before it touches them.
        let (inside, output) =
            unsafe { (Input::from_raw(DType::U8, start, 4), |len| Output::from_raw(DType::U8, start, len)) };
        for (sources, len, message) in [
            (&[good][..], 4, "the ranges take 2 source(s) and 1 destination, and were given 1 and 1"),
            (&[good, (&[1u8, 2]).into()], 4, "the source of peer 1 is too short: it has 2 bytes and needs 3"),
            (&[(&[1i8, 2]).into(), good], 4, "the source of peer 0 has type i8, but the kernel is for u8"),
            (&[good, good], 3, "the destination is too short: it has 3 bytes and needs 4"),
            (&[good, inside], 4, "the destination overlaps the source of peer 1"),
        ] {
            assert_eq!(copier.run(&ranges, sources.iter().copied(), output(len)).unwrap_err().to_string(), message);
        }
        assert_eq!(kept, [9; 4]);
    }
}
