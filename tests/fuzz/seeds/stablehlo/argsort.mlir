// gives: 6 1 2 4 3 0 5 | 0 5 3 1 2 4 6
// jnp.argsort, ascending and descending, of -NaN, 0, -0, inf, 0, NaN, -inf.
func.func @main() {
  %x = stablehlo.constant dense<[0xFFC00000, 0.0, -0.0, 0x7F800000, 0.0, 0x7FC00000, 0xFF800000]> : tensor<7xf32>
  %places = stablehlo.iota dim = 0 : tensor<7xi32>
  %up:2 = "stablehlo.sort"(%x, %places) <{dimension = 0 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
    %less = func.call @less(%a, %b) : tensor<i1>
    stablehlo.return %less
  }) : (tensor<7xf32>, tensor<7xi32>)
  %y = stablehlo.reverse %x, dims = [0] : tensor<7xf32>
  %back = stablehlo.reverse %places, dims = [0] : tensor<7xi32>
  %sorted:2 = "stablehlo.sort"(%y, %back) <{dimension = 0 : i64, is_stable = true}> ({
  ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
    %less = func.call @less(%a, %b) : tensor<i1>
    stablehlo.return %less
  }) : (tensor<7xf32>, tensor<7xi32>)
  %down = stablehlo.reverse %sorted#1, dims = [0] : tensor<7xi32>
  return %up#1, %down
}
func.func private @less(%a: tensor<f32>, %b: tensor<f32>) {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %nan = stablehlo.constant dense<0x7FC00000> : tensor<f32>
  %zero_a = stablehlo.compare EQ, %a, %zero, FLOAT : tensor<i1>
  %plus_a = stablehlo.select %zero_a, %zero, %a : tensor<i1>, tensor<f32>
  %nan_a = stablehlo.compare NE, %a, %a, FLOAT : tensor<i1>
  %key_a = stablehlo.select %nan_a, %nan, %plus_a : tensor<i1>, tensor<f32>
  %zero_b = stablehlo.compare EQ, %b, %zero, FLOAT : tensor<i1>
  %plus_b = stablehlo.select %zero_b, %zero, %b : tensor<i1>, tensor<f32>
  %nan_b = stablehlo.compare NE, %b, %b, FLOAT : tensor<i1>
  %key_b = stablehlo.select %nan_b, %nan, %plus_b : tensor<i1>, tensor<f32>
  %less = stablehlo.compare LT, %key_a, %key_b, TOTALORDER : tensor<i1>
  return %less
}
