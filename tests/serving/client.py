"""Callers of a running server."""

import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import requests
from prometheus_client.parser import text_string_to_metric_families

from tests.cluster.local_cluster import PATIENCE_SECONDS, wait_for


class Client:
    def __init__(self, url, key=None):
        self.url, self.headers = url, {"Authorization": f"Bearer {key}"} if key else {}

    def get(self, path):
        return requests.get(self.url + path, headers=self.headers, timeout=PATIENCE_SECONDS)

    def post(self, q, source="id", target="jv", **fields):
        body = {"q": q, "source": source, "target": target, **fields}
        return requests.post(
            f"{self.url}/translate", json=body, headers=self.headers, timeout=PATIENCE_SECONDS
        )

    def translate(self, *arguments, **fields):
        reply = self.post(*arguments, **fields)
        assert reply.status_code == 200, reply.text
        return reply.json()["translatedText"]

    def models(self):
        return {f"{one['source']}-{one['target']}": one for one in self.get("/models").json()}

    def metric(self, name, **labels):
        samples = (
            one
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for one in family.samples
        )
        wanted = (one for one in samples if one.name == f"ray_lrmt_serve_{name}")
        return sum(one.value for one in wanted if labels.items() <= one.labels.items())


class Load:
    """Four callers who ask without end, each time for a sentence with a number of its own."""

    SENTENCE = "Dokter belum datang {}"

    def __init__(self, client, padding=0):
        """`padding` adds lines to each request, to fill a batch."""
        self.client, self.answers = client, {}
        self._padding = [f"Baris {number}" for number in range(padding)]
        self._numbers, self._stop, self._pool = count(1000), threading.Event(), ThreadPoolExecutor(4)

    def __enter__(self):
        self._callers = [self._pool.submit(self._call) for _ in range(4)]
        self.wait()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for caller in self._callers:
            caller.result()

    def _call(self):
        while not self._stop.wait(0.5):
            number = next(self._numbers)
            self.answers[number] = self.client.translate([self.SENTENCE.format(number), *self._padding])[0]

    def wait(self):
        """For a few more answers."""
        goal = len(self.answers) + 8
        wait_for(lambda: len(self.answers) >= goal or any(caller.done() for caller in self._callers))

    def forms(self):
        """The answers, with each caller's own number taken out."""
        return {answer.replace(str(number), "{}") for number, answer in self.answers.items()}
