//! The `foldsmith` command.

mod bench;
mod csr;
mod doubles;
mod element;
mod explain;
mod file;
mod info;
mod memory;
mod options;
mod print;
mod problem;
mod reduce;
mod results;
mod spmv;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::print::Report;

/// Reductions at memory speed, with the same bits everywhere.
#[derive(Parser)]
#[command(name = "foldsmith", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Report as JSON
    #[arg(long, global = true, display_order = 100)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Reduce a .npy file, or the tensors of a .npz file or a safetensors checkpoint
    Reduce(reduce::Arguments),
    /// Multiply a sparse matrix, from a Matrix Market file or SciPy's .npz, by a vector
    Spmv(spmv::Arguments),
    /// Check and time the built-in workloads, or your own problems
    Bench(bench::Arguments),
    /// Show a problem's plan, the reasons for it, its IR and its machine code
    Explain(explain::Arguments),
    /// Show this machine and its targets
    Info,
}

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    let mut report = Report::new(json);
    let outcome = match command {
        Command::Reduce(arguments) => reduce::run(&arguments, &mut report),
        Command::Spmv(arguments) => spmv::run(&arguments, &mut report),
        Command::Bench(arguments) => bench::run(&arguments, &mut report),
        Command::Explain(arguments) => explain::run(&arguments, &mut report),
        Command::Info => info::run(&mut report),
    };
    let flushed = report.flush();
    match outcome.and(flushed.map_err(Into::into)) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader of stdout, `head` for example, has seen all that it wants.
        Err(error)
            if report.is_unread && error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            print::note(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}
