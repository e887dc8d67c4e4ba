//! What compiling a reduction would do, in words and listings.

use foldsmith_balancer::{Form, Machine, Plan};
use foldsmith_jit::loops;
use foldsmith_jit::vector::Program;
use foldsmith_targets::{DefaultFloatMode, Isa};

use super::Reduce;
use super::geometry::Geometry;
use super::recipe::{KernelList, Recipe, Task};
use crate::gpu::TensorCode;
use crate::{Error, Order, Target, fuse};

/// The result of [`Reduce::explain`], [`Fuse::explain`](crate::Fuse::explain),
/// [`SegmentReduce::explain`](crate::SegmentReduce::explain) or [`Spmv::explain`](crate::Spmv::explain).
/// Its texts are for people, and change from release to release.
#[derive(Clone, Debug)]
pub struct Explanation {
    pub(crate) target: Target,
    pub(crate) listing: Listing,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Listing {
    pub plan: String,
    pub reasons: Vec<String>,
    pub forms: Vec<Form>,
    pub ir: String,
    pub code: Option<String>,
}

impl Listing {
    fn for_reduction(geometry: &Geometry, order: Order, target: Target) -> Result<Self, Error> {
        if geometry.sizes(&geometry.bounds).input_span == 0 {
            return Ok(Self::joined(Vec::new()));
        }
        let (isa, reducer) = (target.isa()?, geometry.op.reducer(geometry.dtype, geometry.output_dtype));
        let (Recipe { plan, .. }, list) = Recipe::new(&Task::new(geometry, &reducer, order), isa.capabilities());
        Ok(Self::for_cpu(&plan, &list, &geometry.bounds, geometry.threads, isa))
    }

    /// One for parts that run after each other.
    pub fn joined(parts: Vec<Self>) -> Self {
        let join = |earlier: Self, later: Self| Self {
            plan: format!("{}\nthen, to write:\n{}", earlier.plan, later.plan),
            reasons: [
                earlier.reasons,
                vec!["No thread or workgroup has a whole row, so rows are written in a second pass.".to_owned()],
                later.reasons,
            ]
            .concat(),
            // The later part reduces nothing, so its loops say nothing about which reducing loops have run.
            forms: [earlier.forms, vec![Form::WriteInSecondPass]].concat(),
            ir: format!("{}\n{}", earlier.ir, later.ir),
            code: earlier.code.zip(later.code).map(|(earlier, later)| format!("{earlier}\n{later}")),
        };
        parts.into_iter().reduce(join).unwrap_or_else(|| {
            let reasons = vec!["The input is empty, so each result is the reducer's identity.".to_owned()];
            Self { plan: "no loops".to_owned(), reasons, ..Self::default() }
        })
    }

    pub(super) fn for_cpu(plan: &Plan, list: &KernelList, shape: &[usize], threads: usize, isa: Isa) -> Self {
        let machine = Machine { threads, vector_bytes: isa.capabilities().vector_bytes };
        let transposes = list.kernels.iter().any(|kernel| matches!(kernel, loops::Kernel::Transpose(_)));
        Self {
            plan: plan.describe(shape),
            reasons: plan.reasons(shape, machine),
            forms: plan.forms(shape).into_iter().chain(transposes.then_some(Form::TransposingPack)).collect(),
            ..Self::of_kernels(list, isa)
        }
    }

    /// The same listing, as that of a fused `program`.
    pub fn of_program(mut self, program: &fuse::Program) -> Self {
        self.forms.extend(program.write.is_some().then_some(Form::WriteInSamePass));
        self
    }

    /// With no plan and no reasons.
    pub fn of_kernels(list: &KernelList, isa: Isa) -> Self {
        let capabilities = isa.capabilities();
        let programs: Vec<Program> = list.kernels.iter().map(|kernel| kernel.build(capabilities)).collect();
        let listing = |text: &dyn Fn(usize) -> String| -> String {
            let sections: Vec<_> =
                list.names.iter().enumerate().map(|(id, name)| format!("kernel {id}, {name}:\n{}", text(id))).collect();
            sections.join("\n")
        };
        #[cfg(feature = "disassembly")]
        let code = isa.listings(&programs).map(|kernels| listing(&|id| kernels[id].clone()));
        #[cfg(not(feature = "disassembly"))]
        let code = None;
        Self { ir: listing(&|id| programs[id].to_string()), code, ..Self::default() }
    }
}

impl Explanation {
    pub(super) fn new(reduce: &Reduce) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        let geometry = Geometry::new(reduce)?;
        geometry.check_has_a_result(geometry.sizes(&geometry.bounds))?;
        let target = Target::demanded_or_best(reduce.target)?;
        let list = if target.is_gpu() { TensorCode::explain } else { Listing::for_reduction };
        Ok(Self { target, listing: list(&geometry, reduce.order, target)? })
    }

    /// The target that the listings are for.
    pub fn target(&self) -> Target {
        self.target
    }

    /// The loops, tiles, threads and scratch.
    pub fn plan(&self) -> &str {
        &self.listing.plan
    }

    /// Why the plan is as it is, a sentence for each decision.
    pub fn reasons(&self) -> &[String] {
        &self.listing.reasons
    }

    /// The planner's choices, for the tests that must reach each of them. Not a stable API.
    #[doc(hidden)]
    pub fn forms(&self) -> &[Form] {
        &self.listing.forms
    }

    /// Each kernel in the vector or the subgroup IR.
    pub fn ir(&self) -> &str {
        &self.listing.ir
    }

    /// Each kernel's machine code, if it has any and the feature `disassembly` is on. For a GPU, its source.
    pub fn disassembly(&self) -> Option<&str> {
        self.listing.code.as_deref()
    }
}
