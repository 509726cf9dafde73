// gives: 1 2 3 4 | 1 3 2 4 | 0 0 0 0 | 2 1 4 3 | 1 2 1 2 3 4 3 4 | -1 -2 -3 -4 | 2 4 6 8 | 1 0 0 1 | 1.5 -2 | 1 0 1 | 7
{-# external_resources: {tool: {weights: "0x0400000000000000"}} #-}
module {
  sdy.mesh @mesh = <["x"=2]> {stablehlo.mesh = {axes = [{name = "x", size = 2 : i64}]}}
  func.func @main() {
    %x = stablehlo.constant {note = dense<9.0> : tensor<f32>, more = {dense = 1}} dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
    %turned = "stablehlo.transpose"(%x) {a.b = {dims = [0, 1], permutation = [0, 1]}, "permutation" = array<i64: 1, 0>} : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %greater = stablehlo.compare GT, %x, %x {EQ, LE = 1, notes = [{EQ}, #my.mode<EQ>]} : tensor<2x2xi1>
    %sorted = "stablehlo.sort"(%x) ({
    ^bb0(%a: tensor<f32>, %b: tensor<f32>):
      %first = "stablehlo.compare"(%a, %b) {a = {comparison_direction = #stablehlo<comparison_direction LT>}, comparison_direction = #stablehlo<comparison_direction GT>} : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.return %first : tensor<i1>
    }) {mhlo.backend_config = {dimension = 0 : i64}, mhlo.frontend_attributes = {dimension = "0"}} : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %joined = "stablehlo.concatenate"(%x, %x) <{dimension = 1 : i64}> {dim = 0 : i64} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x4xf32>
    %called = "func.call"(%x) {before = @doubled, callee = @negated} : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %composed = "stablehlo.composite"(%x) <{composite_attributes = {decomposition = @negated, name = "chlo.square"}, decomposition = @doubled, name = "my.double"}> : (tensor<2x2xf32>) -> tensor<2x2xf32>
    %eye = arith.constant dense<[[1.0, 5.0], [0.0, 1.0]]> : tensor<2x2xf32>
    %factor:2 = "stablehlo.custom_call"(%eye) <{backend_config = {call_target_name = "other", inner = {uplo = 85}, uplo = 76 : ui8}, call_target_name = "lapack_spotrf_ffi"}> : (tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<i32>)
    %weights = stablehlo.constant dense_resource<weights> : tensor<2xbf16>
    %flags = "arith.constant"() <{value = dense_resource<"some flags"> : tensor<3xi1>}> : () -> tensor<3xi1>
    %held = arith.constant dense_resource<seven> : tensor<i16>
    %seven = sdy.sharding_constraint %held <@mesh, [{"x", ?}, {?}], replicated={"x":(1)2}> : tensor<i16>
    return %x, %turned, %greater, %sorted, %joined, %called, %composed, %factor#0, %weights, %flags, %seven
  }
  "func.func"() <{arg_attrs = [{sym_name = "doubled"}], sym_name = "negated"}> ({
  ^bb0(%x: tensor<2x2xf32>):
    %y = stablehlo.negate %x : tensor<2x2xf32>
    return %y
  }) : () -> ()
  func.func private @doubled(%x: tensor<2x2xf32>) {
    %y = stablehlo.add %x, %x : tensor<2x2xf32>
    return %y
  }
}
{-#
  dialect_resources: {
    other: {seven: "0x020000000100"},
    builtin: {
      weights: "0x02000000C03F00C0",
      "some flags": "0x01000000010001",
      seven: "0x020000000700"
    }
  }
#-}
