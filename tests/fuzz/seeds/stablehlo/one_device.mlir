// gives: 1314562490 4035658752 2543735481 4162936588 64677483 | 68 127 | 5 2 | 1 2 | 1 2 | 0 0 | 0
// The random bits are those of JAX 0.10 on a CPU.
module attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func @main() {
    %state = stablehlo.constant dense<[5, 18446744073709551615]> : tensor<2xui64>
    %next, %words = stablehlo.rng_bit_generator %state, algorithm = DEFAULT : (tensor<2xui64>) -> (tensor<2xui64>, tensor<5xui32>)
    %last, %bytes = "stablehlo.rng_bit_generator"(%next) <{rng_algorithm = #stablehlo<rng_algorithm PHILOX>}> : (tensor<2xui64>) -> (tensor<2xui64>, tensor<2xui8>)

    %x = stablehlo.constant dense<[1.0, 2.0]> : tensor<2xf32>
    %sum = "stablehlo.all_reduce"(%x) <{channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>, replica_groups = dense<0> : tensor<1x1xi64>, use_global_device_ids}> ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %c = stablehlo.add %a, %b : tensor<f32>
      stablehlo.return %c : tensor<f32>
    }) : (tensor<2xf32>) -> tensor<2xf32>
    %sent = "stablehlo.collective_permute"(%x) <{source_target_pairs = dense<0> : tensor<1x2xi64>}> : (tensor<2xf32>) -> tensor<2xf32>
    %unsent = "stablehlo.collective_permute"(%x) <{source_target_pairs = dense<> : tensor<0x2xi64>}> : (tensor<2xf32>) -> tensor<2xf32>
    %place = stablehlo.partition_id : tensor<ui32>
    return %words, %bytes, %last, %sum, %sent, %unsent, %place
  }
}
