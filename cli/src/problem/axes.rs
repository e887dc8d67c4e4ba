//! The axes to reduce.

use std::str::FromStr;

use anyhow::{Context, Result, bail};
use foldsmith::Reduce;

use super::numbers::items;

#[derive(Clone, Debug, PartialEq)]
pub enum Axes {
    All,
    Listed(Vec<isize>),
}

impl Axes {
    pub fn apply(&self, reduce: Reduce) -> Reduce {
        match self {
            Self::All => reduce,
            Self::Listed(axes) => reduce.axes(axes),
        }
    }

    pub fn include(&self, axis: usize, rank: usize) -> bool {
        match self {
            Self::All => true,
            Self::Listed(axes) => axes.iter().any(|listed| listed.rem_euclid(rank as isize) == axis as isize),
        }
    }
}

impl FromStr for Axes {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().to_lowercase().as_str() {
            "all" => Ok(Self::All),
            "none" | "()" | "[]" => Ok(Self::Listed(Vec::new())),
            // An empty text could mean either.
            "" => bail!("the axes are missing: give a list such as 0,2, or `all`, or `none`"),
            list => {
                let axis = |item: &str| item.parse().ok().with_context(|| format!("`{item}` is not an axis number"));
                items(list, &[',']).map(axis).collect::<Result<_>>().map(Self::Listed)
            }
        }
    }
}
