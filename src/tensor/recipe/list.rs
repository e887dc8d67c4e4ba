//! Collects kernels, each once.

use foldsmith_balancer::Access;
use foldsmith_jit::loops::{self, Map, Operand, Role};
use foldsmith_jit::reducer::Reducer;
use foldsmith_jit::scalar::Function;

use super::KernelId;
use super::fused::Binder;

/// The kernels of a recipe, each with what it is for.
#[derive(Default, PartialEq, Eq, Hash)]
pub(crate) struct KernelList {
    pub kernels: Vec<loops::Kernel>,
    pub names: Vec<&'static str>,
}

impl KernelList {
    pub fn add(&mut self, name: &'static str, kernel: loops::Kernel) -> KernelId {
        self.kernels.iter().position(|known| *known == kernel).unwrap_or_else(|| {
            self.kernels.push(kernel);
            self.names.push(name);
            self.kernels.len() - 1
        })
    }

    /// A function of padded tuples with these numbers of words.
    pub(super) fn in_scratch(
        &mut self,
        name: &'static str,
        function: &Function,
        words: &[usize],
        most_lanes: usize,
    ) -> KernelId {
        let output = Operand::scratch(Role::Output, function.results().len());
        self.add(
            name,
            loops::Kernel::Map(Map {
                function: function.clone(),
                inputs: scratch_operands(words),
                outputs: vec![output],
                most_lanes,
            }),
        )
    }
}

pub(super) fn scratch_operands(words: &[usize]) -> Vec<Operand> {
    [Role::Input, Role::Context, Role::Extra]
        .into_iter()
        .zip(words)
        .map(|(role, &words)| Operand::scratch(role, words))
        .collect()
}

/// How a tile's states are had when the time comes to deliver them.
pub(super) struct Delivery {
    pub to_state: Function,
    pub inputs: Vec<Operand>,
    pub most_lanes: usize,
}

impl Delivery {
    pub(super) fn kernel(
        mut self,
        list: &mut KernelList,
        reducer: &Reducer,
        finishes: bool,
        access: Access,
        binder: Option<Binder>,
    ) -> KernelId {
        if let Some(binder) = binder.filter(|_| finishes) {
            return list.add("finish", binder.finish(self));
        }
        let function = if finishes { reducer.finishing(&self.to_state) } else { self.to_state };
        if finishes {
            self.inputs.push(Operand::exact(Role::Totals, reducer.totals.len(), Access::BROADCAST));
        }
        let output = Operand::exact(Role::Output, function.results().len(), access);
        let map = Map { function, inputs: self.inputs, outputs: vec![output], most_lanes: self.most_lanes };
        list.add(if finishes { "finish" } else { "store" }, loops::Kernel::Map(map))
    }
}
