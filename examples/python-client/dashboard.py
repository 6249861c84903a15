"""Keeps a CSV file equal to rekap's table of summaries, through restarts, backfills and retractions."""

import argparse
import csv
import os
import sys
import time
from pathlib import Path

import grpc

from rekap.v1 import history_pb2, history_pb2_grpc, status_pb2, status_pb2_grpc, summary_pb2, summary_pb2_grpc

TIMEOUT_SECONDS = 60
TOKEN = os.environ.get("REKAP_TOKEN")
METADATA = (("authorization", f"Bearer {TOKEN}"),) if TOKEN else ()
# The pings notice a connection that has died without closing.
CHANNEL_OPTIONS = (("grpc.keepalive_time_ms", 15_000), ("grpc.max_reconnect_backoff_ms", 2_000))
PASSING = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.RESOURCE_EXHAUSTED, grpc.StatusCode.DEADLINE_EXCEEDED)


class Dashboard:
    def __init__(self, channel: grpc.Channel, path: Path) -> None:
        self.channel = channel
        self.path = path
        self.rows: dict[tuple[str, str], summary_pb2.Summary] = {}
        # It is kept only once the rows have the history too.
        self.resume_token = ""

    def run(self) -> None:
        while True:
            try:
                self.watch()
            except grpc.RpcError as error:
                if error.code() == grpc.StatusCode.OUT_OF_RANGE:  # what was missed is gone from the topic
                    self.resume_token = ""
                elif error.code() not in PASSING:
                    sys.exit(f"{error.code().name}: {error.details()}")
                print(f"connecting again: {error.details()}", file=sys.stderr)
                time.sleep(0.5)

    def watch(self) -> None:
        """The watch starts before the history is read, so no update falls between the two."""
        request = summary_pb2.WatchSummariesRequest(resume_token=self.resume_token)
        for response in summary_pb2_grpc.SummaryServiceStub(self.channel).WatchSummaries(request, metadata=METADATA):
            if not self.resume_token and not response.live:
                continue
            if not self.resume_token:
                self.load_history()
            for summary in response.summaries:
                self.apply(summary)
            self.resume_token = response.resume_token
            if response.live:
                self.save()

    def apply(self, summary: summary_pb2.Summary) -> None:
        key = (summary.window_start.ToJsonString(), summary.device_id)
        if summary.count == 0:  # the window was retracted
            self.rows.pop(key, None)
        else:
            self.rows[key] = summary

    def load_history(self) -> None:
        self.await_sink()
        self.rows.clear()
        history = history_pb2_grpc.HistoryServiceStub(self.channel)
        request = history_pb2.ListSummariesRequest()
        while True:
            page = history.ListSummaries(request, timeout=TIMEOUT_SECONDS, metadata=METADATA)
            for summary in page.summaries:
                self.apply(summary)
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def await_sink(self) -> None:
        """The table is a moment behind the updates from before the watch."""
        status = status_pb2_grpc.StatusServiceStub(self.channel)
        ends: dict[int, int] = {}
        while True:
            response = status.GetStatus(status_pb2.GetStatusRequest(), timeout=TIMEOUT_SECONDS, metadata=METADATA)
            inputs = [i for service in response.services if service.name == "sink" for i in service.inputs]
            ends = ends or {i.partition: i.end_offset for i in inputs}
            if inputs and all(i.position >= ends.get(i.partition, 0) for i in inputs):
                return
            time.sleep(0.1)

    def save(self) -> None:
        partial = self.path.with_suffix(".partial")
        with partial.open("w", newline="", encoding="utf-8") as file:
            out = csv.writer(file, lineterminator="\n")
            out.writerow(["id_perangkat", "jam_window", "jumlah", "suhu_rata", "suhu_min", "suhu_max"])
            for (window, device), s in sorted(self.rows.items()):
                name = "'" + device if device[0] in "=+-@" else device  # so that a spreadsheet runs nothing
                out.writerow([name, window, s.count, f"{s.mean_c:.2f}", f"{s.min_c:.2f}", f"{s.max_c:.2f}"])
        partial.replace(self.path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--addr", default="127.0.0.1:7070", help="where `rekap up` or `rekap web` listens")
    arguments = parser.parse_args()
    with grpc.insecure_channel(arguments.addr, CHANNEL_OPTIONS) as channel:
        Dashboard(channel, arguments.file).run()


if __name__ == "__main__":
    main()
