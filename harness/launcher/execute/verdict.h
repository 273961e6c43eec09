// Turns the evidence from a finished GoogleTest process into verdicts. It does no I/O.
//
// This file judges the process as a whole: its global environments, and how it ended.
// suite_verdict.h judges each suite, and verdict_test.cpp has an example of every verdict.
#pragma once

#include "launcher/execute/ending.h"
#include "launcher/execute/transcript.h"
#include "launcher/model/attempt.h"
#include "launcher/model/catalog.h"

namespace gpurig {

Verdicts Judge(const Binary& binary, Evidence evidence, const Ending& ending);

}  // namespace gpurig
