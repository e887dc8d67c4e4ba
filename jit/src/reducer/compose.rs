//! Reducers made of others, and of users' functions.

use super::{BlockInfo, Pass, Reducer};
use crate::scalar::{Expr, Function, Scalar, Type};

/// Cuts `values` into tuples of the given lengths.
fn cut<'a, T>(values: &mut &'a [T], lens: impl Iterator<Item = usize>) -> Vec<&'a [T]> {
    lens.map(|len| values.split_off(..len).expect("there are that many")).collect()
}

/// `(a of each, b of each) -> each function of its own a and b`
fn side_by_side<'f>(joins: impl Iterator<Item = &'f Function> + Clone) -> Function {
    let types: Vec<Type> = joins.clone().flat_map(Function::result_types).collect();
    Function::new(&types.repeat(2), |graph, mut values| {
        let [left, right] = [(); 2].map(|()| cut(&mut values, joins.clone().map(|join| join.results().len())));
        joins.zip(left.into_iter().zip(right)).flat_map(|(join, (a, b))| join.call(graph, &[a, b].concat())).collect()
    })
}

/// One reducer of a product.
pub struct Factor {
    /// At most a sampled pass, two full ones and a retry, in that order.
    pub reducer: Reducer,
    /// Which words of the product's element are its own.
    pub words: Vec<usize>,
}

impl Reducer {
    /// A reducer of one pass, whose results are its state.
    pub fn folding(identity: Vec<Scalar>, step: Function, join: Function, exact: bool) -> Self {
        let state = Function::identity(&join.result_types());
        let (context, close) = (Vec::new(), state.clone());
        let pass = Pass {
            identity: identity.clone(),
            context,
            position: None,
            is_sampled: false,
            scale_words: Vec::new(),
            step,
            join: join.clone(),
            close,
        };
        let (block_info, finish_parameters) = (Vec::new(), Vec::new());
        Self {
            passes: vec![pass],
            block_info,
            identity,
            merge: join,
            finish_parameters,
            finish: state,
            exact,
            idempotent: false,
            joins_commute: exact,
            ranks_blocks: false,
            decided: None,
            in_one_pass: None,
        }
    }

    /// The exact reducer whose result is the fold of this one's first pass, which must be a maximum or the like.
    pub fn first_pass_alone(&self) -> Self {
        let Pass { identity, step, join, .. } = self.passes[0].clone();
        Self::folding(identity, step, join, true)
    }

    /// The reducer that applies `map` to each of its elements first.
    pub fn after_map(&self, map: &Function) -> Self {
        if map.is_identity_of_all() {
            return self.clone();
        }
        let mapped = |pass: &Pass| {
            let own = pass.step.parameters().len() - map.results().len();
            let step = Function::new(&[&pass.step.parameters()[..own], map.parameters()].concat(), |graph, values| {
                pass.step.call(graph, &[&values[..own], &map.call(graph, &values[own..])].concat())
            });
            Pass { step, ..pass.clone() }
        };
        // A block's rank is as wide as an element, which no longer holds.
        let plain = self.with_one_pass().unwrap_or_else(|| self.clone());
        Self { passes: plain.passes.iter().map(mapped).collect(), ..plain }
    }

    /// All the factors in one look at each block. States, finish parameters and results are theirs, one after the other, and each
    /// has the bits that it has alone.
    pub fn product(factors: &[Factor], element: &[Type]) -> Self {
        if let [only] = factors
            && only.words.iter().copied().eq(0..element.len())
        {
            return only.reducer.clone();
        }
        let plain: Vec<Self> = factors
            .iter()
            .map(|factor| factor.reducer.with_one_pass().unwrap_or_else(|| factor.reducer.clone()))
            .collect();
        let block_info: Vec<BlockInfo> = plain.iter().flat_map(|reducer| reducer.block_info.clone()).collect();
        // Sampled passes come first, then the other first passes of two, then those that yield a state, then retries.
        let turn = |reducer: &Self, number: usize| match &reducer.passes[number] {
            pass if pass.is_sampled => 0,
            pass if pass.is_retry() => 3,
            _ if reducer.passes[number + 1..].iter().any(Pass::is_full) => 1,
            _ => 2,
        };
        let mut contexts = vec![Vec::new(); plain.len()];
        let mut passes = Vec::new();
        for wanted in 0..4 {
            let own = |reducer: &Self| (0..reducer.passes.len()).find(|&number| turn(reducer, number) == wanted);
            let members = plain.iter().zip(factors).zip(&contexts).map(|((reducer, factor), context)| Member {
                pass: own(reducer).map(|number| &reducer.passes[number]),
                words: &factor.words,
                block_info: reducer.block_info.len(),
                context: Vec::clone(context),
            });
            let members: Vec<Member> = members.collect();
            if members.iter().any(|member| member.pass.is_some()) {
                passes.push(joint_pass(&members, element, &block_info));
                contexts = members
                    .into_iter()
                    .map(|member| member.pass.map_or(member.context, |pass| pass.close.result_types()))
                    .collect();
            }
        }

        let identity: Vec<Scalar> = plain.iter().flat_map(|reducer| reducer.identity.clone()).collect();
        let finish_parameters = plain.iter().flat_map(|reducer| &reducer.finish.parameters()[reducer.identity.len()..]);
        let finish = Function::new(
            &identity.iter().map(|value| value.ty).chain(finish_parameters.copied()).collect::<Vec<_>>(),
            |graph, mut values| {
                let states = cut(&mut values, plain.iter().map(|reducer| reducer.identity.len()));
                let finish_parameters = cut(&mut values, plain.iter().map(|reducer| reducer.finish_parameters.len()));
                (0..plain.len())
                    .flat_map(|at| plain[at].finish.call(graph, &[states[at], finish_parameters[at]].concat()))
                    .collect()
            },
        );
        Self {
            passes,
            block_info,
            identity,
            merge: side_by_side(plain.iter().map(|reducer| &reducer.merge)),
            finish_parameters: plain.iter().flat_map(|reducer| reducer.finish_parameters.clone()).collect(),
            finish,
            exact: plain.iter().all(|reducer| reducer.exact),
            idempotent: false,
            joins_commute: plain.iter().all(|reducer| reducer.joins_commute),
            ranks_blocks: false,
            decided: None,
            in_one_pass: None,
        }
    }
}

/// A factor during one pass of a product. If it has no part in that, its context is handed on.
struct Member<'a> {
    pass: Option<&'a Pass>,
    words: &'a [usize],
    block_info: usize,
    context: Vec<Type>,
}

fn joint_pass(members: &[Member], element: &[Type], block_info: &[BlockInfo]) -> Pass {
    let passes = || members.iter().filter_map(|member| member.pass);
    let fold: Vec<Type> = passes().flat_map(Pass::fold_types).collect();
    let context: Vec<Type> = members.iter().flat_map(|member| member.context.clone()).collect();
    let position = passes().filter_map(|pass| pass.position).min_by_key(|ty| ty.size());
    let fold_lens = || members.iter().map(|member| member.pass.map_or(0, |pass| pass.identity.len()));
    let context_lens = || members.iter().map(|member| member.context.len());

    let step = Function::new(&[&fold, &context, position.as_slice(), element].concat(), |graph, mut values| {
        let (folds, contexts) = (cut(&mut values, fold_lens()), cut(&mut values, context_lens()));
        let (here, element) = values.split_at(position.is_some().into());
        let step = |(at, member): (usize, &Member)| {
            let pass = member.pass?;
            let position = pass.position.map(|ty| here[0].cast(ty));
            let own: Vec<Expr> = member.words.iter().map(|&word| element[word]).collect();
            Some(pass.step.call(graph, &[folds[at], contexts[at], position.as_slice(), &own].concat()))
        };
        members.iter().enumerate().filter_map(step).flatten().collect()
    });
    let fact_types: Vec<Type> = block_info.iter().map(|fact| fact.ty()).collect();
    let close = Function::new(&[&fold[..], &context, &fact_types].concat(), |graph, mut values| {
        let (folds, contexts) = (cut(&mut values, fold_lens()), cut(&mut values, context_lens()));
        let block_info = cut(&mut values, members.iter().map(|member| member.block_info));
        let close = |(at, member): (usize, &Member)| match member.pass {
            Some(pass) => pass.close.call(graph, &[folds[at], contexts[at], block_info[at]].concat()),
            None => contexts[at].to_vec(),
        };
        members.iter().enumerate().flat_map(close).collect()
    });
    let (mut scale_words, mut first) = (Vec::new(), 0);
    for member in members {
        scale_words.extend(member.pass.iter().flat_map(|pass| &pass.scale_words).map(|word| first + word));
        first += member.context.len();
    }
    Pass {
        identity: passes().flat_map(|pass| pass.identity.clone()).collect(),
        context,
        position,
        is_sampled: passes().any(|pass| pass.is_sampled),
        scale_words,
        step,
        join: side_by_side(passes().map(|pass| &pass.join)),
        close,
    }
}
