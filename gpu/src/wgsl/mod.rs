//! Prints a kernel as WGSL.
//!
//! Drivers compile floats as if there were no NaN, infinity or -0, and regroup them. So every register holds unsigned
//! bits, and is a float only within one arithmetic operation.

mod buffers;
mod operations;

use std::collections::BTreeSet;
use std::fmt::Write;

pub use buffers::{View, element_bytes};
use foldsmith_jit::scalar::Type;

use crate::ir::{Inst, Kernel, Op, Reg};
pub use crate::ptx::ENTRY;

/// What the text may rely on. The default suits any device that has the kernel's types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    /// `unpack2x16float` keeps subnormals, infinities and NaN, which WGSL does not promise.
    pub unpacks_halves: bool,
    /// Comparisons treat NaN and the infinities as IEEE 754 does, which WGSL does not promise either.
    pub compares_specials: bool,
    /// `fma` rounds twice, as WGSL allows, and f64 is fast enough to stand in for it on f32.
    pub fuses_in_f64: bool,
    /// The device has no f64, so its arithmetic is done in 64-bit integers.
    pub emulates_f64: bool,
}

/// The module's text, with a view for each of the kernel's buffers.
///
/// Group 0 binds the windows of each buffer in turn, and then a uniform buffer of [`numbers`]. The dispatch may be any
/// grid of x by y by 1 that has enough workgroups.
pub fn print(kernel: &Kernel, views: &[View], dialect: Dialect) -> String {
    let mut sources = vec![Source::default(); kernel.registers.len()];
    let mut uses_subgroups = false;
    kernel.visit(|inst| {
        if let Inst::Set { dst, op, .. } = *inst {
            sources[dst] = Source { op: Some(op), is_variable: sources[dst].op.is_some(), is_declared: false };
            uses_subgroups |= matches!(op, Op::SubgroupSize | Op::Shuffle | Op::Ballot(_));
        }
    });
    let element_bytes = element_bytes(kernel);
    let (body, helpers) = Default::default();
    let mut printer = Printer { kernel, views, dialect, element_bytes, sources, body, depth: 0, helpers };
    printer.block(&kernel.body);

    let needs_f64 = dialect.fuses_in_f64 || (!dialect.emulates_f64 && has(kernel, |ty| ty == Type::F64));
    let mut text = String::from(if needs_f64 { "enable wgpu_f64;\n\n" } else { "" });
    let (bindings, mentions) = printer.declare_buffers(&mut text);
    let rows =
        (printer.first_word(kernel.parameters.len()) + views.iter().filter(|view| view.skips).count()).div_ceil(4);
    let _ = writeln!(text, "@group(0) @binding({bindings}) var<uniform> numbers: array<vec4<u32>, {rows}>;");
    if kernel.shared_words > 0 {
        let _ = writeln!(text, "var<workgroup> exchange: array<u32, {}>;", kernel.shared_words);
    }
    printer.helpers.iter().for_each(|helper| text.extend(["\n", helper.trim_end(), "\n"]));
    let (threads, (builtins, layout)) =
        (kernel.threads, if uses_subgroups { WITH_SUBGROUPS } else { WITHOUT_SUBGROUPS });
    let _ = write!(
        text,
        "
const THREADS = {threads}u;

@compute @workgroup_size(THREADS)
fn {ENTRY}(
  @builtin(workgroup_id) place: vec3<u32>,
  @builtin(num_workgroups) grid: vec3<u32>,
  @builtin(local_invocation_index) local_index: u32,{builtins}
) {{
  {mentions}
  let group = place.y * grid.x + place.x;
  if group >= numbers[0].x {{ return; }}
  // The compiler cannot know this, so it cannot see through `^ zero`.
  let zero = place.z;{layout}
{}}}
",
        printer.body
    );
    text
}

/// More arguments of the entry point, and the statements that find the thread's place from them.
const WITH_SUBGROUPS: (&str, &str) = (
    "
  @builtin(num_subgroups) subgroups: u32,
  @builtin(subgroup_id) subgroup: u32,
  @builtin(subgroup_size) lanes: u32,
  @builtin(subgroup_invocation_id) lane: u32,",
    "
  // Unless all subgroups are full, and fit a ballot, each thread acts as one of its own.
  let are_full = subgroups * lanes == THREADS && lanes <= 64u;
  let thread = select(local_index, subgroup * lanes + lane, are_full);",
);
const WITHOUT_SUBGROUPS: (&str, &str) = ("", "\n  let thread = local_index;");

/// The contents of the uniform buffer: the workgroups, the parameters, and the units that each view skips if it does.
pub fn numbers(workgroups: usize, parameters: impl Iterator<Item = (Type, u64)>, skips: &[u32]) -> Vec<u8> {
    let mut bytes = (workgroups as u32).to_le_bytes().to_vec();
    parameters.for_each(|(ty, bits)| bytes.extend(&bits.to_le_bytes()[..ty.size()]));
    bytes.extend(skips.iter().flat_map(|skip| skip.to_le_bytes()));
    bytes.resize(bytes.len().next_multiple_of(16), 0);
    bytes
}

/// Whether the kernel computes a value of such a type. The bits of an f64 are held in a `u64`.
pub fn has(kernel: &Kernel, wanted: impl Fn(Type) -> bool) -> bool {
    let mut found = false;
    kernel.visit(|inst| found |= matches!(*inst, Inst::Set { dst, .. } if wanted(kernel.registers[dst])));
    found
}

macro_rules! emit {
    ($printer:ident, $($text:tt)*) => {{
        let line = format!($($text)*);
        $printer.body.extend(std::iter::repeat_n("  ", $printer.depth).chain([line.as_str(), "\n"]));
    }};
}
use emit;

/// Where a register's value comes from.
#[derive(Clone, Copy, Default)]
struct Source {
    /// `None` for a load.
    op: Option<Op>,
    is_variable: bool,
    is_declared: bool,
}

struct Printer<'a> {
    kernel: &'a Kernel,
    views: &'a [View],
    dialect: Dialect,
    element_bytes: Vec<usize>,
    sources: Vec<Source>,
    body: String,
    depth: usize,
    /// The functions that the body calls.
    helpers: BTreeSet<String>,
}

/// The word of the uniform buffer at `position`.
fn number(position: usize) -> String {
    format!("numbers[{}][{}]", position / 4, position % 4)
}

impl Printer<'_> {
    /// Where a parameter starts in the uniform buffer.
    fn first_word(&self, parameter: usize) -> usize {
        1 + self.kernel.parameters[..parameter].iter().map(|ty| ty.size() / 4).sum::<usize>()
    }

    fn block(&mut self, body: &[Inst]) {
        self.depth += 1;
        body.iter().for_each(|inst| self.statement(inst));
        self.depth -= 1;
    }

    fn statement(&mut self, inst: &Inst) {
        match inst {
            Inst::Set { dst, op, args } => self.set(*dst, *op, args),
            Inst::Load { words, access } => self.load(words, access),
            Inst::Store { words, access } => self.store(words, access),
            Inst::LoadShared { words, index, offset } => {
                (*offset..)
                    .zip(words)
                    .for_each(|(offset, word)| emit!(self, "let r{word} = exchange[r{index} + {offset}u];"));
            }
            Inst::StoreShared { words, index, offset } => {
                (*offset..)
                    .zip(words)
                    .for_each(|(offset, word)| emit!(self, "exchange[r{index} + {offset}u] = r{word};"));
            }
            Inst::Barrier => emit!(self, "workgroupBarrier();"),
            Inst::ClusterGather { .. } => unreachable!("no plan for WGSL has clusters"),
            Inst::Issue => {}
            Inst::If { condition, then, otherwise } => {
                emit!(self, "if r{condition} {{");
                self.block(then);
                if !otherwise.is_empty() {
                    emit!(self, "}} else {{");
                    self.block(otherwise);
                }
                emit!(self, "}}");
            }
            Inst::While { head, condition, body } => {
                emit!(self, "loop {{");
                self.block(head);
                emit!(self, "  if !r{condition} {{ break; }}");
                self.block(body);
                emit!(self, "}}");
            }
        }
    }

    fn set(&mut self, dst: Reg, op: Op, args: &[Reg]) {
        let value = self.expression(op, self.kernel.registers[dst], args);
        let source = &mut self.sources[dst];
        let keyword = match (std::mem::replace(&mut source.is_declared, true), source.is_variable) {
            (true, _) => "",
            (_, true) => "var ",
            _ => "let ",
        };
        emit!(self, "{keyword}r{dst} = {value};");
    }
}
