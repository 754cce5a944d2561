//! Tables, as Arrow batches.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::types::*;
use arrow_array::{
    ArrayRef, ArrowPrimitiveType, BooleanArray, DictionaryArray, PrimitiveArray, RecordBatch, RecordBatchIterator,
    RecordBatchReader, StringArray,
};
use mgcf_engine::data::Rows;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::PyCapsule;

use crate::call::{call, exception};

const STREAM: &std::ffi::CStr = c"arrow_array_stream";
const BATCH_ROWS: usize = 1 << 16;

/// A name, a kind, the values' bytes, a byte for each that is not a gap, and the texts that values stand for.
#[derive(FromPyObject)]
struct Column(String, String, PyBackedBytes, Option<PyBackedBytes>, Vec<PyBackedStr>);

impl Column {
    fn numbers<T: ArrowPrimitiveType<Native: bytemuck::Pod>>(&self) -> Result<PrimitiveArray<T>> {
        let present = self.3.as_ref().map(|present| present.iter().map(|&byte| byte != 0).collect());
        Ok(PrimitiveArray::try_new(bytemuck::pod_collect_to_vec::<u8, T::Native>(&self.2).into(), present)?)
    }

    fn array(&self) -> Result<ArrayRef> {
        let texts = &self.4;
        Ok(match self.1.as_str() {
            "int64" => Arc::new(self.numbers::<Int64Type>()?),
            "uint64" => Arc::new(self.numbers::<UInt64Type>()?),
            "float32" => Arc::new(self.numbers::<Float32Type>()?),
            "float64" => Arc::new(self.numbers::<Float64Type>()?),
            "datetime64[us]" => Arc::new(self.numbers::<TimestampMicrosecondType>()?),
            "bool" => Arc::new(BooleanArray::from_unary(&self.numbers::<UInt8Type>()?, |byte| byte != 0)),
            "codes" => Arc::new(DictionaryArray::try_new(
                self.numbers::<Int32Type>()?,
                Arc::new(StringArray::from_iter_values(texts)),
            )?),
            "text" => {
                Arc::new(StringArray::from_iter(self.numbers::<UInt32Type>()?.iter().map(|at| texts.get(at? as usize))))
            }
            kind => bail!("column {:?} holds {kind}, which cannot be read", self.0),
        })
    }
}

/// At least one batch.
#[pyclass(frozen, module = "mgcf_engine._native")]
pub struct Table(Vec<RecordBatch>);

#[pymethods]
impl Table {
    #[new]
    fn new(py: Python<'_>, columns: Vec<Column>) -> PyResult<Self> {
        call(py, || {
            let arrays = columns.iter().map(|column| Ok((&column.0, column.array()?, true)));
            let whole = RecordBatch::try_from_iter_with_nullable(arrays.collect::<Result<Vec<_>>>()?)?;
            let starts = (0..whole.num_rows().max(1)).step_by(BATCH_ROWS);
            Ok(Self(starts.map(|start| whole.slice(start, BATCH_ROWS.min(whole.num_rows() - start))).collect()))
        })
    }

    #[staticmethod]
    fn from_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<Self> {
        let stream = capsule.pointer_checked(Some(STREAM))?.cast::<FFI_ArrowArrayStream>();
        let read = || {
            // SAFETY: a capsule of this name holds a stream, which its consumer may move out.
            let reader = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr()) }?;
            let empty = RecordBatch::new_empty(reader.schema());
            Ok(Self(reader.chain([Ok(empty)]).collect::<Result<_, _>>()?))
        };
        read().map_err(exception)
    }

    fn stream<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let reader = RecordBatchIterator::new(self.0.clone().into_iter().map(Ok), self.0[0].schema());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}

/// Rows, as Python passes them.
#[derive(FromPyObject)]
pub enum Given {
    Table(Py<Table>),
    Path(PathBuf),
}

impl Given {
    pub fn path(&self) -> Option<PathBuf> {
        if let Self::Path(path) = self { Some(path.clone()) } else { None }
    }

    pub fn batches(&self) -> Option<Vec<RecordBatch>> {
        if let Self::Table(table) = self { Some(table.get().0.clone()) } else { None }
    }

    pub fn rows(&self) -> Rows {
        self.path().map_or_else(|| Rows::Table(self.batches().unwrap_or_default()), Rows::Path)
    }
}
