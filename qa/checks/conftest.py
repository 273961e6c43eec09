import pytest

from support import Rig, build_features


@pytest.fixture
def gpurig(tmp_path):
    return Rig(tmp_path)


def pytest_collection_modifyitems(config, items):
    """Leaves out the checks whose subjects this build does not have."""
    absent = {"cuda", "split", "nccl", "mpi"} - build_features()
    kept, dropped = [], []
    for item in items:
        needs_absent = any(marker.name in absent for marker in item.iter_markers())
        (dropped if needs_absent else kept).append(item)
    if dropped:
        config.hook.pytest_deselected(items=dropped)
        items[:] = kept
