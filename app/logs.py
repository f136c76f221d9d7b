"""Logs as lines of JSON, which App Engine hands to Cloud Logging as structured entries."""

import json
import logging
import os
import sys

from flask import has_request_context, request


class CloudFormatter(logging.Formatter):
    """Fields passed as `extra={"json_fields": {...}}` can be searched in Cloud Logging."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "severity": record.levelname,
            "message": super().format(record),
            "logger": record.name,
            **getattr(record, "json_fields", {}),
        }
        if has_request_context() and (header := request.headers.get("X-Cloud-Trace-Context")):
            project, trace = os.environ["GOOGLE_CLOUD_PROJECT"], header.partition("/")[0]
            entry["logging.googleapis.com/trace"] = f"projects/{project}/traces/{trace}"
        return json.dumps(entry, default=str)


def log_to_cloud() -> None:
    """Log JSON lines to standard output, unless the process has already set up logging."""
    handler = logging.StreamHandler(sys.stdout)
    handler.setFormatter(CloudFormatter())
    logging.basicConfig(level=logging.INFO, handlers=[handler])
