//! Finished expressions: functions from a tuple of elements to a tuple of elements.

use arrayvec::ArrayVec;

use super::{Expr, Graph, Operation, Scalar, Type};

/// A position in [`Function::nodes`].
pub type NodeId = usize;

/// One value of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Node {
    Parameter { position: usize, ty: Type },
    Constant(Scalar),
    Apply { operation: Operation, ty: Type, operands: ArrayVec<NodeId, 3> },
}

impl Node {
    /// The type of the value.
    pub fn ty(&self) -> Type {
        match *self {
            Self::Parameter { ty, .. } | Self::Constant(Scalar { ty, .. }) | Self::Apply { ty, .. } => ty,
        }
    }

    /// The nodes that it is computed from.
    pub fn operands(&self) -> &[NodeId] {
        match self {
            Self::Apply { operands, .. } => operands,
            _ => &[],
        }
    }
}

/// A pure function without dead nodes. Each node stands just before its first use, which keeps few values alive.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    parameters: Vec<Type>,
    nodes: Vec<Node>,
    results: Vec<NodeId>,
}

impl Function {
    /// Traces `body` over parameters of the given types.
    pub fn new(parameters: &[Type], body: impl for<'g> FnOnce(&'g Graph, &[Expr<'g>]) -> Vec<Expr<'g>>) -> Self {
        let graph = Graph::default();
        let arguments: Vec<_> = parameters
            .iter()
            .enumerate()
            .map(|(position, &ty)| graph.intern(Node::Parameter { position, ty }))
            .collect();
        Self::of(&graph, parameters, &body(&graph, &arguments))
    }

    /// The function made of those nodes of a graph that `results` depend on.
    pub(super) fn of(graph: &Graph, parameters: &[Type], results: &[Expr<'_>]) -> Self {
        Self::in_order_of_use(&graph.nodes.borrow(), parameters, results.iter().map(|result| result.id).collect())
    }

    /// The same function with only the parameters at `positions`, in that order. It must use no others.
    pub(super) fn with_parameters(&self, positions: &[usize]) -> Self {
        let types: Vec<Type> = positions.iter().map(|&position| self.parameters[position]).collect();
        let moved = |id: NodeId| match self.nodes[id] {
            Node::Parameter { position, .. } => positions.iter().position(|&own| own == position).expect("it is kept"),
            _ => positions.len() + id,
        };
        let parameters = types.iter().enumerate().map(|(position, &ty)| Node::Parameter { position, ty });
        let mut nodes: Vec<Node> = parameters.chain(self.nodes.iter().cloned()).collect();
        for node in &mut nodes {
            if let Node::Apply { operands, .. } = node {
                operands.iter_mut().for_each(|operand| *operand = moved(*operand));
            }
        }
        Self::in_order_of_use(&nodes, &types, self.results.iter().map(|&id| moved(id)).collect())
    }

    fn in_order_of_use(traced: &[Node], parameters: &[Type], results: Vec<NodeId>) -> Self {
        let mut placed = vec![None; traced.len()];
        let mut nodes = Vec::with_capacity(traced.len());
        let mut pending: Vec<NodeId> = results.iter().rev().copied().collect();
        while let Some(&id) = pending.last() {
            // Parameters and constants come last, so that they hold no register while the other operands are computed.
            let missing = traced[id].operands().iter().filter(|&&operand| placed[operand].is_none());
            let is_leaf = |&&operand: &&NodeId| traced[operand].operands().is_empty();
            if let Some(&operand) = missing.clone().filter(|o| !is_leaf(o)).min().or(missing.min()) {
                pending.push(operand);
                continue;
            }
            pending.pop();
            if placed[id].is_none() {
                let mut node = traced[id].clone();
                if let Node::Apply { operands, .. } = &mut node {
                    operands.iter_mut().for_each(|operand| *operand = placed[*operand].expect("placed above"));
                }
                placed[id] = Some(nodes.len());
                nodes.push(node);
            }
        }
        let results = results.into_iter().map(|id| placed[id].expect("every result is placed")).collect();
        Self { parameters: parameters.to_vec(), nodes, results }
    }

    /// The function that returns its arguments.
    pub fn identity(types: &[Type]) -> Self {
        Self::new(types, |_, arguments| arguments.to_vec())
    }

    /// The types of the parameters, used or not.
    pub fn parameters(&self) -> &[Type] {
        &self.parameters
    }

    /// Every value, operands before their users.
    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The values returned.
    pub fn results(&self) -> &[NodeId] {
        &self.results
    }

    /// The types of the values returned.
    pub fn result_types(&self) -> Vec<Type> {
        self.results.iter().map(|&id| self.nodes[id].ty()).collect()
    }

    /// Whether the function returns its first parameters as they are.
    pub(crate) fn is_identity(&self) -> bool {
        let returns = |(slot, &id): (usize, &NodeId)| matches!(self.nodes[id], Node::Parameter { position, .. } if position == slot);
        self.results.iter().enumerate().all(returns)
    }

    /// Whether the function returns all its parameters as they are.
    pub fn is_identity_of_all(&self) -> bool {
        self.is_identity() && self.results.len() == self.parameters.len()
    }

    /// Whether any result depends on the parameter at `wanted`.
    pub fn uses(&self, wanted: usize) -> bool {
        self.nodes.iter().any(|node| matches!(node, Node::Parameter { position, .. } if *position == wanted))
    }

    /// The size of the widest value, which decides how many lanes fit a vector.
    pub fn widest(&self) -> usize {
        self.nodes.iter().map(|node| node.ty().size()).max().unwrap_or(1)
    }

    /// The number of instructions that it takes on a CPU, roughly.
    pub fn cost(&self) -> usize {
        let cost = |node: &Node| match *node {
            Node::Apply { operation: Operation::Convert { from }, ty, .. }
                if from.is_float8() || ty.is_float8() || ty == Type::BF16 =>
            {
                Self::narrow_conversion(from, ty).cost()
            }
            Node::Apply { operation, .. } => usize::from(operation != Operation::Bitcast),
            _ => 0,
        };
        self.nodes.iter().map(cost).sum()
    }

    /// Whether any node is this operation.
    pub(crate) fn applies(&self, wanted: Operation) -> bool {
        self.nodes.iter().any(|node| matches!(node, Node::Apply { operation, .. } if *operation == wanted))
    }

    /// Inlines a call into `graph`.
    pub fn call<'g>(&self, graph: &'g Graph, arguments: &[Expr<'g>]) -> Vec<Expr<'g>> {
        assert!(arguments.iter().map(|argument| argument.ty()).eq(self.parameters.iter().copied()), "argument types");
        self.fold(
            |position| arguments[position],
            |value| graph.constant(value),
            |op, ty, operands| graph.apply(op, ty, operands),
        )
    }

    /// Computes the results for constant arguments.
    pub fn evaluate(&self, arguments: &[Scalar]) -> Vec<Scalar> {
        self.fold(|position| arguments[position], |value| value, Operation::evaluate)
    }

    /// Computes the results in any domain, given how to make each kind of node there.
    pub fn fold<T: Copy>(
        &self,
        parameter: impl Fn(usize) -> T,
        constant: impl Fn(Scalar) -> T,
        apply: impl Fn(Operation, Type, &[T]) -> T,
    ) -> Vec<T> {
        let mut values: Vec<T> = Vec::with_capacity(self.nodes.len());
        for node in &self.nodes {
            values.push(match node {
                Node::Parameter { position, .. } => parameter(*position),
                Node::Constant(value) => constant(*value),
                Node::Apply { operation, ty, operands } => {
                    apply(*operation, *ty, &operands.iter().map(|&id| values[id]).collect::<ArrayVec<T, 3>>())
                }
            });
        }
        self.results.iter().map(|&id| values[id]).collect()
    }
}
