// gives: 14 | 3 7 | 5
#loc1 = loc("model.py":3:4 to :9)
"builtin.module"() <{sym_name = "generic"}> ({
  "func.func"() <{function_type = () -> (tensor<f32>, tensor<2xf32>, tensor<1xf32>), sym_name = "main"}> ({
    %0 = "stablehlo.constant"() <{value = dense<[1.0, 2.0, 3.0]> : tensor<3xf32>}> : () -> tensor<3xf32> loc(#loc1)
    %1 = "stablehlo.dot_general"(%0, %0) <{dot_dimension_numbers = #stablehlo.dot<lhs_contracting_dimensions = [0], rhs_contracting_dimensions = [0]>}> : (tensor<3xf32>, tensor<3xf32>) -> tensor<f32>
    %2 = "stablehlo.composite"(%0) <{decomposition = @"odd numbers", name = "my.odd"}> : (tensor<3xf32>) -> tensor<3xf32>
    %3 = "stablehlo.slice"(%2) <{limit_indices = array<i64: 3>, start_indices = array<i64: 0>, strides = array<i64: 2>}> : (tensor<3xf32>) -> tensor<2xf32>
    %4 = "stablehlo.slice"(%2) {limit_indices = dense<2> : tensor<1xi64>, start_indices = dense<1> : tensor<1xi64>, strides = dense<1> : tensor<1xi64>} : (tensor<3xf32>) -> tensor<1xf32>
    "func.return"(%1, %3, %4) : (tensor<f32>, tensor<2xf32>, tensor<1xf32>) -> () loc(unknown)
  }) : () -> () loc(#loc1)
  "func.func"() <{sym_name = "odd numbers", sym_visibility = "private"}> ({
  ^bb0(%arg0: tensor<3xf32> loc("x -> (y"(#loc1))):
    %0 = "stablehlo.constant"() <{value = dense<1.0> : tensor<3xf32>}> : () -> tensor<3xf32>
    %1 = "stablehlo.add"(%arg0, %arg0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    %2 = "stablehlo.add"(%1, %0) : (tensor<3xf32>, tensor<3xf32>) -> tensor<3xf32>
    "func.return"(%2) : (tensor<3xf32>) -> ()
  }) : () -> ()
}) : () -> () loc(#loc1)
#loc2 = loc(callsite(#loc1 at #loc1))
