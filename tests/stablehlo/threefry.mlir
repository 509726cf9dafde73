// gives: 1832780943 1832780943 1832780943 1832780943 | 270669613 270669613 270669613 270669613
// holds: prim.threefry0
func.func @main() {
  %high = stablehlo.constant dense<[0, 0]> : tensor<2xui32>
  %low = stablehlo.constant dense<42> : tensor<ui32>
  %zeros = stablehlo.constant dense<0> : tensor<2x2xui32>
  %words:2 = call @threefry2x32(%high, %low, %zeros, %zeros) : () -> (tensor<2x2xui32>, tensor<2x2xui32>)
  return %words#0, %words#1
}
func.func private @threefry2x32(%high: tensor<2xui32>, %low: tensor<ui32>, %a: tensor<2x2xui32>, %b: tensor<2x2xui32>) {
  %k0 = stablehlo.broadcast_in_dim %high, dims = [1] : tensor<2x2xui32>
  %k1 = stablehlo.broadcast_in_dim %low, dims = [] : tensor<2x2xui32>
  %parity = stablehlo.constant dense<466688986> : tensor<2x2xui32>
  %both = stablehlo.xor %k0, %k1 : tensor<2x2xui32>
  %k2 = stablehlo.xor %both, %parity : tensor<2x2xui32>
  %a0 = stablehlo.add %a, %k0 : tensor<2x2xui32>
  %b0 = stablehlo.add %b, %k1 : tensor<2x2xui32>
  %odd = stablehlo.constant dense<[13, 15, 26, 6]> : tensor<4xui32>
  %even = stablehlo.constant dense<[17, 29, 16, 24]> : tensor<4xui32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %end:8 = stablehlo.while(%i = %zero, %x = %a0, %y = %b0, %p = %k1, %q = %k2, %r = %k0, %now = %odd, %then = %even) : tensor<i32>, tensor<2x2xui32>, tensor<2x2xui32>, tensor<2x2xui32>, tensor<2x2xui32>, tensor<2x2xui32>, tensor<4xui32>, tensor<4xui32>
  cond {
    %groups = stablehlo.constant dense<5> : tensor<i32>
    %more = stablehlo.compare LT, %i, %groups : tensor<i1>
    stablehlo.return %more
  } do {
    %by0 = stablehlo.slice %now [0:1] : tensor<1xui32>
    %r0:2 = func.call @round(%x, %y, %by0) : () -> (tensor<2x2xui32>, tensor<2x2xui32>)
    %by1 = stablehlo.slice %now [1:2] : tensor<1xui32>
    %r1:2 = func.call @round(%r0#0, %r0#1, %by1) : () -> (tensor<2x2xui32>, tensor<2x2xui32>)
    %by2 = stablehlo.slice %now [2:3] : tensor<1xui32>
    %r2:2 = func.call @round(%r1#0, %r1#1, %by2) : () -> (tensor<2x2xui32>, tensor<2x2xui32>)
    %by3 = stablehlo.slice %now [3:4] : tensor<1xui32>
    %r3:2 = func.call @round(%r2#0, %r2#1, %by3) : () -> (tensor<2x2xui32>, tensor<2x2xui32>)
    %one = stablehlo.constant dense<1> : tensor<i32>
    %next = stablehlo.add %i, %one : tensor<i32>
    %word = stablehlo.convert %next : tensor<ui32>
    %group = stablehlo.broadcast_in_dim %word, dims = [] : tensor<2x2xui32>
    %x1 = stablehlo.add %r3#0, %p : tensor<2x2xui32>
    %keyed = stablehlo.add %r3#1, %q : tensor<2x2xui32>
    %y1 = stablehlo.add %keyed, %group : tensor<2x2xui32>
    stablehlo.return %next, %x1, %y1, %q, %r, %p, %then, %now
  }
  return %end#1, %end#2
}
func.func private @round(%x: tensor<2x2xui32>, %y: tensor<2x2xui32>, %by: tensor<1xui32>) {
  %left = stablehlo.broadcast_in_dim %by, dims = [0] : tensor<2x2xui32>
  %width = stablehlo.constant dense<32> : tensor<2x2xui32>
  %right = stablehlo.subtract %width, %left : tensor<2x2xui32>
  %up = stablehlo.shift_left %y, %left : tensor<2x2xui32>
  %down = stablehlo.shift_right_logical %y, %right : tensor<2x2xui32>
  %rotated = stablehlo.or %up, %down : tensor<2x2xui32>
  %sum = stablehlo.add %x, %y : tensor<2x2xui32>
  %mixed = stablehlo.xor %sum, %rotated : tensor<2x2xui32>
  return %sum, %mixed
}
