//! A kernel's plan and listings, as text.

use std::ffi::{CString, c_char};

use crate::arguments::{answer, c_string, create, destroy, required};
use crate::description::Description;
use crate::kernel::Kernel;
use crate::status::{Result, Status, failure};
use crate::target::TargetCode;

/// Texts that say how a kernel works. They are for people, and change from release to release.
pub struct Explanation([(ExplanationKey, CString); 4]);

/// One of those texts: a `FOLDSMITH_EXPLAIN_*`.
pub type ExplanationKey = i32;

/// The loops, tiles, threads and scratch of every stage.
pub const FOLDSMITH_EXPLAIN_PLAN: ExplanationKey = 1;
/// Why the plan is as it is, with a line for each decision.
pub const FOLDSMITH_EXPLAIN_REASONS: ExplanationKey = 2;
/// The generated code, in the vector or the subgroup IR.
pub const FOLDSMITH_EXPLAIN_IR: ExplanationKey = 3;
/// The PTX, HIP or WGSL of a GPU target. For a CPU it is empty, unless the library was built with `foldsmith/disassembly`.
pub const FOLDSMITH_EXPLAIN_CODE: ExplanationKey = 4;

/// Explains a kernel as it would be compiled for `target`. That target need not run here, and 0 stands for the kernel's
/// own. Dynamic axes are at their bounds.
///
/// Attention, a 2D reducer and a copy of ranges have no explanation. Nor have segments that were made from CUDA tensors,
/// since the plan depends on the offsets.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_kernel_explain(
    kernel: Option<&Kernel>,
    target: TargetCode,
    explanation: Option<&mut *mut Explanation>,
) -> Status {
    create(explanation, "explanation", || {
        let explained = explain(&required(kernel, "kernel")?.description_for(target)?)?;
        Ok(Explanation([
            (FOLDSMITH_EXPLAIN_PLAN, c_string(explained.plan())),
            (FOLDSMITH_EXPLAIN_REASONS, c_string(&explained.reasons().join("\n"))),
            (FOLDSMITH_EXPLAIN_IR, c_string(explained.ir())),
            (FOLDSMITH_EXPLAIN_CODE, c_string(explained.disassembly().unwrap_or_default())),
        ]))
    })
}

fn explain(description: &Description) -> Result<foldsmith::Explanation> {
    let unanalysed =
        || failure!(FOLDSMITH_ERROR_ARGUMENT, "only segments that were made from host tensors have a plan");
    let rows = || description.analysed_rows().ok_or_else(unanalysed);
    Ok(match description {
        Description::Reduce(reduce) => reduce.explain(),
        Description::Fuse(fuse) => fuse.explain(),
        Description::TopK(top) => top.explain(),
        Description::Segments(reduce, _) => reduce.explain(rows()?),
        Description::Spmv(spmv, _) => spmv.explain(rows()?),
        Description::Attention(_) | Description::Tile(_) | Description::Ranges(..) => {
            let kinds = "attention, a 2D reducer and a copy of ranges";
            return Err(failure!(FOLDSMITH_ERROR_ARGUMENT, "{kinds} have no explanation"));
        }
    }?)
}

/// Points `*text` at one of the texts, which lasts until the explanation is freed.
#[unsafe(no_mangle)]
pub extern "C" fn foldsmith_explanation_get(
    explanation: Option<&Explanation>,
    key: ExplanationKey,
    text: Option<&mut *const c_char>,
) -> Status {
    answer(text, "text", || {
        let found = required(explanation, "explanation")?.0.iter().find(|(own, _)| *own == key);
        let (_, text) = found.ok_or_else(|| failure!(FOLDSMITH_ERROR_ARGUMENT, "no text has the key {key}"))?;
        Ok(text.as_ptr())
    })
}

/// Frees an explanation, or nothing for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn foldsmith_explanation_free(explanation: *mut Explanation) {
    // SAFETY: the rule for pointers.
    unsafe { destroy(explanation) }
}
