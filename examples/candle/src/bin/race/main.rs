//! Checks foldsmith's ops against candle's own, and races them. `RAYON_NUM_THREADS` sets the threads of both.

mod check;
mod timing;
mod workloads;

use candle_core::Result;

fn main() -> Result<()> {
    println!("{} checks of types and layouts passed", check::types_and_layouts()?);
    println!("{} thread(s); medians of {} interleaved rounds\n", candle_core::utils::get_num_threads(), timing::ROUNDS);
    println!("| Workload | Input | candle, us | foldsmith, us | Ratio |\n|---|---|---|---|---|");
    let mut ratios = Vec::new();
    for workload in workloads::WORKLOADS {
        let (task, x) = (workload.task, workload.input()?);
        let weight = workloads::weight_for(&x)?;
        check::agrees(task, &x, &weight)?;
        let [candle, foldsmith] = timing::race([&|| task.on_candle(&x, &weight), &|| task.on_foldsmith(&x, &weight)])?;
        let (name, ratio) = (workload.name, candle / foldsmith);
        println!("| {name} | {} {:?} | {candle:.1} | {foldsmith:.1} | {ratio:.1} |", x.dtype().as_str(), x.dims());
        ratios.push(ratio);
    }
    let mean = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64;
    println!("\nGeometric mean of the ratios: {:.1}", mean.exp());
    Ok(())
}
