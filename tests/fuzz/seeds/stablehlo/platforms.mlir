// An export for tpu, cuda and cpu, which gives 1, 2 and 3.
func.func public @main(%platform: tensor<i32> {jax.global_constant = "_platform_index"}) {
  %a = stablehlo.constant dense<1.0> : tensor<1x1xf32>
  "func.call"(%platform, %a) <{callee = @factor}> : (tensor<i32>, tensor<1x1xf32>) -> ()
  %one = stablehlo.constant dense<1> : tensor<i32>
  %number = stablehlo.add %platform, %one : tensor<i32>
  return %number
}
func.func private @factor(%platform: tensor<i32>, %a: tensor<1x1xf32>) {
  %l = "stablehlo.case"(%platform) ({
    %tpu = stablehlo.custom_call @Cholesky(%a) : tensor<1x1xf32>
    stablehlo.return %tpu
  }, {
    %cuda:2 = stablehlo.custom_call @cusolver_potrf_ffi(%a) : () -> (tensor<1x1xf32>, tensor<i32>)
    stablehlo.return %cuda#0
  }, {
    %cpu:2 = stablehlo.custom_call @lapack_spotrf_ffi(%a) : () -> (tensor<1x1xf32>, tensor<i32>)
    stablehlo.return %cpu#0
  }) : (tensor<i32>) -> tensor<1x1xf32>
  return
}
