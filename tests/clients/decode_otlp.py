"""Reads requests of OTLP/JSON by OpenTelemetry's own protobuf definitions, and prints what they hold."""

import base64
import json
import sys

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def with_ids_in_base64(members):
    """OTLP has these in hex, unlike protobuf's own JSON."""
    ids = members.keys() & {"traceId", "spanId", "parentSpanId"}
    return members | {name: base64.b64encode(bytes.fromhex(members[name])).decode() for name in ids}


def shared(item):
    assert (len(item.trace_id), len(item.span_id)) == (16, 8)
    attributes = {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in item.attributes}
    assert len(attributes) == len(item.attributes)
    return {"trace": item.trace_id.hex(), "span": item.span_id.hex(), "attributes": attributes}


logs, spans = [], []
for path, body in json.load(sys.stdin):
    request = {"/v1/logs": ExportLogsServiceRequest, "/v1/traces": ExportTraceServiceRequest}[path]()
    ParseDict(json.loads(body, object_hook=with_ids_in_base64), request)
    if path == "/v1/logs":
        for log in request.resource_logs[0].scope_logs[0].log_records:
            logs.append(shared(log) | {"event": log.event_name, "severity": log.severity_text})
    else:
        for span in request.resource_spans[0].scope_spans[0].spans:
            times = {"start": span.start_time_unix_nano, "end": span.end_time_unix_nano}
            spans.append(shared(span) | times | {"name": span.name, "parent": span.parent_span_id.hex()})
json.dump([logs, spans], sys.stdout)
