"""Flags that several commands share."""

import argparse

from ..config import load
from ..flight.folder import open_folder


def add_runtime_dir(parser: argparse.ArgumentParser) -> None:
    meaning = "the folder of the flight logs (default: TORCHMEM_RUNTIME_DIR, else this user's own)"
    parser.add_argument("--runtime-dir", "--runtime_dir", metavar="FOLDER", help=meaning)


def runtime_folder(args: argparse.Namespace) -> str:
    return open_folder(load({"runtime_dir": args.runtime_dir}).runtime_dir)
