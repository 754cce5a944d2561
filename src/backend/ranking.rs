//! The data that ranking works on.

use anyhow::Result;
use bytemuck::{Pod, Zeroable};

use super::{Backend, Memory};

/// Rows of f32 values, with their lengths.
pub struct Vectors<M: Memory> {
    /// The values in a row.
    pub dim: usize,
    /// The rows, end to end.
    pub values: M::Buffer<f32>,
    /// The length of each.
    pub lengths: M::Buffer<f32>,
}

impl<B: Backend> Vectors<B> {
    /// Takes the lengths of `count` rows of `dim` values.
    pub fn new(backend: &B, values: B::Buffer<f32>, count: usize, dim: usize) -> Result<Self> {
        let mut lengths = backend.zeros(count)?;
        backend.lengths(&values, dim, &mut lengths)?;
        Ok(Self { dim, values, lengths })
    }
}

/// Item vectors arranged for ranking: longest first, so that a query can stop once no later item can enter its list.
pub struct Catalogue<M: Memory> {
    /// The number of items.
    pub count: usize,
    /// The columns of a vector.
    pub dim: usize,
    /// The item at each position.
    pub items: M::Buffer<u32>,
    /// The vectors, [`PANEL`](super::PANEL) at a time and padded with zeros, in the back end's own layout.
    pub panels: M::Buffer<f32>,
    /// For each panel, a length that no vector from there on reaches, with room for rounding.
    pub bounds: M::Buffer<f32>,
}

impl<B: Backend> Catalogue<B> {
    /// Arranges some `rows` of `vectors`, which are those of the `items`.
    pub fn new(backend: &B, vectors: &Vectors<B>, rows: &[u32], items: &[u32], bounds: &[f32]) -> Result<Self> {
        let (dim, panels) = (vectors.dim, backend.zeros(bounds.len() * B::panel_words(vectors.dim))?);
        let mut catalogue =
            Self { count: items.len(), dim, items: backend.upload(items)?, panels, bounds: backend.upload(bounds)? };
        backend.arrange(&vectors.values, &backend.upload(rows)?, &mut catalogue)?;
        Ok(catalogue)
    }
}

/// An item and its score, packed so that the better hit is the larger number: the higher score, and then the lower
/// item. Zero is an empty place in a list.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct Hit(u64);

impl Hit {
    /// Packs an item with its score, which must not be NaN.
    #[inline(always)]
    pub fn new(item: u32, score: f32) -> Self {
        // Adding zero turns −0 into +0, so that the two tie.
        let bits = (score + 0.0).to_bits();
        let ordered = if bits >> 31 == 0 { bits | 1 << 31 } else { !bits };
        Self(u64::from(ordered) << 32 | u64::from(!item))
    }

    /// Whether this is an empty place.
    #[inline(always)]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// A list without the empty places at its end.
    pub(crate) fn filled(list: &[Self]) -> &[Self] {
        &list[..list.partition_point(|hit| !hit.is_empty())]
    }

    /// The item.
    pub fn item(self) -> u32 {
        !self.0 as u32
    }

    /// The score; minus infinity for an empty place.
    #[inline(always)]
    pub fn score(self) -> f32 {
        match (self.0 >> 32) as u32 {
            0 => f32::NEG_INFINITY,
            ordered if ordered >> 31 == 1 => f32::from_bits(ordered ^ 1 << 31),
            ordered => f32::from_bits(!ordered),
        }
    }
}
