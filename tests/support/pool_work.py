"""Work for the pool's tests, in a module that its processes can import."""

import os
import signal
import threading
from contextlib import closing

import psutil
from threadpoolctl import threadpool_info

from corpusscore.errors import InputError
from corpusscore.executors.pool import Pool


def look_up(fitted, item):
    return fitted["table"][item]


def process(fitted, item):
    return os.getpid()


def place_of_table(table, item):
    """The file in whose pages the table lies."""
    table[0] = 2
    for mapping in psutil.Process().memory_maps(grouped=False):
        start, end = (int(each, 16) for each in mapping.addr.split("-"))
        if start <= table.ctypes.data < end:
            return mapping.path
    return None


def threads(fitted, item):
    import torch

    return {torch.get_num_threads(), *(each["num_threads"] for each in threadpool_info())}


def print_and_refuse(refused, item):
    os.write(1, b"chatter\n")
    if item == refused:
        raise InputError(f"item {item}")
    return item


def die_on_three(fitted, item):
    folder, how, deaths = fitted
    if item == 3 and (so_far := len(list(folder.glob("death-*")))) < deaths:
        (folder / f"death-{so_far}").touch()
        if how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        raise MemoryError
    return item


def say_process_and_wait(fitted, item):
    os.write(2, b"%d\n" % os.getpid())
    threading.Event().wait()


def in_a_pool(folder):
    with closing(Pool(2, 2, folder)) as executor, executor.sharing({"table": range(3)}) as call:
        return sorted(executor.map(lambda item: call(look_up, item), range(3)))
