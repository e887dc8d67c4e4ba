//! Puts a grid, and the reasons for it, into words.

use super::{Grid, LaunchPlan, Leaf};

impl Grid {
    /// The launches of a call with `shape`, a few lines each.
    pub fn describe(&self, shape: &[usize]) -> String {
        let mut lines = Vec::new();
        for (number, launch) in self.launches.iter().enumerate() {
            let (layout, sizes) = (&launch.layout, launch.sizes(shape));
            lines.push(format!("launch {number}: {} workgroups of {} threads", sizes.workgroups(), layout.threads()));
            for (dims, role) in [(&launch.kept, "kept"), (&launch.run, "reduced")] {
                lines.extend(dims.iter().map(|dim| format!("  length {}, input step {}, {role}", dim.len, dim.input)));
            }
            lines.extend(
                launch.nest.map(|nest| format!("  length {}, input step {}, nested", nest.len, nest.dim.input)),
            );
            lines.push(format!(
                "  threads: {} across, {} to a block of {}, {} blocks, {} stacked",
                layout.across, layout.team, layout.block, layout.blocks, layout.stacked
            ));
            lines.push(format!(
                "  each: {} x {} results, {} elements to a load",
                layout.repeats, layout.columns, layout.load
            ));
        }
        lines.push(format!("scratch: {} bytes", self.scratch_bytes));
        lines.join("\n")
    }

    /// Why each launch is as it is.
    pub fn reasons(&self) -> Vec<String> {
        self.launches
            .iter()
            .enumerate()
            .map(|(number, launch)| format!("Launch {number} {}.", launch.reason()))
            .collect()
    }
}

impl LaunchPlan {
    fn reason(&self) -> String {
        let layout = &self.layout;
        let reads = match layout.leaf {
            Leaf::Elements if self.nest.is_some() => "reads the input, folding the short inner run on the way,",
            Leaf::Elements => "reads the input",
            Leaf::States => "reduces the states of the inner run",
            Leaf::Subtrees => "merges the chunks",
        };
        let lie = match (layout.band, layout.across) {
            (Some(_), _) => "across bands of the run's rows",
            _ if layout.strip.is_some() => "in strips of the output and then across results",
            (None, 1) => "along the run",
            (None, _) => "across results",
        };
        let end = match (self.chunk_step, self.sink) {
            _ if layout.cluster > 1 => {
                format!("a cluster of {} workgroups holds the whole run, so it finishes", layout.cluster)
            }
            (Some(_), _) => format!("the run is too long for a workgroup, so each takes {} of it", layout.chunk()),
            (None, Some(_)) => "an outer run follows, so it stores states".to_owned(),
            (None, None) => "a workgroup holds the whole run, so it finishes".to_owned(),
        };
        format!("{reads} with threads {lie}, where memory is nearest; {end}")
    }
}
