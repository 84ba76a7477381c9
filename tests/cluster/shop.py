"""Places orders through the web servers. Without an answer, it repeats one at the next server."""

import json
import threading
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from itertools import count

from tests.chaos.work import price_of
from tests.support.inline import ORDER

ORDERS_A_SECOND, AT_ONCE, TIMEOUT_SECONDS = 10, 16, 3


class Shop:
    def __init__(self, webs, token):
        self.webs, self.headers = webs, {"Authorization": f"Bearer {token}"}
        self.orders, self.run_ids, self.answers = 0, {}, []
        self.closed, self.places = threading.Event(), threading.Semaphore(AT_ONCE)

    def open(self):
        threading.Thread(target=self._take_orders, daemon=True).start()

    def _take_orders(self):
        while self.places.acquire() and not self.closed.wait(1 / ORDERS_A_SECOND):
            threading.Thread(target=self._take, args=[self.orders], daemon=True).start()
            self.orders += 1

    def _take(self, number):
        self.place(number)
        self.places.release()

    def place(self, number):
        given = {**ORDER, "order_id": str(number), **price_of(number)}
        body = json.dumps({"agent": "fulfillment", "key": str(number), "input": given})
        for turn in count(number):
            web = self.webs[turn % len(self.webs)]
            status, answer = self.ask(web, "/api/runs", body)
            self.answers.append((web.name, status))
            if status in (200, 201):
                self.run_ids[number] = json.loads(answer)["id"]
                return
            time.sleep(0.2)

    def ask(self, web, path, body=None):
        try:
            with closing(HTTPConnection(web.address, 8000, timeout=TIMEOUT_SECONDS)) as server:
                server.request("POST" if body else "GET", path, body, self.headers)
                answer = server.getresponse()
                return answer.status, answer.read()
        except (OSError, HTTPException):
            return None, b""
