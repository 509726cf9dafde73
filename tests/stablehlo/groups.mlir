// gives: 1 3 6 4 9 15 | 6 15 | 1 2 3 2 3 5 | 1 2 3 | 1 2 30 40 0 0 | 1 2 2 4 9 12 12 16
// holds: prim.cumulative
// What JAX 0.11 lowers cumsum and ragged_dot to, for a GPU.
func.func @main() {
  %x = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %zeros = stablehlo.constant dense<0> : tensor<2xi32>
  %sums:2 = chlo.scan(%x) inits (%zeros) dimension=1  attributes {is_associative = true, is_reverse = false} {
  ^bb0(%input: tensor<2xi32>, %carry: tensor<2xi32>):
    %sum = stablehlo.add %input, %carry : tensor<2xi32>
    stablehlo.return %sum, %sum : tensor<2xi32>, tensor<2xi32>
  } : (tensor<2x3xi32>, tensor<2xi32>) -> (tensor<2x3xi32>, tensor<2xi32>)
  %floors = stablehlo.constant dense<[2, 3, 5]> : tensor<3xi32>
  %least:2 = "chlo.scan"(%x, %floors) <{dimension = 0 : i64, is_reverse = true}> ({
  ^bb0(%input: tensor<3xi32>, %carry: tensor<3xi32>):
    %min = stablehlo.minimum %input, %carry : tensor<3xi32>
    stablehlo.return %min, %min : tensor<3xi32>, tensor<3xi32>
  }) : (tensor<2x3xi32>, tensor<3xi32>) -> (tensor<2x3xi32>, tensor<3xi32>)
  stablehlo.custom_call @dce_sink(%x) {has_side_effect = true} : (tensor<2x3xi32>) -> ()

  %rows = stablehlo.constant dense<[[1, 2], [3, 4], [5, 6]]> : tensor<3x2xi32>
  %experts = stablehlo.constant dense<[[[1, 0], [0, 1]], [[10, 0], [0, 10]]]> : tensor<2x2x2xi32>
  %sizes = stablehlo.constant dense<1> : tensor<2xi32>
  %mixed = "chlo.ragged_dot"(%rows, %experts, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [1], lhs_ragged_dimensions = [0], rhs_group_dimensions = [0]>}> : (tensor<3x2xi32>, tensor<2x2x2xi32>, tensor<2xi32>) -> tensor<3x2xi32>
  %parts = "chlo.ragged_dot"(%rows, %rows, %sizes) <{ragged_dot_dimension_numbers = #chlo.ragged_dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0], lhs_ragged_dimensions = [0]>}> : (tensor<3x2xi32>, tensor<3x2xi32>, tensor<2xi32>) -> tensor<2x2x2xi32>
  return %sums#0, %sums#1, %least#0, %least#1, %mixed, %parts
}
