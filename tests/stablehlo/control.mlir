// gives: 81 | 192 | 3 | 1
// holds: prim.scan; prim.while_loop
func.func @main() {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %three = stablehlo.constant dense<3> : tensor<i32>
  %counted:3 = stablehlo.while(%i = %zero, %factor = %three, %x = %one) : tensor<i32>, tensor<i32>, tensor<i32>
  cond {
    %four = stablehlo.constant dense<4> : tensor<i32>
    %more = stablehlo.compare LT, %i, %four, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    %y = stablehlo.multiply %x, %factor : tensor<i32>
    stablehlo.return %next, %factor, %y : tensor<i32>, tensor<i32>, tensor<i32>
  }
  %limit = call @doubled(%counted#2) : (tensor<i32>) -> tensor<i32>
  %grown = stablehlo.while(%x = %three) : tensor<i32>
  cond {
    %more = stablehlo.compare LT, %x, %limit, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %y = func.call @doubled(%x) : (tensor<i32>) -> tensor<i32>
    stablehlo.return %y : tensor<i32>
  }
  %negative = stablehlo.negate %one : tensor<i32>
  %outside = call @pick(%negative) : (tensor<i32>) -> tensor<i32>
  %inside = call @pick(%one) : (tensor<i32>) -> tensor<i32>
  return %counted#2, %grown, %outside, %inside
}
func.func private @doubled(%x: tensor<i32>) -> tensor<i32> {
  %y = stablehlo.add %x, %x : tensor<i32>
  return %y : tensor<i32>
}
func.func private @pick(%index: tensor<i32>) -> tensor<i32> {
  %chosen = "stablehlo.case"(%index) ({
    %c = stablehlo.constant dense<7> : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }, {
    stablehlo.return %index : tensor<i32>
  }, {
    %c = stablehlo.constant dense<3> : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  return %chosen : tensor<i32>
}
