//! Runs every form that the planner has, with every kind of problem that can take it.
//!
//! Some forms need a large input of a rare layout, so a random suite may never meet them. These tests plan many cases,
//! which is cheap, and run those that bring a form to a kind of problem that has not had it often enough.

use std::collections::BTreeMap;

use fastrand::Rng;
use foldsmith::{DType, Error, Explanation, Op, Target};
use foldsmith_balancer::Form;

use crate::case::Case;
use crate::layouts::{Layout, transposed_case};
use crate::program::{OutputKind, Program, Reduction};
use crate::random;
use crate::support::data::pick;
use crate::support::guarded::Edge;
use crate::support::settings::{rng, runs_huge, say, targets, with_context};

/// Most searches end within a few thousand draws.
const MOST_DRAWS: usize = 50_000;

/// What a problem asks of the loops that run it. A fused one can be of several kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// A plain reducer whose bits depend on the order.
    PlainOrdered,
    /// A plain argmin or argmax.
    PlainIndex,
    /// Any other plain reducer.
    PlainExact,
    /// An argmin or argmax beside a reducer whose order matters, which takes it into loops that it never has alone.
    IndexBesideOrdered,
    /// An argmin or argmax alone, or beside exact reducers.
    IndexAmongExact,
    /// The reducers' elements have several widths.
    MixedWidths,
    OwnReducer,
    Writes,
    /// One reduction uses the result of another.
    Dependent,
}

const PLAIN: [Kind; 3] = [Kind::PlainOrdered, Kind::PlainIndex, Kind::PlainExact];
const FUSED: [Kind; 6] = [
    Kind::IndexBesideOrdered,
    Kind::IndexAmongExact,
    Kind::MixedWidths,
    Kind::OwnReducer,
    Kind::Writes,
    Kind::Dependent,
];

/// Whether the planner keeps this kind of problem from this form on purpose. Every drawn plan is checked against this.
fn is_ruled_out(form: Form, kind: Kind) -> bool {
    use Kind::*;
    let is_fused = FUSED.contains(&kind);
    match form {
        Form::WriteInSamePass | Form::WriteInSecondPass => !is_fused,
        // An exact reducer follows the order of memory. It is packed only for a map, or to search short rows for an index.
        Form::Pack | Form::TransposingPack => kind == PlainExact,
        Form::AlongPacked | Form::DirectPacked | Form::WidePacked => kind == PlainExact,
        // Such a search lies across results only if its rows are too short for this walk.
        Form::NarrowPacked => matches!(kind, PlainExact | PlainIndex),
        Form::PackedBands => matches!(kind, PlainIndex | PlainExact | IndexAmongExact),
        // These bands rotate the lanes, which an index would notice.
        Form::AlignedBands | Form::StaggeredBands | Form::BandsInPlace => {
            matches!(kind, PlainIndex | PlainExact | IndexBesideOrdered | IndexAmongExact)
        }
        // Exact reducers have no retry.
        Form::StagedStates => matches!(kind, PlainIndex | PlainExact | IndexAmongExact),
        // Only an argmin or argmax that is alone ranks its blocks.
        Form::ElectedBlock => !matches!(kind, PlainIndex | IndexAmongExact | Writes | Dependent),
        // No built-in reducer alone has so large a state.
        Form::JoinsInMemory => !is_fused,
        _ => false,
    }
}

/// How often a form must run with a kind of problem.
fn runs_required(target: Target, form: Form, kind: Kind) -> usize {
    match (form, kind) {
        _ if is_ruled_out(form, kind) => 0,
        // Each of its stages is a program of the other kinds, and several stages are slow on the largest cases.
        (Form::CopiedResults, Kind::Dependent) => 0,
        // A kernel that revisits its input copies no results, and other writes are too rare at the sizes that a card needs.
        (Form::CopiedResults, Kind::Writes) if target != Target::GpuInterpreter => 0,
        (_, Kind::Dependent) => 1,
        _ => 3,
    }
}

fn gives_an_index(op: Op) -> bool {
    matches!(op, Op::ArgMin | Op::ArgMax)
}

fn kind_of_case(case: &Case) -> Kind {
    match case.problem.is_exact() {
        false => Kind::PlainOrdered,
        true if gives_an_index(case.problem.op) => Kind::PlainIndex,
        true => Kind::PlainExact,
    }
}

fn kinds_of_program(program: &Program) -> Vec<Kind> {
    // Each stage has its own plan, so nothing tells which reducer has met a form.
    if program.has_dependent_reductions() {
        return vec![Kind::Dependent];
    }
    let reductions = || program.reductions.iter();
    let has_index =
        reductions().any(|reduction| matches!(reduction, Reduction::BuiltIn { op, .. } if gives_an_index(*op)));
    let is_exact = reductions().all(|reduction| reduction.is_exact(&program.case));
    let widths = || reductions().flat_map(Reduction::element).map(|term| term.dtype().size());
    let holds = |kind: &Kind| match kind {
        Kind::IndexBesideOrdered => has_index && !is_exact,
        Kind::IndexAmongExact => has_index && is_exact,
        Kind::MixedWidths => widths().min() != widths().max(),
        Kind::OwnReducer => reductions().any(|reduction| matches!(reduction, Reduction::Own { .. })),
        Kind::Writes => program.outputs.iter().any(|output| output.kind == OutputKind::Write),
        Kind::PlainOrdered | Kind::PlainIndex | Kind::PlainExact | Kind::Dependent => false,
    };
    FUSED.into_iter().filter(holds).collect()
}

/// The runs that each pair of a form and a kind still needs.
struct Missing(BTreeMap<(Form, Kind), usize>);

impl Missing {
    fn all(target: Target, kinds: &[Kind]) -> Self {
        let forms = [if target.is_gpu() { Form::OF_GPUS } else { Form::OF_CPUS }, Form::OF_BOTH].concat();
        let pairs = forms.into_iter().flat_map(|form| kinds.iter().map(move |&kind| (form, kind)));
        let required = pairs.map(|(form, kind)| ((form, kind), runs_required(target, form, kind)));
        Self(required.filter(|&(_, runs)| runs > 0).collect())
    }

    /// Plans a problem if any of its `kinds` still lacks a form, and runs it if it has that form. Returns its forms.
    fn run_if_needed(
        &mut self,
        kinds: &[Kind],
        explain: impl FnOnce() -> Result<Explanation, Error>,
        run: impl FnOnce(),
    ) -> Vec<Form> {
        if !self.0.keys().any(|(_, kind)| kinds.contains(kind)) {
            return Vec::new();
        }
        let forms = explain().unwrap().forms().to_vec();
        for (&form, &kind) in forms.iter().flat_map(|form| kinds.iter().map(move |kind| (form, kind))) {
            assert!(!is_ruled_out(form, kind), "the planner now gives {form:?} to {kind:?}, so require that here");
        }
        let is_met = |(form, kind): &(Form, Kind)| forms.contains(form) && kinds.contains(kind);
        if self.0.keys().any(is_met) {
            run();
            self.0.retain(|pair, runs| {
                *runs -= usize::from(is_met(pair));
                *runs > 0
            });
        }
        forms
    }
}

/// One run of two axes that do not join up in memory, and a kept axis that is the nearest.
fn run_with_gaps(rng: &mut Rng, elements: usize) -> Case {
    let [outer, inner] = [(); 2].map(|()| pick(rng, &[2, 3, 4, 9, 40]));
    let most_columns = pick(rng, &[8, elements.div_ceil(outer * inner)]);
    let columns = random::length(rng, most_columns);
    let mut case = Case::new(Op::Sum, DType::F32, &[outer, inner, columns], &[0, 1]);
    case.problem.input.strides[0] += columns as isize;
    case
}

/// Small shapes come first, so that large ones run only for the forms that need them.
fn draw_layout(rng: &mut Rng, draw: usize, missing: &Missing) -> Case {
    // A large GPU copies results only if that spares it far more elements than any other form needs.
    if draw > 1500 && rng.u8(..10) == 0 && missing.0.keys().any(|&(form, _)| form == Form::CopiedResults) {
        return Layout::BroadcastKept.case(Op::Sum, DType::F32, rng.usize(3000..3300), rng.usize(3000..3300));
    }
    let most = (2000 << (draw / 100).min(10)) as f64;
    let elements = (most / 64f64.powf(rng.f64())).max(200.0) as usize;
    match rng.u8(..10) {
        0 | 1 => random::case(rng, elements),
        2 => transposed_case(rng, elements),
        3 => run_with_gaps(rng, elements),
        _ => pick(rng, Layout::ALL).aligned_case(rng, elements),
    }
}

/// A case with the views and the axes of `layout`, and with a reducer, a type and threads of its own.
fn draw_case(rng: &mut Rng, layout: &Case) -> Case {
    let (op, dtype) = random::op_and_dtype(rng);
    let op = if rng.u8(..4) == 0 { pick(rng, &[Op::ArgMin, Op::ArgMax]) } else { op };
    // This has ordinary data, since a NaN would hide the other elements, and aligned buffers, which `explain` assumes.
    let mut case = Case::new(op, dtype, &[], &layout.problem.axes);
    case.problem.input = layout.problem.input.clone();
    let (keepdims, output_strides) = (layout.keepdims, layout.output_strides.clone());
    Case { keepdims, output_strides, threads: pick(rng, random::THREADS), data_seed: rng.u64(..), ..case }
}

/// Gives `visit` cases until each form has run with each of the `kinds`, on each target. It returns a case's forms.
fn reach_every_form(name: &str, kinds: &[Kind], visit: impl Fn(&mut Rng, Case, Target, &mut Missing) -> Vec<Form>) {
    if !runs_huge("the search for every form") {
        return;
    }
    for target in targets() {
        // The interpreter runs the same plans and kernels as the other CPU targets, too slowly for cases this large.
        if target == Target::Interpreter {
            say(format_args!("dropped: the search for every {name} form on the interpreter"));
            continue;
        }
        let (rng, mut missing) = (&mut rng(&format!("{name} forms on {target}")), Missing::all(target, kinds));
        // A layout that gave a rare form to one kind of problem is the likeliest to give it to the other kinds.
        let mut promising: Vec<(Case, Vec<Form>)> = Vec::new();
        for draw in 0..MOST_DRAWS {
            if missing.0.is_empty() {
                break;
            }
            promising.retain(|(_, forms)| missing.0.keys().any(|(form, _)| forms.contains(form)));
            let again = rng.choice(&promising).filter(|_| rng.bool()).map(|(layout, _)| layout.clone());
            let layout = again.clone().unwrap_or_else(|| draw_layout(rng, draw, &missing));
            if layout.problem.input.elements() == 0 {
                continue;
            }
            let case = draw_case(rng, &layout);
            let forms = visit(rng, case, target, &mut missing);
            if again.is_none() {
                promising.push((layout, forms));
            }
        }
        with_context(&target, || assert!(missing.0.is_empty(), "too few cases reached {:?}", missing.0.keys()));
    }
}

#[test]
fn plain_reductions_reach_every_form() {
    reach_every_form("plain", &PLAIN, |_, case, target, missing| {
        let (kinds, explain) = ([kind_of_case(&case)], || case.reduce(target).explain());
        with_context(&(target, &case), || missing.run_if_needed(&kinds, explain, || case.check(&[target])))
    });
}

#[test]
fn fused_programs_reach_every_form() {
    reach_every_form("fused", &FUSED, |rng, case, target, missing| {
        let mut program = Program::around(rng, case);
        // A GPU has other plans for buffers that are not aligned.
        program.edge = if target.is_gpu() { Edge::Start } else { program.edge };
        let (kinds, explain) = (kinds_of_program(&program), || program.describe(target, None).explain());
        with_context(&(target, &program), || {
            missing.run_if_needed(&kinds, explain, || program.check_within(None, &[target]))
        })
    });
}
