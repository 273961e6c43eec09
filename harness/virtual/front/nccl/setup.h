// Forming communicators: from a unique id, and by splitting another.
#pragma once

#include <nccl.h>

#include <optional>
#include <string>

#include "virtual/front/nccl/task.h"

namespace gpurig::virt::nccl {

// An id is a random name as text, and holds no resource until a rank joins.
ncclUniqueId NewUniqueId();

// For ncclGetUniqueId. With NCCL_COMM_ID, every process gets the same id, and need not be sent one.
ncclUniqueId IdForProgram();

// The name under which `device` joins. Empty for bytes that are not one of these ids. An id from
// NCCL_COMM_ID serves one communicator after another, so each use of it gives the next name.
std::optional<std::string> TakeName(const ncclUniqueId& id, int device);

// Joins `communicator` to the others with this name. Settles its status when it ends.
Lane MakeJoin(const CommunicatorPtr& communicator, const std::string& name, int rank,
              int rank_count);

// Meets the other ranks of `parent`, then joins `child` to those of the same colour. `child` is
// null for NCCL_SPLIT_NOCOLOR.
Lane MakeSplit(const CommunicatorPtr& parent, const CommunicatorPtr& child, Member::Choice choice);

}  // namespace gpurig::virt::nccl
