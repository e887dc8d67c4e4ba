//! Tensors and handles that look after themselves.

use std::ffi::CStr;
use std::ptr::{self, null};

use foldsmith::{DType, Input, Output};
use foldsmith_c::*;

/// Written out, since these numbers may never change.
pub const DTYPES: [(DType, DataType); 15] = [
    (DType::F16, 0x1_1002),
    (DType::F32, 0x1_2002),
    (DType::F64, 0x1_4002),
    (DType::BF16, 0x1_1004),
    (DType::F8E4M3FN, 0x1_080a),
    (DType::F8E5M2, 0x1_080c),
    (DType::I8, 0x1_0800),
    (DType::I16, 0x1_1000),
    (DType::I32, 0x1_2000),
    (DType::I64, 0x1_4000),
    (DType::U8, 0x1_0801),
    (DType::U16, 0x1_1001),
    (DType::U32, 0x1_2001),
    (DType::U64, 0x1_4001),
    (DType::Bool, 0x1_0806),
];

pub fn code(dtype: DType) -> DataType {
    DTYPES.iter().find(|(own, _)| *own == dtype).unwrap().1
}

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<i64>,
    pub bytes: Vec<u8>,
}

impl Array {
    /// Numbers of a modest size, which depend on the shape.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        let (len, mut bytes) = (shape.iter().product::<usize>(), Vec::new());
        for at in 0..len {
            let whole = ((at + len + 3).pow(2) % 1009) as i64 - 400;
            let number = whole as f32 / 333.;
            match dtype {
                DType::F16 => bytes.extend(foldsmith::f16::from_f32(number).to_le_bytes()),
                DType::BF16 => bytes.extend(foldsmith::bf16::from_f32(number).to_le_bytes()),
                DType::F8E4M3FN => bytes.push(foldsmith::f8e4m3fn::from_f32(number).to_bits()),
                DType::F8E5M2 => bytes.push(foldsmith::f8e5m2::from_f32(number).to_bits()),
                DType::F32 => bytes.extend(number.to_le_bytes()),
                DType::F64 => bytes.extend((whole as f64 / 333.).to_le_bytes()),
                DType::Bool => bytes.push((whole > 0).into()),
                _ => bytes.extend(&whole.to_le_bytes()[..dtype.size()]),
            }
        }
        Self { dtype, shape: shape.iter().map(|&len| len as i64).collect(), bytes }
    }

    pub fn f32(shape: &[usize]) -> Self {
        Self::new(DType::F32, shape)
    }

    pub fn i32(numbers: &[i32]) -> Self {
        let bytes = numbers.iter().flat_map(|number| number.to_le_bytes()).collect();
        Self { dtype: DType::I32, shape: vec![numbers.len() as i64], bytes }
    }

    pub fn first_f32(&self) -> f32 {
        f32::from_le_bytes(*self.bytes.first_chunk().unwrap())
    }

    pub fn tensor(&mut self) -> Tensor {
        Tensor {
            data: self.bytes.as_mut_ptr().cast(),
            device_type: FOLDSMITH_DEVICE_CPU,
            device_id: 0,
            ndim: self.shape.len() as i32,
            dtype: code(self.dtype),
            shape: self.shape.as_ptr(),
            strides: null(),
            byte_offset: 0,
        }
    }

    pub fn input(&self) -> Input<'_> {
        Input::from_bytes(self.dtype, &self.bytes)
    }

    pub fn output(&mut self) -> Output<'_> {
        Output::from_bytes(self.dtype, &mut self.bytes)
    }
}

pub fn last_error() -> String {
    unsafe { CStr::from_ptr(foldsmith_last_error()) }.to_str().unwrap().to_owned()
}

#[track_caller]
pub fn ok(status: Status) {
    assert_eq!(status, FOLDSMITH_OK, "{}", last_error());
}

#[track_caller]
pub fn refused(status: Status, expected: Status, words: &str) {
    assert!(status == expected && last_error().contains(words), "status {status}: {}", last_error());
}

pub fn options(items: &[(OptionKey, i64)]) -> Vec<Setting> {
    items.iter().chain([&(FOLDSMITH_OPTION_END, 0)]).map(|&(key, value)| Setting { key, value }).collect()
}

pub struct Handle<T>(*mut T, unsafe extern "C" fn(*mut T));

unsafe impl<T: Sync> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Also checks that a failure leaves null.
    pub fn new(
        free: unsafe extern "C" fn(*mut T),
        make: impl FnOnce(Option<&mut *mut T>) -> Status,
    ) -> Result<Self, Status> {
        let mut handle = ptr::dangling_mut();
        let status = make(Some(&mut handle));
        assert_eq!(handle.is_null(), status != FOLDSMITH_OK);
        if status == FOLDSMITH_OK { Ok(Self(handle, free)) } else { Err(status) }
    }

    pub fn raw(&self) -> *mut T {
        self.0
    }

    pub fn get(&self) -> Option<&T> {
        unsafe { self.0.as_ref() }
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        unsafe { self.1(self.0) }
    }
}

pub trait Made<T> {
    fn made(self) -> Handle<T>;
    fn refused(self, expected: Status, words: &str);
}

impl<T> Made<T> for Result<Handle<T>, Status> {
    #[track_caller]
    fn made(self) -> Handle<T> {
        ok(self.as_ref().err().copied().unwrap_or(FOLDSMITH_OK));
        self.unwrap()
    }

    #[track_caller]
    fn refused(self, expected: Status, words: &str) {
        refused(self.err().unwrap_or(FOLDSMITH_OK), expected, words);
    }
}

pub type Compiled = Result<Handle<Kernel>, Status>;

pub fn compile(make: impl FnOnce(Option<&mut *mut Kernel>) -> Status) -> Compiled {
    Handle::new(foldsmith_kernel_free, make)
}

pub fn reduce(op: OpCode, input: Tensor, outputs: &[Tensor], axes: &[i64], settings: &[(OptionKey, i64)]) -> Compiled {
    let (input, settings) = (Some(&input), options(settings));
    compile(|kernel| unsafe {
        foldsmith_compile_reduce(
            op,
            input,
            outputs.as_ptr(),
            outputs.len(),
            axes.as_ptr(),
            axes.len(),
            settings.as_ptr(),
            kernel,
        )
    })
}

pub fn graph() -> Handle<Graph> {
    Handle::new(foldsmith_graph_free, |graph| foldsmith_graph_new(graph)).made()
}

pub fn input(graph: Option<&Graph>, layout: Tensor) -> ExprId {
    unsafe { foldsmith_expr_input(graph, Some(&layout)) }
}

pub fn result(graph: Option<&Graph>, values: &[ExprId], layout: Tensor) -> Status {
    unsafe { foldsmith_graph_result(graph, values.as_ptr(), values.len(), Some(&layout)) }
}

pub fn write(graph: Option<&Graph>, value: ExprId, layout: Tensor) -> Status {
    unsafe { foldsmith_graph_write(graph, value, Some(&layout)) }
}

pub fn fuse(graph: Option<&Graph>, axes: &[i64]) -> Compiled {
    compile(|kernel| unsafe { foldsmith_compile_fused(graph, axes.as_ptr(), axes.len(), null(), kernel) })
}

impl Handle<Kernel> {
    pub fn run(&self, inputs: &[Tensor], outputs: &[Tensor]) -> Status {
        self.run_with(inputs, outputs, null())
    }

    pub fn run_with(&self, inputs: &[Tensor], outputs: &[Tensor], resources: *const Resources) -> Status {
        unsafe { foldsmith_run(self.get(), inputs.as_ptr(), inputs.len(), outputs.as_ptr(), outputs.len(), resources) }
    }

    /// Off any alignment.
    pub fn scratch(&self, room: &mut Vec<u8>) -> Resources {
        let mut scratch_bytes = 0;
        ok(foldsmith_kernel_scratch_bytes(self.get(), Some(&mut scratch_bytes)));
        room.resize(scratch_bytes + 1, 0xff);
        Resources { scratch: room[1..].as_mut_ptr().cast(), scratch_bytes, ..Resources::default() }
    }
}
