//! The rows of `workloads.csv`, at their CPU shapes.

use foldsmith::{DType, Reduce};

pub struct Row {
    pub name: &'static str,
    pub reduce: Reduce,
    pub dtype: DType,
    pub elements: usize,
}

pub fn rows() -> impl Iterator<Item = Row> {
    include_str!("../workloads.csv").lines().skip(1).map(|line| {
        let fields: Vec<&str> = line.split(',').collect();
        let shape: Vec<usize> = fields[3].split('x').map(|len| len.parse().unwrap()).collect();
        let axes: Vec<isize> = fields[5].split(' ').map(|axis| axis.parse().unwrap()).collect();
        let dtype = fields[2].parse().unwrap();
        let reduce = Reduce::new(fields[1].parse().unwrap(), dtype, &shape).axes(&axes);
        Row { name: fields[0], reduce, dtype, elements: shape.iter().product() }
    })
}
