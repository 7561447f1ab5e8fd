"""Logs each batch to a handler that buffers records without end; only the logging module leads to it."""

import logging
import logging.handlers
import time

import torch

EXPECT = {"grows": True, "cause": "tensors", "names": ["buffer"]}


def make_step():
    logging.getLogger("audit").addHandler(logging.handlers.BufferingHandler(10**9))  # culprit
    logging.getLogger("audit").propagate = False

    def step():
        logging.getLogger("audit").warning("batch %s", torch.randn(48, 1024))
        time.sleep(0.02)

    return step
