// gives: 5 3 1 4 2 6 0 | 0 6 2 | 0 0 3 3 | 3 3 3 0 | 7 3 4 2 | 7 3 4 2 | 2 5 9 8 | -1 -1 -1 -1 | -1 -2 3 0
func.func @main() {
  // -NaN, 0, -0, inf, 0, NaN, -inf
  %floats = stablehlo.constant dense<[0xFFC0, 0x0000, 0x8000, 0x7F80, 0x0000, 0x7FC0, 0xFF80]> : tensor<7xbf16>
  %top, %order = chlo.top_k(%floats, k = 7) : tensor<7xbf16> -> (tensor<7xbf16>, tensor<7xi32>)
  %bottom:2 = stablehlo.custom_call @mhlo.topk(%floats) {mhlo.attributes = {k = 3 : i64, largest = false}} : (tensor<7xbf16>) -> (tensor<3xbf16>, tensor<3xi32>)

  %x = stablehlo.constant dense<[-1, -2, 3, 0]> : tensor<4xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %two = stablehlo.add %one, %one : tensor<i32>
  %rising = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[3, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @larger(%a, %b) : tensor<i32>
    stablehlo.return %c
  }) : tensor<4xi32>
  %falling = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[0, 3]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @larger(%a, %b) : tensor<i32>
    stablehlo.return %c
  }) : tensor<4xi32>
  %plain = "stablehlo.reduce_window"(%x, %two) <{padding = dense<[[3, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c
  }) : tensor<4xi32>
  %spelt = "stablehlo.reduce_window"(%x, %two) <{padding = dense<[[3, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @sum(%a, %b) : tensor<i32>
    stablehlo.return %c
  }) : tensor<4xi32>
  %reversed = "stablehlo.reduce_window"(%x, %two) <{padding = dense<[[0, 3]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @sum(%a, %b) : tensor<i32>
    stablehlo.return %c
  }) : tensor<4xi32>
  %earliest = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[3, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @first_nonzero(%a, %b) : tensor<i32>
    stablehlo.return %c
  }) : tensor<4xi32>
  %next = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[0, 3]]> : tensor<1x2xi64>, window_dimensions = array<i64: 4>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = func.call @first_nonzero(%a, %b) : tensor<i32>
    stablehlo.return %c
  }) : tensor<4xi32>
  return %order, %bottom#1, %rising, %falling, %plain, %spelt, %reversed, %earliest, %next
}
func.func private @larger(%a: tensor<i32>, %b: tensor<i32>) {
  %greater = stablehlo.compare GT, %a, %b : tensor<i1>
  %c = stablehlo.select %greater, %a, %b : tensor<i32>
  return %c
}
func.func private @sum(%a: tensor<i32>, %b: tensor<i32>) {
  %minus = stablehlo.negate %b : tensor<i32>
  %c = stablehlo.subtract %a, %minus : tensor<i32>
  return %c
}
func.func private @first_nonzero(%a: tensor<i32>, %b: tensor<i32>) {
  %nonzero = stablehlo.convert %a : tensor<i1>
  %c = stablehlo.select %nonzero, %a, %b : tensor<i32>
  return %c
}
