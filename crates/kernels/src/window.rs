//! The window that a convolution or a pooling slides over an image.

/// Each pair is for the height and the width. An image is `[height, width, channels]`, and is not padded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub kernel: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
}

impl Window {
    /// How many places it takes along each axis, or `None` if it does not fit.
    pub fn positions(self, [height, width]: [usize; 2]) -> Option<[usize; 2]> {
        let along = |axis: usize, size: usize| {
            let reach = (self.kernel[axis].checked_sub(1)?).checked_mul(self.dilation[axis])?;
            let room = size.checked_sub(reach)?.checked_sub(1)?;
            Some(room.checked_div(self.stride[axis])? + 1)
        };
        Some([along(0, height)?, along(1, width)?])
    }

    /// Where the window begins for each position, from `first` on, in images that follow each other.
    #[inline(always)]
    pub(crate) fn corners(self, image: [usize; 3], first: usize) -> impl Iterator<Item = usize> {
        let [height, width, channels] = image;
        let [rows, columns] = self.positions([height, width]).unwrap_or([1, 1]);
        let mut start = first / (rows * columns) * height * width;
        let mut row = first / columns % rows;
        let mut column = first % columns;
        std::iter::repeat_with(move || {
            let corner = start + row * self.stride[0] * width + column * self.stride[1];
            column += 1;
            if column == columns {
                (row, column) = (row + 1, 0);
            }
            if row == rows {
                (start, row) = (start + height * width, 0);
            }
            corner * channels
        })
    }

    /// How far one pixel of the window lies from its corner.
    #[inline(always)]
    pub(crate) fn offset(
        self,
        [_, width, channels]: [usize; 3],
        row: usize,
        column: usize,
    ) -> usize {
        (row * self.dilation[0] * width + column * self.dilation[1]) * channels
    }
}
