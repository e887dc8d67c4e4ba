//! Puts a plan, and the reasons for it, into words.

use std::fmt::Write;

use crate::tuning::SHARING_CYCLES;
use crate::{Access, Band, Machine, Phase, Plan, Schedule, Tier, Walk};

impl Plan {
    /// The loops, tiles and threads for a call with `shape`, a line each.
    pub fn describe(&self, shape: &[usize]) -> String {
        let mut lines = Vec::new();
        for (number, phase) in self.phases.iter().enumerate() {
            let schedule = phase.schedule(shape);
            if self.phases.len() > 1 {
                lines.push(format!("phase {number}:"));
            }
            for (id, dim) in phase.dims.iter().enumerate() {
                let role =
                    if id < phase.kept { format!("kept, output step {}", dim.output) } else { "reduced".to_owned() };
                lines.push(format!("d{id}: length {}, input step {}, {role}", dim.len, dim.input));
            }
            for (tier, tile) in phase.tiers.iter().zip(&schedule.tiles) {
                let mut line = tier.name();
                for (dim, points) in [(tier.x, tile.x), (tier.y, tile.y)] {
                    if let Some(dim) = dim {
                        let parts: Vec<String> = tier.joined.parts_of(dim).map(|part| format!("d{part}")).collect();
                        let _ = write!(line, ", {points} of {}", parts.join(" and "));
                    }
                }
                if tier.walk != Walk::Pack {
                    let _ = write!(line, ", {} of the run at a time", tile.chunk.min(tier.run_len(&schedule.dims)));
                }
                let _ = match tier.band {
                    Some(Band { dim, stagger: Some(stagger), .. }) => {
                        write!(line, ", in staggered bands of {} of d{dim}, which need no pack", stagger.rows)
                    }
                    Some(Band { dim, rows, window, .. }) => write!(line, ", in bands of {rows} of d{dim} by {window}"),
                    None => Ok(()),
                };
                lines.push(line);
            }
            let balance = schedule.balance;
            lines.push(format!(
                "groups {}, threads per group {}, jobs {}, results per job {}, units of the reduction {}",
                balance.groups,
                balance.threads_per_group,
                balance.workload.jobs,
                balance.workload.job_size,
                balance.workload.reduction
            ));
        }
        lines.push(format!("scratch: {} bytes", self.scratch_bytes()));
        lines.join("\n")
    }

    /// The same in a few words: the walks and threads of each phase.
    pub fn summary(&self, shape: &[usize]) -> String {
        let phase = |phase: &Phase| {
            let walks: Vec<String> = phase.tiers.iter().map(|tier| word(tier.walk)).collect();
            format!("{} on {} thread(s)", walks.join(" + "), phase.schedule(shape).balance.threads())
        };
        self.phases.iter().map(phase).collect::<Vec<_>>().join(", then ")
    }

    /// Why the plan is as it is, a sentence for each decision.
    pub fn reasons(&self, shape: &[usize], machine: Machine) -> Vec<String> {
        let mut reasons = Vec::new();
        if self.phases.len() > 1 {
            reasons.push(
                "The first phase leaves few states, so they are stored, which frees it from the second's loops."
                    .to_owned(),
            );
        }
        for phase in &self.phases {
            reasons.extend(phase.tiers.iter().map(|tier| phase.tier_reason(tier)));
            reasons.push(phase.thread_reason(&phase.schedule(shape), machine));
        }
        reasons
    }
}

impl Phase {
    fn tier_reason(&self, tier: &Tier) -> String {
        if tier.walk != Walk::Pack {
            return tier.reason();
        }
        let Some(reader) = self.tiers.get(1) else {
            return "Nothing is reduced, so vectors lie where the output is nearest.".to_owned();
        };
        let reason = match (reader.run.len(), reader.traits.exact) {
            (..=1, _) => "The elements are mapped into a buffer, and reduced from there.",
            (_, true) => "The innermost run has no single stride, so it is packed in its logical order.",
            (_, false) => {
                "The innermost run has no single stride, so it is packed in its logical order. Memory order may spare that."
            }
        };
        reason.to_owned()
    }

    fn thread_reason(&self, schedule: &Schedule, machine: Machine) -> String {
        let balance = schedule.balance;
        let cycles = schedule.dims.iter().map(|dim| dim.len as f64).product::<f64>() * self.cycles_per_element();
        if machine.threads == 1 {
            "One thread is all that was offered.".to_owned()
        } else if cycles < SHARING_CYCLES {
            format!("One thread: the work is about {cycles:.0} cycles, and sharing it pays from {SHARING_CYCLES}.")
        } else if balance.threads_per_group > 1 {
            format!(
                "Results are few, so {} threads split each reduction into subtrees of {} elements.",
                balance.threads_per_group, schedule.unit
            )
        } else {
            format!("{} of {} threads take whole results, which needs no merge.", balance.threads(), machine.threads)
        }
    }
}

impl Tier {
    fn name(&self) -> String {
        let run: Vec<String> = self.run.clone().map(|dim| format!("d{dim}")).collect();
        let loads = match self.input {
            _ if self.fed => "from the tier before",
            Access::CONTIGUOUS => "contiguous",
            Access::BROADCAST => "broadcast",
            _ => "gathered",
        };
        match self.walk {
            Walk::Pack => format!("pack ({loads})"),
            walk => format!("reduce {}: {} ({loads})", run.join(" "), word(walk)),
        }
    }

    fn reason(&self) -> String {
        let options = self.candidates.iter().map(|option| match option.x.filter(|_| option.walk != Walk::Along) {
            Some(x) => format!("{} across d{x} {:.2}", word(option.walk), option.cycles),
            None => format!("{} {:.2}", word(option.walk), option.cycles),
        });
        format!(
            "Modelled cycles per element of d{}, the least chosen: {}.",
            self.run.start,
            options.collect::<Vec<_>>().join(", ")
        )
    }
}

fn word(walk: Walk) -> String {
    format!("{walk:?}").to_lowercase()
}
