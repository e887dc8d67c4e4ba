//! What compiling would do, in words and listings.

use foldsmith_balancer::Form;

use crate::target::Target;

/// The result of [`Reduce::explain`](crate::Reduce::explain), [`Fuse::explain`](crate::Fuse::explain),
/// [`TopK::explain`](crate::TopK::explain), [`SegmentReduce::explain`](crate::SegmentReduce::explain) or [`Spmv::explain`](crate::Spmv::explain).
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
    pub arithmetic: Option<Arithmetic>,
}

/// The vector instructions that one call on a CPU cannot do without: those for each element, and those for each result.
/// Loads, stores, tails and the joins of partial results are left out, so the counts give a least time, unless an input is
/// broadcast: its elements count at every point, though a kernel may do part of their work only once.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Arithmetic {
    /// The width of a vector.
    pub vector_bytes: usize,
    /// All of them.
    pub operations: f64,
    /// Those that multiply, with or without an addition.
    pub multiplications: f64,
    /// Those that divide or take a square root.
    pub divisions: f64,
}

impl Listing {
    pub fn without_loops() -> Self {
        let reasons = vec!["The input is empty, so each result is the reducer's identity.".to_owned()];
        Self { plan: "no loops".to_owned(), reasons, ..Self::default() }
    }

    /// Joins the plans of stages that run one after another. Each comes with a verb for its job. Kernels are left out.
    pub fn of_stages<'a>(stages: impl ExactSizeIterator<Item = (&'a str, Self)>) -> Self {
        let (is_alone, mut plans, mut all) = (stages.len() == 1, Vec::new(), Self::default());
        for (number, (job, Self { plan, reasons, forms, .. })) in stages.enumerate() {
            plans.push(if is_alone { plan } else { format!("stage {number}, to {job}:\n{plan}") });
            all.reasons.extend(
                reasons.into_iter().map(|reason| if is_alone { reason } else { format!("Stage {number}: {reason}") }),
            );
            all.forms.extend(forms);
        }
        Self { plan: plans.join("\n"), ..all }
    }

    /// Joins two whole listings, with their kernels. The arithmetic is that of the first.
    pub fn followed_by(self, [own_job, next_job]: [&str; 2], next: Self) -> Self {
        let join = |own: &str, next: &str| format!("to {own_job}:\n{own}\nto {next_job}:\n{next}");
        Self {
            plan: join(&self.plan, &next.plan),
            reasons: [self.reasons, next.reasons].concat(),
            ir: join(&self.ir, &next.ir),
            code: self.code.zip(next.code).map(|(own, next)| join(&own, &next)),
            ..self
        }
    }
}

impl Explanation {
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

    /// `None` on a GPU, for segments and SpMV, and for a top-k of short rows.
    pub fn arithmetic(&self) -> Option<Arithmetic> {
        self.listing.arithmetic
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

    /// Each kernel's machine code, if it has any and the feature `disassembly` is on. For a GPU, its PTX, HIP or WGSL.
    pub fn disassembly(&self) -> Option<&str> {
        self.listing.code.as_deref()
    }
}
