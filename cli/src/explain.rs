//! `foldsmith explain`.

use anyhow::Result;
use foldsmith::{Arithmetic, Explanation};
use serde::Serialize;

use crate::options::Placement;
use crate::print::{self, Report};
use crate::problem::{self, Problem};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = problem::SYNTAX)]
    problem: Problem,
    #[command(flatten)]
    placement: Placement,
}

#[derive(Serialize)]
struct Explained<'a> {
    problem: String,
    target: &'static str,
    plan: &'a str,
    reasons: &'a [String],
    vector_operations: Option<f64>,
    ir: &'a str,
    disassembly: Option<&'a str>,
}

pub fn run(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let problem = arguments.problem.clone().sized_for(arguments.placement.target.chosen()?);
    let explanation = problem.describe(arguments.placement)?.explain()?;
    show(problem.to_string(), &explanation, report)
}

pub fn show(problem: String, explanation: &Explanation, report: &mut Report) -> Result<()> {
    let explained = Explained {
        problem,
        target: explanation.target().name(),
        plan: explanation.plan(),
        reasons: explanation.reasons(),
        vector_operations: explanation.arithmetic().map(|arithmetic| arithmetic.operations),
        ir: explanation.ir(),
        disassembly: explanation.disassembly(),
    };
    if report.json {
        return Ok(report.object(&explained)?);
    }
    report.line(format_args!("{} on {}", explained.problem, explained.target))?;
    let reasons = print::join(explained.reasons.iter().map(|reason| format!("- {reason}")), "\n");
    let no_code =
        if explained.ir.is_empty() { "An empty problem needs no code." } else { "This target has no machine code." };
    let code = explained.disassembly.unwrap_or(no_code);
    let arithmetic = explanation.arithmetic().map(in_words);
    let sections = [("Plan", explained.plan), ("Why", &reasons)].into_iter();
    let sections = sections.chain(arithmetic.as_deref().map(|text| ("Arithmetic", text)));
    for (title, text) in sections.chain([("IR", explained.ir), ("Disassembly", code)]) {
        report.line(format_args!("\n# {title}\n{}", text.trim_end()))?;
    }
    Ok(())
}

fn in_words(Arithmetic { vector_bytes, operations, multiplications, divisions, .. }: Arithmetic) -> String {
    format!(
        "At least {operations:.0} operations on vectors of {vector_bytes} bytes, of which {multiplications:.0} multiply and \
         {divisions:.0} divide or take a root.\n`foldsmith bench` tells whether those take longer than memory does."
    )
}
