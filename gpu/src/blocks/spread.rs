//! Deals out the unequal work of a subgroup's lanes evenly among them.

use super::Lanes;
use crate::ir::{Builder, Subgroups, Tuple, Value};

/// The distances in a scan or a search of up to 64 lanes.
const STEPS: [usize; 6] = [1, 2, 4, 8, 16, 32];

/// One piece of some lane's work.
pub(crate) struct Item<'b> {
    /// A mask that says whether there is an item. If there is none, the other fields are meaningless.
    pub exists: Value<'b>,
    /// Its place among that lane's items.
    pub number: Value<'b>,
    /// The values of the lane that owns the item.
    pub owner: Tuple<'b>,
}

/// A subgroup that does one of several equal shares of its lanes' work. Other subgroups, whose lanes hold the same
/// work, do the others. It must be full, and all its threads must take part. Without subgroups, a thread is one.
#[derive(Clone, Copy)]
pub(crate) struct Spread<'b> {
    builder: &'b Builder,
    lanes: Option<Lanes<'b>>,
    share: Value<'b>,
    shares: Value<'b>,
}

impl<'b> Spread<'b> {
    /// For share number `share` of `shares`.
    pub fn new(builder: &'b Builder, share: Value<'b>, shares: Value<'b>) -> Self {
        Self { builder, lanes: (builder.subgroups != Subgroups::Absent).then(|| Lanes::whole(builder)), share, shares }
    }

    /// Whether `condition` holds in any lane.
    pub fn any(self, condition: Value<'b>) -> Value<'b> {
        self.lanes.map_or(condition, |lanes| lanes.any(condition))
    }

    /// Each lane has `count` items, and all together fewer than 2^31. `work` gets up to `at_once` at a time, and
    /// neighbouring lanes get neighbouring ones.
    pub fn for_each(self, count: Value<'b>, values: &[Value<'b>], at_once: usize, work: impl Fn(&[Item<'b>])) {
        let own = Item { exists: count.eq(1) & self.share.eq(0), number: count.number(0), owner: values.to_vec() };
        self.builder.branch(self.any(!count.le(1)), || self.deal(count, values, at_once, &work), || work(&[own]));
    }

    fn deal(self, count: Value<'b>, values: &[Value<'b>], at_once: usize, work: impl Fn(&[Item<'b>])) {
        let (b, size, zero) = (self.builder, self.builder.subgroup_size(), count.number(0));
        let lane = b.thread() & (size - 1);
        let end = STEPS.into_iter().map(|step| count.number(step)).fold(count, |sum, step| {
            sum + (step.lt(size) & step.le(lane)).select(self.fetch(&[sum], lane - step)[0], 0)
        });
        let total = self.fetch(&[end], size - 1)[0];
        let first_has_all = self.fetch(&[end], zero)[0].eq(total);
        let values = [&[end - count], values].concat();

        let next = b.variable(self.share * size * at_once);
        b.repeat_while(
            || next.get().lt(total),
            || {
                let first = next.get();
                let places: Tuple = (0..at_once).map(|turn| first + size * turn + lane).collect();
                let search = || places.iter().map(|&place| self.owner_of(place, end)).collect();
                let owners = b.either(first_has_all, &places, || vec![zero; at_once], search);
                let item = |(&place, owner): (&Value<'b>, Value<'b>)| {
                    let mut owner = self.fetch(&values, owner);
                    Item { exists: place.lt(total), number: place - owner.remove(0), owner }
                };
                work(&places.iter().zip(owners).map(item).collect::<Vec<_>>());
                next.set(first + self.shares * size * at_once);
            },
        );
    }

    /// The first lane whose `end` is past `place`.
    fn owner_of(self, place: Value<'b>, end: Value<'b>) -> Value<'b> {
        STEPS.into_iter().rev().fold(place.number(0), |lane, step| {
            let is_further = self.fetch(&[end], lane + (step - 1))[0].le(place);
            (place.number(step).lt(self.builder.subgroup_size()) & is_further).select(lane + step, lane)
        })
    }

    fn fetch(self, values: &[Value<'b>], lane: Value<'b>) -> Tuple<'b> {
        self.lanes.map_or_else(|| values.to_vec(), |lanes| lanes.shuffle(values, lane))
    }
}
