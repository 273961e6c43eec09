#include "virtual/ptx/launch.h"

#include <gtest/gtest.h>

#include <thread>

#include "virtual/ptx/test_device.h"

namespace gpurig::ptx {
namespace {

using Ranges = std::vector<ByteRange>;
using Status = LaunchResult::Status;

constexpr const char* kOwnWord = "mad.wide.u32 %d0, %i, 8, %out;";

void ExpectFault(TestDevice& device, const std::string& ptx, Fault::Kind kind, const char* text) {
  const LaunchResult result = device.Run(ptx, 1, 64);
  EXPECT_EQ(result.status, Status::kFault) << text;
  EXPECT_EQ(result.fault.kind, kind) << text;
  EXPECT_NE(result.fault.text.find(text), std::string::npos) << result.fault.text;
}

TEST(Launch, FootprintsAreExactAndMergedAcrossBlocks) {
  TestDevice device(65536);
  device.Run(TestKernel(R"(
    mad.wide.u32 %d0, %i, 8, %in;  ld.global.u64 %d1, [%d0];  ld.volatile.u8 %r0, [%in+3];
    mad.wide.u32 %d0, %i, 8, %out; st.global.u16 [%d0+2], 1;  red.add.u32 [%out+4], 1;)"),
             256, 256);
  ASSERT_EQ(device.footprints.size(), 2U);
  const u64 in = device.regions[0].base;
  const u64 out = device.regions[1].base;
  EXPECT_EQ(device.footprints[0].reads.Ranges(), (Ranges{{in, in + 65536 * 8}}));
  EXPECT_EQ(device.footprints[0].atomic_reads.Ranges(), (Ranges{{in + 3, in + 4}}));
  EXPECT_TRUE(device.footprints[0].writes.empty() && device.footprints[0].atomics.empty());
  Ranges strided;
  for (u64 i = 0; i < 65536; ++i) strided.push_back({out + 8 * i + 2, out + 8 * i + 4});
  EXPECT_TRUE(device.footprints[1].writes.Ranges() == strided);
  EXPECT_EQ(device.footprints[1].atomics.Ranges(), (Ranges{{out + 4, out + 8}}));
  EXPECT_EQ(device.out[0] >> 32, 65536U);
}

TEST(Launch, BadAccessesNameTheThreadAndThePlace) {
  using enum Fault::Kind;
  TestDevice device(63);
  const std::string store = TestKernel(std::string(kOwnWord) + "st.global.u64 [%d0], 1;");
  ExpectFault(device, store, kOutOfBounds, "thread (63,0,0) of block (0,0,0) writes 8 bytes");
  ExpectFault(device, store, kOutOfBounds, "just past the end of an allocation of 504 bytes");
  ExpectFault(device, TestKernel("ld.u32 %r0, [%in+2];"), kMisaligned, "2 bytes into");
  ExpectFault(device, TestKernel("ld.u32 %r0, [8];"), kOutOfBounds, "null pointer");
  ExpectFault(device, TestKernel(".shared .b32 s[4]; st.shared.u32 [s+16], 1;"), kOutOfBounds,
              "past the end of the block's shared memory of 16 bytes");
  ExpectFault(device, TestKernel(".local .b32 s[4]; st.local.u32 [s+-4], 1;"), kOutOfBounds,
              "4 bytes before the thread's local memory");
  device.regions[1].verdict = Region::Verdict::kReadOnly;
  ExpectFault(device, store, kOutOfBounds, "a read-only allocation");
  device.regions[1].verdict = Region::Verdict::kFreed;
  ExpectFault(device, store, kFreed, "a freed allocation");
  device.regions[1].verdict = Region::Verdict::kForeign;
  ExpectFault(device, store, kForeign, "another device's allocation");
}

TEST(Launch, HangsAndRunawayCallsAreFaults) {
  using enum Fault::Kind;
  TestDevice device(1);
  ExpectFault(device, TestKernel("bar.sync 1, 96;"), kDeadlock, "barrier 1");
  ExpectFault(device, TestKernel("setp.lt.u32 %p0, %i, 5; @%p0 bar.warp.sync -1; bar.sync 0;"),
              kDeadlock, "never join");
  ExpectFault(device, TestKernel("call f;", ".func f() { call f; }"), kStackOverflow, "stack");
  ExpectFault(device, TestKernel("call %in, (), none;"), kBadCall, "no device function");
}

TEST(Launch, AnUnsupportedInstructionCountsOnlyWhenReached) {
  for (const std::string code :
       {"tex.1d.v4.f32.s32 {%r0}, [%d0, {%r1}]", "add.novel.s32 %r0, 1, 2",
        "mma.sync.aligned.m8n8k4.row.col.f16.f16.f16.f16 {%r0}, {%r1}, {%r2}, {%r3}"}) {
    TestDevice device(1);
    const std::string ptx = TestKernel("setp.eq.u32 %p0, %i, 1; @%p0 " + code + ";");
    EXPECT_EQ(device.Run(ptx, 1, 1).status, Status::kOk);
    const LaunchResult result = device.Run(ptx, 1, 2);
    EXPECT_EQ(result.status, Status::kUnsupported);
    EXPECT_NE(result.unsupported.find(code), std::string::npos) << result.unsupported;
  }
}

TEST(Launch, ALaunchFromDeviceCodeIsNamedAsSuch) {
  const std::string name = "__cuda_syscall_cnpv2LaunchDeviceV2";
  const LaunchResult result =
      TestDevice(1).Run(TestKernel("call " + name + ";", ".extern .func " + name + "();"), 1, 1);
  EXPECT_NE(result.unsupported.find("from device code"), std::string::npos) << result.unsupported;
}

TEST(Launch, FreshSharedAndLocalMemoryIsPoisoned) {
  TestDevice device(1);
  device.Run(TestKernel(R"(.shared .b32 s; .local .b32 l;
    ld.shared.u32 %r0, [s]; ld.local.u32 %r1, [l]; st.v2.u32 [%out], {%r0, %r1};)"),
             1, 1);
  EXPECT_EQ(device.out[0], 0x7FF5A5A57FF5A5A5U);
}

// The loop's exit and the switch's cases are written after the place where they meet.
TEST(Launch, LanesReconvergeWhateverTheOrderOfTheText) {
  TestDevice device(32);
  device.Run(TestKernel(std::string(kOwnWord) + R"(
    mov.u32 %r0, 0; bra loop;
    join: activemask.b32 %r1; st.v2.u32 [%d0], {%r0, %r1}; ret;
    odd: add.u32 %r0, %r0, 100; bra join;
    cases: .branchtargets join, odd;
    done: and.b32 %r2, %i, 1; brx.idx %r2, cases;
    loop: setp.eq.u32 %p0, %r0, %i; @%p0 bra done; add.u32 %r0, %r0, 1; bra loop;)"),
             1, 32);
  for (u64 i = 0; i < 32; ++i) EXPECT_EQ(device.out[i], 0xFFFFFFFF00000000 + i + i % 2 * 100);
}

// Each thread waits for the one after it, the last of all going first.
TEST(Launch, ThreadsMayWaitForLaterLanesWarpsAndBlocks) {
  TestDevice device(6 * 40 + 1);
  device.out.back() = 1;
  const LaunchResult result = device.Run(TestKernel(std::string(kOwnWord) + R"(
    wait: ld.volatile.u64 %d1, [%d0+8]; setp.eq.u64 %p0, %d1, 0; @%p0 bra wait;
    add.u64 %d1, %d1, 1; st.volatile.u64 [%d0], %d1;)"),
                                         6, 40);
  EXPECT_EQ(result.status, Status::kOk);
  EXPECT_EQ(device.out[0], 241U);
}

TEST(Launch, ALaneThatSleepsLetsTheOthersRun) {
  TestDevice device(33);
  const LaunchResult result = device.Run(TestKernel(std::string(kOwnWord) + R"(
    setp.eq.u32 %p0, %i, 0; @!%p0 bra raise;
    nanosleep.u32 1000; ld.volatile.u64 %d1, [%out+8]; st.u64 [%out], %d1; ret;
    raise: setp.eq.u32 %p0, %i, 1; @%p0 bra later; ret;
    later: st.volatile.u64 [%d0], 7;)"),
                                         1, 32);
  EXPECT_EQ(result.status, Status::kOk);
  EXPECT_EQ(device.out[0], 7U);
}

// Each lane counts its looks at the lane after it. Whole time slices would take hundreds each.
TEST(Launch, LanesThatPollInCallsOfTheirOwnTakeTurns) {
  TestDevice device(33);
  device.out.back() = 1;
  std::string calls;
  std::string labels;
  for (int lane = 0; lane < 32; ++lane) {
    calls += "l" + std::to_string(lane) + ": call await, (own); ret;";
    labels += (lane == 0 ? "l" : ", l") + std::to_string(lane);
  }
  device.Run(TestKernel(std::string(kOwnWord) + ".param .b64 own; st.param.b64 [own], %d0;" +
                            "cases: .branchtargets " + labels + "; brx.idx %i, cases;" + calls,
                        R"(.func await(.param .b64 own) { .reg .b64 %d<3>; .reg .pred %p;
    ld.param.b64 %d0, [own]; mov.b64 %d2, 0;
    wait: add.u64 %d2, %d2, 1; ld.volatile.u64 %d1, [%d0+8]; setp.eq.u64 %p, %d1, 0; @%p bra wait;
    st.volatile.u64 [%d0], %d2; })"),
             1, 32);
  EXPECT_GT(device.out[0], 0U);
  EXPECT_LT(device.out[0], 200U);
}

TEST(Launch, AllocaIsPerLaneAndIsGivenBack) {
  TestDevice device(32);
  const std::string clobber = ".func f() { .local .b32 l[64]; st.local.u32 [l], 0; }";
  const LaunchResult result = device.Run(TestKernel(std::string(kOwnWord) + R"(
    mad.wide.u32 %d1, %i, 4, 4; alloca.u64 %d2, %d1, 16; st.local.u32 [%d2], %i; mov.u32 %r0, 0;
    again: stacksave.u64 %d3; alloca.u64 %d4, 100000; st.local.u32 [%d4], 99; call f;
    stackrestore.u64 %d3; add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 9; @%p0 bra again;
    ld.local.u32 %r1, [%d2]; st.u32 [%d0], %r1;)",
                                                    clobber),
                                         1, 32);
  EXPECT_EQ(result.status, Status::kOk) << result.fault.text;
  for (u64 i = 0; i < 32; ++i) EXPECT_EQ(device.out[i], i);
  ExpectFault(device, TestKernel("alloca.u64 %d0, -1;"), Fault::Kind::kStackOverflow, "stack");
}

TEST(Launch, AFunctionOfAnotherModuleIsNotMistakenForOneOfOurs) {
  TestDevice device(1);
  device.Run(TestKernel("mov.u64 %d0, f; st.u64 [%out], %d0;", ".func f() {}"), 1, 1);
  const LaunchResult result =
      device.Run(TestKernel("ld.u64 %d0, [%out]; call %d0, (), none;", ".func g() {}"), 1, 1);
  EXPECT_EQ(result.status, Status::kUnsupported);
  EXPECT_NE(result.unsupported.find("-rdc=true"), std::string::npos) << result.unsupported;
}

TEST(Launch, AMatrixIsStoredByTheRowsThatLanesName) {
  TestDevice device(32);
  const std::string ptx = TestKernel(std::string(kOwnWord) + R"(
    .shared .align 16 .b32 tile[32]; xor.b32 %r0, %i, 7; mad.lo.u32 %r0, %r0, 16, tile;
    stmatrix.sync.aligned.m8n8.x1.shared.b16 [%r0], {%i};
    mad.lo.u32 %r1, %i, 4, tile; ld.shared.u32 %r2, [%r1]; st.u32 [%d0], %r2;)");
  EXPECT_EQ(device.Run(ptx, 1, 32).status, Status::kOk);
  for (u64 i = 0; i < 32; ++i) EXPECT_EQ(device.out[i], i ^ 28);
  EXPECT_EQ(device.Run(ptx, 1, 31).status, Status::kUnsupported);
}

TEST(Launch, AMemoryBarrierWaitsForArrivalsAndBytes) {
  TestDevice device(64);
  for (u64 i = 0; i < 64; ++i) device.in[i] = 3 * i;
  const LaunchResult result = device.Run(TestKernel(std::string(kOwnWord) + R"(
    .shared .b64 gate; .shared .align 16 .b64 tile[64];
    setp.eq.u32 %p0, %i, 63; @%p0 mbarrier.init.shared.b64 [gate], 1; bar.sync 0;
    @%p0 mbarrier.arrive.expect_tx.shared.b64 _, [gate], 512;
    @%p0 nanosleep.u32 100000;
    @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [%in], 512, [gate];
    wait: mbarrier.try_wait.parity.shared.b64 %p1, [gate], 0; @!%p1 bra wait;
    mad.lo.u32 %r0, %i, 8, tile; ld.shared.u64 %d1, [%r0]; st.u64 [%d0], %d1;)"),
                                         1, 64);
  EXPECT_EQ(result.status, Status::kOk) << result.unsupported;
  EXPECT_EQ(device.out, device.in);
}

TEST(Launch, AnEndlessKernelCanBeCancelled) {
  TestDevice device(1);
  std::thread canceller([&] {
    while (std::atomic_ref(device.out[0]) == 0) std::this_thread::yield();
    device.cancel = true;
  });
  EXPECT_EQ(device.Run(TestKernel("st.u32 [%out], 1; spin: bra spin;"), 2, 1).status,
            Status::kCancelled);
  canceller.join();
}

}  // namespace
}  // namespace gpurig::ptx
