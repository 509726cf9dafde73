// gives: 1 | 114 | 7 | 3 7 8 12 14 | 4 4 | 0 30 0 0 0
// holds: "argmax"; prim.cumulative
func.func @main() {
  %x = stablehlo.constant dense<[3, 4, 1, 4, 2]> : tensor<5xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %least = stablehlo.constant dense<-2147483648> : tensor<i32>
  %hundred = stablehlo.constant dense<100> : tensor<i32>
  %places = stablehlo.iota dim = 0 : tensor<5xi32>
  %best:2 = stablehlo.reduce(%x init: %least), (%places init: %zero) across dimensions = [0] : (tensor<5xi32>, tensor<5xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
   reducer(%a: tensor<i32>, %b: tensor<i32>) (%i: tensor<i32>, %j: tensor<i32>) {
    %beats = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %is_nan = stablehlo.compare NE, %a, %a : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %wins = stablehlo.or %beats, %is_nan : tensor<i1>
    %ties = stablehlo.compare EQ, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %before = stablehlo.compare LT, %i, %j : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %first = stablehlo.and %ties, %before : tensor<i1>
    %keeps = stablehlo.or %wins, %first : tensor<i1>
    %value = stablehlo.select %wins, %a, %b : tensor<i1>, tensor<i32>
    %place = stablehlo.select %keeps, %i, %j : tensor<i1>, tensor<i32>
    stablehlo.return %value, %place : tensor<i32>, tensor<i32>
  }
  %sum = stablehlo.reduce(%x init: %hundred) applies stablehlo.add across dimensions = [0] : (tensor<5xi32>, tensor<i32>) -> tensor<i32>
  %seven = stablehlo.constant dense<7> : tensor<i32>
  %parity = stablehlo.reduce(%x init: %seven) applies stablehlo.xor across dimensions = [0] : (tensor<5xi32>, tensor<i32>) -> tensor<i32>
  %running = "stablehlo.reduce_window"(%x, %zero) <{padding = dense<[[4, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: 5>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<i32>) -> tensor<5xi32>
  %pooled = "stablehlo.reduce_window"(%x, %least) <{window_dimensions = array<i64: 3>, window_strides = array<i64: 2>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.maximum %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<i32>) -> tensor<2xi32>
  %shares = stablehlo.constant dense<[10, 20]> : tensor<2xi32>
  %unpooled = "stablehlo.select_and_scatter"(%x, %shares, %zero) <{padding = dense<[[1, 0]]> : tensor<1x2xi64>, window_dimensions = array<i64: 3>, window_strides = array<i64: 2>}> ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.compare GE, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %c : tensor<i1>
  }, {
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %c = stablehlo.add %a, %b : tensor<i32>
    stablehlo.return %c : tensor<i32>
  }) : (tensor<5xi32>, tensor<2xi32>, tensor<i32>) -> tensor<5xi32>
  return %best#1, %sum, %parity, %running, %pooled, %unpooled
}
