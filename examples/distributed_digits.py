"""Train the network of digits.py on several workers: mpiexec -n 2 python examples/distributed_digits.py

If the job is killed, the same command goes on from its last epoch. It needs `pip install '.[dist]'`.
"""

import argparse
import logging
import sys

from digits import HELD_OUT, REQUIRED_ACCURACY, load_digits, network

import graphc as mx

BATCH = 50  # Of all workers together.
EPOCHS = 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--checkpoint", default="build/distributed_digits.zip", help="default: %(default)s")
    args = parser.parse_args()
    rank, workers = mx.distributed.rank(), mx.distributed.world_size()
    logging.basicConfig(level=logging.WARNING if rank else logging.INFO, format="%(message)s")
    mx.random.seed(0)  # The workers still draw different dropout masks.

    images, labels = load_digits()
    batch = max(BATCH // workers, 1)
    train = mx.io.NDArrayIter(
        images[HELD_OUT:], labels[HELD_OUT:], batch, shuffle=True, num_parts=workers, part_index=rank
    )
    held_out = mx.io.NDArrayIter(images[:HELD_OUT], labels[:HELD_OUT], batch, num_parts=workers, part_index=rank)

    model = mx.mod.Module(mx.distributed.sync_batch_norm(network()))
    checkpoint = mx.distributed.Checkpoint(args.checkpoint, model)
    schedule = mx.lr_scheduler.FactorScheduler(step=(len(images) - HELD_OUT) // BATCH * (EPOCHS - 2), factor=0.1)
    model.fit(
        train,
        kvstore="dist_sync",
        begin_epoch=checkpoint.resume(),
        num_epoch=EPOCHS,
        epoch_end_callback=lambda epoch, *_: checkpoint.save(epoch + 1),
        initializer=mx.init.Xavier(),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.003, "lr_scheduler": schedule},
    )

    model.score(held_out, own := mx.metric.Accuracy())
    _, accuracy = mx.distributed.allreduce_metric(own).get()
    if rank == 0:
        print(f"Accuracy on the held-out digits, with {workers} workers: {accuracy:.1%}")
    if accuracy < REQUIRED_ACCURACY:
        sys.exit(f"The accuracy should be at least {REQUIRED_ACCURACY:.0%}")


if __name__ == "__main__":
    main()
