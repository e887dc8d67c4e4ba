//! A matrix cut into tiles.

use std::ops::Range;

use crate::Error;
use crate::error::ensure;

/// A row-major matrix cut into tiles, which are numbered row by row. Those at the right and bottom edges may be smaller.
///
/// ```
/// let tiling = foldsmith::Tiling::new([5, 10], [4, 4])?;
/// assert_eq!(tiling.tiles(), 6);
/// assert_eq!(tiling.tile(5), Some([4..5, 8..10]));
/// # Ok::<(), foldsmith::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiling {
    rows: usize,
    columns: usize,
    tile_rows: usize,
    pub(super) tile_columns: usize,
    pub(super) row_step: usize,
}

/// Where an element is, in its tile's buffer and in the matrix.
pub(super) struct Spot {
    /// Its index among whole tile buffers that lie end to end.
    pub in_buffers: usize,
    pub in_matrix: usize,
    /// Its column in the tile.
    pub column: usize,
    /// The tile's columns.
    pub width: usize,
    /// The number of rows of the tile from the element's row to the last.
    pub rows_left: usize,
}

impl Tiling {
    /// Cuts a packed matrix of `[rows, columns]` into tiles of `[rows, columns]`.
    ///
    /// # Errors
    /// If a tile has no elements, or the tiles together have too many to count.
    pub fn new(matrix: [usize; 2], tile: [usize; 2]) -> Result<Self, Error> {
        let ([rows, columns], [tile_rows, tile_columns]) = (matrix, tile);
        ensure!(tile_rows > 0 && tile_columns > 0, Shape, "a tile of {tile_rows} x {tile_columns} has no elements");
        let factors = [tile_rows, tile_columns, rows.div_ceil(tile_rows), columns.div_ceil(tile_columns)];
        ensure!(
            factors.into_iter().try_fold(1, usize::checked_mul).is_some(),
            Shape,
            "a matrix of {rows} x {columns} in tiles of {tile_rows} x {tile_columns} overflows"
        );
        Ok(Self { rows, columns, tile_rows, tile_columns, row_step: columns })
    }

    /// Returns the same tiling for a matrix whose rows start `row_step` elements apart.
    ///
    /// # Errors
    /// If the rows would overlap, or the matrix overflows.
    pub fn with_row_step(self, row_step: usize) -> Result<Self, Error> {
        let Self { rows, columns, .. } = self;
        ensure!(row_step >= columns, Shape, "a row step of {row_step} is less than the {columns} columns");
        ensure!(rows.checked_mul(row_step).is_some(), Shape, "{rows} rows with a step of {row_step} overflow");
        Ok(Self { row_step, ..self })
    }

    /// The number of tiles.
    pub fn tiles(&self) -> usize {
        self.rows.div_ceil(self.tile_rows) * self.across()
    }

    /// The number of elements in a full tile. A smaller tile at an edge still has a buffer of this length, with the row
    /// step of a full tile.
    pub fn tile_len(&self) -> usize {
        self.tile_rows * self.tile_columns
    }

    /// The rows and the columns of the matrix that a tile covers, or `None` past the last tile.
    pub fn tile(&self, number: usize) -> Option<[Range<usize>; 2]> {
        (number < self.tiles()).then(|| {
            let (top, left) = (number / self.across() * self.tile_rows, number % self.across() * self.tile_columns);
            [top..self.rows.min(top + self.tile_rows), left..self.columns.min(left + self.tile_columns)]
        })
    }

    fn across(&self) -> usize {
        self.columns.div_ceil(self.tile_columns)
    }

    /// The elements from the matrix's first to its last.
    pub(super) fn span(&self) -> usize {
        if self.tiles() == 0 { 0 } else { (self.rows - 1) * self.row_step + self.columns }
    }

    /// The matrix's elements in the tiles before this one.
    pub(super) fn elements_before(&self, tile: usize) -> usize {
        self.tile(tile)
            .map_or(self.rows * self.columns, |[rows, columns]| rows.start * self.columns + rows.len() * columns.start)
    }

    /// Finds one of the matrix's elements, counted tile by tile and in each tile row by row.
    pub(super) fn locate(&self, element: usize) -> Spot {
        let band = element / self.columns / self.tile_rows;
        let top = band * self.tile_rows;
        let (height, in_band) = (self.tile_rows.min(self.rows - top), element - top * self.columns);
        let tile = in_band / height / self.tile_columns;
        let left = tile * self.tile_columns;
        let (width, in_tile) = (self.tile_columns.min(self.columns - left), in_band - left * height);
        let (row, column) = (in_tile / width, in_tile % width);
        Spot {
            in_buffers: (band * self.across() + tile) * self.tile_len() + row * self.tile_columns + column,
            in_matrix: (top + row) * self.row_step + left + column,
            column,
            width,
            rows_left: height - row,
        }
    }
}
