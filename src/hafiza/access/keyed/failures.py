"""What the holder of a key may be told about an error."""

import logging

from hafiza import errors

log = logging.getLogger("hafiza")

# The first match decides, so each error comes before its base.
_STATUSES = {
    errors.LimitExceeded: 413,
    errors.InvalidInput: 400,
    errors.AccessDenied: 403,
    errors.NotFound: 404,
    errors.Unsupported: 400,
}


def explained(error: errors.HafizaError) -> tuple[int, str]:
    """An HTTP status and a message."""
    for kind, status in _STATUSES.items():
        if isinstance(error, kind):
            return status, str(error)
    # The text names files and hosts, which are for the operator.
    log.warning("a request failed: %s", error)
    part = "the database" if isinstance(error, errors.StoreError) else "a model"
    return 503, f"{part} failed or could not be reached; the server's log has the cause"
