"""The ways in which a simulated attempt fails, worded like FTS's errors."""

from typing import NamedTuple


class Failure(NamedTuple):
    name: str
    weight: float  # among background failures
    scope: str
    phase: str
    code: int
    category: str
    text: str
    is_retried: bool = True


_PULL = "TRANSFER ERROR: Copy failed (3rd pull). Last attempt: "
_BEFORE, _COPY, _AFTER = "TRANSFER_PREPARATION", "TRANSFER", "TRANSFER_FINALIZATION"
CANCELLED, TIMED_OUT = 125, 110  # errno

# The first entry is success, so that an attempt's outcome is one index.
FAILURES = [
    Failure("", 0, "", "", 0, "", "", is_retried=False),
    Failure("exists", 12, "DESTINATION", _BEFORE, 17, "FILE_EXISTS",
            "Destination file exists and overwrite is not enabled", is_retried=False),
    Failure("cancelled", 7, "TRANSFER", _COPY, CANCELLED, "OPERATION_CANCELED",
            "Transfer canceled by the user", is_retried=False),
    Failure("expired", 4, "SOURCE", _BEFORE, 13, "PERMISSION_DENIED",
            "Could not load the user credentials: the proxy /tmp/x509up_h{file_id} has expired", is_retried=False),
    Failure("missing", 12, "SOURCE", _BEFORE, 2, "NO_SUCH_FILE_OR_DIRECTORY",
            "Result HTTP 404 : File not found after 1 attempts: {src_url}"),
    Failure("read_error", 6, "TRANSFER", _COPY, 5, "INPUT/OUTPUT_ERROR",
            _PULL + "failure: rejected GET: 500 Internal Server Error from {src_url}"),
    Failure("read_denied", 2, "SOURCE", _BEFORE, 13, "PERMISSION_DENIED",
            "Result HTTP 403 : Permission refused after 1 attempts: {src_url}"),
    Failure("read_certificate", 2, "SOURCE", _BEFORE, 112, "HOST_IS_DOWN",
            "Result (Neon): SSL handshake failed with {src_endpoint}: certificate verify failed"),
    Failure("pool", 2, "TRANSFER", _COPY, 5, "INPUT/OUTPUT_ERROR",
            _PULL + "Transfer failure: Connect to {pool}:24881 failed: Connection refused"),
    Failure("full", 2, "TRANSFER", _COPY, 5, "INPUT/OUTPUT_ERROR",
            _PULL + "copy HTTP 507 : Insufficient Storage"),
    Failure("checksum", 5, "TRANSFER", _AFTER, 5, "INPUT/OUTPUT_ERROR",
            "Source and destination ADLER32 checksum do not match ({checksum} != 00000001)"),
    Failure("write_denied", 2, "DESTINATION", _BEFORE, 13, "PERMISSION_DENIED",
            "DESTINATION MAKE_PARENT HTTP 403 : Permission refused for {dst_url}"),
    Failure("write_certificate", 1, "DESTINATION", _BEFORE, 112, "HOST_IS_DOWN",
            "DESTINATION SSL handshake failed: server certificate verification failed: certificate has expired"),
    Failure("xrootd", 0, "TRANSFER", _COPY, 52, "INVALID_EXCHANGE",
            "Error on XrdCl::CopyProcess::Run(): [ERROR] Server responded with an error: [3012] Internal error"),
    Failure("unavailable", 6, "TRANSFER", _COPY, 112, "HOST_IS_DOWN",
            _PULL + "copy HTTP 503 : Service Unavailable (request {job_id})"),
    Failure("refused", 5, "TRANSFER", _COPY, 111, "CONNECTION_REFUSED",
            _PULL + "curl error (7): Could not connect to server"),
    Failure("timeout", 18, "TRANSFER", _COPY, TIMED_OUT, "CONNECTION_TIMED_OUT",
            _PULL + "Operation timed out: no performance marker from {dst_endpoint} for 300 seconds"),
    Failure("reset", 12, "TRANSFER", _COPY, 70, "COMMUNICATION_ERROR_ON_SEND",
            _PULL + "curl error (56): Connection reset by peer while reading from {src_endpoint}:443"),
    Failure("fts", 1, "GENERAL_FAILURE", "TRANSFER_SERVICE", 24, "TOO_MANY_OPEN_FILES",
            "Could not start the copy process for file {file_id}: Too many open files"),
]  # fmt: skip
INDEX = {failure.name: index for index, failure in enumerate(FAILURES)}
