"""Runs numbered programs in a process of its own, which a crash or a hang cannot take far."""

import contextlib
import gc
import hashlib
import multiprocessing
import time

from random_programs.checks import DISCARDED, EVERY_CHECK, REFUSED, Case, checks_in_turn
from random_programs.records import Record
from random_programs.shrinking import failure_of, shrink
from random_programs.statements import numbered_source

# Compiled code is never freed, so a process makes way for a new one.
PROGRAMS_PER_PROCESS = 400
LONGEST_SILENCE_SECONDS = 900


def _serve(connection, seed, every_check, shrinks):
    """Send a record before each check, in case the process dies, and a report for each program."""
    # Collecting cycles would take a tenth of the time.
    gc.freeze()
    gc.set_threshold(50_000)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        while True:
            number, start = connection.recv(), time.process_time()
            source = numbered_source(seed, number)
            case, checks, record = Case(source), [], None
            for check in EVERY_CHECK if every_check else checks_in_turn(number):
                connection.send(Record("The process died or hung", check, source))
                checks.append(str(check))
                if failure := failure_of(case, check):
                    break
            seconds = time.process_time() - start
            if failure:
                small, check = shrink(source, check) if shrinks else (source, check)
                lines = str(failure_of(Case(small), check) or failure).splitlines()
                record = Record(lines[0], check, small)
            outcome = "fail" if failure else "agree"
            if not failure and case.notes & {REFUSED, DISCARDED}:
                outcome = "refused" if REFUSED in case.notes else "discarded"
            report = {"outcome": outcome, "checks": checks, "seconds": round(seconds, 3)}
            report["digest"] = hashlib.sha256(source.split("\n", 1)[1].encode()).hexdigest()[:16]
            connection.send((report | {"notes": sorted(case.notes)}, record))


class Worker:
    def __init__(self, *settings):
        self.settings, self.process, self.served = settings, None, 0

    def run(self, number):
        """Return a report, and a record if the program did not agree."""
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.connection, theirs = context.Pipe()
            self.process = context.Process(
                target=_serve, args=(theirs, *self.settings), daemon=True
            )
            self.process.start()
            theirs.close()
        self.connection.send(number)
        record = None
        with contextlib.suppress(EOFError, ConnectionError):
            while self.connection.poll(LONGEST_SILENCE_SECONDS):
                if not isinstance(message := self.connection.recv(), Record):
                    self.served += 1
                    if self.served == PROGRAMS_PER_PROCESS:
                        self.stop()
                    return message
                record = message
        self.stop()
        return {"outcome": "crash", "checks": [], "seconds": 0, "digest": "", "notes": []}, record

    def stop(self):
        process, self.process, self.served = self.process, None, 0
        if process is not None:
            process.kill()
            process.join()
