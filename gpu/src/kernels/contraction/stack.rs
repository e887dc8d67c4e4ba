//! Follows a binary tree over items that come one after another, as a binary counter does: an item is joined with those
//! that wait on the levels of the count's lowest set bits, and then waits on the next level itself.

use crate::ir::{Array, Builder, Packet, Tuple, Value, Variable};

/// The words of one access to the stack's memory.
const WIDTH: usize = 4;

pub(super) struct Stack<'b> {
    b: &'b Builder,
    /// The lowest levels.
    held: Vec<Vec<Variable<'b>>>,
    /// The memory of any others, and the thread's first index there.
    stored: Option<(Array<'b>, Value<'b>)>,
}

/// Hands out a workgroup's part of the stack's buffer. The threads' words are interleaved, an access at a time.
pub(super) struct StackMemory<'b> {
    b: &'b Builder,
    array: Option<Array<'b>>,
    next: Value<'b>,
}

impl<'b> StackMemory<'b> {
    /// Each thread has `words`.
    pub fn new(b: &'b Builder, array: Option<Array<'b>>, words: Value<'b>) -> Self {
        let [group, thread] = [b.group(), b.thread()].map(|place| place.resize(words.ty()));
        Self { b, array, next: group * words * b.threads() + thread * WIDTH }
    }

    /// Room for `levels` tuples like `like`. The last to take some may also use all that is left.
    pub fn take(&mut self, like: &[Value<'b>], levels: usize) -> Option<(Array<'b>, Value<'b>)> {
        let start = self.next;
        self.next = start + levels * level_words(like) * self.b.threads();
        self.array.filter(|_| levels > 0).map(|array| (array, start))
    }
}

fn level_words(like: &[Value<'_>]) -> usize {
    Packet::of(like).words.len().next_multiple_of(WIDTH)
}

impl<'b> Stack<'b> {
    /// A stack of tuples like `like`, whose first `held` levels are in registers.
    pub fn new(b: &'b Builder, like: &[Value<'b>], held: usize, stored: Option<(Array<'b>, Value<'b>)>) -> Self {
        Self { b, held: (0..held).map(|_| b.variables(like)).collect(), stored }
    }

    /// Takes in the item after the first `count`. If it `is_last`, `item` becomes the join of all.
    pub fn push(
        &self,
        item: &[Variable<'b>],
        count: Value<'b>,
        is_last: Value<'b>,
        join: impl Fn(&[Value<'b>], &[Value<'b>]) -> Tuple<'b>,
    ) {
        let b = self.b;
        let join_from_left = |earlier: Tuple<'b>| Variable::set_all(item, &join(&earlier, &Variable::get_all(item)));
        let mut is_carried = b.truth(true);
        for (level, held) in self.held.iter().enumerate() {
            let is_waiting = (count & (1usize << level)).eq(1usize << level);
            b.when(is_carried, || {
                b.branch(
                    is_waiting,
                    || join_from_left(Variable::get_all(held)),
                    || b.when(!is_last, || Variable::set_all(held, &Variable::get_all(item))),
                );
            });
            is_carried = is_carried & (is_waiting | is_last);
        }
        let Some((array, start)) = self.stored else { return };
        b.when(is_carried, || {
            let (bits, place) = (b.variable(count >> self.held.len() as u8), b.variable(start));
            let (like, always) = (Packet::of(&Variable::get_all(item)), b.truth(true));
            let accesses = || (0..like.words.len()).step_by(WIDTH).map(|first| first * b.threads());
            let is_waiting = || (bits.get() & 1).eq(1);
            b.repeat_while(
                || is_waiting() | (is_last & !bits.get().eq(0)),
                || {
                    b.when(is_waiting(), || {
                        let index = place.get();
                        let load = |offset| array.load(index, offset, WIDTH, always).words;
                        join_from_left(like.clone().through(|_| accesses().flat_map(load).collect()));
                    });
                    bits.set(bits.get() >> 1);
                    place.set(place.get() + like.words.len().next_multiple_of(WIDTH) * b.threads());
                },
            );
            b.when(!is_last, || {
                let (mut words, index) = (Packet::of(&Variable::get_all(item)).words, place.get());
                words.resize(words.len().next_multiple_of(WIDTH), words[0]);
                accesses()
                    .zip(words.chunks(WIDTH))
                    .for_each(|(offset, words)| array.store(index, offset, words, always));
            });
        });
    }
}
