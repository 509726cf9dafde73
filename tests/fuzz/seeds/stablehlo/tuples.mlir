// gives: 3 4 | 7 | 2 | 0 0
func.func @main() -> (tuple<tensor<2xi32>, tuple<tensor<f32>>>, tensor<f32>, tensor<2xf32>) {
  %a = stablehlo.constant dense<2.0> : tensor<f32>
  %b = stablehlo.constant dense<[3, 4]> : tensor<2xi32>
  %c = stablehlo.constant dense<7.0> : tensor<f32>
  %token = stablehlo.create_token : !stablehlo.token
  %joined = stablehlo.after_all %token, %token : !stablehlo.token
  %none = stablehlo.tuple : tuple<>
  %last = stablehlo.tuple %c : tuple<tensor<f32>>
  %inner = stablehlo.tuple %b, %last : tuple<tensor<2xi32>, tuple<tensor<f32>>>
  %all = stablehlo.tuple %a, %none, %joined, %inner : tuple<tensor<f32>, tuple<>, !stablehlo.token, tuple<tensor<2xi32>, tuple<tensor<f32>>>>
  %parts:2 = call @split(%all) : (tuple<tensor<f32>, tuple<>, !stablehlo.token, tuple<tensor<2xi32>, tuple<tensor<f32>>>>) -> (tuple<tensor<2xi32>, tuple<tensor<f32>>>, tensor<f32>)
  %room = stablehlo.custom_call @AllocateBuffer() : () -> tensor<2xf32>
  return %parts#0, %parts#1, %room : tuple<tensor<2xi32>, tuple<tensor<f32>>>, tensor<f32>, tensor<2xf32>
}
func.func private @split(%t: tuple<tensor<f32>, tuple<>, !stablehlo.token, tuple<tensor<2xi32>, tuple<tensor<f32>>>>) -> (tuple<tensor<2xi32>, tuple<tensor<f32>>>, tensor<f32>) {
  %first = stablehlo.get_tuple_element %t[0] : (tuple<tensor<f32>, tuple<>, !stablehlo.token, tuple<tensor<2xi32>, tuple<tensor<f32>>>>) -> tensor<f32>
  %rest = "stablehlo.get_tuple_element"(%t) <{index = 3 : i32}> : (tuple<tensor<f32>, tuple<>, !stablehlo.token, tuple<tensor<2xi32>, tuple<tensor<f32>>>>) -> tuple<tensor<2xi32>, tuple<tensor<f32>>>
  return %rest, %first : tuple<tensor<2xi32>, tuple<tensor<f32>>>, tensor<f32>
}
