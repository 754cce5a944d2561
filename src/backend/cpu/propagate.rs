//! The sparse product. Threads take runs of rows of equal cost, and sum each row in registers, 64 columns at a time.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u32x16;
use rayon::prelude::*;

use super::adam::State;
use super::rows::{AHEAD_WORDS, Parts, add_rows, add_term};
use super::simd::{Block, Codec, for_blocks, prefetch_onward, with_codec};
use super::{CHUNK, Cpu};
use crate::backend::{Clock, Graph, Layout, Output, Propagate, Rows, Skip, Term};

/// A row costs about as much as this many edges.
const ROW_COST: usize = 8;
/// The cost, in edges, under which a run of rows is not split.
const TASK_COST: usize = 8192;
/// The edges that are filtered at a time.
const KEPT: usize = 256;

/// What every thread reads. An absent part is an empty slice.
struct Job<'a> {
    users: usize,
    layout: Layout,
    offsets: &'a [u32],
    indices: &'a [u32],
    roots: &'a [f32],
    input: &'a [u32],
    values: &'a [f32],
    active_outputs: &'a [u8],
    active_inputs: &'a [u8],
    lazy: bool,
    addend: Parts<'a>,
    unscaled: bool,
    clock: Option<Clock>,
}

/// The outputs for a run of rows. An absent part is an empty slice.
#[derive(Default)]
struct Sink<'a> {
    layer: &'a mut [u32],
    gradient: &'a mut [f32],
    table: State<'a>,
}

impl<'a> Sink<'a> {
    fn split_off(&mut self, rows: usize, layout: Layout) -> Self {
        fn front<'a, T>(slice: &mut &'a mut [T], len: usize) -> &'a mut [T] {
            slice.split_off_mut(..len).unwrap_or_default()
        }
        let floats = rows * layout.stride();
        let State { values, mean, square } = &mut self.table;
        Self {
            table: State { values: front(values, floats), mean: front(mean, floats), square: front(square, floats) },
            layer: front(&mut self.layer, rows * layout.words()),
            gradient: front(&mut self.gradient, floats),
        }
    }
}

pub fn propagate(cpu: &Cpu, op: Propagate<'_, Cpu>) {
    let Propagate { graph, layout, input, values, lazy, skip, addend, output } = op;
    let unscaled = matches!(output, Output::Unscaled(_));
    let (clock, sink) = match output {
        Output::Layer(layer) | Output::Unscaled(layer) => (None, Sink { layer: &mut layer.words, ..Sink::default() }),
        Output::Gradient(gradient) => (None, Sink { gradient, ..Sink::default() }),
        Output::Adam { table, clock, layer } => {
            (Some(clock[0]), Sink { layer: &mut layer.words, table: State::of(table), gradient: &mut [] })
        }
    };
    let job = Job {
        users: graph.users,
        layout,
        offsets: &graph.neighbours.offsets,
        indices: &graph.neighbours.indices,
        roots: &graph.roots,
        input: input.map_or(&[], |rows| &rows.words),
        values: values.map_or(&[], |values| values),
        active_outputs: if let Skip::Outputs(active) = skip { active } else { &[] },
        active_inputs: if let Skip::Inputs(active) = skip { active } else { &[] },
        lazy,
        addend: Parts::of(&addend, graph.nodes()),
        unscaled,
        clock,
    };
    share(cpu, &job, 0..graph.nodes(), sink);
}

/// Halves a run of rows by cost until it is small.
fn share(cpu: &Cpu, job: &Job<'_>, rows: Range<usize>, mut sink: Sink<'_>) {
    let cost = |row: usize| row * ROW_COST + if job.input.is_empty() { 0 } else { job.offsets[row] as usize };
    if rows.len() == 1 || cost(rows.end) - cost(rows.start) <= TASK_COST {
        return with_codec!(cpu, job.layout, codec => run(codec, job, rows, &mut sink));
    }
    let half = cost(rows.start).midpoint(cost(rows.end));
    let (mut middle, mut end) = (rows.start + 1, rows.end - 1);
    while middle < end {
        let probe = middle.midpoint(end);
        (middle, end) = if cost(probe) < half { (probe + 1, end) } else { (middle, probe) };
    }
    let front = sink.split_off(middle - rows.start, job.layout);
    rayon::join(|| share(cpu, job, rows.start..middle, front), || share(cpu, job, middle..rows.end, sink));
}

#[inline(always)]
fn run<C: Codec>(codec: C, job: &Job<'_>, rows: Range<usize>, sink: &mut Sink<'_>) {
    let mut kept = [0; KEPT + 16];
    for (place, node) in rows.enumerate() {
        if job.active_outputs.get(node) == Some(&0) {
            continue;
        }
        if job.clock.is_some() {
            sink.table.prefetch((place + 2) * codec.blocks()..(place + 3) * codec.blocks());
        }
        for_blocks!(codec, first, N => {
            let sums = gather::<C, N>(codec, job, node, first, &mut kept);
            finish(codec, job, node, first, sums, place, sink);
        });
    }
}

/// The sum over a node's neighbours of `N` blocks, from block `first` on.
#[inline(always)]
fn gather<C: Codec, const N: usize>(
    codec: C,
    job: &Job<'_>,
    node: usize,
    first: usize,
    kept: &mut [u32; KEPT + 16],
) -> [Block<C::S>; N] {
    let mut sums = [Block::zero(codec.simd()); N];
    if job.input.is_empty() {
        return sums;
    }
    let edges = job.offsets[node] as usize..job.offsets[node + 1] as usize;
    let neighbours = &job.indices[edges.clone()];
    let filtered = node >= job.users && !job.active_inputs.is_empty();
    if !job.values.is_empty() {
        for (at, (&source, &weight)) in (edges.start..).zip(neighbours.iter().zip(&job.values[edges])) {
            let coming = job.indices.get(at + AHEAD_WORDS / codec.words()).unwrap_or(&source);
            codec.prefetch_blocks::<N>(job.input, *coming as usize, first);
            if !filtered || job.active_inputs[source as usize] != 0 {
                add_term(codec, job.input, Term { source, weight }, first, &mut sums);
            }
        }
    } else if filtered {
        for start in edges.clone().step_by(KEPT) {
            let count = keep_active(codec, job, start..edges.end.min(start + KEPT), kept);
            add_rows(codec, job.input, &kept[..count], &kept[..count], first, &mut sums);
        }
    } else {
        let ahead = AHEAD_WORDS / codec.words();
        let coming = job.indices.get(edges.start + ahead..edges.end + ahead).unwrap_or(neighbours);
        add_rows(codec, job.input, neighbours, coming, first, &mut sums);
    }
    sums
}

/// Lists the active users among some edges, without a branch that every other edge would mispredict.
#[inline(always)]
fn keep_active<C: Codec>(codec: C, job: &Job<'_>, edges: Range<usize>, kept: &mut [u32; KEPT + 16]) -> usize {
    let mut count = 0;
    // Only AVX-512 has an instruction that compresses.
    if <C::S as Simd>::f32s::LEN < 16 {
        for &user in &job.indices[edges] {
            kept[count % KEPT] = user;
            count += usize::from(job.active_inputs[user as usize]);
        }
        return count;
    }
    for at in edges.clone().step_by(16) {
        let own = &job.indices[at..edges.end.min(at + 16)];
        prefetch_onward(own.as_ptr());
        let flags = own.iter().rev().fold(0, |flags, &user| 2 * flags + u64::from(job.active_inputs[user as usize]));
        let users = match job.indices.get(at..at + 16) {
            Some(users) => u32x16::from_slice(codec.simd(), users),
            None => u32x16::from_fn(codec.simd(), |n| own.get(n).copied().unwrap_or(0)),
        };
        users.compress(SimdMask::from_bitmask(codec.simd(), flags)).store_slice(&mut kept[count..count + 16]);
        count += flags.count_ones() as usize;
    }
    count
}

/// The epilogue: takes the mean, adds the node's own gradient, and writes row `place` of the sink.
#[inline(always)]
fn finish<C: Codec, const N: usize>(
    codec: C,
    job: &Job<'_>,
    node: usize,
    first: usize,
    sums: [Block<C::S>; N],
    place: usize,
    sink: &mut Sink<'_>,
) {
    let root = job.roots[node];
    let inverse = 1.0 / root;
    // roots × z, which is the gradient that the last product needs.
    let mut scaled = sums;
    for block in &mut scaled {
        *block = *block * inverse;
    }
    if job.lazy {
        add_term(codec, job.input, Term { source: node as u32, weight: root }, first, &mut scaled);
        for block in &mut scaled {
            *block = *block * 0.5;
        }
    }
    job.addend.add(codec, node, first, &mut scaled);
    let factor = if job.unscaled { 1.0 } else { inverse };
    for (n, mut value) in scaled.into_iter().enumerate() {
        let block = place * codec.blocks() + first + n;
        if let Some(clock) = &job.clock {
            value = sink.table.update(clock, block, value);
        }
        if sink.layer.is_empty() {
            value.store(sink.gradient, block);
        } else {
            codec.store(sink.layer, block, value * factor);
        }
    }
}

pub fn scale(cpu: &Cpu, graph: &Graph<Cpu>, table: &[f32], layer: &mut Rows<Cpu>) {
    let layout = layer.layout;
    let rows = layer.words.par_chunks_mut(CHUNK * layout.words());
    (rows, table.par_chunks(CHUNK * layout.stride()), graph.roots.par_chunks(CHUNK)).into_par_iter().for_each(
        |(rows, table, roots)| {
            with_codec!(cpu, layout, codec => for block in 0..roots.len() * codec.blocks() {
                let inverse = 1.0 / roots[block / codec.blocks()];
                codec.store(rows, block, Block::load(codec.simd(), table, block) * inverse);
            })
        },
    );
}
