//! The block of words that every kernel takes.

use crate::vector::{Builder, Int};

/// The numbers at the start of the block. Each kind of kernel says which it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The length of a row.
    Columns,
    /// The number of rows.
    Rows,
    /// How often the innermost loop runs.
    Count,
    /// How far ahead of its loads a kernel prefetches.
    Ahead,
    /// How many levels of the stack are joined.
    Joins,
    /// Not 0 to go on from a stored fold.
    Resume,
    /// The distance between levels of the stack.
    StackStep,
    /// The position in its block of the first source.
    Position,
    /// How much further each next source is.
    PositionStep,
}
const FIELDS: usize = Field::PositionStep as usize + 1;

impl Field {
    /// The length of the longest row, if they differ. It shares its word with `Resume`, which no tile of a contraction has.
    pub const LONGEST: Self = Self::Resume;
    /// The bytes from an element to its like in the next tile. It shares its word with `StackStep`: rows have no stack.
    pub const NEXT_TILE: Self = Self::StackStep;
}

/// Which of a kernel's arrays a [`Stream`] describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// Elements, or folds or states.
    Input,
    /// What an earlier pass found, or the later of two states.
    Context,
    /// The block info of blocks, or a buffer for the kernel's own use.
    Extra,
    /// Values that are the same for the whole call, or the starts of ragged rows.
    Uniforms,
    /// What a fold keeps of each element. It shares its words with `Uniforms`, which no fold has.
    Kept,
    /// What the kernel writes.
    Output,
    /// One of any number that the caller puts after the [`Arguments`].
    Further(u8),
    /// One of two that are only a `base`, in place of the fields after `Rows`. A `Map` that has no other streams, and
    /// its steps compiled in, thus takes four words.
    Bare(u8),
}
const ROLES: usize = 5;
/// The words of [`Arguments`].
pub const ARGUMENT_WORDS: usize = argument_words(0);

/// The same with room for further streams.
pub const fn argument_words(further: usize) -> usize {
    FIELDS + (ROLES + further) * STREAM_WORDS
}

/// An array of tuples, with each word in a column of its own.
///
/// Word `w` of source `s` at row `y` and column `x` is the element number
/// `offset + x * x_step + y * y_step + s * source_step` of the column that starts at `base + w * pitch`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Stream {
    pub base: i64,
    pub pitch: i64,
    pub offset: i64,
    pub x_step: i64,
    pub y_step: i64,
    pub source_step: i64,
}
/// The words of a [`Stream`].
pub const STREAM_WORDS: usize = 6;

impl Stream {
    /// For an operand that [counts](super::Operand::is_coordinate), from `first` on.
    #[inline]
    pub fn counting(first: i64) -> Self {
        Self { offset: first, ..Self::default() }
    }

    /// As a kernel reads it.
    #[inline]
    pub fn words(self) -> [i64; STREAM_WORDS] {
        [self.base, self.pitch, self.offset, self.x_step, self.y_step, self.source_step]
    }

    /// The same array, from `elements` further on.
    #[inline]
    pub fn skip(self, elements: i64) -> Self {
        Self { offset: self.offset + elements, ..self }
    }

    /// The same array, with other steps between columns and between rows.
    #[inline]
    pub fn stepping(self, x_step: i64, y_step: i64) -> Self {
        Self { x_step, y_step, ..self }
    }
}

/// What a kernel is called with.
#[derive(Clone, Debug)]
pub struct Arguments<const WORDS: usize = ARGUMENT_WORDS>([i64; WORDS]);

impl<const WORDS: usize> Default for Arguments<WORDS> {
    #[inline]
    fn default() -> Self {
        Self([0; _])
    }
}

impl<const WORDS: usize> Arguments<WORDS> {
    /// Sets the numbers of rows and columns.
    #[inline]
    pub fn tile(&mut self, rows: usize, columns: usize) -> &mut Self {
        self.field(Field::Rows, rows as i64).field(Field::Columns, columns as i64)
    }

    /// Sets a number.
    #[inline]
    pub fn field(&mut self, field: Field, value: i64) -> &mut Self {
        self.0[field as usize] = value;
        self
    }

    /// Sets an array.
    #[inline]
    pub fn stream(&mut self, role: Role, stream: Stream) -> &mut Self {
        let words = if let Role::Bare(_) = role { 1 } else { STREAM_WORDS };
        self.0[first_word(role)..][..words].copy_from_slice(&stream.words()[..words]);
        self
    }

    /// The block, as the kernel reads it.
    #[inline]
    pub fn words(&self) -> &[i64] {
        &self.0
    }
}

/// The positions of the streams' `base`s in a block of arguments that has `words` words.
pub fn base_words(words: usize) -> impl Iterator<Item = usize> + Clone {
    (FIELDS..words).step_by(STREAM_WORDS)
}

#[inline]
const fn first_word(role: Role) -> usize {
    let position = match role {
        Role::Input => 0,
        Role::Context => 1,
        Role::Extra => 2,
        Role::Uniforms | Role::Kept => 3,
        Role::Output => 4,
        Role::Further(number) => ROLES + number as usize,
        Role::Bare(number) => return Field::Rows as usize + 1 + number as usize,
    };
    FIELDS + position * STREAM_WORDS
}

impl Builder {
    pub(super) fn field(&mut self, field: Field) -> Int {
        self.argument(field as usize)
    }

    /// The members of a [`Stream`], in their order.
    pub(super) fn stream(&mut self, role: Role) -> [Int; STREAM_WORDS] {
        std::array::from_fn(|member| match role {
            Role::Bare(_) if member > 0 => Int::Known(0),
            _ => self.argument(first_word(role) + member),
        })
    }
}
