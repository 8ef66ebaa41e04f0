"""A verdictq worker on Python's standard library. Copy this file, and call work(queue, handler).

VERDICTQ_URL names the server, and VERDICTQ_TOKEN is a token that can work. A process runs one job at a time.
"""
import functools
import http.client
import json
import os
import signal
import socket
import sys
import threading
import time
import traceback
import urllib.error
import urllib.parse
import urllib.request
import uuid


class Verdict(Exception):
    def __init__(self, message, code=None, retry_after=None, hold_lane=None, sent=None):
        super().__init__(message)
        self.code, self.terms = code, {"retryAfter": retry_after, "holdLane": hold_lane, "sent": sent}


class TransientFailure(Verdict):
    """Trying again may work. Any other exception means the same."""
    verdict = "transient"


class PermanentFailure(Verdict):
    """It was tried, and trying again cannot work."""
    verdict = "permanent"


class Undeliverable(Verdict):
    """It could not be tried. The job is parked, with no attempt counted."""
    verdict = "undeliverable"


class Suppressed(Verdict):
    """It is deliberately not done."""
    verdict = "suppressed"


class Snooze(Verdict):
    """Not yet. The duration is milliseconds, or text such as "5m"."""
    verdict = "snoozed"

    def __init__(self, duration, reason="Snoozed"):
        super().__init__(reason, retry_after=duration)


class Refused(Exception):
    """The server would refuse a repeat of the request too."""


def call(queue, route, body, keep_trying=lambda: False, method="POST", timeout=15):
    """Every request is safe to repeat. Answers None if the server stays away."""
    url = f"{os.environ.get('VERDICTQ_URL', 'http://127.0.0.1:7878').rstrip('/')}/api/queues/{urllib.parse.quote(queue, safe='')}/{route}"
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ.get('VERDICTQ_TOKEN', '').strip()}"}
    request = urllib.request.Request(url, json.dumps(body, allow_nan=False).encode(), headers, method=method)
    pause = 0.05
    while True:
        try:
            with urllib.request.urlopen(request, timeout=timeout) as response:
                return json.load(response)
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code < 500 and error.code not in (408, 409, 429):
                raise Refused(f"{route}: {error.read().decode(errors='replace')}") from None
            print(f"{route}: {error}", file=sys.stderr)
        if not keep_trying():
            return None
        time.sleep(pause)
        pause = min(2 * pause, 2)


class Job(dict):
    """The claim's fields, as in job["data"]. `aborted` is set once the job is cancelled, timed out or lost."""

    def __init__(self, fields):
        super().__init__(fields)
        self.aborted = threading.Event()

    def renew(self, keep_trying=lambda: False, timeout=15, **notes):
        entry = {"id": self["id"], "lease": self["lease"], **notes}
        answer = call(self["queue"], "renew", {"jobs": [entry]}, keep_trying, timeout=timeout)
        if answer and (answer["jobs"][0]["cancelled"] or not answer["jobs"][0]["held"]):
            self.aborted.set()

    def report(self, progress):
        self.renew(progress=progress)

    def step(self, name, work):
        """Calls work() unless a run of this job has done so, and gives its result."""
        done = self.setdefault("stepResults", {})
        if name not in done:
            if self.aborted.is_set():
                raise TransientFailure("The run was aborted")
            done[name] = work()
            self.renew(lambda: not self.aborted.is_set(), steps=[{"name": name, "result": done[name]}])
        return done[name]


def verdict_of(handler, job):
    try:
        result = handler(job)
        return {"verdict": "succeeded", **({} if result is None else {"result": result})}
    except Exception as error:
        said = {"message": (str(error) or repr(error))[:2000], "stack": traceback.format_exc()[-4000:]}
        if not isinstance(error, Verdict):
            return {"verdict": "transient", "error": said}
        return {"verdict": error.verdict, "error": {**said, "code": error.code}, **error.terms}


def work(queue, handler, lease=30, policy=None):
    """Runs until SIGTERM or SIGINT, and then finishes its job. `lease` is in seconds."""
    worker = f"{socket.gethostname()}:{os.getpid()}"
    signals = []
    for number in (signal.SIGTERM, signal.SIGINT):
        before = signal.signal(number, lambda number, _: signals.append(number))
        if hasattr(os, "register_at_fork"):
            # Otherwise multiprocessing could not end a handler's children.
            os.register_at_fork(after_in_child=functools.partial(signal.signal, number, before))
    if policy is not None:
        call(queue, "policy", {"worker": worker, **policy}, lambda: not signals, "PUT")

    def keep_leased(job, over):
        while not over.wait(min(lease / 3, 2)):
            job.renew(timeout=lease / 3)

    while not signals:
        claim = {"worker": worker, "lease": lease * 1000, "wait": "5s", "claimId": uuid.uuid4().hex}
        for job in map(Job, (call(queue, "claim", claim, lambda: not signals) or {"jobs": []})["jobs"]):
            over = threading.Event()
            threading.Thread(target=keep_leased, args=(job, over), daemon=True).start()
            ending = {"verdict": "unstarted"} if signals else verdict_of(handler, job)
            deadline = time.monotonic() + lease

            def settle(ending):
                entry = {"id": job["id"], "lease": job["lease"], **ending}
                call(queue, "settle", {"jobs": [entry]}, lambda: not signals or time.monotonic() < deadline)

            try:
                settle(ending)
            except (Refused, TypeError, ValueError) as error:
                # A result that JSON cannot hold is no reason to do the work again.
                settle({"verdict": ending["verdict"], "detail": {"dropped": str(error)[:300]}})
            over.set()


if __name__ == "__main__":
    HOSTNAMES = {"fra": "fra.cdn.example.com", "iad": "iad.cdn.example.com"}

    def purge(job):
        hostname = HOSTNAMES.get(job["data"]["region"])
        if hostname is None:
            raise Undeliverable("Region hostname not configured", code="no_hostname")
        return {"purged": hostname}

    work("cache-purge", purge, policy={"maxAttempts": 5, "backoff": ["30s", "2m", "10m"]})
