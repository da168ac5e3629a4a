use unjit_kernels::gemm::{Epilogue, Matrix, PackedMatrix, Right, gemm};

use crate::harness::{Bench, values};

pub fn run(bench: &Bench) {
    let square = [[64, 64, 64], [1024, 1024, 1024]];
    let transformer = [[128, 384, 384], [197, 384, 1536], [197, 1536, 384], [16, 768, 768]];
    let pointwise = [[12544, 16, 96], [3136, 144, 24], [3136, 64, 256], [196, 1024, 256], [49, 512, 2048]];
    let one_row = [[1, 32, 32], [1, 128, 512], [1, 2048, 1000]];
    for [rows, depth, columns] in [&square[..], &transformer, &pointwise, &one_row].concat() {
        for (form, is_packed) in [("packed", true), ("plain", false)] {
            bench.time(&format!("gemm {form} {rows}x{depth}x{columns}"), 2 * rows * depth * columns, || {
                let (a, weight, mut out) = (values(rows * depth), values(columns * depth), values(rows * columns));
                let packed = PackedMatrix::new(Matrix::new(&weight, columns, depth, depth).transposed());
                move || {
                    let plain = Matrix::new(&weight, columns, depth, depth).transposed();
                    let b: Right = if is_packed { (&packed).into() } else { plain.into() };
                    gemm(
                        bench.threads,
                        Matrix::new(&a, rows, depth, depth),
                        b,
                        &mut out,
                        columns,
                        &Epilogue::default(),
                    );
                }
            });
        }
    }
}
