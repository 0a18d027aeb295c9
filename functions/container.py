"""A Fargate container's whole life: run the turn that its one argument names, with the worker's own runner."""

import signal
import sys
from threading import Thread

from tidewheel.engine.messages import decode_adopt
from tidewheel.functions.telemetry import logger
from tidewheel.functions.worker import runner, worker

if __name__ == "__main__":
    logger.info(sys.argv[1])
    # ECS gives notice before it kills. Ending the task then fails the try at once, and keeps its log.
    signal.signal(signal.SIGTERM, lambda *_: Thread(target=runner.close).start())
    with runner:
        worker.adopt(decode_adopt(sys.argv[1]))
