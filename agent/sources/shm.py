"""/dev/shm, through which DataLoader batches pass."""

import os


class ShmSource:
    name = "shm"
    remedy = "Check how /dev/shm is mounted."

    def __init__(self, path: str = "/dev/shm") -> None:
        self._path = path if os.path.isdir(path) else None

    def read(self) -> dict[str, float] | None:
        if self._path is None:
            return None
        usage = os.statvfs(self._path)
        if not usage.f_blocks:  # A tmpfs with no size reports nothing.
            return None
        return {
            "shm_used": (usage.f_blocks - usage.f_bfree) * usage.f_frsize,
            "shm_capacity": usage.f_blocks * usage.f_frsize,
        }
