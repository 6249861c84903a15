"""Sends a few readings to a running rekap, and reads back their hours and their day."""

import argparse
import os
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import grpc
from google.protobuf.timestamp_pb2 import Timestamp

from rekap.v1 import history_pb2, history_pb2_grpc, ingest_pb2, ingest_pb2_grpc, summary_pb2

DEVICE = "example-python"
TIMEOUT_SECONDS = 60
TOKEN = os.environ.get("REKAP_TOKEN")
METADATA = (("authorization", f"Bearer {TOKEN}"),) if TOKEN else ()


def reading(event_id: str, minute: int, celsius: float) -> ingest_pb2.Event:
    at = Timestamp()
    at.FromDatetime(datetime(2026, 11, 7, 8, tzinfo=UTC) + timedelta(minutes=minute))
    return ingest_pb2.Event(event_id=event_id, device_id=DEVICE, occurred_at=at, temperature_c=celsius)


def record(channel: grpc.Channel, events: list[ingest_pb2.Event]) -> None:
    """Looks at each event's result: a call can succeed although some of its events did not."""
    # These readings are from the past. A sensor that sends as it measures leaves held_back out.
    request = ingest_pb2.RecordEventsRequest(events=events, held_back=True)
    ingest = ingest_pb2_grpc.IngestServiceStub(channel)
    response = ingest.RecordEvents(request, timeout=TIMEOUT_SECONDS, metadata=METADATA)
    for event, result in zip(events, response.results, strict=True):
        if result.outcome not in (ingest_pb2.OUTCOME_STORED, ingest_pb2.OUTCOME_SPOOLED):
            outcome = ingest_pb2.Outcome.Name(result.outcome)
            sys.exit(f"event {event.event_id}: {outcome}: {result.field} {result.reason}")


def summaries(channel: grpc.Channel, every: history_pb2.Period.ValueType) -> Iterator[summary_pb2.Summary]:
    """Goes on until the token is empty: a short page is not the end."""
    history = history_pb2_grpc.HistoryServiceStub(channel)
    request = history_pb2.ListSummariesRequest(device_ids=[DEVICE], every=every, time_zone="Asia/Jakarta")
    while True:
        page = history.ListSummaries(request, timeout=TIMEOUT_SECONDS, metadata=METADATA)
        yield from page.summaries
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def await_history(channel: grpc.Channel, count: int) -> None:
    """A stored event reaches the history a moment later."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while sum(s.count for s in summaries(channel, history_pb2.PERIOD_UNSPECIFIED)) < count:
        if time.monotonic() > deadline:
            sys.exit("the readings have not reached the history; see `rekap status`")
        time.sleep(0.1)


def run(channel: grpc.Channel) -> None:
    twice = reading("r-2", 20, 24.7)  # it counts once
    record(channel, [reading("r-1", 5, 24.5), twice, twice, reading("r-3", 70, 25.2)])
    await_history(channel, 3)
    for label, every in (("hour", history_pb2.PERIOD_UNSPECIFIED), ("day", history_pb2.PERIOD_DAY)):
        for s in summaries(channel, every):
            figures = f"count {s.count}, mean {s.mean_c:.2f}, min {s.min_c:.2f}, max {s.max_c:.2f}"
            print(f"{label} from {s.window_start.ToJsonString()}: {figures}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--addr", default="127.0.0.1:7070", help="where `rekap up` listens")
    with grpc.insecure_channel(parser.parse_args().addr) as channel:
        try:
            run(channel)
        except grpc.RpcError as error:
            sys.exit(f"{error.code().name}: {error.details()}")


if __name__ == "__main__":
    main()
