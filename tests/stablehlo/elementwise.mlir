// gives: 0 2 32 | 32 29 0 | 0 2 2147483645 | 1 3125 0 | 0 0 0 | -3 1 0 | 1 | 0 3.178053830 1.265512123 | -0.577215665 1.506117668 0.036489974 | 0.207910415 0.163972267 -0.095116644 | 1.25 inf 0
func.func @main() {
  %i = stablehlo.constant dense<[0, 5, -5]> : tensor<3xi32>
  %j = stablehlo.constant dense<[0, 5, -1]> : tensor<3xi32>
  %one = stablehlo.constant dense<1> : tensor<3xi32>
  %ones = stablehlo.popcnt %j : tensor<3xi32>
  %zeros = stablehlo.count_leading_zeros %i : tensor<3xi32>
  %shifted = stablehlo.shift_right_logical %i, %one : tensor<3xi32>
  %powers = stablehlo.power %i, %j : tensor<3xi32>
  %high = chlo.mulhi %i, %j : tensor<3xi32>, tensor<3xi32> -> tensor<3xi32>
  %halves = stablehlo.constant dense<[-2.5, 0.5, 0.49999997]> : tensor<3xf32>
  %away = stablehlo.round_nearest_afz %halves : tensor<3xf32>
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %minus_zero = stablehlo.negate %zero : tensor<f32>
  %ordered = stablehlo.compare GT, %zero, %minus_zero, TOTALORDER : (tensor<f32>, tensor<f32>) -> tensor<i1>
  %x = stablehlo.constant dense<[1.0, 5.0, -0.5]> : tensor<3xf32>
  %lgamma = chlo.lgamma %x : tensor<3xf32> -> tensor<3xf32>
  %digamma = chlo.digamma %x : tensor<3xf32> -> tensor<3xf32>
  %y = stablehlo.constant dense<[1.0, 5.0, -16.8]> : tensor<3xf32>
  %bessel = chlo.bessel_i1e %y : tensor<3xf32> -> tensor<3xf32>
  %z = stablehlo.constant dense<[1.3, 70000.0, 1.0e-6]> : tensor<3xf32>
  %coarse = stablehlo.reduce_precision %z, format = e5m2 : tensor<3xf32>
  return %ones, %zeros, %shifted, %powers, %high, %away, %ordered, %lgamma, %digamma, %bessel, %coarse
}
