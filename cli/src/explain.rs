//! `foldsmith explain`.

use anyhow::Result;
use foldsmith::Explanation;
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
    ir: &'a str,
    disassembly: Option<&'a str>,
}

pub fn run(arguments: &Arguments, report: &mut Report) -> Result<()> {
    let problem = arguments.problem.clone().sized_for(arguments.placement.target()?);
    let explanation = arguments.placement.apply(problem.to_reduce()).explain()?;
    show(problem.to_string(), &explanation, report)
}

pub fn show(problem: String, explanation: &Explanation, report: &mut Report) -> Result<()> {
    let explained = Explained {
        problem,
        target: explanation.target().name(),
        plan: explanation.plan(),
        reasons: explanation.reasons(),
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
    for (title, text) in [("Plan", explained.plan), ("Why", &reasons), ("IR", explained.ir), ("Disassembly", code)] {
        report.line(format_args!("\n# {title}\n{}", text.trim_end()))?;
    }
    Ok(())
}
