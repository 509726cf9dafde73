// gives: 10 32 | 2 1 0 2 | 1 2 | 1 1 | -0.6 -0.8 | 5 | 1832780943 270669613
// holds: precision="full"
func.func @main() {
  %signal = stablehlo.constant dense<[[[1.0], [2.0], [3.0]]]> : tensor<1x3x1xf32>
  %taps = stablehlo.constant dense<[[[1.0]], [[10.0]]]> : tensor<2x1x1xf32>
  %filtered = stablehlo.convolution(%signal, %taps) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f],
      window = {stride = [2], pad = [[1, 0]]} {precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]}
      : (tensor<1x3x1xf32>, tensor<2x1x1xf32>) -> tensor<1x2x1xf32>
  %a = stablehlo.constant dense<[[4.0, 2.0], [-9.0, 5.0]]> : tensor<2x2xf32>
  %upper:2 = stablehlo.custom_call @lapack_spotrf_ffi(%a) {mhlo.backend_config = {uplo = 85 : ui8}} : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i32>)
  %lu:3 = stablehlo.custom_call @cusolver_getrf_ffi(%upper#0) : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2xi32>, tensor<i32>)
  %row = stablehlo.constant dense<[[2.0, 3.0]]> : tensor<1x2xf32>
  %solved = "stablehlo.triangular_solve"(%upper#0, %row) <{left_side = false, lower = false, transpose_a = #stablehlo<transpose NO_TRANSPOSE>, unit_diagonal = false}> : (tensor<2x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
  %column = stablehlo.constant dense<[[3.0], [4.0]]> : tensor<2x1xf32>
  %packed:2 = stablehlo.custom_call @lapack_sgeqrf_ffi(%column) : (tensor<2x1xf32>) -> (tensor<2x1xf32>, tensor<1xf32>)
  %q = stablehlo.custom_call @lapack_sorgqr_ffi(%packed#0, %packed#1) : (tensor<2x1xf32>, tensor<1xf32>) -> tensor<2x1xf32>
  %svd:5 = stablehlo.custom_call @cusolver_gesvdj_ffi(%column) {mhlo.backend_config = {compute_uv = true, full_matrices = true}} : (tensor<2x1xf32>) -> (tensor<2x1xf32>, tensor<1xf32>, tensor<2x2xf32>, tensor<1x1xf32>, tensor<i32>)
  %zero = stablehlo.constant dense<0> : tensor<ui32>
  %seed = stablehlo.constant dense<42> : tensor<ui32>
  %key:2 = stablehlo.custom_call @cu_threefry2x32_ffi(%zero, %seed, %zero, %zero) : (tensor<ui32>, tensor<ui32>, tensor<ui32>, tensor<ui32>) -> (tensor<ui32>, tensor<ui32>)
  return %filtered, %upper#0, %lu#1, %solved, %q, %svd#1, %key#0, %key#1
}
