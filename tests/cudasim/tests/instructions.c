/* Single instructions against values worked out from the PTX ISA. */
#include "fixture.h"

#include <fenv.h>
#include <inttypes.h>
#include <stdio.h>

SUITE(instructions);

/* Code leaves its answer in h, r or d, which have 16, 32 and 64 bits. */
struct example {
  const char *code;
  uint64_t answer;
};

static CUresult load(CUmodule *loaded, const char *code) {
  char text[1024];
  snprintf(
      text, sizeof text,
      ".version 8.0\n.target sm_80\n.address_size 64\n"
      ".entry k(.param .u64 out) { .reg .b16 h; .reg .b32 r; .reg .b64 d, t; .reg .pred p, q;\n"
      "mov.b16 h, 0; mov.b32 r, 0; mov.b64 d, 0;\n%s;\n"
      "cvt.u64.u16 t, h; or.b64 d, d, t; cvt.u64.u32 t, r; or.b64 d, d, t;\n"
      "ld.param.u64 t, [out]; st.global.u64 [t], d; }",
      code);
  return cuModuleLoadData(loaded, text);
}

static void check_all(const struct example *example) {
  CUdeviceptr out = zeros(2);
  for (; example->code; example++) {
    uint64_t answer;
    OK(load(&module, example->code));
    OK(cuLaunchKernel(kernel("k"), 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&out}, NULL));
    OK(cuMemcpyDtoH(&answer, out, sizeof answer));
    cr_expect_eq(answer, example->answer, "%s gave 0x%" PRIx64, example->code, answer);
    OK(cuModuleUnload(module));
  }
}

Test(instructions, integers) {
  check_all((struct example[]){
      {"add.sat.s32 r, 2147483647, 5", 0x7fffffff},
      {"mul.hi.s32 r, -2, 3", 0xffffffff},
      {"mul.hi.u32 r, -2, 3", 2},
      {"mul.hi.u64 d, -1, -1", 0xfffffffffffffffe},
      {"mul.wide.s32 d, -2, 3", (uint64_t)-6},
      {"mad.wide.u32 d, -1, 2, 3", 0x200000001},
      {"div.s32 r, -7, 2", (uint32_t)-3},
      {"rem.s64 d, -7, 2", (uint64_t)-1},
      {"div.s64 d, 0x8000000000000000, -1", 0x8000000000000000},
      {"div.u64 d, -1, 16", 0x0fffffffffffffff},
      {"min.s16 h, -1, 1", 0xffff},
      {"min.u16 h, -1, 1", 1},
      {"abs.s32 r, -5", 5},
      {"shr.s32 r, -8, 40", 0xffffffff},
      {"shr.u32 r, -8, 28", 15},
      {"shl.b32 r, 1, 32", 0},
      {"shf.l.wrap.b32 r, 0x80000000, 1, 33", 3},
      {"shf.r.clamp.b32 r, 1, 2, 40", 2},
      {"bfe.s32 r, 0x0f00, 8, 4", 0xffffffff},
      {"bfe.u32 r, -1, 28, 8", 15},
      {"bfi.b32 r, 0xab, -1, 8, 4", 0xfffffbff},
      {"clz.b32 r, 0", 32},
      {"popc.b32 r, -1", 32},
      {"bfind.s32 r, -5", 2},
      {"bfind.shiftamt.u32 r, 1", 31},
      {"fns.b32 r, 0xaaaaaaaa, 2, 2", 5},
      {"fns.b32 r, 0xaaaaaaaa, 2, -2", 0xffffffff},
      {"mul24.lo.s32 r, 0x1ffffff, 3", (uint32_t)-3},
      {"brev.b32 r, 6", 0x60000000},
      {"prmt.b32 r, 0x83020100, 0x07060504, 0xb741", 0xff070401},
      {"lop3.b32 r, 0xf0, 0xcc, 0xaa, 0x96", 0x96},
      {"dp4a.s32.u32 r, 0xff02, 0xff03, 1", (uint32_t)-248},
      {"add.cc.u32 r, -1, 1; addc.u32 r, 5, 0", 6},
      {"sub.cc.u32 r, 0, 1; subc.u32 r, 5, 0", 4},
      {"sub.cc.u32 r, 2, 1; addc.u32 r, 0, 0", 1},
      {"mov.b64 d, {1, 2}", 0x200000001},
      {"mov.b32 {_, h}, 0x12345678", 0x1234},
      {"cvt.s32.s8 r, 0x180", 0xffffff80},
      {"cvt.sat.u8.s32 h, 300", 255},
      {"cvt.sat.s32.u64 r, -1", 0x7fffffff},
      {NULL},
  });
}

Test(instructions, comparisons_and_branches) {
  check_all((struct example[]){
      {"setp.lt.s32 p, -1, 0; selp.b32 r, 1, 2, p", 1},
      {"setp.lo.u32 p|q, -1, 0; selp.b32 r, 1, 2, q", 1},
      {"setp.ne.f32 p, 0f7FC00000, 0f00000000; selp.b32 r, 1, 2, p", 2},
      {"setp.geu.f32 p, 0f7FC00000, 0f00000000; selp.b32 r, 1, 2, p", 1},
      {"setp.eq.ftz.f32 p, 0f00000001, 0f80000000; selp.b32 r, 1, 2, p", 1},
      {"mov.pred q, 1; setp.eq.and.s32 p, 1, 1, !q; @!p mov.b32 r, 7; @p mov.b32 r, 8", 7},
      {"set.gt.f32.s32 r, 2, 1", 0x3f800000},
      {"set.lt.f16x2.f16x2 r, 0x3c004000, 0x40003c00", 0x3c000000},
      {"setp.lt.f16x2 p|q, 0x3c003c00, 0x40004000; selp.b32 r, 1, 2, q", 1},
      {"testp.subnormal.f32 p, 0f00000001; selp.b32 r, 1, 2, p", 1},
      {"mov.pred p, 0; @p exit; @p trap; mov.b32 r, 3", 3},
      {"mov.b32 r, 1; T: .branchtargets A, B; brx.idx r, T; A: mov.b32 r, 9; B: add.s32 r, r, 1",
       2},
      {".local .b32 v; st.local.b32 [v], 0xff; ld.local.s8 r, [v]", 0xffffffff},
      {".shared .b32 v; st.shared.b32 [v], 3; red.shared.inc.u32 [v], 3; atom.cas.b32 r, [v], 0, "
       "9; ld.b32 r, [v]",
       9},
      {NULL},
  });
}

static const struct example floats[] = {
    {"add.rn.f32 r, 0f3F800000, 0f33800000", 0x3f800000},
    {"add.rp.f32 r, 0f3F800000, 0f00000001", 0x3f800001},
    {"sub.rz.f32 r, 0f3F800000, 0f00000001", 0x3f7fffff},
    {"sub.rm.f32 r, 0f3F800000, 0f3F800000", 0x80000000},
    {"mul.rz.f32 r, 0f7F000000, 0f7F000000", 0x7f7fffff},
    {"mul.f32 r, 0f00800000, 0f3F000000", 0x00400000},
    {"mul.ftz.f32 r, 0f80800000, 0f3F000000", 0x80000000},
    {"mul.f32 r, 0f7F800000, 0f00000000", 0x7fffffff},
    {"fma.rn.f32 r, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
    {"fma.rm.f32 r, 0f3F800001, 0fBF800001, 0f00000000", 0xbf800003},
    {"add.sat.f32 r, 0f7FC00000, 1.0", 0},
    {"div.rz.f32 r, 1.0, 3.0", 0x3eaaaaaa},
    {"div.rn.f32 r, 1.0, 3.0", 0x3eaaaaab},
    {"div.rp.f64 d, 1.0, 3.0", 0x3fd5555555555556},
    {"min.f32 r, 0f7FC00000, 2.0", 0x40000000},
    {"min.NaN.f32 r, 0f7FC00000, 2.0", 0x7fffffff},
    {"min.f32 r, 0f00000000, 0f80000000", 0x80000000},
    {"copysign.f32 r, -1.0, 2.0", 0xc0000000},
    {"cvt.rni.s32.f32 r, 2.5", 2},
    {"cvt.rmi.s32.f32 r, -0.5", 0xffffffff},
    {"cvt.rzi.u32.f32 r, -3.0", 0},
    {"cvt.rzi.s32.f32 r, 0f7F800000", 0x7fffffff},
    {"cvt.rzi.s32.f32 r, 0f7FC00000", 0},
    {"cvt.rzi.s64.f32 d, 0f7FC00000", 0x8000000000000000},
    {"cvt.rn.f32.u64 r, 0x8000008000000001", 0x5f000001},
    {"cvt.rz.f64.u64 d, -1", 0x43efffffffffffff},
    {"cvt.rn.f16.f32 h, 65519.0", 0x7bff},
    {"cvt.rn.f16.f32 h, 65520.0", 0x7c00},
    {"cvt.rn.f16.f32 h, 0f33000000", 0},
    {"cvt.rn.f16.f32 h, 0f33000001", 1},
    {"cvt.rn.bf16.f32 h, 0f3F818000", 0x3f82},
    {"cvt.rn.bf16.f32 h, 0fFF800001", 0x7fff},
    {"cvt.f32.f16 r, 0x8001", 0xb3800000},
    {"cvt.rn.f16x2.f32 r, 1.0, 2.0", 0x3c004000},
    {"fma.rn.bf16 h, 0x3f88, 0x3f88, 0x0001", 0x3f91},
    {"add.f16x2 r, 0x3c004000, 0x3c004000", 0x40004400},
    {NULL},
};

Test(instructions, floats) {
  check_all(floats);
}

Test(instructions, ignore_the_hosts_rounding_mode) {
  fesetround(FE_UPWARD);
  check_all(floats);
  cr_assert_eq(fegetround(), FE_UPWARD);
}

Test(instructions, what_is_unknown_fails_at_load) {
  CUmodule loaded;
  VIOLATES(load(&loaded, "frobnicate.b32 r, r"), INVALID_PTX, "line 6: unknown opcode 'frobnicate");
  VIOLATES(load(&loaded, "add.oddly.s32 r, r, r"), INVALID_PTX, "unknown opcode 'add.oddly.s32'");
  VIOLATES(load(&loaded, "add.s32 r, r"), INVALID_PTX, "with 2 operands");
  VIOLATES(load(&loaded, "mov.b32 r, %smid"), INVALID_PTX, "unknown name '%smid'");
  VIOLATES(load(&loaded, "bra nowhere"), INVALID_PTX, "unknown label 'nowhere'");
  VIOLATES(load(&loaded, "call vprintf"), INVALID_PTX, "'vprintf' is not a function");
  VIOLATES(load(&loaded, "{"), INVALID_PTX, "expected '}'");
  REFUSES(cuModuleLoadData(&loaded, "\177ELF"), NO_BINARY_FOR_GPU, "cubin");
  REFUSES(cuModuleLoadData(&loaded, "rubbish"), INVALID_IMAGE, "neither");
  cr_assert_eq(sim->live(CUDASIM_MODULES), 1);
}
