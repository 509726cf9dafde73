// gives: 1 1 2 2 | 9 6 8 7 | 1 2 3 4 | 1 5 | 0 1 2 4 4 5 | 0 1 2 3 4 24
func.func @main() {
  %major = stablehlo.constant dense<[2, 1, 2, 1]> : tensor<4xi32>
  %minor = stablehlo.constant dense<[7.0, 6.0, 8.0, 9.0]> : tensor<4xf32>
  %sorted:2 = "stablehlo.sort"(%major, %minor) <{dimension = 0 : i64}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>, %c: tensor<f32>, %d: tensor<f32>):
    %less = stablehlo.compare LT, %a, %b, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %same = stablehlo.compare EQ, %a, %b, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %more = stablehlo.compare GT, %c, %d, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %then = stablehlo.and %same, %more : tensor<i1>
    %before = stablehlo.or %less, %then : tensor<i1>
    stablehlo.return %before : tensor<i1>
  }) : (tensor<4xi32>, tensor<4xf32>) -> (tensor<4xi32>, tensor<4xf32>)

  %x = stablehlo.constant dense<[[0, 1, 2], [3, 4, 5]]> : tensor<2x3xi32>
  %corners = stablehlo.constant dense<[[9, 0], [0, 1]]> : tensor<2x2xi32>
  %windows = "stablehlo.gather"(%x, %corners) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [1, 0], index_vector_dim = 1>, slice_sizes = array<i64: 1, 2>}> : (tensor<2x3xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  %columns = stablehlo.constant dense<[1, 2]> : tensor<2xi32>
  %picked = "stablehlo.gather"(%x, %columns) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [1], operand_batching_dims = [0], start_indices_batching_dims = [0], start_index_map = [1], index_vector_dim = 1>, slice_sizes = array<i64: 1, 1>}> : (tensor<2x3xi32>, tensor<2xi32>) -> tensor<2xi32>

  %one_outside = stablehlo.constant dense<[[1, 0], [2, 0]]> : tensor<2x2xi32>
  %added = "stablehlo.scatter"(%x, %one_outside, %columns) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0, 1], scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<2x3xi32>, tensor<2x2xi32>, tensor<2xi32>) -> tensor<2x3xi32>
  %twice = stablehlo.constant dense<[[1, 2], [1, 2]]> : tensor<2x2xi32>
  %applied = "stablehlo.scatter"(%x, %twice, %columns) <{scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0, 1], scatter_dims_to_operand_dims = [0, 1], index_vector_dim = 1>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %a : tensor<i32>
    %d = stablehlo.add %c, %b : tensor<i32>
    stablehlo.return %d : tensor<i32>
  }) : (tensor<2x3xi32>, tensor<2x2xi32>, tensor<2xi32>) -> tensor<2x3xi32>
  return %sorted#0, %sorted#1, %windows, %picked, %added, %applied
}
