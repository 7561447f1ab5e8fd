"""Has no torch, and leaks as many MiB a second as its argument says."""

import sys
import time

import agent

agent.start()
pages = []
while True:
    pages.append(b"x" * (int(sys.argv[1]) * 2**20 // 10))
    time.sleep(0.1)
