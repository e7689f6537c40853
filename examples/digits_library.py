"""Classify handwritten digits with the library that `make demo` compiled from the model of digits.py."""

import argparse
import sys
import time

import numpy as np
from digits import HELD_OUT, REQUIRED_ACCURACY, load_digits

import graphc_runtime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="such as build/libdigits.so")
    path = parser.parse_args().library
    images, labels = (x[:HELD_OUT] for x in load_digits())

    start = time.perf_counter()
    with graphc_runtime.load(path) as library:
        (chances,) = library(data=images)
    accuracy = np.mean(chances.argmax(axis=1) == labels)
    print(f"{path} classifies {accuracy:.1%} of {HELD_OUT:,} held-out digits, in {time.perf_counter() - start:.2f} s")
    if accuracy < REQUIRED_ACCURACY:
        sys.exit(f"The accuracy should be at least {REQUIRED_ACCURACY:.0%}")


if __name__ == "__main__":
    main()
