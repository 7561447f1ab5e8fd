"""Hands frames to a writer thread that is slower than the job."""

import queue
import threading
import time

import numpy

EXPECT = {"grows": True, "cause": "python_objects", "names": ["pending"]}


class Writer(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.pending = queue.Queue()

    def run(self):
        while True:
            self.pending.get()
            time.sleep(0.2)


def make_step():
    writer = Writer()
    writer.start()

    def step():
        writer.pending.put(numpy.ones((256, 256, 3), dtype=numpy.uint8))  # culprit
        time.sleep(0.02)

    return step
