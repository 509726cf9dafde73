// Callbacks as JAX lowers them: with a token, with no result, in a loop, in its test, and in a branch.
module @jit_f attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%token: !stablehlo.token {jax.token = true}, %x: tensor<f32>) -> (!stablehlo.token, tensor<f32>) {
    %0 = stablehlo.custom_call @note(%token, %x) {backend_config = "", has_side_effect = true, mhlo.backend_config = {index = 0 : ui64} , operand_layouts = [dense<> : tensor<0xindex>, dense<> : tensor<0xindex>]} : (!stablehlo.token, tensor<f32>) -> !stablehlo.token
    %zero = stablehlo.constant dense<0> : tensor<i32>
    %1:3 = stablehlo.while(%t = %0, %i = %zero, %y = %x) : !stablehlo.token, tensor<i32>, tensor<f32>
    cond {
      %two = stablehlo.constant dense<2> : tensor<i32>
      stablehlo.custom_call @note(%y) {backend_config = "test"} : (tensor<f32>) -> ()
      %more = stablehlo.compare LT, %i, %two, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %more : tensor<i1>
    } do {
      %pair = "stablehlo.custom_call"(%t, %y) <{backend_config = "a\22\\b", call_target_name = "note"}> : (!stablehlo.token, tensor<f32>) -> tuple<!stablehlo.token, tensor<f32>>
      %u = stablehlo.get_tuple_element %pair[0] : (tuple<!stablehlo.token, tensor<f32>>) -> !stablehlo.token
      %z = stablehlo.get_tuple_element %pair[1] : (tuple<!stablehlo.token, tensor<f32>>) -> tensor<f32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %next = stablehlo.add %i, %one : tensor<i32>
      stablehlo.return %u, %next, %z : !stablehlo.token, tensor<i32>, tensor<f32>
    }
    %limit = stablehlo.constant dense<100.0> : tensor<f32>
    %large = stablehlo.compare GT, %1#2, %limit, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    "stablehlo.if"(%large) ({
      stablehlo.custom_call @xla_ffi_python_cpu_callback(%x) {has_side_effect = true} : (tensor<f32>) -> ()
      stablehlo.return
    }, {
      stablehlo.custom_call @note(%x) : (tensor<f32>) -> ()
      stablehlo.return
    }) : (tensor<i1>) -> ()
    return %1#0, %1#2 : !stablehlo.token, tensor<f32>
  }
}
