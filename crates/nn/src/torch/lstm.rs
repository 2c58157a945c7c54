//! The LSTM along the batch on libtorch. All sequences take each step together.

use tch::{Kind, Tensor};

use super::compute::download;
use crate::error::Result;

/// For each step, the rows that are so far past the start of their sequence.
fn steps(starts: &Tensor) -> Result<Vec<Tensor>> {
    let mut flags = Vec::new();
    download(starts, &mut flags)?;
    let mut steps: Vec<Vec<i64>> = Vec::new();
    let mut start = 0;
    for (row, &flag) in flags.iter().enumerate() {
        start = if flag != 0.0 { row } else { start };
        steps.resize(steps.len().max(row - start + 1), Vec::new());
        steps[row - start].push(row as i64);
    }
    let upload = |rows: &Vec<i64>| Ok(Tensor::f_from_slice(rows)?.f_to(starts.device())?);
    steps.iter().map(upload).collect()
}

pub(super) fn forward(inputs: &[&Tensor], shape: &[i64]) -> Result<Tensor> {
    let (shares, weight, initial) = (inputs[0], inputs[1], inputs[2]);
    let hidden = weight.size()[0];
    let mut saved = Tensor::f_zeros(shape, (Kind::Float, shares.device()))?;
    for (step, rows) in steps(inputs[3])?.iter().enumerate() {
        let before = match step {
            0 => initial.f_index_select(0, rows)?,
            _ => saved
                .f_narrow(1, 0, 2 * hidden)?
                .f_index_select(0, &rows.f_sub_scalar(1)?)?,
        };
        let states = before.f_chunk(2, 1)?;
        let sums = shares
            .f_index_select(0, rows)?
            .f_addmm(&states[0], weight)?
            .f_chunk(4, 1)?;
        let (input, forget) = (sums[0].f_sigmoid()?, sums[1].f_sigmoid()?);
        let (candidate, output) = (sums[2].f_tanh()?, sums[3].f_sigmoid()?);
        let cell = forget.f_mul(&states[1])?.f_addcmul(&input, &candidate)?;
        let next = output.f_mul(&cell.f_tanh()?)?;
        let row = Tensor::f_cat(&[next, cell, before, input, forget, candidate, output], 1)?;
        saved = saved.f_index_copy_(0, rows, &row)?;
    }
    Ok(saved)
}

pub(super) fn backward(inputs: &[&Tensor], shape: &[i64]) -> Result<Tensor> {
    let (saved, weight) = (inputs[0], inputs[1]);
    let mut d_gates = Tensor::f_zeros(shape, (Kind::Float, saved.device()))?;
    let mut d_cell = inputs[2].f_zeros_like()?;
    let mut d_hidden = d_cell.f_add(inputs[2])?;
    for (step, rows) in steps(inputs[3])?.iter().enumerate().rev() {
        let parts = saved.f_index_select(0, rows)?.f_chunk(8, 1)?;
        let [cell, before, input, forget, candidate, output] =
            [1, 3, 4, 5, 6, 7].map(|part| &parts[part]);
        let squashed = cell.f_tanh()?;
        let dh = d_hidden.f_index_select(0, rows)?;
        let through_output = Tensor::f_tanh_backward(&dh.f_mul(output)?, &squashed)?;
        let dc = d_cell.f_index_select(0, rows)?.f_add(&through_output)?;
        let gates = [
            Tensor::f_sigmoid_backward(&dc.f_mul(candidate)?, input)?,
            Tensor::f_sigmoid_backward(&dc.f_mul(before)?, forget)?,
            Tensor::f_tanh_backward(&dc.f_mul(input)?, candidate)?,
            Tensor::f_sigmoid_backward(&dh.f_mul(&squashed)?, output)?,
        ];
        let gates = Tensor::f_cat(&gates, 1)?;
        d_gates = d_gates.f_index_copy_(0, rows, &gates)?;
        if step > 0 {
            let earlier = rows.f_sub_scalar(1)?;
            d_hidden = d_hidden.f_index_add_(0, &earlier, &gates.f_mm(weight)?)?;
            d_cell = d_cell.f_index_copy_(0, &earlier, &dc.f_mul(forget)?)?;
        }
    }
    Ok(d_gates)
}
