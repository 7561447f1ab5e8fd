import ctypes
import threading
import time


def longest_pause(work, step=int):
    """The longest that one `step` on this thread takes, in ms, while `work` runs on another."""
    worker, longest, last = threading.Thread(target=work), 0, time.perf_counter()
    worker.start()
    while True:
        step()
        now = time.perf_counter()
        longest, last = max(longest, now - last), now
        if not worker.is_alive():
            return 1000 * longest


def memory(field):
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) / 1024 for line in file if line.startswith(f"{field}:"))


def reset_peak():
    ctypes.CDLL(None).malloc_trim(0)  # Else free memory that malloc has at hand hides what is taken next.
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")
