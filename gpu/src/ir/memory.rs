//! Device and workgroup memory, and the 32-bit words in which values travel.

use foldsmith_jit::scalar::Type::{self, U32, U64};

use super::{Access, Atomic, Buffer, Builder, Inst, Op, Tuple, Value};

/// A buffer of elements.
#[derive(Clone, Copy)]
pub struct Array<'b> {
    builder: &'b Builder,
    buffer: usize,
    ty: Type,
    /// The index in the buffer of the array's first element, if that is not 0.
    start: Option<Value<'b>>,
}

/// Values side by side in `U32` words, as in memory: each at a multiple of its size, or of 4 if that is less.
#[derive(Clone, Default)]
pub struct Packet<'b> {
    /// The words.
    pub words: Tuple<'b>,
    /// Each value's type, and its first byte.
    places: Vec<(Type, usize)>,
}

impl<'b> Packet<'b> {
    /// Packs values of any types but masks.
    pub fn of(values: &[Value<'b>]) -> Self {
        let (mut packet, mut end) = (Self::default(), 0usize);
        for (position, value) in values.iter().enumerate() {
            assert_ne!(value.ty, Type::Mask, "a mask has no form in memory");
            let start = end.next_multiple_of(value.ty.size().min(4));
            let bits = value.bitcast(value.ty.unsigned()).whole();
            match packet.words.get_mut(start / 4) {
                Some(word) => {
                    *word = *word | bits << (start % 4 * 8) as u8;
                    // Two bf16s are packed by rounding them together.
                    let before_rounding =
                        |half: Value<'b>| half.arguments_of(Op::ToBf16Pair).filter(|_| half.ty == Type::BF16);
                    if let [Some(low), Some(high)] = [values[position - 1], *value].map(before_rounding) {
                        *word = word.builder.pure(Op::ToBf16Pair, U32, &[low[0], high[0], *word]);
                    }
                }
                None if bits.ty == U64 => packet.words.extend([bits.resize(U32), (bits >> 32).resize(U32)]),
                None => packet.words.push(bits),
            }
            packet.places.push((value.ty, start));
            end = start + value.ty.size();
        }
        packet
    }

    /// The value at `position`.
    pub fn get(&self, position: usize) -> Value<'b> {
        let (ty, start) = self.places[position];
        let word = self.words[start / 4];
        match ty.size() {
            8 => word.builder.pure(Op::Join, U64, &[word, self.words[start / 4 + 1]]).bitcast(ty),
            // Nothing is left above the upper half.
            2 if start % 4 == 2 && !ty.is_signed() => Value { ty, known: None, ..word >> 16 },
            _ => (word >> (start % 4 * 8) as u8).truncated(ty),
        }
    }

    /// The same kinds of values, from the words that `change` makes of these.
    pub fn through(mut self, change: impl FnOnce(&[Value<'b>]) -> Tuple<'b>) -> Tuple<'b> {
        self.words = change(&self.words);
        (0..self.places.len()).map(|position| self.get(position)).collect()
    }
}

impl Builder {
    /// Adds a buffer that no thread of the launch writes to.
    pub fn input(&self, ty: Type) -> Array<'_> {
        self.array(ty, false)
    }

    /// Adds a buffer that may be written to.
    pub fn output(&self, ty: Type) -> Array<'_> {
        self.array(ty, true)
    }

    /// Adds a buffer of `U32`s, each of which keeps the least value that is stored to it.
    pub(crate) fn minima(&self) -> Array<'_> {
        self.atomic(Atomic::KeepsLeast)
    }

    /// Adds a buffer of `U32`s, each of which is 1 more after every load.
    pub(crate) fn counters(&self) -> Array<'_> {
        self.atomic(Atomic::Counts)
    }

    fn atomic(&self, atomic: Atomic) -> Array<'_> {
        let array = self.output(U32);
        self.kernel.borrow_mut().buffers[array.buffer].atomic = Some(atomic);
        array
    }

    fn array(&self, ty: Type, is_written: bool) -> Array<'_> {
        let buffers = &mut self.kernel.borrow_mut().buffers;
        buffers.push(Buffer { unit: ty.size(), is_written, is_streamed: false, atomic: None });
        Array { builder: self, buffer: buffers.len() - 1, ty, start: None }
    }

    /// Makes workgroup memory at least this many words long.
    pub fn reserve_shared(&self, words: usize) {
        let reserved = &mut self.kernel.borrow_mut().shared_words;
        *reserved = words.max(*reserved);
    }

    /// Adds `words` to the end of workgroup memory, and returns where they start. Teams exchange tuples through its
    /// start, so a kernel must do either this or that.
    pub(crate) fn allocate_shared(&self, words: usize) -> usize {
        let start = self.kernel.borrow().shared_words;
        self.reserve_shared(start + words);
        start
    }

    /// The word of workgroup memory at `index + offset`.
    pub fn load_shared(&self, index: Value<'_>, offset: usize) -> Value<'_> {
        self.load_shared_words(index, offset, 1)[0]
    }

    /// Changes that word.
    pub fn store_shared(&self, index: Value<'_>, offset: usize, word: Value<'_>) {
        self.store_shared_words(index, offset, &[word]);
    }

    /// The same for 1, 2 or 4 words, whose place is a multiple of their number.
    pub(crate) fn load_shared_words(&self, index: Value<'_>, offset: usize, count: usize) -> Tuple<'_> {
        let words: Tuple = (0..count).map(|_| self.register(U32)).collect();
        self.push(Inst::LoadShared {
            words: words.iter().map(|word| word.reg).collect(),
            index: index.reg,
            offset: offset as u32,
        });
        words
    }

    /// Changes those words.
    pub(crate) fn store_shared_words(&self, index: Value<'_>, offset: usize, words: &[Value<'_>]) {
        assert!(words.iter().all(|word| word.ty == U32), "workgroup memory holds words");
        self.push(Inst::StoreShared {
            words: words.iter().map(|word| word.reg).collect(),
            index: index.reg,
            offset: offset as u32,
        });
    }

    /// See [`Inst::Issue`].
    pub(crate) fn issue_loads(&self) {
        self.push(Inst::Issue);
    }

    /// Waits for the whole workgroup.
    pub fn barrier(&self) {
        self.push(Inst::Barrier);
    }

    /// See [`Inst::ClusterGather`]. The kernel's workgroups run in clusters of `size`.
    pub(crate) fn gather_from_cluster<'b>(&'b self, size: usize, words: &[Value<'b>]) -> Tuple<'b> {
        self.kernel.borrow_mut().cluster = size;
        let received: Tuple = words.iter().map(|_| self.register(U32)).collect();
        let registers = |values: &[Value]| values.iter().map(|value| value.reg).collect();
        self.push(Inst::ClusterGather { words: registers(words), received: registers(&received) });
        received
    }

    /// Whether `condition` holds in any thread. See [`Op::AnyThread`].
    pub(crate) fn any_thread(&self, condition: Value<'_>) -> Value<'_> {
        self.reserve_shared(self.threads());
        self.fresh(Op::AnyThread, Type::Mask, &[condition])
    }
}

impl<'b> Array<'b> {
    /// The type of the elements.
    pub fn ty(self) -> Type {
        self.ty
    }

    /// The part of the same buffer from element `start` on, read as a type of the same size.
    pub(crate) fn starting_at(self, start: Value<'b>, ty: Type) -> Self {
        assert_eq!(ty.size(), self.ty.size(), "a buffer has one unit");
        Self { start: Some(start), ty, ..self }
    }

    /// Says whether each sector is used up by the load that brings it.
    pub fn streamed(self, is_streamed: bool) -> Self {
        self.builder.kernel.borrow_mut().buffers[self.buffer].is_streamed = is_streamed;
        self
    }

    /// Where `guard` holds, loads `count` elements from `index + offset`: a power of two that divides their place, and
    /// at most 16 bytes.
    pub fn load(self, index: Value<'b>, offset: usize, count: usize, guard: Value<'b>) -> Packet<'b> {
        let access = self.access(index, offset, count, guard);
        let words: Tuple = (0..access.bytes.div_ceil(4)).map(|_| self.builder.register(U32)).collect();
        self.builder.push(Inst::Load { words: words.iter().map(|word| word.reg).collect(), access });
        Packet { words, places: (0..count).map(|position| (self.ty, position * self.ty.size())).collect() }
    }

    /// Stores elements, by the same rules.
    pub fn store(self, index: Value<'b>, offset: usize, values: &[Value<'b>], guard: Value<'b>) {
        assert!(values.iter().all(|value| value.ty == self.ty), "the buffer holds {}", self.ty);
        let words = Packet::of(values).words.iter().map(|word| word.reg).collect();
        self.builder.push(Inst::Store { words, access: self.access(index, offset, values.len(), guard) });
    }

    fn access(self, index: Value<'b>, offset: usize, count: usize, guard: Value<'b>) -> Access {
        let bytes = count * self.ty.size();
        assert!(bytes.is_power_of_two() && bytes <= 16 && matches!(index.ty, U32 | U64), "no access of {bytes} bytes");
        let guard = (guard.as_truth() != Some(true)).then_some(guard.reg);
        let index = self.start.map_or(index, |start| start + index);
        Access { buffer: self.buffer, index: index.reg, offset: offset as u32, bytes, guard }
    }
}
