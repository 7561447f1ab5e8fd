"""`measured.py ROOM JOB.py [ARGUMENT...]` runs a job as it is, and tells its peaks.

ROOM is the most bytes that torch's allocator may take, or 0 for the whole device.
"""

import os
import runpy
import sys
import traceback

import probe
import pynvml
import torch

room, sys.argv = int(sys.argv[1]), sys.argv[2:]
peaks = {"allocated_bytes": 0, "reserved_bytes": 0}
reset_peaks = torch._C._cuda_resetPeakMemoryStats


def note_peaks():
    stats = torch.cuda.memory_stats()
    peaks.update({key: max(known, stats.get(f"{key}.all.peak", 0)) for key, known in peaks.items()})


def limit():
    torch._C._cuda_setMemoryFraction(room / torch.cuda.get_device_properties(0).total_memory, 0)


def outside_the_allocator():
    """None where the driver does not list this process."""
    pynvml.nvmlInit()
    listed = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
    return next((each.usedGpuMemory - torch.cuda.memory_reserved() for each in listed if each.pid == os.getpid()), None)


torch._C._cuda_resetPeakMemoryStats = lambda device: (note_peaks(), reset_peaks(device))
if room:
    torch.cuda._lazy_call(limit)
sys.path.insert(0, os.path.dirname(sys.argv[0]))
error = None
try:
    runpy.run_path(sys.argv[0], run_name="__main__")
except Exception as raised:
    error = traceback.format_exception_only(raised)[-1][:200]
    traceback.print_exc()
finally:
    note_peaks()
    probe.tell("measured", peaks | {"overhead_bytes": outside_the_allocator(), "error": error})
