/* Written by tools/derive_coefficients.py: do not edit. Each polynomial's error is relative to
 * the result, in units of 2^-24 and 2^-53. */
#pragma once

#include "codegen/math/floats.h"

/* exp(x) = 1 + x + x^2 P(x); errors 0.23 and 0.0027 */
static const Series exp_series = {
    TERMS(0x1.fffffep-2, 0x1.5554bp-3, 0x1.555718p-5, 0x1.1227c2p-7, 0x1.6b71aap-10),
    TERMS(0x1p-1, 0x1.5555555555559p-3, 0x1.555555555554dp-5, 0x1.111111110f647p-7, 0x1.6c16c16c1ab0ap-10,
          0x1.a01a01b00d17ep-13, 0x1.a01a018e0dc2ep-16, 0x1.71ddf7eeba672p-19, 0x1.27e5132dc834dp-22,
          0x1.af5f721520ac4p-26, 0x1.1f1a6943592dbp-29)};

/* 2^x = 1 + x P(x); errors 0.066 and 0.048 */
static const Series exp2_series = {
    TERMS(0x1.62e43p-1, 0x1.ebfbd6p-3, 0x1.c6af76p-5, 0x1.3b3208p-7, 0x1.5f0b86p-10, 0x1.3eb4cep-13),
    TERMS(0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a4p-3, 0x1.c6b08d704a127p-5, 0x1.3b2ab6fba01b2p-7,
          0x1.5d87fe78a000dp-10, 0x1.4309130ebe987p-13, 0x1.ffcbfc5e6bfabp-17, 0x1.62bfc7d7dd0a8p-20,
          0x1.b5253544c2ad1p-24, 0x1.e61af3c7334e9p-28, 0x1.e9559a38ee5ccp-32)};

/* 2^x = 1 + x P(x); errors 1.6 and 0.048 */
static const Series rough_exp2_series = {
    TERMS(0x1.62e42ap-1, 0x1.ebf9bcp-3, 0x1.c6b6a2p-5, 0x1.3cea66p-7, 0x1.5bf8c2p-10),
    TERMS(0x1.62e42fefa39efp-1, 0x1.ebfbdff82c5a4p-3, 0x1.c6b08d704a127p-5, 0x1.3b2ab6fba01b2p-7,
          0x1.5d87fe78a000dp-10, 0x1.4309130ebe987p-13, 0x1.ffcbfc5e6bfabp-17, 0x1.62bfc7d7dd0a8p-20,
          0x1.b5253544c2ad1p-24, 0x1.e61af3c7334e9p-28, 0x1.e9559a38ee5ccp-32)};

/* log(1 + x) = x + x^2 P(x); errors 0.51 and 0.076 */
static const Series log_series = {
    TERMS(-0x1.fffffap-2, 0x1.5556f4p-2, -0x1.0004b2p-2, 0x1.98d2b8p-3, -0x1.535998p-3, 0x1.3182p-3,
          -0x1.2519cp-3, 0x1.66092p-4),
    TERMS(-0x1.0000000000003p-1, 0x1.5555555555519p-2, -0x1.fffffffffdedcp-3, 0x1.99999999a1d81p-3,
          -0x1.55555556e2ce1p-3, 0x1.24924922270fbp-3, -0x1.fffffef6549c2p-4, 0x1.c71c71e363b0cp-4,
          -0x1.9999c91c1e5d8p-4, 0x1.745d43fa9b9b5p-4, -0x1.5550720036d1bp-4, 0x1.3b0adad72184cp-4,
          -0x1.24dc785cbb81p-4, 0x1.11d78b21970abp-4, -0x1.fb6a798439bfep-5, 0x1.cfbbcd68586efp-5,
          -0x1.d17117a38b934p-5, 0x1.0b553cd6d5a25p-4, -0x1.eb0c467a9eebdp-5, 0x1.ab8139689e1ebp-6)};

/* log2(1 + x) = x P(x), with the error that it gives erfinv; errors 1 and 0.14 */
static const Series rough_log2_series = {
    TERMS(0x1.7154c4p+0, -0x1.715832p-1, 0x1.ebff9ep-2, -0x1.6f92c4p-2, 0x1.305e4ep-2, -0x1.1743d4p-2,
          0x1.5dafa6p-3),
    TERMS(0x1.71547652b82fep+0, -0x1.71547652b8028p-1, 0x1.ec709dc39ff9ep-2, -0x1.715476532d398p-2,
          0x1.2776c50f8f81bp-2, -0x1.ec709d5c82163p-3, 0x1.a61761efa44b8p-3, -0x1.71548c27605dp-3,
          0x1.484b4642e014dp-3, -0x1.277443adcf88ap-3, 0x1.0c9342a15d909p-3, -0x1.ecc1e1a0be4e8p-4,
          0x1.c7bacd6eba1a8p-4, -0x1.a38d5c2e443abp-4, 0x1.7c89d0ea61d64p-4, -0x1.751e78f4fca2dp-4,
          0x1.a83337fe520e3p-4, -0x1.8f9ac2135ae86p-4, 0x1.69dac5e54bc45p-5)};

/* log((1 + x) / (1 - x)) = 2 x + 2/3 x^3 + x^5 P(x^2); errors 0.00014 and 0.0001 */
static const Series log_ratio_series = {
    TERMS(0x1.999ap-2, 0x1.245274p-2, 0x1.dfa506p-3),
    TERMS(0x1.9999999999b36p-2, 0x1.249249245718ep-2, 0x1.c71c722e7a9ccp-3, 0x1.745ce980e36d1p-3,
          0x1.3b1efe6ff05abp-3, 0x1.0f7e2ea8fafb4p-3, 0x1.0e5339dce91abp-3)};

/* sin(x) = x + x^3 P(x^2), up to 0.79; errors 0.07 and 0.037 */
static const Series sin_series = {TERMS(-0x1.555544p-3, 0x1.1106d6p-7, -0x1.992462p-13),
                                  TERMS(-0x1.5555555555547p-3, 0x1.111111110f5c9p-7, -0x1.a01a019bbe991p-13,
                                        0x1.71de353166914p-19, -0x1.ae5e30038c1e7p-26,
                                        0x1.5d837269a8152p-33)};

/* cos(x) = 1 + x^2 P(x^2); errors 0.0022 and 0.00063 */
static const Series cos_series = {TERMS(-0x1p-1, 0x1.55554ap-5, -0x1.6c0c1ep-10, 0x1.99e334p-16),
                                  TERMS(-0x1p-1, 0x1.5555555555549p-5, -0x1.6c16c16c14c2fp-10,
                                        0x1.a01a019c34c9ep-16, -0x1.27e4f7b3d69e6p-22, 0x1.1ee9b398f43b6p-29,
                                        -0x1.8f9260123a4ddp-37)};

/* asin(x) = x + x^3 P(x^2), up to 0.5; errors 0.081 and 0.13 */
static const Series asin_series = {
    TERMS(0x1.5555c8p-3, 0x1.330206p-4, 0x1.747b74p-5, 0x1.8c4134p-6, 0x1.5959d6p-5),
    TERMS(0x1.555555555539p-3, 0x1.333333336e806p-4, 0x1.6db6db427adc5p-5, 0x1.f1c72c38c5051p-6,
          0x1.6e89f445aae9p-6, 0x1.1c6be14e152eep-6, 0x1.c6fdc8b1d17f8p-7, 0x1.8ec2cdc8031dcp-7,
          0x1.abd0f4f89f4a8p-8, 0x1.3ff3921a5780ap-6, -0x1.09d17310e0386p-6, 0x1.056cd7964fa59p-5)};

/* atan(x) = x + x^3 P(x^2), up to 1; errors 0.044 and 0.041 */
static const Series atan_series = {
    TERMS(-0x1.55553ep-2, 0x1.9991ecp-3, -0x1.242118p-3, 0x1.c0944p-4, -0x1.582534p-4, 0x1.da98ecp-5,
          -0x1.fe756ap-6, 0x1.65487p-7, -0x1.d58efap-10),
    TERMS(-0x1.5555555555526p-2, 0x1.99999999955bap-3, -0x1.249249237f714p-3, 0x1.c71c717fd51bcp-4,
          -0x1.745d11aed101ap-4, 0x1.3b13669e0375cp-4, -0x1.110e5143d0b4ap-4, 0x1.e1bba7a7fb3c6p-5,
          -0x1.ae5e77d762905p-5, 0x1.82dae7b390ddfp-5, -0x1.59a426a42b15cp-5, 0x1.2c2ea86f7c631p-5,
          -0x1.e9faf0178b491p-6, 0x1.683dd13fb7eddp-6, -0x1.c791a5eedbe69p-7, 0x1.d7bba659e661cp-8,
          -0x1.7a3c0ff495cedp-9, 0x1.b3fe2048d7894p-11, -0x1.3f39135422192p-13, 0x1.bbf1e756fec1fp-17)};

/* sinh(x) = x + x^3 P(x^2), up to 1.5; errors 0.048 and 0.0023 */
static const Series sinh_series = {TERMS(0x1.55555p-3, 0x1.11129ap-7, 0x1.9f9128p-13, 0x1.84587ap-19),
                                   TERMS(0x1.5555555555555p-3, 0x1.111111111114fp-7, 0x1.a01a01a015dcp-13,
                                         0x1.71de3a57a9a76p-19, 0x1.ae64552047a7cp-26, 0x1.6124e08709fc2p-33,
                                         0x1.ae49217356553p-41, 0x1.a19cd2d258899p-49)};

/* tanh(x) = x + x^3 P(x^2), up to 0.6875; errors 0.21 and 0.033 */
static const Series tanh_series = {
    TERMS(-0x1.555504p-2, 0x1.10fdap-3, -0x1.b70d98p-5, 0x1.4ad672p-6, -0x1.56fd06p-8),
    TERMS(-0x1.5555555555537p-2, 0x1.111111110eee4p-3, -0x1.ba1ba1b86c47ep-5, 0x1.664f482d272a9p-6,
          -0x1.226e2b60feaebp-7, 0x1.d6d2532f614d1p-9, -0x1.7d9048e808694p-10, 0x1.34af99b77fa5bp-11,
          -0x1.ed6b9be088c61p-13, 0x1.7451542c78731p-14, -0x1.cf13a87a7606cp-16, 0x1.4f2392bb46d41p-18)};

/* erf(x) = x + x P(x^2), up to 1; errors 0.68 and 0.12 */
static const Series erf_series = {
    TERMS(0x1.06eba2p-3, -0x1.812674p-2, 0x1.ce0936p-4, -0x1.b5a302p-6, 0x1.4245bp-8, -0x1.273ce8p-11),
    TERMS(0x1.06eba8214db68p-3, -0x1.812746b0379b2p-2, 0x1.ce2f21a0408dp-4, -0x1.b82ce311ee02fp-6,
          0x1.565bccf7e16c9p-8, -0x1.c02db0146db63p-11, 0x1.f9a2b7505f02bp-14, -0x1.f4ca1ffef2cdcp-17,
          0x1.b97e4116841e8p-20, -0x1.5bfe632705389p-23, 0x1.d6e35940362fap-27, -0x1.ab14389177e97p-31)};

/* erf(x) = 1 - P(x - 1)^4, from 1; errors 0.27 and 0.21 */
static const Series erf_tail_series = {
    TERMS(0x1.427126p-1, -0x1.a97528p-2, 0x1.1c08b8p-8, 0x1.9fc4f8p-5, -0x1.d4cb52p-9, -0x1.75b682p-8,
          0x1.84862ap-10, -0x1.21af04p-15, -0x1.1c4308p-16),
    TERMS(0x1.427126547746ep-1, -0x1.a974fbfa9be5cp-2, 0x1.1ad5cbacef3bcp-8, 0x1.a0e537ae83ed2p-5,
          -0x1.082c9d0b6edefp-8, -0x1.432598d0aa5b9p-8, 0x1.9743ae427f088p-11, 0x1.367fdd180723ap-12,
          -0x1.33e0b2798ef21p-14, -0x1.3ec1d47de5834p-17, 0x1.e62038b4442dap-19, 0x1.1fc7928693d86p-22,
          -0x1.306dac1827342p-23, -0x1.a60e4137d1c52p-28, 0x1.f875916e196a8p-30, 0x1.4ca0fbb4aa40ep-29,
          -0x1.0fd74ec50d172p-30, 0x1.89e8141c0aed5p-33, -0x1.3f75a1d2fd671p-36, 0x1.1c82b22fb2b6ap-40,
          -0x1.b58d892e07c98p-46)};

/* (1 + 2 x) exp(x^2) erfc(x) = 1 + w P(w - 1/2), where w = x / (x + 2); errors 0.3 and 0.55 */
static const Series erfc_series = {
    TERMS(0x1.1ba03ap-1, -0x1.7a9dbap+0, 0x1.a1330cp+0, -0x1.44dfbp-1, -0x1.dca106p-2, 0x1.aa0f6ap-2,
          0x1.175d18p-2, -0x1.c2c4c8p-3, -0x1.96775ep-3, 0x1.adbbd8p-6),
    TERMS(0x1.1ba03889de54fp-1, -0x1.7a9db38f9e6e3p+0, 0x1.a133a8600a5e2p+0, -0x1.44e6292c9dd17p-1,
          -0x1.dd15b0d3132eep-2, 0x1.aba6f99b5bcb3p-2, 0x1.1ffdbebba744cp-2, -0x1.e56abfcdf69a9p-3,
          -0x1.165f72988b022p-2, 0x1.4156a067739f1p-4, 0x1.101b6a74a98b5p-2, 0x1.652bea268976fp-4,
          -0x1.7e3adc0964f35p-3, -0x1.c9b8cca2e1414p-3, 0x1.9e4cb1f9df17p-9, 0x1.e457b2fc9ea06p-3,
          0x1.cf92efd88d123p-3, -0x1.a80cbbe90374ap-5, -0x1.61f81a78709a6p-2, -0x1.ed1f86cef2c1cp-3,
          0x1.f827719ac36b8p-3, 0x1.72c8ce0d560f3p-2, -0x1.f3d72a8b31f61p-5, -0x1.74ec51bc2c0fbp-3)};

/* erfinv(x) = x P(w - 3), where w = -log2(1 - x^2) is up to 9; errors 1.3 and 0.78 */
static const Series erfinv_series = {
    TERMS(0x1.65a4aap+0, 0x1.6212cap-3, -0x1.299128p-10, -0x1.1b67dap-11, 0x1.a5f6c4p-15, 0x1.cfa94p-21,
          -0x1.0bca66p-21, 0x1.9886fap-26, 0x1.201a9cp-29, -0x1.9fed7ep-33),
    TERMS(0x1.65a4ab765a68fp+0, 0x1.6212c6efba99dp-3, -0x1.29a43e9348463p-10, -0x1.1b650bb6872bbp-11,
          0x1.a716714738307p-15, 0x1.c77288ade67e3p-21, -0x1.170bfc5001f9bp-21, 0x1.d8a97ea518714p-26,
          0x1.b5e357e36b302p-29, -0x1.07f6f622ea023p-31, -0x1.011bc346b579ep-42, 0x1.53435b0b7d33cp-38,
          -0x1.5d36b6765dbe4p-42, -0x1.03b4cd1a77b0fp-45, 0x1.69ff1239b667dp-48, -0x1.172758f742bc1p-55,
          -0x1.c64dd586301c9p-55, 0x1.0363e53cbcc2bp-58, 0x1.29f0d5cca3897p-62, -0x1.d66d6be1f18fdp-65,
          0x1.915a26c4acecp-70, 0x1.38e5e9b353901p-72, -0x1.e25b0780b80e1p-76, 0x1.b84966f7d7c5dp-81)};

/* erfinv(x) = x P(sqrt(w) - c), from there, where c is 4 for f32 and 5 for f64; errors 0.37 and 0.35 */
static const Series erfinv_tail_series = {
    TERMS(0x1.951042p+1, 0x1.acd916p-1, 0x1.9e0a66p-9, -0x1.cc3dc6p-10, 0x1.db7b28p-11, -0x1.152618p-11,
          0x1.18a93ap-12, -0x1.1df886p-14),
    TERMS(0x1.0043b2a0f483ap+2, 0x1.ae7653b3f9f3fp-1, 0x1.4082e3cbcfe61p-11, -0x1.9fcc796934134p-12,
          0x1.e9c5e9ad9468ep-14, -0x1.05090c7d3a889p-15, 0x1.4b3c676e73b38p-17, -0x1.1be8ee51ff303p-18,
          0x1.13a7ccf39d67cp-19, -0x1.e8f03175db65bp-21, 0x1.5bd50d6540902p-22, -0x1.5127f90417cffp-24,
          0x1.28ecd768e771ep-28, 0x1.d710ff6933061p-28, -0x1.09a5535a3a74cp-28, 0x1.2f230d2e78a45p-30,
          -0x1.fc9b6c6a63c59p-34, -0x1.cd518d6e45302p-35, 0x1.13ce08ab5079ap-35, -0x1.034bd04a5983ep-37,
          0x1.68e0a278e6ae1p-43, 0x1.7ce5cd4f049bp-42, -0x1.366828133c9e1p-44, 0x1.6d8e1150c1241p-46,
          -0x1.9dbe132e06c8cp-47, 0x1.5344c6d955d8fp-51, 0x1.58428a73e95a9p-50, -0x1.fd314426b3defp-53,
          -0x1.096a7b16974c4p-55, 0x1.148386c0f97f6p-57)};

/* Their sum is log(2) */
static const Series ln2_parts = {TERMS(0x1.62e42ep-1, 0x1.efa39ep-25),
                                 TERMS(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56)};

/* Their sum is log2(e) */
static const Series log2_e_parts = {TERMS(0x1.715476p+0, 0x1.4ae0bep-26),
                                    TERMS(0x1.71547652b82fep+0, 0x1.777d0ffda0d23p-56)};

/* Their sum is log10(e) */
static const Series log10_e_parts = {TERMS(0x1.bcb7bp-2, 0x1.526e5p-26),
                                     TERMS(0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57)};

/* Their sum is log10(2) */
static const Series log10_2_parts = {TERMS(0x1.344134p-2, 0x1.09f79ep-26),
                                     TERMS(0x1.34413509f79fep-2, 0x1.e623e2566b02dp-55)};

/* Their sum is 2 / 3 */
static const Series two_thirds_parts = {TERMS(0x1.555554p-1, 0x1.555554p-25),
                                        TERMS(0x1.5555555555555p-1, 0x1.5555555555555p-55)};

/* Their sum is pi / 2 */
static const Series half_pi_parts = {
    TERMS(0x1.921fb4p+0, 0x1.4442dp-24, 0x1.846988p-48),
    TERMS(0x1.921fb54442d18p+0, 0x1.1a62633145c06p-54, 0x1.c1cd129024e08p-107)};

/* Fractions that hold 2 / pi, 20 or 49 bits in each */
static const Series two_over_pi_digits = {
    TERMS(0x1.45f3p-1, 0x1.b727p-3, 0x1.10548p-2, 0x1.3f84ep-1, 0x1.5f47cp-2, 0x1.4d374p-2, 0x1.81b6cp-1,
          0x1.4acc8p-3, 0x1.e21c8p-3, 0x1.07f8p-6),
    TERMS(0x1.45f306dc9c88p-1, 0x1.529fc2757d1cp-3, 0x1.a9a6ee06db14p-1, 0x1.5993c439041fp-1,
          0x1.ca2c757bd778p-1, 0x1.586dc91b8e9p-1, 0x1.26e970032497p-1, 0x1.d413a32439fcp-2,
          0x1.deb1cb129a7p-4, 0x1.f74411afa974p-2, 0x1.da24274ce381p-1, 0x1.ad17df904e64p-3,
          0x1.d639835339fp-4, 0x1.272117e2ef7ep-1, 0x1.283b1ff897fep-2, 0x1.de05980fef2fp-1,
          0x1.18b5a0a6d1fp-4, 0x1.b4d9fb3c9f2cp-1, 0x1.36e9e8c7ecdp-3, 0x1.e5fea2d7527bp-1,
          0x1.58fd7cbe2f67p-1, 0x1.41ce7de294a4p-1, 0x1.7535fdafd88fp-1, 0x1.8d5d0856033p-1)};
