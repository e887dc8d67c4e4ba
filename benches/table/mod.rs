//! The rows of `cli/workloads.csv`, at their CPU shapes.

use foldsmith::{DType, Op, Reduce};

pub struct Row {
    pub name: &'static str,
    pub dtype: DType,
    op: Op,
    shape: Vec<usize>,
    axes: Vec<isize>,
}

impl Row {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The reduction, with a first axis that is `times` as long as the table's.
    pub fn reduce(&self, times: usize) -> Reduce {
        let mut shape = self.shape.clone();
        shape[0] *= times;
        Reduce::new(self.op, self.dtype, &shape).axes(&self.axes)
    }
}

pub fn rows() -> impl Iterator<Item = Row> {
    include_str!("../../cli/workloads.csv").lines().skip(1).map(|line| {
        let fields: Vec<&str> = line.split(',').collect();
        Row {
            name: fields[0],
            op: fields[1].parse().unwrap(),
            dtype: fields[2].parse().unwrap(),
            shape: fields[3].split('x').map(|len| len.parse().unwrap()).collect(),
            axes: fields[5].split(' ').map(|axis| axis.parse().unwrap()).collect(),
        }
    })
}
