"""Celery finishes every accepted task across a crash. Usage: celery_queue.py PORT

It prints `crash` to have the server killed, and reads a line once that is back. This happens
inside a task, since Celery can drop a message that is in flight, whatever the server does.
"""

import os
import sys
import threading
import time

from celery import Celery

TASKS, CRASH_AT = 100, 20
URL = f"redis://127.0.0.1:{sys.argv[1]}"

app = Celery("squares", broker=URL, backend=URL)
app.conf.update(task_acks_late=True, worker_prefetch_multiplier=1, worker_redirect_stdouts=False)
has_crashed = threading.Event()


@app.task(name="square")
def square(number):
    if number == CRASH_AT and not has_crashed.is_set():
        print("crash", flush=True)
        sys.stdin.readline()
        has_crashed.set()
    return number * number


def check(results):
    has_crashed.wait()
    while not all(result.ready() for result in results):
        time.sleep(0.05)
    squares = [result.result for result in results]
    print(squares, file=sys.stderr, flush=True)
    os._exit(0 if squares == [number * number for number in range(TASKS)] else 1)


accepted = [square.delay(number) for number in range(TASKS)]
threading.Thread(target=check, args=[accepted], daemon=True).start()
app.Worker(pool="solo", concurrency=1, quiet=True, without_mingle=True).start()
sys.exit("the worker ended before its tasks did")
