// gives: 0 3 1 4 2 5 | 5 3 | 9 1 9 2 9 | 1 1 2 2 | 4 5 | 0 1 2 7 4 5 | 1 -2 | 1 0 1 | -inf 1.5
module @views attributes {mhlo.num_replicas = 1 : i32} {
  func.func public @main() -> (tensor<3x2xi32> {jax.result_info = "result[0]"}) {
    %0 = stablehlo.iota dim = 0 : tensor<6xi32>
    %1 = stablehlo.reshape %0 : (tensor<6xi32>) -> tensor<2x3xi32>
    %turned = stablehlo.broadcast_in_dim %1, dims = [1, 0] : (tensor<2x3xi32>) -> tensor<3x2xi32>
    %2 = stablehlo.reverse %0, dims = [0] : tensor<6xi32>
    %strided = stablehlo.slice %2 [0:4:2] : (tensor<6xi32>) -> tensor<2xi32>
    %nine = stablehlo.constant dense<9> : tensor<i32>
    %padded = stablehlo.pad %0, %nine, low = [-1], high = [-5], interior = [1] : (tensor<6xi32>, tensor<i32>) -> tensor<5xi32>
    %column = stablehlo.constant dense<[[1], [2]]> : tensor<2x1xi32>
    %grown = stablehlo.broadcast_in_dim %column, dims = [0, 1] : (tensor<2x1xi32>) -> tensor<2x2xi32>
    %clamped = stablehlo.dynamic_slice %0, %nine, sizes = [2] : (tensor<6xi32>, tensor<i32>) -> tensor<2xi32>
    %seven = stablehlo.constant dense<7> : tensor<1x1xi32>
    %before = stablehlo.negate %nine : tensor<i32>
    %updated = stablehlo.dynamic_update_slice %1, %seven, %nine, %before : (tensor<2x3xi32>, tensor<1x1xi32>, tensor<i32>, tensor<i32>) -> tensor<2x3xi32>
    %hex = stablehlo.constant dense<"0x0100FEFF"> : tensor<2xi16>
    %packed = stablehlo.constant dense<"0x05"> : tensor<3xi1>
    %bits = stablehlo.constant dense<[0xFF80, 1.500000e+00]> : tensor<2xbf16>
    return %turned, %strided, %padded, %grown, %clamped, %updated, %hex, %packed, %bits
  }
}
