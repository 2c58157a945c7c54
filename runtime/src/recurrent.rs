//! LSTM layers: one step at a time while acting, and over padded sequences while learning.

use tch::{Device, Tensor};

use crate::Result;
use crate::weights::{indices, upload, zeros};

pub(crate) struct Lstm {
    /// Its place in a [`Memory`].
    pub slot: usize,
    /// `weight_ih`, `weight_hh`, and both biases or neither.
    pub parameters: Vec<Tensor>,
}

/// The hidden and the cell state of every LSTM layer, each of shape `[rows, hidden]`. It is empty without an LSTM.
#[derive(Default)]
pub(crate) struct Memory(pub Vec<[Tensor; 2]>);

impl Memory {
    pub fn zeros(sizes: impl Iterator<Item = usize>, rows: usize, device: Device) -> Result<Self> {
        sizes
            .map(|size| Ok([zeros(&[rows, size], device)?, zeros(&[rows, size], device)?]))
            .collect::<Result<_>>()
            .map(Self)
    }

    /// States are replaced and never changed, so a copy can share them.
    pub fn copy(&self) -> Self {
        Self(
            self.0
                .iter()
                .map(|states| states.each_ref().map(Tensor::shallow_clone))
                .collect(),
        )
    }

    /// Zeroes the rows whose episode starts.
    pub fn forget(&mut self, starts: &[bool]) -> Result<()> {
        let Some([first, _]) = self.0.first().filter(|_| starts.contains(&true)) else {
            return Ok(());
        };
        let kept: Vec<_> = starts.iter().map(|&start| f32::from(!start)).collect();
        let kept = upload(&kept, &[starts.len(), 1], first.device())?;
        self.0
            .iter_mut()
            .flatten()
            .try_for_each(|state| Ok(state.f_mul(&kept).map(|zeroed| *state = zeroed)?))
    }

    /// Copies these states into the rows of `history` from `row` on.
    pub fn record(&self, history: &Self, row: usize) -> Result<()> {
        for (state, all) in self.0.iter().flatten().zip(history.0.iter().flatten()) {
            all.f_narrow(0, row as i64, state.size2()?.0)?
                .f_copy_(state)?;
        }
        Ok(())
    }
}

/// Rows that form consecutive runs, and how to pad them to `[longest, runs]`.
pub(crate) struct Sequences {
    /// For each padded place, a row. Padding repeats one, and no output of it is used.
    padded: Tensor,
    /// For each row, its padded place.
    places: Tensor,
    count: i64,
    initial: Memory,
}

impl Sequences {
    /// A run starts with the first of `rows`, and wherever `is_start` holds. `history` has the state before each row.
    pub fn new(
        rows: &[usize],
        is_start: impl Fn(usize) -> bool,
        history: &Memory,
        device: Device,
    ) -> Result<Self> {
        let runs: Vec<_> = rows.chunk_by(|_, &next| !is_start(next)).collect();
        let [longest, count] = [
            runs.iter().map(|run| run.len()).max().unwrap_or(0),
            runs.len(),
        ]
        .map(rounded_up);
        let places: Vec<_> = runs
            .iter()
            .enumerate()
            .flat_map(|(index, run)| (0..run.len()).map(move |step| step * count + index))
            .collect();
        let mut padded = vec![0; longest * count];
        places
            .iter()
            .enumerate()
            .for_each(|(position, &place)| padded[place] = position);
        let firsts = indices(runs.iter().map(|run| run[0]).cycle().take(count), device)?;
        let first = |all: &Tensor| all.f_index_select(0, &firsts)?.f_unsqueeze(0);
        let initial = history
            .0
            .iter()
            .map(|[hidden, cell]| Ok([first(hidden)?, first(cell)?]))
            .collect::<Result<_>>()?;
        Ok(Self {
            padded: indices(padded, device)?,
            places: indices(places, device)?,
            count: count as i64,
            initial: Memory(initial),
        })
    }
}

/// To the next of 1, 2, 3, 4, 6, 8, 12 and so on. libtorch keeps a kernel for each shape that it sees, so memory grows with their number.
fn rounded_up(size: usize) -> usize {
    size.next_multiple_of((size.next_power_of_two() / 4).max(1))
}

/// How the rows of a batch relate in time.
pub(crate) enum Recurrence<'a> {
    /// Each row is the next step of one environment, and the memory moves on.
    Step(&'a mut Memory),
    Sequences(Sequences),
}

impl Recurrence<'_> {
    pub fn run(&mut self, Lstm { slot, parameters }: &Lstm, inputs: &Tensor) -> Result<Tensor> {
        match self {
            Self::Step(memory) => {
                let (hidden, cell) = inputs.f_lstm_cell(
                    &memory.0[*slot].each_ref(),
                    &parameters[0],
                    &parameters[1],
                    parameters.get(2),
                    parameters.get(3),
                )?;
                memory.0[*slot] = [hidden.shallow_clone(), cell];
                Ok(hidden)
            }
            Self::Sequences(sequences) => {
                let padded = inputs.f_index_select(0, &sequences.padded)?.f_view([
                    -1,
                    sequences.count,
                    inputs.size2()?.1,
                ])?;
                let (outputs, ..) = padded.f_lstm(
                    &sequences.initial.0[*slot],
                    parameters,
                    parameters.len() > 2,
                    1,
                    0.0,
                    true,
                    false,
                    false,
                )?;
                Ok(outputs
                    .f_flatten(0, 1)?
                    .f_index_select(0, &sequences.places)?)
            }
        }
    }
}
