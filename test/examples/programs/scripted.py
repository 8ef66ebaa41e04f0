import multiprocessing
import sys
import time

from worker import PermanentFailure, Snooze, Suppressed, TransientFailure, Undeliverable, work

FAILURES = {
    "throw": RuntimeError("Bad bytes: \udcff"),
    "transient": TransientFailure("Throttled", "throttled", retry_after="2h", sent="yes"),
    "permanent": PermanentFailure("Refused", "refused"),
    "undeliverable": Undeliverable("Region hostname not configured", "no_hostname"),
    "suppressed": Suppressed("Opted out"),
    "snoozed": Snooze("1h"),
}
RESULTS = {"huge number": 2**63 - 1, "not a number": float("nan")}


def handle(job):
    task = job["data"]["do"]
    if task in FAILURES:
        raise FAILURES[task]
    if task == "block":
        start = time.monotonic()
        time.sleep(job["data"]["ms"] / 1000)
        return (time.monotonic() - start) * 1000
    if task == "hang":
        job.report("hanging")
        job.aborted.wait()
        raise RuntimeError("Aborted")
    if task == "end a child":
        forks = multiprocessing.get_context("fork")
        started = forks.Event()
        child = forks.Process(target=lambda: (started.set(), time.sleep(10)))
        child.start()
        started.wait()
        child.terminate()
        child.join()
        return child.exitcode
    if task == "step":
        attempt = job.step("first", lambda: job["attempt"])
        if job["attempt"] == 1:
            raise TransientFailure("Once", retry_after=0)
        return attempt
    return RESULTS.get(task, job["data"])


work("jobs", handle, lease=float(sys.argv[1]))
