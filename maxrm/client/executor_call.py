"""The program of an Executor's job: makes the call in one file, and writes how it ended to another.

It is run by its path and imports nothing of maxrm, so that it starts quickly.
"""

import os
import pickle
import sys
import traceback

import cloudpickle


def _failure(error: BaseException) -> tuple[bytes, str]:
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    text = "".join(traceback.format_exception(type(error), error, frames))
    try:
        pickled: bytes = cloudpickle.dumps(error)
        pickle.loads(pickled)
    except Exception:
        pickled = pickle.dumps(RuntimeError(f"{type(error).__qualname__}: {error}"))
    return pickled, text


def main(call_path: str, result_path: str) -> int:
    try:
        with open(call_path, "rb") as file:
            sys.path[:] = pickle.load(file)
            function, arguments, keywords = pickle.load(file)
        pickled, trace = cloudpickle.dumps(function(*arguments, **keywords)), ""
    except BaseException as error:
        pickled, trace = _failure(error)
        sys.stderr.write(trace)
    with open(f"{result_path}.part", "wb") as file:
        pickle.dump((pickled, trace), file)
    os.replace(f"{result_path}.part", result_path)
    return 1 if trace else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
