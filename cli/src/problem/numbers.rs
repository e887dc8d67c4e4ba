//! Lengths, ranges of them, and lists.

use std::iter;

use anyhow::{Context, Result, bail, ensure};

const BETWEEN_LENGTHS: &[char] = &['x', 'X', '×', '*', ','];

/// One shape, or one for each step of its ranges, which move together.
pub fn shapes(text: &str) -> Result<Vec<Vec<usize>>> {
    let axes: Vec<Vec<usize>> = items(&closed_ranges(text), BETWEEN_LENGTHS).map(range).collect::<Result<_>>()?;
    let steps = axes.iter().map(Vec::len).max().context("the shape is missing: give one such as 4096x3072")?;
    ensure!(axes.iter().all(|axis| [1, steps].contains(&axis.len())), "a shape's ranges must have equally many steps");
    Ok((0..steps).map(|step| axes.iter().map(|axis| axis[step % axis.len()]).collect()).collect())
}

/// A list of numbers and ranges.
pub fn counts(text: &str) -> Result<Vec<usize>> {
    Ok(items(&closed_ranges(text), &[',']).map(range).collect::<Result<Vec<_>>>()?.concat())
}

/// Spaces separate items, except around the dots of a range.
fn closed_ranges(text: &str) -> String {
    text.split("..").map(str::trim).collect::<Vec<_>>().join("..")
}

/// `A..B` doubles from A, and ends with B. A number alone is a range of one step.
fn range(text: &str) -> Result<Vec<usize>> {
    let Some((first, last)) = text.split_once("..") else { return Ok(vec![length(text)?]) };
    let (first, last) = (length(first)?, length(last)?);
    ensure!((1..=last).contains(&first), "the range `{text}` must rise, from 1 or more");
    let doubling = iter::successors(Some(first), |len| len.checked_mul(2));
    Ok(doubling.take_while(|&len| len < last).chain([last]).collect())
}

pub fn length(text: &str) -> Result<usize> {
    // 1,000,000 is a number to some and a shape to others.
    if text.len() > 1 && text.starts_with('0') {
        bail!("`{text}` is not a length: a comma separates axes, so write 1000 or 1_000");
    }
    let plain = text.replace('_', "").to_lowercase();
    let with_unit = |(unit, shift)| Some((plain.strip_suffix(unit)?, shift));
    let (digits, shift) = [('k', 10), ('m', 20), ('g', 30)].into_iter().find_map(with_unit).unwrap_or((&plain, 0));
    let length = digits.parse::<usize>().ok().and_then(|number| number.checked_mul(1 << shift));
    length.with_context(|| format!("`{text}` is not a length that fits in 64 bits, such as 4096, 64K or 1M"))
}

/// The items of a list, which may stand in brackets and have spaces in or for its separators.
pub fn items<'a>(list: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    let list = list.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']);
    list.split(|c: char| c.is_whitespace() || separators.contains(&c)).filter(|item| !item.is_empty())
}
